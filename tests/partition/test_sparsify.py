import numpy as np
import pytest
from hypothesis import given
from support import random_graph, seeds

from hpc_gnn.graph.graph import adjacency
from hpc_gnn.partition.sparsify import sparsify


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
