"""Putting a source's tables together: its edges, its tables of nodes and the user's own split."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from hpc_gnn.errors import UserError
from hpc_gnn.graph import node_tables, row_roles
from hpc_gnn.graph.assemble import Pools, with_own_split
from hpc_gnn.graph.edge_tables import Edges, EdgeTable
from hpc_gnn.graph.frames import Frame
from hpc_gnn.graph.graph import Graph
from hpc_gnn.graph.id_tables import open_held_out
from hpc_gnn.graph.ids import UNKNOWN, ids_of
from hpc_gnn.graph.layout import Hints
from hpc_gnn.graph.node_tables import NodeTable
from hpc_gnn.graph.numbering import Mention, Rows
from hpc_gnn.graph.reading import Reading
from hpc_gnn.graph.report import reported
from hpc_gnn.graph.source import Source
from hpc_gnn.graph.split import HELD_OUT
from hpc_gnn.graph.sql import connect, literal
from hpc_gnn.graph.tables import Table


class HeldOut(NamedTuple):
    """A table of pairs for validation or the test."""

    role: str
    are_edges: bool
    mention: Mention
    link: int | None  # a column that tells its edges from its unconnected pairs


def read_tables(
    source: Source, graph: Graph | None, rows: Rows | None, indexes: Sequence[Frame], earlier: Reading, spill: Path
) -> Graph:
    """Add the source's tables to `graph`. Without one, the source's graph is a table of edges.

    `indexes` list the nodes that arrays describe, and `rows` says how many an array without an index does.
    """
    with connect(str(source), spill) as database:
        edges = EdgeTable(database, source, earlier) if graph is None else None
        tables = _node_tables(database, source, earlier, edges, graph)
        held_out = _held_out(database, source, edges.reading() if edges else earlier)
        opened = [table.table for table in (edges, *tables) if table is not None] + [
            own.mention.table for own in held_out
        ]
        for name in source.ignore_columns or ():
            if all(table.lookup(name) is None for table in opened):
                raise UserError(f"--ignore-columns names {name!r}, but no table has that column.")
        if edges is None:
            assert graph is not None
            found = Edges(graph, {}, {})
        else:
            per_node = [table.mention for table in tables] + [_listed(database, index) for index in indexes]
            others = [own.mention for own in held_out if own.are_edges]
            others += [_listed(database, edges.table.lone_nodes)] if edges.table.lone_nodes else []
            found = edges.read(per_node, others, rows)
        graph = _with_split(found, held_out)
        return _with_node_tables(graph, tables) if tables else graph


def _listed(database: Any, ids: Frame) -> Mention:
    return Mention(Table(database, ids, Hints(1)), {0: False})


def _node_tables(
    database: Any, source: Source, earlier: Reading, edges: EdgeTable | None, graph: Graph | None
) -> list[NodeTable]:
    def in_graph() -> str:
        if edges is not None:
            return edges.ids()
        assert graph is not None
        database.register("known", {"id": ids_of(graph).take(np.arange(graph.nodes))})
        return "SELECT id::VARCHAR FROM known"

    def recipes(option: str) -> Any:
        return None if earlier.encoding is None else json.loads(earlier.encoding).get(option, [])

    ends = [edges.table.names[column] for column in edges.ends] if edges and edges.table.names else ["", ""]
    return [
        NodeTable(database, source, option, earlier, recipes(option), ends, in_graph)
        for option in node_tables.OPTIONS
        if getattr(source, option) is not None
    ]


def _with_node_tables(graph: Graph, tables: list[NodeTable]) -> Graph:
    described = np.zeros(graph.nodes, bool)
    for table in tables:
        graph, nodes = table.add_to(graph)
        described[nodes] = True
    return reported(graph, nodes_without_attributes=int(np.count_nonzero(~described)))


def _held_out(database: Any, source: Source, edges: Reading) -> list[HeldOut]:
    """Their columns are found as those of the `edges` were."""
    found = []
    for kind in "edges", "negatives":
        for role in HELD_OUT:
            if (item := getattr(source, f"{role}_{kind}")) is not None:
                table, ends = open_held_out(database, item, edges)
                link = _link_column(table, ends, source, edges) if kind == "edges" and not edges.unquestioned else None
                found.append(HeldOut(role, kind == "edges", Mention(table, dict(zip(ends, (False, True)))), link))
    return found


def _link_column(table: Table, ends: Sequence[int], source: Source, edges: Reading) -> int | None:
    known = table.recall_anyhow(edges.columns.get("link_column"))
    if known is not None and known not in ends:
        return known
    taken = [
        *ends,
        table.recall_anyhow(edges.columns.get("weight_column")),
        *map(table.lookup, source.ignore_columns or ()),
    ]
    free = [column for column in table.usable(taken) if table.title(column) not in edges.ignored]
    return row_roles.held_out_link_column(table, free)


def _with_split(edges: Edges, held_out: list[HeldOut]) -> Graph:
    graph, positives, negatives = edges
    notes = []
    for role, are_edges, mention, link in held_out:
        table, pairs = mention.table, _nodes(mention, graph)
        linked = np.full(len(pairs), are_edges) if link is None else _links(table, link)
        _add(positives, role, pairs[linked])
        _add(negatives, role, pairs[~linked])
        notes += table.notes()
        if link is not None:
            notes.append(
                f"Took {np.count_nonzero(~linked):,} rows of {table.name} as negatives, by {table.title(link)}."
            )
    if not positives:
        return graph
    graph = reported(with_own_split(graph, positives, negatives), notes)
    return graph if held_out else reported(graph, held_out_in_training=0)  # a split column's rows were all in the table


def _add(pools: Pools, role: str, pairs: np.ndarray) -> None:
    if len(pairs):
        pools[role] = np.concatenate([pools[role], pairs]) if role in pools else pairs


def _links(table: Table, column: int) -> np.ndarray:
    link = f"({row_roles.is_link(table, column)})"
    table.check([(f"{link} IS NULL", f"has neither a number nor yes or no in {table.title(column)}.")])
    return table.database.execute(f"SELECT {link} AS link FROM {table.rows}").fetchnumpy()["link"]


def _nodes(pairs: Mention, graph: Graph) -> np.ndarray:
    ends = []
    for (column, side), ids in zip(pairs.columns.items(), pairs.table.ids(list(pairs.columns))):
        ends.append(ids_of(graph).find(ids, side))
        for unknown in ids[ends[-1] == UNKNOWN][:1]:
            pairs.table.fail([(f"c{column} = {literal(unknown)}", "names a node that the graph does not have.")])
    return np.stack(ends, axis=1)
