from collections import Counter

import numpy as np
import pytest
from support import community_graph, load_part, original_ids

from hpc_gnn.graph.graph import adjacency
from hpc_gnn.sampling.draw import NOTHING_HIDDEN, HiddenEdges
from hpc_gnn.sampling.walks import LENGTH, WALKS, most_visited, walk


def test_walks_end_where_the_transition_matrix_says_and_cross_no_hidden_edge(world, folder):
    graph = community_graph(60, 200)
    part, matrix = load_part(world, folder, graph), adjacency(60, graph.edges).toarray().astype(float)
    start, other = graph.edges[0]
    matrix /= np.maximum(1, matrix.sum(1, keepdims=True))
    matrix[start, other] = matrix[other, start] = 0
    hidden = HiddenEdges(*part.renumber(graph.edges[:1]).T)
    ends = walk(part, part.full_heads, part.renumber(np.full(20_000, start)), np.arange(20_000), 3, 1, hidden)[:, -1]
    found = np.bincount(original_ids(part)[ends[ends >= 0]], minlength=60) / 20_000
    assert found == pytest.approx(np.linalg.matrix_power(matrix, 3)[start], abs=0.008)


def test_neighbours_are_the_most_visited(alone, tmp_path):
    part, nodes = load_part(alone, tmp_path, community_graph(60, 200)), np.arange(60, dtype=np.int32)
    drawn, times = most_visited(part, part.full_heads, nodes, nodes.astype(int), 3, 5, NOTHING_HIDDEN)
    visits = walk(part, part.full_heads, nodes.repeat(WALKS), np.arange(60 * WALKS), LENGTH, 5, NOTHING_HIDDEN).reshape(
        60, -1
    )
    expected = [
        pair for node, row in enumerate(visits) for pair in Counter(row[(row >= 0) & (row != node)]).most_common(3)
    ]
    assert list(zip(drawn.neighbours, times[:, 0])) == expected
