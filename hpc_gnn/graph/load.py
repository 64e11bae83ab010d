"""From what a user calls a graph to a `Graph`."""

from pathlib import Path

import h5py
import numpy as np

from hpc_gnn.errors import UserError
from hpc_gnn.graph.features import NpyFeatures, checked
from hpc_gnn.graph.graph import Graph, canonical_edges, check_node_count, distinct
from hpc_gnn.graph.named import NAMED, read_named
from hpc_gnn.graph.store import read_graph


def load_graph(source: str | Path, features: Path | None, cache: Path) -> Graph:
    """Read a data set by name, an HDF5 graph or an edge list. `features` replaces any that the graph has."""
    path, name = Path(source), str(source).lower()
    if name in NAMED and not path.is_file():
        graph = read_named(name, cache)
    elif not path.exists():
        raise UserError(f"{source} is neither a file nor one of the data sets {', '.join(NAMED)}.")
    elif path.suffix.lower() in (".h5", ".hdf5") or h5py.is_hdf5(path):
        graph = read_graph(path)
    else:
        return _read_edge_list(path, features)
    if features is None:
        return graph
    table = checked(NpyFeatures(features), str(features))
    if table.shape[0] != graph.nodes:
        raise UserError(f"{features} has {table.shape[0]:,} rows, but {source} has {graph.nodes:,} nodes.")
    return Graph(**vars(graph) | {"features": table})


def _read_edge_list(path: Path, features: Path | None) -> Graph:
    from hpc_gnn.graph.tables import read_pairs

    pairs = read_pairs(path)
    if not len(pairs):
        raise UserError(f"{path} holds no edges.")
    if features is None:
        ids = distinct(pairs.ravel())
        return Graph(len(ids), canonical_edges(*np.searchsorted(ids, pairs).T))
    table = checked(NpyFeatures(features), str(features))
    nodes = table.shape[0]
    check_node_count(nodes)
    if pairs.max() >= nodes:
        raise UserError(
            f"{features} has {nodes:,} rows, but {path} names node {pairs.max()}. Row i must hold node i's features."
        )
    return Graph(nodes, canonical_edges(*pairs.T), table)
