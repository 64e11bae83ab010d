"""Tables that only name nodes of a graph: held-out pairs, pairs to score, and the nodes to suggest links for."""

import logging
from typing import Any

import numpy as np

from hpc_gnn.errors import UserError
from hpc_gnn.graph.columns import IDS, SOURCES, named
from hpc_gnn.graph.ends import OPTIONS, Ends, Use, find_ends, recalled_ends
from hpc_gnn.graph.ids import NodeIds
from hpc_gnn.graph.layout import Hints
from hpc_gnn.graph.reading import Reading
from hpc_gnn.graph.source import Source, name_of
from hpc_gnn.graph.sql import connect
from hpc_gnn.graph.tables import Table, header_option, names_among

_LOG = logging.getLogger("hpc_gnn")


def open_held_out(database: Any, item: Any, earlier: Reading) -> tuple[Table, Ends]:
    """`earlier` says how the edge table was read."""
    table = Table(database, item, Hints(2, earlier.names(*OPTIONS)))
    return table, find_ends(table, [None, None], [], earlier, Use.HELD_OUT)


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
            ends = find_ends(table, given, [], earlier, Use.QUESTION)
            if ends != (0, 1):
                _LOG.info("took sources from %s and targets from %s of %s", *map(table.title, ends), table.name)
            return table.ids(ends)
        if given[1] is not None:
            raise UserError("--nodes names sources only. Give their column with --source-column.")
        return table.ids([_node_column(table, earlier) if given[0] is None else given[0]])


def _node_column(table: Table, earlier: Reading) -> int:
    sources, targets = recalled_ends(table, earlier)
    for column in sources, table.recall(earlier.columns.get("id_column")), named(table.names, [*IDS, *SOURCES]):
        if column is not None and column != targets:
            return column
    place = earlier.columns.get("source_column")
    if place is not None and place.told == "position" and not table.names and table.scan.width == place.width:
        return place.position
    column = next(iter(table.usable()), 0)
    if column == targets and earlier.options.get("two_sided"):
        raise UserError(
            f"{table.name} lists {table.title(column)}, the run's targets, but links are suggested to sources."
        )
    return column
