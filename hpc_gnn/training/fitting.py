"""Whether another graph fits a trained model."""

from dataclasses import replace
from typing import Any

import numpy as np

from hpc_gnn.config import Options
from hpc_gnn.errors import UserError
from hpc_gnn.graph.graph import Graph, Outline
from hpc_gnn.graph.labels import UNLABELLED


def differences(was: dict[str, Any], now: dict[str, Any]) -> str:
    """The first few between two descriptions."""
    return "; ".join(
        [f"{name.replace('_', ' ')} {was[name]}, not {now[name]}" for name in was if was[name] != now[name]][:3]
    )


def check_widths(graph: Any, name: str, outline: Outline, options: Options) -> None:
    tables = {"node": (graph.features, outline.features)}
    if options.model == "mpnn":
        tables["edge"] = graph.edge_features, outline.edge_features
    for kind, (table, wanted) in tables.items():
        if (width := 0 if table is None else table.shape[1]) != wanted:
            raise UserError(f"{name} has {width} {kind} features, but the model was trained on {wanted}.")


def check_inputs(graph: Graph, name: str, outline: Outline, options: Options) -> None:
    check_widths(graph, name, outline, options)
    kinds = {
        "--directed": (graph.directed, outline.directed),
        "--two-sided": (graph.sides is not None, outline.two_sided),
    }
    for flag, (found, expected) in kinds.items():
        if found != expected:
            raise UserError(f"the model was trained {'with' if expected else 'without'} {flag}. Read {name} likewise.")
    if options.edge_weights and outline.weights and graph.weights is None:
        raise UserError(
            f"the model was trained with edge weights, but {name} has none. Name their column with --weight-column, "
            "or train with --no-edge-weights."
        )


def with_classes(labelled: Any, name: str, outline: Outline) -> Any:
    """Number the classes of a graph's nodes, or of a collection's graphs, as the model does."""
    if labelled.labels is None or labelled.classes is None:
        return labelled
    places = {label: place for place, label in enumerate(outline.classes)}
    several = outline.several_labels
    if (labelled.labels.ndim == 2) != several or (several and len(labelled.classes) != len(places)):
        raise UserError(f"{name} has another kind or number of labels than the model was trained on.")
    for label in set(labelled.classes.tolist()) - places.keys():
        raise UserError(f"{name} has the class {label!r}, which the model does not know.")
    if several:
        return labelled
    table = np.array([*(places[label] for label in labelled.classes), UNLABELLED], np.int32)
    return replace(labelled, labels=table[labelled.labels], classes=np.array(outline.classes))
