"""From what a user calls a graph to a `Graph`."""

import json
import re
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from scipy import sparse

from hpc_gnn.errors import UserError
from hpc_gnn.files import VERSIONS
from hpc_gnn.graph.features import open_features, open_npy, open_npz, side_by_side
from hpc_gnn.graph.graph import Graph, fingerprint
from hpc_gnn.graph.labels import checked_labels, checked_roles
from hpc_gnn.graph.matrices import from_matrix, read_matrix_market, read_metis
from hpc_gnn.graph.named import NAMES, is_name, named_folder, read_named
from hpc_gnn.graph.objects import from_object
from hpc_gnn.graph.ogb import is_ogb, read_ogb
from hpc_gnn.graph.report import reported
from hpc_gnn.graph.scaling import fit_matrix, scaled_matrix, with_encoding
from hpc_gnn.graph.source import Source, exists, flag, is_path, name_of
from hpc_gnn.graph.store import read_graph, write_graph
from hpc_gnn.graph.validate import validated

_PER_NODE = ("features", "labels", "node_split")  # arrays, which are read where they lie and never cached
_OF_EDGE_TABLES = ("edge_features", "source_column", "target_column", "weight_column", "time_column", "header")
_TABLES = ("node_table", "target_table", "valid_edges", "test_edges")
_NEEDS = {
    "id_column": "node_table", "label": "node_table", "split_column": "node_table", "target_id_column": "target_table",
    "valid_edges": "test_edges", "test_edges": "valid_edges", "valid_negatives": "valid_edges",
    "test_negatives": "test_edges",
}  # fmt: skip
_READ_WHOLE_BELOW = 1 << 20  # bytes; a small file can be rewritten within one tick of the file system's clock


def load_graph(source: Source, cache: Path, encoding: str | None = None) -> Graph:
    """With a trained run's `encoding`, attributes become features as they did for that run."""
    kind = _kind(source)
    _check_options(source, kind)
    arrays = _node_arrays(source)
    rows = next(((name, _rows(values)) for name, values in arrays.items()), None) if kind == "table" else None
    raw = replace(source, features=None, labels=None, node_split=None)
    if all(map(is_path, raw.inputs())) and (kind != "hdf5" or len(raw.inputs()) > 1):
        path = _cached(raw, kind, rows, encoding, cache)
        if path.exists():
            graph = read_graph(path)
        else:
            graph = _convert(raw, kind, rows, encoding, cache)
            if (after := _cached(raw, kind, rows, encoding, cache)) == path or kind == "name":  # names get downloaded
                write_graph(graph, after)
    else:
        graph = _convert(raw, kind, rows, encoding, cache)
    for name, values in arrays.items():
        if _rows(values) != graph.nodes:
            raise UserError(
                f"{name} has {_rows(values):,} rows, but the graph has {graph.nodes:,} nodes. Row i belongs to node i."
            )
        graph = replace(graph, **{field: value for field, value in values.items() if field != "features"})
        if "features" in values:
            graph = _with_features(graph, values["features"], source, name, encoding)
    return _encoded_as(graph, encoding, str(source))


def _kind(source: Source) -> str:
    item = source.graph
    if not is_path(item):
        if isinstance(item, Graph) or sparse.issparse(item):
            return "graph" if isinstance(item, Graph) else "matrix"
        return "table" if isinstance(item, list | tuple) or hasattr(type(item), "__array__") else "object"
    path = Path(item)
    if is_name(str(item)) and not path.is_file() and not is_ogb(path):
        return "name"
    if not exists(item):
        raise UserError(f"{item} is neither a file nor one of the data sets {', '.join(NAMES)} or pyg:CLASS/NAME.")
    if path.is_dir():
        return "ogb" if is_ogb(path) else "table"
    suffix = Path(re.sub(r"\.gz$", "", path.name.lower())).suffix
    if suffix in (".h5", ".hdf5") or (path.is_file() and h5py.is_hdf5(path)):
        return "hdf5"
    return {".mtx": "market", ".mm": "market", ".graph": "metis", ".metis": "metis", ".npz": "npz"}.get(suffix, "table")


def _check_options(source: Source, kind: str) -> None:
    for option, needed in _NEEDS.items():
        if getattr(source, option) is not None and getattr(source, needed) is None:
            raise UserError(f"{flag(option)} needs {flag(needed)}.")
    for option in _OF_EDGE_TABLES:
        if kind != "table" and getattr(source, option) is not None:
            raise UserError(f"{flag(option)} goes with the rows of an edge list, so GRAPH must be one.")
    if isinstance(source.ignore_columns, str):
        raise UserError("ignore_columns is a list of columns, not one text.")


