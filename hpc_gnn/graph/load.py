"""From what a user calls a graph to a `Graph`."""

import json
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from scipy import sparse

from hpc_gnn.errors import UserError
from hpc_gnn.graph import networks
from hpc_gnn.graph.conversions import converted
from hpc_gnn.graph.features import side_by_side
from hpc_gnn.graph.folders import files_below
from hpc_gnn.graph.frames import Frame
from hpc_gnn.graph.graph import Graph
from hpc_gnn.graph.labels import LabelRules
from hpc_gnn.graph.matrices import MARKET_SUFFIXES, from_matrix, read_matrix_market, read_metis
from hpc_gnn.graph.named import NAMES, is_name, read_named
from hpc_gnn.graph.node_arrays import NodeArray, open_node_arrays
from hpc_gnn.graph.npz_graphs import read_npz
from hpc_gnn.graph.objects import from_object
from hpc_gnn.graph.ogb import is_ogb, read_ogb
from hpc_gnn.graph.reading import Reading, with_options
from hpc_gnn.graph.report import reported
from hpc_gnn.graph.scaling import fit_matrix, scaled_matrix, with_encoding
from hpc_gnn.graph.small_graphs import is_collection
from hpc_gnn.graph.source import Source, exists, flag, is_path
from hpc_gnn.graph.store import read_graph
from hpc_gnn.graph.text import open_bytes, plain_suffix
from hpc_gnn.graph.validate import validated
from hpc_gnn.overwriting import Input

_OF_EDGE_TABLES = ("edge_features", "source_column", "target_column", "weight_column", "time_column", "link_column")
_TABLES = ("features", "node_table", "target_table", "valid_edges", "test_edges")
_NEEDS = {
    "id_column": "node_table", "label": "node_table", "split_column": "node_table", "target_id_column": "target_table",
    "valid_negatives": "valid_edges", "test_negatives": "test_edges",
}  # fmt: skip
_CHOICES = {"layout": ("edges", "lists", "matrix"), "negative_entries": ("drop", "keep")}
_SUFFIXES = {
    ".graph": "metis", ".metis": "metis", ".npz": "npz", ".h5": "hdf5", ".hdf5": "hdf5",
    **dict.fromkeys(MARKET_SUFFIXES, "market"),
}  # fmt: skip
_WITH_IDS = ("table", "network")  # the kinds of graph whose nodes are numbered from the ids that all tables name


def load_graph(source: Source, cache: Path, earlier: Reading | None = None) -> Graph:
    """With an `earlier` run's reading, what the source leaves open is read as it was for that run."""
    earlier = earlier or Reading()
    asked, source = source, earlier.fill(source)
    kind = _kind(source)
    _check_options(asked, kind)
    arrays = open_node_arrays(source, LabelRules(source.unlabelled, earlier.classes))
    rows = next(((own.name, own.rows.shape[0]) for own in arrays if own.index is None and kind in _WITH_IDS), None)
    indexes = [own.ids() for own in arrays if own.index is not None and kind in _WITH_IDS]
    without_arrays: dict[str, Any] = {own.option: None for own in arrays}  # they are read where they lie, never cached
    raw = replace(source, **without_arrays)

    def convert() -> Graph:
        return with_options(_convert(raw, kind, rows, indexes, earlier, cache), source)

    if all(map(is_path, raw.inputs())) and not indexes and (kind != "hdf5" or len(raw.inputs()) > 1):
        graph = converted(
            replace(asked, **without_arrays), rows and rows[1], earlier, cache, convert, named=kind == "name"
        )
    else:
        graph = convert()
    for array in arrays:
        graph = _with_array(graph, array, source, earlier.encoding)
    return _encoded_as(graph, earlier.encoding, str(source))


def inputs_of(source: Source) -> list[Input]:
    """The files that are read, but for those of a TU or OGB collection, beside which other files may lie."""
    roots = [root for root in source.files() if not (root.is_dir() and is_collection(root))]
    return [Input.of(file) for root in roots for file in files_below(root)]


def _kind(source: Source) -> str:
    kind = _kind_of(source.graph)
    return "dense" if kind == "table" and source.layout == "matrix" else kind


def _kind_of(item: Any) -> str:
    if not is_path(item):
        if isinstance(item, Graph) or sparse.issparse(item):
            return "graph" if isinstance(item, Graph) else "matrix"
        if networks.is_networkx(item):
            return "network"
        return "table" if isinstance(item, list | tuple) or hasattr(type(item), "__array__") else "object"
    path = Path(item)
    if is_name(str(item)) and not path.is_file() and not is_ogb(path):
        return "name"
    if not exists(item):
        raise UserError(f"{item} is neither a file nor one of the data sets {', '.join(NAMES)} or pyg:CLASS/NAME.")
    if not path.is_file():
        return "ogb" if is_ogb(path) else "table"
    if h5py.is_hdf5(path):
        return "hdf5"
    return _SUFFIXES.get(plain_suffix(path)) or (
        "network" if networks.format_of(path) or _is_node_link(path) else "table"
    )


def _is_node_link(path: Path) -> bool:
    """Whether it starts as such JSON does. Its edges may come only after all of its nodes."""
    with open_bytes(path) as file:
        top = file.read(1 << 16)
    return bool(re.match(rb'(\xef\xbb\xbf)?\s*\{\s*"(directed|multigraph|graph|nodes|links)"\s*:', top)) and (
        b'"nodes"' in top or len(top) == 1 << 16
    )


