"""Graphs in `.npz` files: one sparse matrix, or named arrays for the edges, features and labels."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from hpc_gnn.errors import UserError
from hpc_gnn.graph.features import checked, matrix_in_parts, npz_arrays, open_npz
from hpc_gnn.graph.graph import Graph
from hpc_gnn.graph.labels import LabelRules
from hpc_gnn.graph.matrices import from_matrix
from hpc_gnn.graph.objects import from_arrays, with_labels
from hpc_gnn.graph.report import reported
from hpc_gnn.graph.source import Source
from hpc_gnn.words import listed


def read_npz(path: Path, source: Source, rules: LabelRules) -> Graph:
    with npz_arrays(path) as arrays:
        if "edges" in arrays or "edge_index" in arrays:
            return from_arrays(arrays, str(path), bool(source.directed), rules)
        matrix = open_npz(path, "adj")
        if not sparse.issparse(matrix) and len(arrays) == 1 and source.layout != "matrix":
            raise UserError(f"{path} holds one dense array. Give --layout matrix, or save a table of edges as .npy.")
        graph = from_matrix(matrix, source)
        return graph if "format" in arrays or len(arrays) == 1 else _with_parts(graph, arrays, str(path), rules)


def _with_parts(graph: Graph, arrays: Any, name: str, rules: LabelRules) -> Graph:
    """As in the files of Bojchevski and Günnemann (2018) and Shchur et al. (2018). Their names are pickles."""
    features, labels = matrix_in_parts(arrays, "attr"), matrix_in_parts(arrays, "labels")
    labels = arrays.get("labels") if labels is None else labels
    for what, rows in ("features", features), ("labels", labels):
        if rows is not None and rows.shape[:1] != (graph.nodes,):
            raise UserError(f"{name} has {what} of shape {rows.shape}, but {graph.nodes:,} nodes.")
    if features is not None:
        graph = replace(graph, features=checked(features, name))
    if labels is not None:
        graph = with_labels(graph, labels.toarray() if sparse.issparse(labels) else np.asarray(labels), name, rules)
    unused = [key for key in arrays.files if not key.startswith(("adj_", "attr_", "labels"))]
    return reported(graph, [f"Left out of {name}: {listed(unused)}."] if unused else [])
