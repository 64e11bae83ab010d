import numpy as np
import pytest
from hypothesis import given
from support import random_graph, seeds

from hpc_gnn.graph.graph import adjacency
from hpc_gnn.partition.sparsify import draws_for, sparsify


@given(seeds)
def test_weights_are_draws_over_their_expectation(seed):
    graph, owned = random_graph(seed=seed), np.arange(10, 40)
    thin = sparsify(adjacency(60, graph.edges)[owned], owned, 0.15, np.random.default_rng(seed)).toarray()
    edges = [(u, v) for u, v in graph.edges.tolist() if u in owned or v in owned]
    degrees = np.bincount(np.ravel(edges))
    chances = np.array([1 / degrees[u] + 1 / degrees[v] for u, v in edges])
    draws = round(0.15 * 2 * len(edges))
    weights = np.array([thin[u - 10, v] if u in owned else thin[v - 10, u] for u, v in edges])
    times = weights * draws * chances / chances.sum()
    assert times == pytest.approx(times.round(), abs=1e-4) and times.round().sum() == draws
    assert np.array_equal(thin[:, owned], thin[:, owned].T)
    assert not thin[~adjacency(60, graph.edges)[owned].toarray()].any()


def test_the_thinned_graph_is_unbiased():
    matrix, rng = adjacency(20, random_graph(20, 50).edges), np.random.default_rng(0)
    mean = sum(sparsify(matrix, np.arange(20), 1.0, rng) for _ in range(1000)) / 1000
    assert mean.toarray() == pytest.approx(matrix.toarray().astype(float), abs=0.15)


def test_weighted_edges_are_drawn_by_weight_and_weighted_degrees():
    edges, rng = random_graph(20, 50).edges, np.random.default_rng(0)
    weights = np.zeros((20, 20))
    weights[tuple(edges.T)] = weights[tuple(edges.T[::-1])] = rng.random(len(edges)) + 0.01
    thin = sparsify(adjacency(20, edges), np.arange(20), 0.5, rng, lambda u, v: weights[u, v]).toarray()
    chances = weights[tuple(edges.T)] * (1 / weights.sum(1)[edges]).sum(1)
    times = thin[tuple(edges.T)] * len(edges) * chances / chances.sum()
    assert times == pytest.approx(times.round(), abs=1e-4) and times.round().sum() == len(edges)


def test_auto_keeps_more_of_small_sparse_parts_only():
    assert draws_for("auto", 300, 500) > 4 * 500 and draws_for("auto", 10**6, 10**8) == draws_for(0.15, 10**6, 10**8)
