"""Telling what kind of input a GRAPH is, and reading the kinds that are no table of edges."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import h5py
from scipy import sparse

from hpc_gnn.errors import UserError
from hpc_gnn.graph import json_tables, neighbour_lists, networks
from hpc_gnn.graph.dense_matrices import read_dense
from hpc_gnn.graph.graph import Graph
from hpc_gnn.graph.labels import LabelRules
from hpc_gnn.graph.matrices import MARKET_SUFFIXES, from_matrix, read_matrix_market, read_metis
from hpc_gnn.graph.named import NAMES, is_name, read_named
from hpc_gnn.graph.npz_graphs import read_npz
from hpc_gnn.graph.objects import from_object
from hpc_gnn.graph.ogb import is_ogb, read_ogb
from hpc_gnn.graph.reading import Reading
from hpc_gnn.graph.scaling import with_scaled
from hpc_gnn.graph.source import Source, exists, flag, is_path
from hpc_gnn.graph.store import read_graph
from hpc_gnn.graph.text import first_bytes, plain_suffix
from hpc_gnn.graph.validate import validated

_OF_EDGE_TABLES = ("edge_features", "source_column", "target_column", "weight_column", "time_column", "link_column")
_NEEDS = {
    "id_column": "node_table", "label": "node_table", "split_column": "node_table", "target_id_column": "target_table",
    "valid_negatives": "valid_edges", "test_negatives": "test_edges",
}  # fmt: skip
_CHOICES = {"layout": ("edges", "lists", "matrix"), "negative_entries": ("drop", "keep")}
_SUFFIXES = {
    ".graph": "metis", ".metis": "metis", ".npz": "npz", ".h5": "hdf5", ".hdf5": "hdf5",
    **dict.fromkeys(MARKET_SUFFIXES, "market"),
}  # fmt: skip
WITH_IDS = ("table", "network")  # the kinds of graph whose nodes are numbered from the ids that all tables name


def kind_of_input(source: Source) -> str:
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
    top = first_bytes(path, 1 << 16)
    return bool(re.match(rb'(\xef\xbb\xbf)?\s*\{\s*"(directed|multigraph|graph|nodes|links)"\s*:', top)) and (
        b'"nodes"' in top or len(top) == 1 << 16
    )


def check_options(source: Source, kind: str) -> None:
    for option, needed in _NEEDS.items():
        brings_its_own = kind == "network" and needed == "node_table"
        if getattr(source, option) is not None and getattr(source, needed) is None and not brings_its_own:
            raise UserError(f"{flag(option)} needs {flag(needed)}.")
    for option in _OF_EDGE_TABLES:
        if kind not in WITH_IDS and getattr(source, option) is not None:
            raise UserError(f"{flag(option)} goes with the rows of an edge list, so GRAPH must be one.")
    for option in "header", "layout":
        if kind not in ("table", "dense", "npz") and getattr(source, option) is not None:
            raise UserError(f"{flag(option)} goes with the rows of a table, so GRAPH must be one.")
    for option, choices in _CHOICES.items():
        if (value := getattr(source, option)) not in (None, *choices):
            raise UserError(f"{flag(option)} must be one of {', '.join(choices)}, not {value!r}.")
    if kind in WITH_IDS and source.negative_entries is not None:
        raise UserError("--negative-entries is for matrices. Name a table's column of signs with --link-column.")
    for option in "ignore_columns", "unlabelled":
        if isinstance(getattr(source, option), str | int):
            raise UserError(f"{option} is a list, not one value.")


def as_tables(source: Source, kind: str) -> Source:
    """The source with a table of edges in place of a network or of lists of neighbours."""
    item, name = source.graph, str(source)
    if kind == "table":
        tables = {option: getattr(source, option) for option in ("graph", "valid_edges", "test_edges")}
        return replace(source, **{option: neighbour_lists.as_edges(table, source) for option, table in tables.items()})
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


def read_input(source: Source, kind: str, earlier: Reading) -> Graph:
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
            return read_dense(source)
        case "npz" | "object":
            graph = read_npz(Path(item), source, rules) if kind == "npz" else from_object(item, name, directed, rules)
            return graph if graph.features is None else with_scaled(graph, graph.features, name, earlier.encoding)
    try:
        return validated(item, name)
    except ValueError as error:
        raise UserError(f"{name} is not a valid graph: {error}.") from None
