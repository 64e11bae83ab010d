"""The HDF5 graph file."""

from pathlib import Path
from typing import Any

import h5py
import numpy as np
from scipy import sparse

from hpc_gnn.errors import UserError
from hpc_gnn.files import create_hdf5, open_hdf5
from hpc_gnn.graph.features import checked, dense_chunks
from hpc_gnn.graph.graph import Graph, canonical_edges, check_node_count, fingerprint, pair_keys

_OPTIONAL = ("labels",)


def write_graph(graph: Graph, path: Path) -> None:
    features: Any = graph.features
    with create_hdf5(path, "graph") as file:
        file.attrs["nodes"] = graph.nodes
        file["edges"] = graph.edges
        for name in _OPTIONAL:
            if getattr(graph, name) is not None:
                file[name] = getattr(graph, name)
        if sparse.issparse(features):
            group = file.create_group("features")
            group.attrs["width"] = features.shape[1]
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
        optional = {name: file[name][:] for name in _OPTIONAL if name in file}
        for name, table in {"features": features, **optional}.items():
            if table is not None and table.shape[0] != nodes:
                raise ValueError(f"it has {nodes:,} nodes, but {table.shape[0]:,} rows of {name}")
        features = None if features is None else checked(features, str(path))
        return Graph(nodes, _checked_edges(file["edges"][:], nodes), features, **optional)
    except (OSError, KeyError, ValueError, RuntimeError) as error:
        raise UserError(f"{path} is damaged: {error}") from None


def read_node_count(path: Path) -> int:
    with open_hdf5(path, "graph") as file:
        return int(file.attrs["nodes"])


def read_edges(path: Path) -> np.ndarray:
    """The edges alone, of a file that `write_graph` wrote."""
    with open_hdf5(path, "graph") as file:
        return file["edges"][:]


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
    return fingerprint(graph.nodes, graph.edges, *(getattr(graph, name) for name in _OPTIONAL), *values)