def _check_options(source: Source, kind: str) -> None:
    for option, needed in _NEEDS.items():
        brings_its_own = kind == "network" and needed == "node_table"
        if getattr(source, option) is not None and getattr(source, needed) is None and not brings_its_own:
            raise UserError(f"{flag(option)} needs {flag(needed)}.")
    for option in _OF_EDGE_TABLES:
        if kind not in _WITH_IDS and getattr(source, option) is not None:
            raise UserError(f"{flag(option)} goes with the rows of an edge list, so GRAPH must be one.")
    for option in "header", "layout":
        if kind not in ("table", "dense", "npz") and getattr(source, option) is not None:
            raise UserError(f"{flag(option)} goes with the rows of a table, so GRAPH must be one.")
    for option, choices in _CHOICES.items():
        if (value := getattr(source, option)) not in (None, *choices):
            raise UserError(f"{flag(option)} must be one of {', '.join(choices)}, not {value!r}.")
    if kind in _WITH_IDS and source.negative_entries is not None:
        raise UserError("--negative-entries is for matrices. Name a table's column of signs with --link-column.")
    for option in "ignore_columns", "unlabelled":
        if isinstance(getattr(source, option), str | int):
            raise UserError(f"{option} is a list, not one value.")


def _convert(
    source: Source, kind: str, rows: tuple[str, int] | None, indexes: list[Frame], earlier: Reading, cache: Path
) -> Graph:
    graph = None if kind in _WITH_IDS else _read(source, kind, earlier)
    if graph is not None:
        if source.directed and not graph.directed:
            raise UserError(f"{source} is stored without direction. Import its raw edges with --directed.")
        if source.two_sided and graph.sides is None:
            raise UserError(f"{source} has one kind of node. --two-sided needs a table of edges or a matrix.")
    if graph is None or any(getattr(source, option) is not None for option in _TABLES):
        from hpc_gnn.graph.convert import Rows, read_tables

        if graph is None:
            source = _as_tables(source, kind)
        elif source.features is not None or (
            source.node_table is not None and "node_table" in json.loads(graph.encoding or "{}")
        ):
            graph = replace(graph, features=None, encoding=None)  # a new table takes the old one's place
        graph = read_tables(source, graph, rows and Rows(*rows), indexes, earlier, cache)
    elif kind in ("hdf5", "graph"):
        return graph
    linked = np.zeros(graph.nodes, bool)
    for end in graph.edges.T:
        linked[end] = True
    return reported(graph, isolated_nodes=int(np.count_nonzero(~linked)))


def _as_tables(source: Source, kind: str) -> Source:
    """The source with a table of edges in place of a network or of lists of neighbours."""
    from hpc_gnn.graph import json_tables, neighbour_lists

    item, name = source.graph, str(source)
    if kind == "table":
        tables = {name: getattr(source, name) for name in ("graph", "valid_edges", "test_edges")}
        return replace(source, **{name: neighbour_lists.as_edges(table, source) for name, table in tables.items()})
    if is_path(item) and (suffix := networks.format_of(Path(item))):
        item = networks.read_network(Path(item), suffix)
    elif is_path(item):
        content = json_tables.load_json(Path(item))
        if not json_tables.is_node_link(content):
            return replace(source, graph=json_tables.frame_of(content, name, 2))
        item = networks.from_node_link(content, name)
    edges, nodes = networks.tables_of(item, name, both_ways=bool(source.directed))
    if source.two_sided:
        raise UserError(
            f"{name} has one set of nodes. For --two-sided, give its edges as a table with a column per side."
        )
    if source.node_table is None and nodes is None and source.label is not None:
        raise UserError(f"the nodes of {name} have no attributes, so --label needs --node-table.")
    return replace(source, graph=edges, node_table=nodes if source.node_table is None else source.node_table)


def _read(source: Source, kind: str, earlier: Reading) -> Graph:
    item, name = source.graph, str(source)
    directed, rules = bool(source.directed), LabelRules(source.unlabelled, earlier.classes)
    match kind:
        case "hdf5":
            return read_graph(Path(item))
        case "name":
            return read_named(name, directed, rules)
        case "ogb":
            return read_ogb(Path(item), directed, rules)
        case "market":
            return read_matrix_market(Path(item), source)
        case "metis":
            return read_metis(Path(item), source)
        case "matrix":
            return from_matrix(item, source)
        case "dense":
            from hpc_gnn.graph.dense_matrices import read_dense

            return read_dense(source)
        case "npz" | "object":
            graph = read_npz(Path(item), source, rules) if kind == "npz" else from_object(item, name, directed, rules)
            return graph if graph.features is None else _scaled(graph, graph.features, name, earlier.encoding)
    try:
        return validated(item, name)
    except ValueError as error:
        raise UserError(f"{name} is not a valid graph: {error}.") from None


def _with_array(graph: Graph, array: NodeArray, source: Source, encoding: str | None) -> Graph:
    rows = array.by_node(graph)
    if array.option == "labels":
        return with_options(reported(replace(graph, labels=rows, classes=array.classes), array.notes), source)
    if array.option == "node_split":
        return replace(graph, roles=rows)
    if lacking := graph.nodes - array.rows.shape[0]:
        graph = reported(graph, nodes_without_attributes=lacking)
    return _with_features(graph, rows, source, array.name, encoding)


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
