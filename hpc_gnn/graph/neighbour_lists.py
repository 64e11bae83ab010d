"""Tables in which each row is a node and then its neighbours, in a cell each or all in one."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from hpc_gnn.errors import UserError
from hpc_gnn.graph.columns import named_pair, sounds_like_a_name
from hpc_gnn.graph.frames import Frame, neighbour_lists
from hpc_gnn.graph.layout import Hints, count_rows, find_dialect
from hpc_gnn.graph.source import Source, name_of
from hpc_gnn.graph.sql import connect
from hpc_gnn.graph.table_sources import is_text
from hpc_gnn.graph.tables import Table, header_option
from hpc_gnn.graph.text import Row, content_rows, first_bytes, head, plain_suffix, top_lines
from hpc_gnn.words import counted, listed


def as_edges(item: Any, source: Source) -> Any:
    """One of the source's tables of pairs: its edges if it holds lists, and else the table as it is."""
    if is_text(item):
        path = Path(item)
        if source.layout == "lists" or (source.layout is None and _is_networkx_list(path)):
            return _from_text(path, header_option(source) if item is source.graph else None)
    elif source.layout == "lists" and item is source.graph:
        with connect(name_of(item)) as database:
            table = Table(database, item, Hints(2))
            cells = ", ".join(f"c{column}::VARCHAR" for column in table.usable())
            rows = database.sql(f"SELECT {cells} FROM {table.rows}").fetchall()
        return _edges(name_of(item), (list(filter(None, row)) for row in rows))
    return item


def _is_networkx_list(path: Path) -> bool:
    """By its ending, or by the time of writing that NetworkX puts in the second line."""
    return plain_suffix(path) == ".adjlist" or bool(re.match(rb"#[^\n]*\n# GMT ", first_bytes(path, 4096)))


def _from_text(path: Path, header: bool | None) -> Frame | Path:
    if any(line.rstrip().endswith("}") for line in top_lines(path)):
        raise UserError(f"{path} has attributes among its neighbours. Write it with NetworkX's write_edgelist instead.")
    hints = Hints(2, (), header)
    dialect, _ = find_dialect(path, hints)
    if _is_networkx_list(path):  # its first comment has no space after the mark
        return _edges(str(path), (row.filled for row in content_rows(path, dialect) if row.filled[0][0] != "#"))
    top = head(path, dialect)
    above = count_rows(path, dialect, top, hints)
    above += _heading_rows(top[above:], header)
    if len(top) <= above:
        raise UserError(f"{path} holds no lists of neighbours.")
    if above and len(top[above - 1].filled) > 2 and None not in named_pair(top[above - 1].cells):
        return path  # a table of edges, whose further columns are no neighbours
    edges = _edges(str(path), (row.filled for row in content_rows(path, dialect, top[above].line)))
    passed = listed([" ".join(row.filled) for row in top[:above]], 3)
    return replace(edges, notes=(f"Passed over {counted(above, 'row')} at the top of {path}: {passed}.",) * bool(above))


def _heading_rows(top: list[Row], header: bool | None) -> int:
    """How many rows are titles or the header: text above ids with digits, or all down to a row of usual names."""
    if header is False:
        return 0
    numbered = [row.filled[0][0].isdecimal() for row in top]
    if 2 * sum(numbered) > len(top):
        return max(numbered.index(True), bool(header))
    for place, row in enumerate(top[:5]):
        below = {cell for other in top[place + 1 :] for cell in other.filled}
        names = row.filled[:2]
        if len(names) == 2 and all(map(sounds_like_a_name, names)) and not any(map(sounds_like_a_name, below)):
            return place + 1
    return int(bool(header))


def _edges(name: str, rows: Iterator[list[str]]) -> Frame:
    return neighbour_lists(name, map(_node_and_neighbours, rows))


def _node_and_neighbours(cells: list[str]) -> tuple[str, list[str]]:
    node, *rest = cells
    if marked := re.fullmatch(r"(\d+(?=:)|.+?(?=:$|: |\s*->))\s*(?::|->)\s*(.*)", node):  # `1: 2, 3` or `1 -> 2`
        node, rest = marked[1], [marked[2], *rest]
    rest = [cell for cell in rest if cell not in ("", ":", "->")]
    if rest and rest[0].startswith(("[", "{", "(")):
        rest = [cell.strip("'\" ") for cell in ",".join(rest).strip("[]{}()").split(",")]
    elif len(rest) == 1:
        rest = re.split(r"\s*[,;|]\s*" if re.search("[,;|]", rest[0]) else r"(?<=\d)\s+", rest[0])
    return node, list(filter(None, rest))
