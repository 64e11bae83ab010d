"""From raw input to a `Graph`: choosing the reader, then adding node tables and the user's own split."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from hpc_gnn.errors import UserError
from hpc_gnn.graph.assemble import with_own_split
from hpc_gnn.graph.edge_tables import EdgeTable, open_edges
from hpc_gnn.graph.graph import Graph
from hpc_gnn.graph.ids import UNKNOWN, ids_of
from hpc_gnn.graph.node_tables import NodeTable
from hpc_gnn.graph.numbering import Mention, Rows
from hpc_gnn.graph.report import reported
from hpc_gnn.graph.source import Source
from hpc_gnn.graph.split import HELD_OUT
from hpc_gnn.graph.sql import connect, literal

_POOLS = [f"{role}_{kind}" for kind in ("edges", "negatives") for role in HELD_OUT]


def read_tables(source: Source, graph: Graph | None, rows: Rows | None, encoding: str | None, spill: Path) -> Graph:
    """Add the source's tables to `graph`. Without one, the source's graph is a table of edges."""
    with connect(str(source), spill) as database:
        edges = EdgeTable(database, source) if graph is None else None
        ends = ["", ""] if edges is None else [edges.table.title(column) for column in edges.ends]
        tables = [
            NodeTable(database, source, option, end)
            for option, end in zip(("node_table", "target_table"), ends)
            if getattr(source, option) is not None
        ]
        pools = {option: _pairs(database, source, option) for option in _POOLS if getattr(source, option) is not None}
        opened = [table.table for table in (edges, *tables) if table is not None]
        for name in source.ignore_columns or ():
            if all(table.lookup(name) is None for table in opened):
                raise UserError(f"--ignore-columns names {name!r}, but no table has that column.")
        if edges is not None:
            held_out = [pool for option, pool in pools.items() if option.endswith("edges")]
            graph = edges.read([*(table.mention for table in tables), *held_out], rows)
        assert graph is not None
        if pools:
            found = {option: _nodes(pool, graph) for option, pool in pools.items()}
            positives, negatives = (
                {role: found[f"{role}_{kind}"] for role in HELD_OUT if f"{role}_{kind}" in found}
                for kind in ("edges", "negatives")
            )
            graph = reported(
                with_own_split(graph, positives, negatives), [n for pool in pools.values() for n in pool.table.notes()]
            )
        return _with_node_tables(graph, tables, encoding) if tables else graph


def _with_node_tables(graph: Graph, tables: list[NodeTable], encoding: str | None) -> Graph:
    described = np.zeros(graph.nodes, bool)
    for table in tables:
        graph, nodes = table.add_to(graph, None if encoding is None else json.loads(encoding).get(table.option, []))
        described[nodes] = True
    return reported(graph, nodes_without_attributes=int(np.count_nonzero(~described)))


def _pairs(database: Any, source: Source, option: str) -> Mention:
    """Columns are found as in the edge table, if this table has them."""
    table = open_edges(database, getattr(source, option), source)
    given = [None if name is None else table.lookup(name) for name in (source.source_column, source.target_column)]
    ends = table.end_columns(*((None, None) if None in given else (given[0], given[1])))
    return Mention(table, dict(zip(ends, (False, True))))


def _nodes(pairs: Mention, graph: Graph) -> np.ndarray:
    ends = []
    for (column, side), ids in zip(pairs.columns.items(), pairs.table.ids(list(pairs.columns))):
        ends.append(ids_of(graph).find(ids, side))
        for unknown in ids[ends[-1] == UNKNOWN][:1]:
            pairs.table.fail([(f"c{column} = {literal(unknown)}", "names a node that the graph does not have.")])
    return np.stack(ends, axis=1)
