"""The roles that an earlier run gave to a graph's nodes or edges. What a model has trained on is never scored."""

from typing import Any

import numpy as np
from scipy import sparse

from hpc_gnn.graph.graph import Graph, contains, pair_keys
from hpc_gnn.graph.ids import UNKNOWN, match_nodes
from hpc_gnn.graph.split import TRAIN, UNUSED
from hpc_gnn.training.ancestry import row_keys

_COMPARED_NODES = 2000
_BEYOND_CHANCE = 4.0  # standard errors


def node_roles(graph: Graph, old: Graph, old_roles: np.ndarray) -> np.ndarray:
    """A node is known again by its id, and by a row of features that no other node has."""
    by_id, roles = match_nodes(graph, old), np.append(old_roles, np.int8(UNUSED))
    if not ids_mean_the_same(graph, old, by_id):
        by_id[:] = UNKNOWN
    return _merged(roles[by_id], roles[_match_rows(graph, old)])


def edge_roles(graph: Graph, old: Graph, old_roles: np.ndarray, *, with_reverses: bool) -> np.ndarray:
    """Between nodes that are known again in either way. `with_reverses`, an arc also takes its reverse's role."""
    old_keys, roles = old.keys(), np.full(len(graph.edges), UNUSED, np.int8)
    by_id, by_row = match_nodes(graph, old), _match_rows(graph, old)
    renumbered = ((by_row != UNKNOWN) & (by_row != by_id)).any()
    for nodes in [by_id, by_row] if renumbered else [by_id]:
        ends = nodes[graph.edges]
        for sources, targets in [ends.T, ends.T[::-1]] if graph.directed and with_reverses else [ends.T]:
            keys = np.where((ends >= 0).all(axis=1), pair_keys(sources, targets, graph.directed), -1)
            found = old_roles.take(np.searchsorted(old_keys, keys), mode="clip")
            roles = _merged(roles, np.where(contains(old_keys, keys), found, UNUSED))
    return roles


def _merged(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.where((second == TRAIN) | (first == UNUSED), second, first).astype(np.int8)


def ids_mean_the_same(graph: Graph, old: Graph, nodes: np.ndarray) -> bool:
    """Any two graphs that number their nodes from 0 share ids. Those count unless nothing else agrees with them."""
    if graph.features is None or graph.ids is not None:
        return True
    ends = nodes[graph.edges]
    keys = pair_keys(ends[:, 0], ends[:, 1], graph.directed)[(ends >= 0).all(axis=1)]
    if 2 * np.count_nonzero(contains(old.keys(), keys)) >= min(len(old.edges), len(graph.edges)):
        return True
    shared = np.flatnonzero(nodes != UNKNOWN)[:_COMPARED_NODES]
    return len(shared) < 30 or _are_alike(_rows(graph.features, shared), _rows(old.features, nodes[shared]))


def _rows(features: Any, nodes: np.ndarray) -> np.ndarray:
    """Folded to at most 256 columns, and standardised."""
    rows = features[nodes.min() : nodes.max() + 1][nodes - nodes.min()]
    columns = np.arange(rows.shape[1])
    rows = rows @ sparse.csr_array((np.ones(len(columns)), (columns, columns % 256)))
    rows = rows.toarray() if sparse.issparse(rows) else rows
    return (rows - rows.mean(axis=0)) / np.maximum(rows.std(axis=0), 1e-9)


def _are_alike(rows: np.ndarray, old_rows: np.ndarray) -> bool:
    """Whether each row resembles its old one more than it does a stranger's. Features drift from month to month."""
    strangers = np.random.default_rng(0).permutation(old_rows)
    gains = np.einsum("ij,ij->i", rows, old_rows - strangers)
    return bool(gains.mean() >= _BEYOND_CHANCE * gains.std() / np.sqrt(len(gains)))


def _match_rows(graph: Graph, old: Graph) -> np.ndarray:
    """For each node, the old one with the same features where both are alone with them; else -1."""
    matches = np.full(graph.nodes, UNKNOWN, np.int32)
    if graph.features is not None and old.features is not None:
        (keys, nodes), (old_keys, old_nodes) = _lone_rows(graph.features), _lone_rows(old.features)
        _, new, known = np.intersect1d(keys, old_keys, assume_unique=True, return_indices=True)
        matches[nodes[new]] = old_nodes[known]
    return matches


def _lone_rows(features: Any) -> tuple[np.ndarray, np.ndarray]:
    """The key of each row that occurs once, and its node."""
    keys, nodes, counts = np.unique(row_keys(features), return_index=True, return_counts=True)
    return keys[counts == 1], nodes[counts == 1]
