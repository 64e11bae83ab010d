import networkx as nx
import numpy as np
import pytest
from scipy import sparse
from support import community_graph

from hpc_gnn.graph.graph import adjacency
from hpc_gnn.partition import assign
from hpc_gnn.partition.assign import assign_nodes, node_weights, small_communities
from hpc_gnn.partition.louvain import communities, contract


def test_modularity_is_as_good_as_networkxs():
    graph = community_graph(1000, 4000)
    found, theirs = communities(adjacency(1000, graph.edges), np.ones(1000), 1000), nx.Graph(graph.edges.tolist())
    theirs.add_nodes_from(range(1000))
    ours = nx.community.modularity(theirs, [np.flatnonzero(found == group) for group in range(found.max() + 1)])
    assert ours > nx.community.modularity(theirs, nx.community.louvain_communities(theirs, seed=0)) - 0.02


@pytest.mark.parametrize(("partitioner", "most_cut"), [("metis", 0.3), ("louvain", 0.4), ("random", 0.9)])
def test_every_partitioner_is_balanced(partitioner, most_cut):
    graph = community_graph(8000, 40_000)
    matrix = adjacency(8000, graph.edges)
    part = assign_nodes(matrix, node_weights(matrix), 8, partitioner)
    loads = np.bincount(part, node_weights(matrix))
    assert len(loads) == 8 and loads.max() < 1.06 * loads.mean()
    assert np.mean(part[graph.edges[:, 0]] != part[graph.edges[:, 1]]) < most_cut


def test_contraction_is_scipys_product():
    matrix, groups = adjacency(300, community_graph().edges), np.random.default_rng(0).permutation(300) % 17
    member = np.eye(17)[groups]
    for own in matrix, 2.5 * matrix:
        np.testing.assert_array_equal(contract(own, groups).toarray(), member.T @ own @ member)


@pytest.mark.parametrize("entries", [1 << 24, 20_000])
def test_a_coarsened_graph_is_cut_about_as_well(monkeypatch, entries):
    edges = community_graph(20_000, 100_000).edges
    weights = node_weights(matrix := adjacency(20_000, edges))
    monkeypatch.setattr(assign, "METIS_ENTRIES", entries)
    fine, coarse = (assign_nodes(matrix, weights, 8, "metis", g) for g in (None, small_communities(matrix, weights, 8)))
    assert np.bincount(coarse, weights).max() < 1.06 * weights.sum() / 8
    assert np.count_nonzero(np.diff(coarse[edges])) < 1.15 * np.count_nonzero(np.diff(fine[edges]))


def test_parts_with_fuller_feature_rows_get_fewer_nodes():
    path = adjacency(1000, np.arange(999, dtype=np.int32)[:, None] + np.int32([0, 1]))
    features = sparse.csr_array(np.arange(20) < np.where(np.arange(1000) < 200, 20, 1)[:, None])
    part = assign_nodes(path, node_weights(path, features), 2, "metis")
    assert np.count_nonzero(part == part[0]) < 400
