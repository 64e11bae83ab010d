"""Tables that only name nodes of a graph: held-out pairs, pairs to score, and the nodes to suggest links for."""

from typing import Any

import numpy as np

from hpc_gnn.errors import UserError
from hpc_gnn.graph.columns import IDS, SOURCES, named
from hpc_gnn.graph.ends import OPTIONS, Ends, find_ends
from hpc_gnn.graph.ids import NodeIds
from hpc_gnn.graph.layout import Hints
from hpc_gnn.graph.reading import Reading
from hpc_gnn.graph.source import Source, name_of
from hpc_gnn.graph.sql import connect
from hpc_gnn.graph.tables import Table, header_option, names_among


def open_held_out(database: Any, item: Any, earlier: Reading) -> tuple[Table, Ends]:
    """`earlier` says how the edge table was read."""
    table = Table(database, item, Hints(2, earlier.names(*OPTIONS)))
    return table, find_ends(table, [None, None], [], earlier, is_graph=False)


def read_id_table(
    item: Any, columns: int, known: NodeIds | None = None, earlier: Reading | None = None, told: Source | None = None
) -> list[np.ndarray]:
    """One column of node ids, or the two of pairs, in the table's order.

    `known` tells a header from data. The columns are those of the `earlier` edge table, unless others are `told`.
    """

    def is_id(cell: str) -> bool:
        return known is not None and any(known.find([cell], side)[0] >= 0 for side in (False, True))

    earlier, told = earlier or Reading(), told or Source(item)
    names = [name for name in earlier.names(*OPTIONS, "id_column") if not is_id(name)]
    names += names_among(told.source_column, told.target_column)
    with connect(name_of(item)) as database:
        table = Table(database, item, Hints(columns, names, header_option(told), None if known is None else is_id))
        given = [table.column(getattr(told, option), option) for option in OPTIONS]
        if columns == 2:
            return table.ids(find_ends(table, given, [], earlier, is_graph=False))
        if given[1] is not None:
            raise UserError("--nodes names sources only. Give their column with --source-column.")
        return table.ids([_node_column(table, earlier) if given[0] is None else given[0]])


def _node_column(table: Table, earlier: Reading) -> int:
    source = earlier.columns.get("source_column")
    by_name = [
        table.recall(source),
        table.recall(earlier.columns.get("id_column")),
        named(table.names, [*IDS, *SOURCES]),
    ]
    like_the_edges = (
        source is not None and not table.names and table.scan.width == source.width and source.position >= 0
    )
    by_position = [source.position] if source is not None and like_the_edges else table.usable()
    return next((column for column in (*by_name, *by_position) if column is not None), 0)
