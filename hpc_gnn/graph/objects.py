"""Graphs of PyTorch Geometric and DGL. They are known by their attributes, so neither library is imported."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from hpc_gnn.errors import UserError
from hpc_gnn.graph.assemble import assemble
from hpc_gnn.graph.features import checked, open_features, to_numpy
from hpc_gnn.graph.graph import Graph, arc_keys, distinct
from hpc_gnn.graph.ids import NodeIds
from hpc_gnn.graph.labels import checked_labels
from hpc_gnn.graph.report import reported
from hpc_gnn.graph.split import TEST, TRAIN, UNUSED, VALID
from hpc_gnn.words import listed

Fields = Mapping[str, Any]
_PYG = {
    "features": ["x"],
    "labels": ["y"],
    "weights": ["edge_weight"],
    "times": ["edge_time", "time", "t"],
    "edge_features": ["edge_attr"],
}
_DGL = {
    "features": ["feat", "features", "x", "h"],
    "labels": ["label", "labels", "y"],
    "weights": ["weight", "w"],
    "times": ["time", "t"],
    "edge_features": ["feat"],
}
_MASKS = {"train_mask": TRAIN, "val_mask": VALID, "test_mask": TEST}


def from_object(item: Any, name: str, directed: bool) -> Graph:
    """A PyG `Data`, a DGL graph, or either library's data set of one graph."""
    if hasattr(item, "ndata"):
        if len(item.ntypes) != 1 or len(item.etypes) != 1:
            raise _several_types(name)
        return _convert(
            item.num_nodes(), [to_numpy(end) for end in item.edges()], item.ndata, item.edata, _DGL, name, directed
        )
    if hasattr(item, "to_dict") and hasattr(item, "stores"):
        if hasattr(item, "edge_types"):
            raise _several_types(name)
        fields = item.to_dict()
        ends = fields.pop("edge_index", None)
        if ends is None and "src" in fields:
            ends = [fields.pop("src"), fields.pop("dst")]
        if ends is None:
            raise UserError(f"{name} has no edge_index.")
        fields.pop("num_nodes", None)
        return _convert(item.num_nodes, [to_numpy(end) for end in ends], fields, fields, _PYG, name, directed)
    if hasattr(item, "raw_dir") and hasattr(item, "__len__"):
        if len(item) != 1:
            raise UserError(f"{name} holds {len(item):,} graphs, not one.")
        return from_object(item[0], name, directed)
    raise UserError(
        f"{name} is no graph. Give a path, an array or frame of edges, a sparse matrix, or a PyG or DGL graph."
    )


def _several_types(name: str) -> UserError:
    return UserError(
        f"{name} has several types of node or edge. Make it homogeneous, or give one type's edges as two-sided."
    )


def _convert(
    nodes: int,
    ends: list[np.ndarray],
    of_nodes: Fields,
    of_edges: Fields,
    keys: dict[str, list[str]],
    name: str,
    directed: bool,
) -> Graph:
    used, notes = set(), []

    def take(fields: Fields, names: list[str], rows: int) -> Any:
        for key in names:
            if key in fields and tuple(np.shape(fields[key])[:1]) == (rows,):
                used.add(key)
                return to_numpy(fields[key])
        return None

    sources, targets = ends
    if not nodes or (len(sources) and not 0 <= min(map(np.min, ends)) <= max(map(np.max, ends)) < nodes):
        raise UserError(f"{name} has {nodes or 0:,} nodes, and its edges must name them by numbers from 0.")
    values = {field: take(of_edges, keys[field], len(sources)) for field in ("weights", "times", "edge_features")}
    values = {
        field: array.reshape(len(sources), -1) for field, array in values.items() if array is not None and array.size
    }
    for field, array in values.items():
        checked(array, f"{name}, in its {field.replace('_', ' ')},")
        values[field] = array if field == "edge_features" else array[:, 0]
    for edge in np.flatnonzero(values.get("weights", np.zeros(0)) < 0)[:1]:
        raise UserError(f"{name} has a negative weight at edge {edge}.")
    if (
        not directed
        and "weights" in values
        and np.array_equal(distinct(arc_keys(*ends)), distinct(arc_keys(targets, sources)))
    ):
        values["weights"] = values["weights"] / 2  # both libraries hold an undirected edge twice
    graph = assemble(NodeIds(nodes), sources, targets, directed, **values)
    if (features := take(of_nodes, keys["features"], nodes)) is not None and features.size:
        graph = replace(graph, features=open_features(features.reshape(nodes, -1), name))
    if (labels := take(of_nodes, keys["labels"], nodes)) is not None:
        try:
            labels, classes = checked_labels(labels, name)
            graph = replace(graph, labels=labels, classes=classes)
        except UserError as error:  # targets of a regression are no reason to refuse a graph
            notes.append(f"Left out the labels: {error}")
    masks = {role: mask for key, role in _MASKS.items() if (mask := take(of_nodes, [key], nodes)) is not None}
    if masks:  # of several given splits, the first
        chosen = [mask.reshape(nodes, -1)[:, 0] != 0 for mask in masks.values()]
        graph = replace(graph, roles=np.select(chosen, list(masks), UNUSED).astype(np.int8))
    if unused := sorted({*of_nodes, *of_edges} - used):
        notes.append(f"Left out of {name}: {listed(unused)}.")
    return reported(graph, notes)
