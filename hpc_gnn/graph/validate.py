"""Checks of a graph that was made elsewhere: in a file, or by the user's own code."""

from dataclasses import replace
from typing import Any

import numpy as np

from hpc_gnn.graph.features import checked
from hpc_gnn.graph.graph import GivenSplit, Graph, arc_keys, canonical_edges, check_node_count
from hpc_gnn.graph.labels import UNLABELLED, checked_labels, checked_roles


def validated(graph: Graph, name: str) -> Graph:
    """The graph with its invariants and number types. Raises `ValueError` with a clause that says what is wrong."""
    check_node_count(graph.nodes)
    edges = _pairs(graph.edges, graph.nodes, "edges")
    training = None if graph.given is None else graph.given.training
    per_edge = {"edge_features": graph.edge_features, "weights": graph.weights, "times": graph.times, "split": training}
    per_node = {field: getattr(graph, field) for field in ("features", "labels", "roles", "sides", "ids")}
    for tables, wanted in (per_node, graph.nodes), (per_edge, len(edges)):
        for field, table in tables.items():
            if table is not None and (rows := len(table) if field == "ids" else table.shape[0]) != wanted:
                raise ValueError(f"it has {rows:,} rows of {field}, not {wanted:,}")
    if not _canonical(edges, graph.directed):
        for field in (field for field, table in per_edge.items() if table is not None):
            order = "free of self-loops" if graph.directed else "have the smaller node first"
            raise ValueError(f"with {field.replace('_', ' ')}, its edges must be distinct, sorted and {order}")
        edges = canonical_edges(edges[:, 0], edges[:, 1], graph.directed)
    if graph.ids is not None and not graph.ids.ascend():
        raise ValueError("its ids are not distinct and in ascending order")
    changes: dict[str, Any] = {"edges": edges}
    for field in ("features", "edge_features"):
        if getattr(graph, field) is not None:
            features = checked(getattr(graph, field), name)
            changes[field] = features if field == "features" else graph.edge_features
    if graph.roles is not None:
        changes["roles"] = checked_roles(graph.roles, name)
    if graph.labels is not None:
        changes["labels"], changes["classes"] = _labels(graph.labels, graph.classes, name)
    for field, dtype in ("weights", np.float32), ("times", np.float64), ("sides", bool):
        if getattr(graph, field) is not None:
            changes[field] = values = np.asarray(getattr(graph, field), dtype)
            if values.ndim != 1 or not np.isfinite(values).all() or (field == "weights" and (values < 0).any()):
                raise ValueError(f"its {field} are not a vector of finite numbers, or a weight is negative")
    if graph.sides is not None and (changes["sides"][edges[:, 0]] == changes["sides"][edges[:, 1]]).any():
        raise ValueError("it has two sides, and an edge within one")
    if graph.given is not None:
        changes["given"] = _given(graph.given, graph.nodes)
    return replace(graph, **changes)


def _pairs(pairs: Any, nodes: int, what: str) -> np.ndarray:
    pairs = np.asarray(pairs)
    if pairs.ndim != 2 or pairs.shape[1] != 2 or pairs.dtype.kind not in "iu":
        raise ValueError(f"its {what} are not pairs of integers")
    if pairs.size and not 0 <= pairs.min() <= pairs.max() < nodes:
        raise ValueError(f"its {what} name nodes outside 0 to {nodes - 1}")
    return pairs.astype(np.int32, copy=False)


def _canonical(edges: np.ndarray, directed: bool) -> bool:
    keys = arc_keys(*edges.T)
    proper = edges[:, 0] != edges[:, 1] if directed else edges[:, 0] < edges[:, 1]
    return bool(proper.all() and (keys[1:] > keys[:-1]).all())


def _labels(labels: np.ndarray, classes: np.ndarray | None, name: str) -> tuple[np.ndarray, np.ndarray]:
    if classes is None:
        return checked_labels(labels, name)[:2]
    most = len(classes) - 1 if labels.ndim == 1 else 1
    fits = labels.shape[1:] in ((), classes.shape) and labels.dtype.kind == "i"
    if not (fits and UNLABELLED <= labels.min() <= labels.max() <= most):
        raise ValueError("its labels do not fit its classes")
    return labels, classes


def _given(given: GivenSplit, nodes: int) -> GivenSplit:
    if not given.positives or not set(given.positives) <= {"valid", "test"}:
        raise ValueError("its split needs valid or test edges")
    pools = (
        {role: _pairs(pairs, nodes, f"{role} pairs") for role, pairs in pool.items()}
        for pool in (given.positives, given.negatives)
    )
    return GivenSplit(np.asarray(given.training, bool), *pools)
