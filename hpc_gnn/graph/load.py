"""From what a user calls a graph to a `Graph`."""

from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np
from scipy import sparse

from hpc_gnn.errors import UserError
from hpc_gnn.graph.features import NpyFeatures, checked, open_npy
from hpc_gnn.graph.graph import Graph, canonical_edges, check_node_count, distinct, pair_keys
from hpc_gnn.graph.labels import checked_labels, checked_roles
from hpc_gnn.graph.named import NAMED, read_named
from hpc_gnn.graph.store import read_graph

PathLike = str | Path


class Source(NamedTuple):
    """A data set's name, an HDF5 graph or an edge list, and `.npy` files that add to it or replace what it has."""

    graph: PathLike
    features: PathLike | None = None
    labels: PathLike | None = None
    node_split: PathLike | None = None
    edge_features: PathLike | None = None


def load_graph(source: Source, cache: Path) -> Graph:
    path, name, tables = Path(source.graph), str(source.graph).lower(), _node_tables(source)
    if name in NAMED and not path.is_file():
        graph = read_named(name, cache)
    elif not path.exists():
        raise UserError(f"{source.graph} is neither a file nor one of the data sets {', '.join(NAMED)}.")
    elif path.suffix.lower() in (".h5", ".hdf5") or h5py.is_hdf5(path):
        graph = read_graph(path)
    elif name.removesuffix(".gz").endswith((".mtx", ".graph", ".metis")):
        raise UserError(f"{path} is a Matrix Market or METIS file, which cannot be read. Save it as an edge list.")
    else:
        graph, source = _read_edge_list(source, tables), source._replace(edge_features=None)
    if source.edge_features is not None:
        raise UserError("--edge-features has a row per row of an edge list, so GRAPH must be one.")
    for file, fields in tables.items():
        if (rows := _rows(fields)) != graph.nodes:
            raise UserError(
                f"{file} has {rows:,} rows, but the graph has {graph.nodes:,} nodes. Row i belongs to node i."
            )
        graph = replace(graph, **fields)
    return graph


def _node_tables(source: Source) -> dict[str, dict[str, Any]]:
    """For each file with a row per node, the fields of `Graph` that it sets."""
    tables: dict[str, dict[str, Any]] = {}
    if source.features is not None:
        file = str(source.features)
        tables[file] = {"features": checked(NpyFeatures(Path(file)), file)}
    if source.labels is not None:
        file = str(source.labels)
        tables.setdefault(file, {}).update(zip(("labels", "classes"), checked_labels(open_npy(Path(file)), file)))
    if source.node_split is not None:
        file = str(source.node_split)
        tables.setdefault(file, {})["roles"] = checked_roles(open_npy(Path(file)), file)
    return tables


def _rows(fields: dict[str, Any]) -> int:
    return next(iter(fields.values())).shape[0]


def _read_edge_list(source: Source, tables: dict[str, dict[str, Any]]) -> Graph:
    from hpc_gnn.graph.tables import read_pairs

    pairs = read_pairs(Path(source.graph))
    if tables:
        file, fields = next(iter(tables.items()))
        check_node_count(nodes := _rows(fields))
        if pairs.max() >= nodes:
            raise UserError(
                f"{file} has {nodes:,} rows, but {source.graph} names node {pairs.max()}. Row i belongs to node i."
            )
    else:
        ids = distinct(pairs.ravel())
        nodes, pairs = len(ids), np.searchsorted(ids, pairs)
    graph = Graph(nodes, canonical_edges(*pairs.T))
    return graph if source.edge_features is None else replace(graph, edge_features=_edge_features(source, pairs, graph))


def _edge_features(source: Source, pairs: np.ndarray, graph: Graph) -> np.ndarray:
    """Rows that name the same edge are averaged."""
    file = str(source.edge_features)
    values = open_npy(Path(file), numeric=True)
    values = values.reshape(-1, 1) if values.ndim == 1 else values
    checked(values, file)
    if len(values) != len(pairs):
        raise UserError(f"{file} has {len(values):,} rows, but {source.graph} has {len(pairs):,}. They must match.")
    rows = np.flatnonzero(pairs[:, 0] != pairs[:, 1])
    edges = np.searchsorted(pair_keys(*graph.edges.T), pair_keys(*pairs[rows].T))
    shares = 1 / np.bincount(edges)[edges].astype(np.float32)
    return sparse.csr_array((shares, (edges, rows)), shape=(len(graph.edges), len(pairs))) @ values.astype(np.float32)
