import numpy as np
import pytest
from hypothesis import given, strategies
from support import edge_set, seeds

from hpc_gnn import UserError
from hpc_gnn.graph.generate import generate_graph


@given(seeds, strategies.integers(4, 60), strategies.floats(0.01, 1))
def test_exactly_the_edges_asked_for(seed, nodes, density):
    edges = max(1, int(density * nodes * (nodes - 1) // 2))
    graph = generate_graph(nodes, edges, 3, 2, seed)
    assert len(edge_set(graph.edges)) == edges and (graph.edges[:, 0] < graph.edges[:, 1]).all()


def test_hubs_communities_and_informative_features():
    graph = generate_graph(20_000, 100_000, 32, 8, 0)
    degrees = np.bincount(graph.edges.ravel())
    assert degrees.max() > 15 * np.median(degrees)
    assert np.mean(graph.labels[graph.edges[:, 0]] == graph.labels[graph.edges[:, 1]]) > 0.8
    centres = np.stack([graph.features[graph.labels == label].mean(axis=0) for label in range(8)])
    assert np.mean((graph.features @ centres.T).argmax(axis=1) == graph.labels) > 0.3


def test_too_many_edges_are_refused():
    with pytest.raises(UserError, match="room for 45 edges"):
        generate_graph(10, 46, 3, 2, 0)
