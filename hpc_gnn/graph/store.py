"""The HDF5 graph file."""

from pathlib import Path
from typing import Any

import h5py
import numpy as np
from scipy import sparse

from hpc_gnn.errors import UserError
from hpc_gnn.files import create_hdf5, open_hdf5
from hpc_gnn.graph.features import are_counts, checked, dense_chunks
from hpc_gnn.graph.graph import Graph, Outline, canonical_edges, check_node_count, fingerprint, pair_keys
from hpc_gnn.graph.labels import UNLABELLED, checked_labels, checked_roles

_OPTIONAL = ("labels", "roles", "edge_features")
_CHUNK_ROWS = 1 << 20


def write_graph(graph: Graph, path: Path) -> None:
    features: Any = graph.features
    with create_hdf5(path, "graph") as file:
        file.attrs["nodes"] = graph.nodes
        file["edges"] = graph.edges
        for name in _OPTIONAL:
            if getattr(graph, name) is not None:
                file[name] = getattr(graph, name)
        if graph.classes is not None:
            file.create_dataset("classes", data=graph.classes.tolist(), dtype=h5py.string_dtype())
        if sparse.issparse(features):
            group = file.create_group("features")
            group.attrs.update(width=features.shape[1], counts=are_counts(features))
            group.update(indptr=features.indptr, indices=features.indices, data=features.data)
        elif features is not None:
            table = file.create_dataset("features", features.shape, np.float32)
            for start, chunk in dense_chunks(features):
                table[start : start + len(chunk)] = chunk


def read_graph(path: Path) -> Graph:
    """Dense features stay in the file, which is open for as long as they are in use."""
    file = open_hdf5(path, "graph")
    try:
        nodes = int(file.attrs["nodes"])
        check_node_count(nodes)
        features = file.get("features")
        if isinstance(features, h5py.Group):
            arrays = tuple(features[name][:] for name in ("data", "indices", "indptr"))
            features = sparse.csr_array(arrays, shape=(nodes, int(features.attrs["width"])))
            features.check_format(full_check=True)
        given = file["edges"][:]
        edges = _checked_edges(given, nodes)
        optional = {name: file[name][:] for name in _OPTIONAL if name in file}
        for name, table in {"features": features, **optional}.items():
            if table is not None and table.shape[0] != (wanted := len(edges) if name == "edge_features" else nodes):
                raise ValueError(f"it has {table.shape[0]:,} rows of {name}, not {wanted:,}")
        if "edge_features" in optional:
            if not np.array_equal(edges, given):
                raise ValueError("with edge features, its edges must be sorted and have the smaller node first")
            checked(optional["edge_features"], str(path))
        if "roles" in optional:
            optional["roles"] = checked_roles(optional["roles"], str(path))
        if "labels" in optional:
            optional["labels"], optional["classes"] = _labels(file, optional["labels"], str(path))
        return Graph(nodes, edges, None if features is None else checked(features, str(path)), **optional)
    except (OSError, KeyError, ValueError, TypeError, RuntimeError) as error:
        raise UserError(f"{path} is damaged: {error}") from None


def _labels(file: h5py.File, labels: np.ndarray, name: str) -> tuple[np.ndarray, np.ndarray]:
    if "classes" not in file:
        return checked_labels(labels, name)
    classes = np.array(file["classes"].asstr()[:].tolist(), str)
    most = len(classes) - 1 if labels.ndim == 1 else 1
    fits = labels.shape[1:] in ((), classes.shape) and labels.dtype.kind == "i"
    if not (fits and UNLABELLED <= labels.min() <= labels.max() <= most):
        raise ValueError("its labels do not fit its classes")
    return labels, classes


# The next three read parts of files that `write_graph` and `Split.write` made.
def read_outline(path: Path) -> Outline:
    with open_hdf5(path, "graph") as file:
        features = file["features"]
        return Outline(
            int(features.attrs["width"]) if isinstance(features, h5py.Group) else features.shape[1],
            file["edge_features"].shape[1] if "edge_features" in file else 0,
            tuple(file["classes"].asstr()[:]) if "classes" in file else (),
            "labels" in file and file["labels"].ndim == 2,
            bool(features.attrs.get("counts", False)),
        )


def read_edges(graph: Path, split: Path, role: int, piece: int = 0, pieces: int = 1) -> np.ndarray:
    """The edges with this role, in one of equal pieces of the graph's."""
    with open_hdf5(graph, "graph") as file, open_hdf5(split, "split") as roles:
        rows = slice(*(len(file["edges"]) * bound // pieces for bound in (piece, piece + 1)))
        return file["edges"][rows][roles["roles"][rows] == role]


def read_rows(path: Path, kind: str, name: str, rows: np.ndarray) -> np.ndarray:
    """Rows of a data set that is never held whole."""
    with open_hdf5(path, kind) as file:
        table = file[name]
        result = np.empty((len(rows), *table.shape[1:]), table.dtype)
        for start in range(0, len(table), _CHUNK_ROWS):
            inside = (rows >= start) & (rows < start + _CHUNK_ROWS)
            result[inside] = table[start : start + _CHUNK_ROWS][rows[inside] - start]
        return result


def _checked_edges(edges: np.ndarray, nodes: int) -> np.ndarray:
    if edges.ndim != 2 or edges.shape[1] != 2 or edges.dtype.kind not in "iu":
        raise ValueError("its edges are not pairs of integers")
    if edges.size and not 0 <= edges.min() <= edges.max() < nodes:
        raise ValueError(f"its edges name nodes outside 0 to {nodes - 1}")
    edges = edges.astype(np.int32, copy=False)
    keys = pair_keys(*edges.T)
    canonical = (edges[:, 0] < edges[:, 1]).all() and (keys[1:] > keys[:-1]).all()
    return edges if canonical else canonical_edges(*edges.T)


def content_key(graph: Graph) -> str:
    """Equal for graphs that would be stored alike."""
    features: Any = graph.features
    if sparse.issparse(features):
        values = [features.shape, features.indptr.astype(np.int64), features.indices.astype(np.int32), features.data]
    else:
        values = [] if features is None else [fingerprint(chunk) for _, chunk in dense_chunks(features)]
    classes = None if graph.classes is None else graph.classes.tolist()
    return fingerprint(graph.nodes, graph.edges, *(getattr(graph, name) for name in _OPTIONAL), classes, *values)
