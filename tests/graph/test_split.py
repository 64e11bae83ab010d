import itertools

import numpy as np
import pytest
from hypothesis import given, strategies
from support import edge_set, random_graph, seeds

from hpc_gnn import UserError
from hpc_gnn.graph.edge_split import split_edges
from hpc_gnn.graph.graph import Graph
from hpc_gnn.graph.split import TEST, TRAIN, VALID


@given(seeds, strategies.integers(20, 80), strategies.integers(30, 150))
def test_splits_and_pools_are_disjoint_and_exact(seed, nodes, edges):
    graph = random_graph(nodes, edges, seed=seed)
    split = split_edges(graph, "random", 0.1, 0.1, 3, 10**6, seed)
    groups = [graph.edges[split.roles == role] for role in (TRAIN, VALID, TEST)] + list(split.negatives.values())
    held = round(0.1 * len(graph.edges))
    assert [len(group) for group in groups] == [len(graph.edges) - 2 * held, held, held, 3 * held, 3 * held]
    pairs = edge_set(np.concatenate(groups))
    assert len(pairs) == sum(map(len, groups)) and all(len(pair) == 2 for pair in pairs)


def test_the_two_pools_are_drawn_alike():
    pools = split_edges(random_graph(1000, 8000), "random", 0.1, 0.1, 3, 10**6, 0).negatives
    assert pools["valid"].mean(axis=0) == pytest.approx([333, 666], abs=20)
    assert pools["test"].mean(axis=0) == pytest.approx([333, 666], abs=20)


def test_a_nearly_complete_graph_gets_a_clear_error():
    pairs = np.array(list(itertools.combinations(range(12), 2)), np.int32)
    with pytest.raises(UserError, match="needs 36 unconnected pairs, but the graph has only 2"):
        split_edges(Graph(12, pairs[2:]), "random", 0.1, 0.1, 3, 10**6, 0)
    pools = split_edges(Graph(12, pairs[12:]), "random", 0.11, 0.11, 1, 10**6, 0).negatives
    assert edge_set(np.concatenate(list(pools.values()))) == edge_set(pairs[:12])


def test_two_edges_are_too_few():
    with pytest.raises(UserError, match="too few to split"):
        split_edges(Graph(9, np.array([[0, 1], [1, 2]], np.int32)), "random", 0.1, 0.1, 3, 10**6, 0)
