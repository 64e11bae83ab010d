"""Users' tables of node pairs: edge lists, and the pairs to score."""

import glob
import re
from pathlib import Path
from typing import Any

import duckdb
import numpy as np

from hpc_gnn.errors import UserError

_SOURCE_NAMES = {"source", "src", "from", "sourceid", "sourcenode", "fromnodeid", "node1", "u", "head"}
_TARGET_NAMES = {"target", "dst", "to", "targetid", "targetnode", "tonodeid", "node2", "v", "tail", "destination"}
_MOST_TITLE_ROWS = 1000
# A point followed by exactly three zeros may be a thousands separator, so it is not accepted.
_WHOLE = r"\+?[0-9]+(\.(0|00|0000+))?|[0-9]\.[0-9]{17,}[eE]\+[0-9]+"
_FAILED_FORMULA = r"#(N/A|[A-Z/0]+[!?])"  # a spreadsheet's, which is no comment
_NUMBER = re.compile(rf"[-+]?[0-9][0-9.,]*([eE][-+]?[0-9]+)?|{_FAILED_FORMULA}")


def read_pairs(path: Path) -> np.ndarray:
    """The [rows, 2] integer node ids of a table, in its order.

    They are the columns named like `source` and `target`, else the first two. Empty rows, comments and titles above
    the header are passed over; any other row without two ids is an error.
    """
    if not path.is_file():
        raise UserError(f"{path} is a folder, not a table." if path.is_dir() else f"{path} does not exist.")
    try:
        with duckdb.connect() as database:
            database.execute("SET enable_progress_bar = false")
            rows = _rows(database, path)
            above, columns = _layout(path, [cells for (cells,) in rows.limit(_MOST_TITLE_ROWS).fetchall()])
            body = rows.query("cells", f"FROM cells OFFSET {above}")
            ids = body.select(", ".join(f"{_id(f'cells[{c + 1}]')} AS id{i}" for i, c in enumerate(columns)))
            pairs = np.stack(list(ids.fetchnumpy().values()), axis=1)
            if not len(pairs):
                raise UserError(f"{path} holds no pairs of nodes.")
            for row in np.flatnonzero((pairs < 0).any(axis=1))[:1]:
                raise _bad_row(path, row, body.limit(1, offset=int(row)).fetchall()[0][0])
            return pairs
    except duckdb.Error as error:
        cause = " ".join(str(error).splitlines()[:3])
        raise UserError(f"cannot read {path}, which must be UTF-8 text with one kind of line end: {cause}") from None


def _rows(database: Any, path: Path) -> Any:
    """Each row that is neither empty nor a comment, as a list of trimmed cells."""
    table = database.read_csv(
        glob.escape(str(path.absolute())), header=False, all_varchar=True, null_padding=True, skiprows=0, comment=""
    )
    first, *others = (f"trim(coalesce({name}, ''), ' \t\u00a0')" for name in table.columns)
    rest_empty = " AND ".join(f"{cell} = ''" for cell in others) or "true"
    # DuckDB splits neither on spaces nor, at times, rows of uneven length. Those arrive whole in their first cell.
    marks = " ".join(f"WHEN contains({first}, '{mark}') THEN string_split({first}, '{mark}')" for mark in "\t;|,")
    split = f"CASE {marks} ELSE regexp_split_to_array({first}, ' +') END"
    unquoted = f"""[regexp_replace(trim(cell), '^"(.*)"$', '\\1') FOR cell IN {split}]"""
    cells = f"CASE WHEN {rest_empty} THEN {unquoted} ELSE [{', '.join([first, *others])}] END"
    comment = f"{first}[1] IN ('#', '%') AND NOT regexp_matches({first}, '^{_FAILED_FORMULA}')"
    wanted = f"NOT (trim({first}, ',;|') = '' AND {rest_empty}) AND NOT ({comment})"
    return table.filter(wanted).select(f"{cells} AS cells")


def _layout(path: Path, head: list[list[str]]) -> tuple[int, tuple[int, int]]:
    """How many rows stand above the data, and which two columns hold the ids."""
    for row, cells in enumerate(head):
        names = [re.sub(r"[^a-z0-9]", "", cell.lower()) for cell in cells]
        sources = [column for column, name in enumerate(names) if name in _SOURCE_NAMES]
        targets = [column for column, name in enumerate(names) if name in _TARGET_NAMES]
        if sources and targets:
            return row + 1, (sources[0], targets[0])
        filled = [column for column, cell in enumerate(cells) if cell]
        if any(_NUMBER.fullmatch(cells[column]) for column in filled[:1]):
            header = head[row - 1] if row else []
            if len(header) > 2 and not header[0] and all(header[1:3]):
                return row, (1, 2)  # the first column is pandas's index
            if len(header) > 2 and header[0].lower() in ("id", "index"):
                raise UserError(f"it is unclear which columns of {path} are the nodes. Name them source and target.")
            return row, (0, 1)
    if head:
        raise _bad_row(path, 0, head[-1])
    return 0, (0, 1)


def _id(cell: str) -> str:
    """SQL for the id in a cell, or -1."""
    return f"coalesce(CASE WHEN regexp_full_match({cell}, '{_WHOLE}') THEN try_cast({cell} AS BIGINT) END, -1)"


def _bad_row(path: Path, row: Any, cells: list[str]) -> UserError:
    return UserError(
        f"{path} has {ascii(cells[:4])[:80]} in data row {row + 1}. "
        "Each row needs two node ids, as plain whole numbers from 0."
    )