def _convert(source: Source, kind: str, rows: tuple[str, int] | None, encoding: str | None, cache: Path) -> Graph:
    graph = None if kind == "table" else _read(source, kind, encoding)
    if graph is not None:
        if source.directed and not graph.directed:
            raise UserError(f"{source} is stored without direction. Import its raw edges with --directed.")
        if source.two_sided and graph.sides is None:
            raise UserError(f"{source} has one kind of node. --two-sided needs a table of edges or a matrix.")
    if graph is None or any(getattr(source, option) is not None for option in _TABLES):
        from hpc_gnn.graph.convert import Rows, read_tables  # DuckDB is slow to import

        if graph is not None and source.node_table is not None and "node_table" in json.loads(graph.encoding or "{}"):
            graph = replace(graph, features=None, encoding=None)  # a new table takes the old one's place
        graph = read_tables(source, graph, rows and Rows(*rows), encoding, cache)
    elif kind in ("hdf5", "graph"):
        return graph
    linked = np.zeros(graph.nodes, bool)
    for end in graph.edges.T:
        linked[end] = True
    return reported(graph, isolated_nodes=int(np.count_nonzero(~linked)))


def _read(source: Source, kind: str, encoding: str | None) -> Graph:
    item, name = source.graph, str(source)
    match kind:
        case "hdf5":
            return read_graph(Path(item))
        case "name":
            return read_named(name, source.directed)
        case "ogb":
            return read_ogb(Path(item), source.directed)
        case "market":
            return read_matrix_market(Path(item), source)
        case "metis":
            return read_metis(Path(item), source)
        case "matrix" | "npz":
            return from_matrix(open_npz(item) if kind == "npz" else item, source)
        case "object":
            graph = from_object(item, name, source.directed)
            return graph if graph.features is None else _scaled(graph, graph.features, name, encoding)
    try:
        return validated(item, name)
    except ValueError as error:
        raise UserError(f"{name} is not a valid graph: {error}.") from None


def _cached(source: Source, kind: str, rows: tuple[str, int] | None, encoding: str | None, cache: Path) -> Path:
    """The name changes with the options, with any input file, and with the readers' own code."""
    roots = [*source.files(), *([named_folder(str(source))] if kind == "name" else [])]
    files = [
        file for root in roots for file in (sorted(root.rglob("*")) if root.is_dir() else [root]) if file.is_file()
    ]
    states: list[Any] = [file.read_bytes() for file in sorted(Path(__file__).parent.glob("*.py"))]
    try:
        for file in files:
            status = file.stat()
            content = (
                file.read_bytes() if status.st_size < _READ_WHOLE_BELOW else (status.st_mtime_ns, status.st_ctime_ns)
            )
            states.append(fingerprint(str(file.resolve()), status.st_size, content))
    except OSError as error:
        raise UserError(f"cannot read {error.filename}: {error.strerror}.") from None
    options = [str(getattr(source, option.name)) for option in fields(source)]
    tables = encoding if source.node_table is not None or source.target_table is not None else None
    return cache / f"converted-{fingerprint(VERSIONS['graph'], options, rows and rows[1], tables, *states)}.h5"


def _node_arrays(source: Source) -> dict[str, dict[str, Any]]:
    """For each array with a row per node, the fields of `Graph` that it sets."""
    arrays: dict[str, dict[str, Any]] = {}
    for option in _PER_NODE:
        if (item := getattr(source, option)) is not None:
            name = name_of(item) if is_path(item) else f"the array of {option.replace('_', ' ')}"
            if option == "features":
                values: dict[str, Any] = {"features": open_features(item, name)}
            elif option == "labels":
                values = dict(zip(("labels", "classes"), checked_labels(open_npy(item), name)))
            else:
                values = {"roles": checked_roles(open_npy(item), name)}
            arrays[name] = arrays.get(name, {}) | values
    return arrays


def _rows(values: dict[str, Any]) -> int:
    return next(iter(values.values())).shape[0]


def _with_features(graph: Graph, features: Any, source: Source, name: str, encoding: str | None) -> Graph:
    """They replace the graph's own features, but stand beside those of a node table that is given with them."""
    if graph.features is None or (source.node_table is None and source.target_table is None):
        return _scaled(replace(graph, encoding=None), features, name, encoding)
    scaled = _scaled(graph, features, name, encoding)
    return replace(scaled, features=side_by_side([scaled.features, graph.features], name))


def _scaled(graph: Graph, features: Any, name: str, encoding: str | None) -> Graph:
    scaling = fit_matrix(features) if encoding is None else json.loads(encoding).get("matrix", {})
    graph = with_encoding(replace(graph, features=scaled_matrix(features, scaling, name)), "matrix", scaling)
    return reported(graph, [f"Brought the columns of {name} to one scale."]) if scaling else graph


def _encoded_as(graph: Graph, encoding: str | None, name: str) -> Graph:
    """Check that the features mean what the run's did. A stored graph's may still need the run's scaling."""
    if encoding is None or graph.features is None or json.loads(encoding) == json.loads(graph.encoding or "{}"):
        return graph
    if graph.encoding is None and set(json.loads(encoding)) == {"matrix"}:
        return _scaled(graph, graph.features, name, encoding)
    raise UserError(
        f"the features of {name} are not encoded as the run's were. Give the raw files that they came from."
    )
