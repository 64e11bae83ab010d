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
from hpc_gnn.graph.labels import LabelRules, checked_labels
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
_ARRAY_NAMES = {name: name for name in ("edge_index", "x", "y", "edge_weight", "edge_attr", *_MASKS)}
_ARRAY_NAMES |= {"edges": "edge_index", "node_features": "x", "features": "x", "node_labels": "y", "labels": "y"}
_ARRAY_NAMES |= {f"{mask}s": mask for mask in _MASKS}


def from_object(item: Any, name: str, directed: bool, rules: LabelRules) -> Graph:
    """A PyG `Data`, a DGL graph, or either library's data set of one graph."""
    if hasattr(item, "ndata"):
        if len(item.ntypes) != 1 or len(item.etypes) != 1:
            raise _several_types(name)
        return _convert(
            item.num_nodes(),
            [to_numpy(end) for end in item.edges()],
            item.ndata,
            item.edata,
            _DGL,
            name,
            directed,
            rules,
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
        return _convert(item.num_nodes, [to_numpy(end) for end in ends], fields, fields, _PYG, name, directed, rules)
    if hasattr(item, "raw_dir") and hasattr(item, "__len__"):
        if len(item) != 1:
            raise UserError(f"{name} holds {len(item):,} graphs, not one.")
        return from_object(item[0], name, directed, rules)
    raise UserError(
        f"{name} is no graph. Give a path, an array or frame of edges, a sparse matrix, "
        "or a graph of PyG, DGL or NetworkX."
    )


def from_arrays(arrays: Mapping[str, np.ndarray], name: str, directed: bool, rules: LabelRules) -> Graph:
    """Arrays with PyG's names, or with those of Platonov et al. (2023), who stack several splits as rows."""
    fields = {key: arrays[key].T if key.endswith("_masks") else arrays[key] for key in arrays if key in _ARRAY_NAMES}
    fields = {_ARRAY_NAMES[key]: values for key, values in fields.items()}
    ends = fields.pop("edge_index")
    if ends.ndim != 2 or 2 not in ends.shape or ends.dtype.kind not in "iu" or not ends.size:
        raise UserError(f"the edges of {name} are {ends.dtype} of shape {ends.shape}, not pairs of node numbers.")
    ends = ends if len(ends) == 2 and ("edge_index" in arrays or ends.shape[1] != 2) else ends.T
    nodes = next((len(fields[key]) for key in ("x", "y") if key in fields), int(ends.max()) + 1)
    fields |= {key: np.empty(0) for key in arrays if key not in _ARRAY_NAMES}  # to be reported as left out
    return _convert(nodes, list(ends), fields, fields, _PYG, name, directed, rules)


def with_labels(graph: Graph, values: np.ndarray, name: str, rules: LabelRules) -> Graph:
    """Labels that come with a graph may be the targets of a regression, which is no reason to refuse it."""
    try:
        labels = checked_labels(values, name, rules)
    except UserError as error:
        return reported(graph, [f"Left out the labels: {error}"])
    return reported(replace(graph, labels=labels.values, classes=labels.classes), labels.notes)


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
    rules: LabelRules,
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
        graph = with_labels(graph, labels, name, rules)
    masks = {role: mask for key, role in _MASKS.items() if (mask := take(of_nodes, [key], nodes)) is not None}
    if masks:  # of several given splits, the first
        chosen = [mask.reshape(nodes, -1)[:, 0] != 0 for mask in masks.values()]
        graph = replace(graph, roles=np.select(chosen, list(masks), UNUSED).astype(np.int8))
    if unused := sorted({*of_nodes, *of_edges} - used):
        notes.append(f"Left out of {name}: {listed(unused)}.")
    return reported(graph, notes)
