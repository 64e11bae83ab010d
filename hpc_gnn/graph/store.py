"""The HDF5 graph file."""

import json
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from scipy import sparse

from hpc_gnn.errors import UserError
from hpc_gnn.graph.features import are_counts, dense_chunks
from hpc_gnn.graph.graph import AS_GIVEN, GivenSplit, Graph, Outline, fingerprint
from hpc_gnn.graph.ids import NodeIds
from hpc_gnn.graph.validate import validated
from hpc_gnn.hdf5 import READ_ERRORS, create_hdf5, fixed_text, open_hdf5, verify

_ARRAYS = ("labels", "roles", "edge_features", "weights", "times", "sides")
_POOLS = ("positives", "negatives")
_CHUNK_ROWS = 1 << 20


def write_graph(graph: Graph, path: Path) -> None:
    features: Any = graph.features
    with create_hdf5(path, "graph") as file:
        file.attrs.update(nodes=graph.nodes, directed=graph.directed)
        file["edges"] = graph.edges
        for name in _ARRAYS:
            if getattr(graph, name) is not None:
                file[name] = getattr(graph, name)
        if graph.encoding is not None:
            file["encoding"] = fixed_text(graph.encoding)
        if graph.report is not None:
            file["report"] = fixed_text(json.dumps(graph.report))
        if graph.ids is not None:
            graph.ids.write(file)
        if graph.given is not None:
            file["given/training"] = graph.given.training
            for kind in _POOLS:
                file["given"].create_group(kind).update(getattr(graph.given, kind))
        if graph.classes is not None:
            file["classes"] = fixed_text(graph.classes.tolist())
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
    verify(path, "graph")
    file = open_hdf5(path, "graph")
    try:
        nodes = int(file.attrs["nodes"])
        features = file.get("features")
        if isinstance(features, h5py.Group):
            arrays = tuple(features[name][:] for name in ("data", "indices", "indptr"))
            features = sparse.csr_array(arrays, shape=(nodes, int(features.attrs["width"])))
            features.check_format(full_check=True)
        optional = {name: file[name][:] for name in _ARRAYS if name in file}
        optional |= {name: file[name].asstr()[()] for name in ("encoding", "report") if name in file}
        if "report" in optional:
            optional["report"] = json.loads(optional["report"])
        if "classes" in file:
            optional["classes"] = np.array(file["classes"].asstr()[:].tolist(), str)
        if "given" in file:
            pools = ({name: pairs[:] for name, pairs in file["given"][kind].items()} for kind in _POOLS)
            optional["given"] = GivenSplit(file["given/training"][:], *pools)
        directed = bool(file.attrs.get("directed", False))
        graph = Graph(nodes, file["edges"][:], features, ids=NodeIds.read(file), directed=directed, **optional)
        return validated(graph, str(path))
    except READ_ERRORS as error:
        raise UserError(f"{path} is damaged: {error}") from None


# The next four read parts of files that `write_graph` and `Split.write` made.
def read_outline(path: Path) -> Outline:
    with open_hdf5(path, "graph") as file:
        features = file.get("features")
        csr = features.attrs if isinstance(features, h5py.Group) else {}
        return Outline(
            0 if features is None else int(csr["width"]) if csr else features.shape[1],
            file["edge_features"].shape[1] if "edge_features" in file else 0,
            tuple(file["classes"].asstr()[:]) if "classes" in file else (),
            "labels" in file and file["labels"].ndim == 2,
            bool(csr.get("counts", False)),
            bool(file.attrs.get("directed", False)),
            "sides" in file,
            file["encoding"].asstr()[()] if "encoding" in file else AS_GIVEN,
            "weights" in file,
            "times" in file,
        )


def read_report(path: Path) -> dict[str, Any] | None:
    with open_hdf5(path, "graph") as file:
        return json.loads(file["report"][()]) if "report" in file else None


def read_edges(graph: Path, split: Path, role: int, piece: int = 0, pieces: int = 1) -> np.ndarray:
    """The edges with this role, in one of equal pieces of the graph's."""
    with open_hdf5(graph, "graph") as file, open_hdf5(split, "split") as roles:
        first, last = (len(file["edges"]) * bound // pieces for bound in (piece, piece + 1))
        chunks = (slice(start, min(last, start + _CHUNK_ROWS)) for start in range(first, last + 1, _CHUNK_ROWS))
        return np.concatenate([file["edges"][rows].compress(roles["roles"][rows] == role, 0) for rows in chunks])


def read_rows(path: Path, kind: str, name: str, rows: np.ndarray) -> np.ndarray:
    """Rows of a data set that is never held whole."""
    with open_hdf5(path, kind) as file:
        table = file[name]
        result = np.empty((len(rows), *table.shape[1:]), table.dtype)
        for start in range(0, len(table), _CHUNK_ROWS):
            inside = (rows >= start) & (rows < start + _CHUNK_ROWS)
            result[inside] = table[start : start + _CHUNK_ROWS][rows[inside] - start]
        return result


def content_key(graph: Graph) -> str:
    """Equal for graphs that would be stored alike."""
    features: Any = graph.features
    if sparse.issparse(features):
        values = [features.shape, features.indptr.astype(np.int64), features.indices.astype(np.int32), features.data]
    else:
        values = [] if features is None else [fingerprint(chunk) for _, chunk in dense_chunks(features)]
    classes = None if graph.classes is None else graph.classes.tolist()
    if graph.ids is not None:
        values += ["ids", graph.ids.stored()]
    if graph.given is not None:
        values.append(graph.given.training)
        for kind in _POOLS:
            values += [kind, *(item for pool in sorted(getattr(graph.given, kind).items()) for item in pool)]
    arrays = (getattr(graph, name) for name in _ARRAYS)
    return fingerprint(graph.nodes, graph.edges, graph.directed, graph.encoding, *arrays, classes, *values)
