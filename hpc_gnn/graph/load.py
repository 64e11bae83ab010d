"""From what a user calls a graph to a `Graph`."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from hpc_gnn.errors import UserError
from hpc_gnn.graph import convert
from hpc_gnn.graph.conversions import converted
from hpc_gnn.graph.features import side_by_side
from hpc_gnn.graph.folders import files_below
from hpc_gnn.graph.formats import WITH_IDS, as_tables, check_options, kind_of_input, read_input
from hpc_gnn.graph.frames import Frame
from hpc_gnn.graph.graph import Graph
from hpc_gnn.graph.labels import LabelRules
from hpc_gnn.graph.node_arrays import NodeArray, open_node_arrays
from hpc_gnn.graph.numbering import Rows
from hpc_gnn.graph.reading import Reading, with_options
from hpc_gnn.graph.report import reported
from hpc_gnn.graph.scaling import encoded_as, with_scaled
from hpc_gnn.graph.small_graphs import is_collection
from hpc_gnn.graph.source import Source, is_path
from hpc_gnn.overwriting import Input

_TABLES = ("features", "node_table", "target_table", "valid_edges", "test_edges")


def load_graph(source: Source, cache: Path, earlier: Reading | None = None) -> Graph:
    """With an `earlier` run's reading, what the source leaves open is read as it was for that run."""
    earlier = earlier or Reading()
    asked, source = source, earlier.fill(source)
    kind = kind_of_input(source)
    check_options(asked, kind)
    arrays = open_node_arrays(source, LabelRules(source.unlabelled, earlier.classes))
    rows = next(((own.name, own.rows.shape[0]) for own in arrays if own.index is None and kind in WITH_IDS), None)
    indexes = [own.ids() for own in arrays if own.index is not None and kind in WITH_IDS]
    without_arrays: dict[str, Any] = {own.option: None for own in arrays}  # they are read where they lie, never cached
    raw = replace(source, **without_arrays)

    def read() -> Graph:
        return with_options(_convert(raw, kind, rows, indexes, earlier, cache), source)

    if all(map(is_path, raw.inputs())) and not indexes and (kind != "hdf5" or len(raw.inputs()) > 1):
        graph = converted(
            replace(asked, **without_arrays), rows and rows[1], earlier, cache, read, named=kind == "name"
        )
    else:
        graph = read()
    for array in arrays:
        graph = _with_array(graph, array, source, earlier.encoding)
    return encoded_as(graph, earlier.encoding, str(source))


def inputs_of(source: Source) -> list[Input]:
    """The files that are read, but for those of a TU or OGB collection, beside which other files may lie."""
    roots = [root for root in source.files() if not (root.is_dir() and is_collection(root))]
    return [Input.of(file) for root in roots for file in files_below(root)]


def _convert(
    source: Source, kind: str, rows: tuple[str, int] | None, indexes: list[Frame], earlier: Reading, cache: Path
) -> Graph:
    graph = None if kind in WITH_IDS else read_input(source, kind, earlier)
    if graph is not None:
        graph = _as_stored(graph, source)
    if graph is None or any(getattr(source, option) is not None for option in _TABLES):
        if graph is None:
            source = as_tables(source, kind)
        elif _replaces_features(source, graph):
            graph = replace(graph, features=None, encoding=None)
        graph = convert.read_tables(source, graph, rows and Rows(*rows), indexes, earlier, cache)
    elif kind in ("hdf5", "graph"):
        return graph
    linked = np.zeros(graph.nodes, bool)
    for end in graph.edges.T:
        linked[end] = True
    return reported(graph, isolated_nodes=int(np.count_nonzero(~linked)))


def _replaces_features(source: Source, graph: Graph) -> bool:
    """`--features` does, and a new node table takes the place of the one that they were made from."""
    from_a_table = "node_table" in json.loads(graph.encoding or "{}")
    return source.features is not None or (source.node_table is not None and from_a_table)


def _as_stored(graph: Graph, source: Source) -> Graph:
    """A graph that is not read from a table cannot gain direction or sides, nor lose them."""
    if source.directed and not graph.directed:
        raise UserError(f"{source} is stored without direction. Import its raw edges with --directed.")
    if source.two_sided and graph.sides is None:
        raise UserError(f"{source} has one kind of node. --two-sided needs a table of edges or a matrix.")
    notes = []
    if source.directed is False and graph.directed:
        notes.append(f"{source} is stored with direction, and keeps it.")
    if source.two_sided is False and graph.sides is not None:
        notes.append(f"{source} is stored with two sides, and keeps them.")
    return reported(graph, notes) if notes else graph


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
        return with_scaled(replace(graph, encoding=None), features, name, encoding)
    scaled = with_scaled(graph, features, name, encoding)
    return replace(scaled, features=side_by_side([scaled.features, graph.features], name))
