import networkx as nx
import numpy as np
import pytest
from support import community_graph

from hpc_gnn.graph.graph import adjacency
from hpc_gnn.partition.assign import assign_nodes, node_weights
from hpc_gnn.partition.louvain import communities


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
    part = assign_nodes(matrix, 8, partitioner)
    loads = np.bincount(part, node_weights(matrix))
    assert len(loads) == 8 and loads.max() < 1.06 * loads.mean()
    assert np.mean(part[graph.edges[:, 0]] != part[graph.edges[:, 1]]) < most_cut
