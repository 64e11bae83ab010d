"""How a text table is laid out: its separator, its header and what stands above it."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from hpc_gnn.errors import UserError
from hpc_gnn.graph.columns import IDS, SOURCES, TARGETS, named, plain, sounds_like_a_name
from hpc_gnn.graph.text import (
    BLANKS,
    COLONS,
    COMMENT,
    HEAD_ROWS,
    NUMBER,
    Dialect,
    Row,
    content_rows,
    counts_rows,
    escapes_quotes,
    head,
    top_lines,
)

MOST_COLUMNS = 10_000
_MOST_TITLE_ROWS = 30


class Hints(NamedTuple):
    """What the caller knows of a table."""

    id_columns: int = 2
    names: Sequence[str] = ()  # columns that the user has named
    header: bool | None = None
    is_id: Callable[[str], bool] | None = None


class Layout(NamedTuple):
    dialect: Dialect
    header: list[str] | None
    titles: list[str]
    rows: list[Row]  # the first rows of data
    width: int
    remarks: str  # the comments at the top


def find_dialect(path: Path, hints: Hints) -> tuple[Dialect, str]:
    """And the comments at the top."""
    top = top_lines(path)
    remarks = "".join(f"{line}\n" for line in top[:_MOST_TITLE_ROWS] if line[0] in "#%")
    body = [line for line in top if not re.match(COMMENT, line)][:HEAD_ROWS]
    separator = BLANKS if konect_kind(remarks) else _separator(body, hints)
    return Dialect(separator, escapes_quotes("\n".join([*body, ""]).encode())), remarks


def find_layout(path: Path, hints: Hints) -> Layout:
    dialect, remarks = find_dialect(path, hints)
    rows = head(path, dialect)
    if max((len(row.cells) for row in rows), default=0) > MOST_COLUMNS:
        raise UserError(
            f"{path} has over {MOST_COLUMNS:,} columns. Give an adjacency matrix with --layout matrix, lists of "
            "neighbours with --layout lists, and so many features as a .npy or .npz file."
        )
    counts = rows[: count_rows(path, dialect, rows, hints)]
    rows = rows[len(counts) :]
    at = _header_row(rows, hints)
    start = next((i for i, row in enumerate(rows) if not _is_title(row, rows, hints)), 0) if at is None else at + 1
    titles = [" ".join(row.filled) for row in [*counts, *rows[: start if at is None else at]]]
    header, rows = None if at is None else rows[at].cells, rows[start:]
    if header is not None:
        if all(len(row.filled) == len(header) + 1 for row in rows) and counts_rows([row.cells[0] for row in rows]):
            header = ["", *header]  # R names no column for its row numbers
        width = len(header)
    else:
        widths = Counter(len(row.cells) for row in rows)
        width = max(widths, key=None if konect_kind(remarks) else widths.__getitem__, default=0)
    return Layout(dialect, header, titles, rows, max(width, hints.id_columns), remarks)


def count_rows(path: Path, dialect: Dialect, rows: list[Row], hints: Hints) -> int:
    """How many rows at the top only say how large the table is, as `40 120` does above 120 edges of 40 nodes."""
    if hints.header is False or len(rows) < 3:
        return 0
    top = 2 if len(rows[0].filled) == len(rows[1].filled) == 1 < len(rows[2].filled) else 1
    words = " ".join(cell for row in rows[:top] for cell in row.filled).split()
    if len(words) > 3 or not all(word.isascii() and word.isdecimal() for word in words):
        return 0
    counts, below = [int(word) for word in words], rows[top:]
    ids = {cell for row in below for cell in row.filled[: hints.id_columns]}
    largest = max(map(int, ids)) if all(cell.isdecimal() for cell in ids) else None
    like_data = (
        top == 1 and len(rows[0].filled) in {len(row.filled) for row in below} and any(r.numbered for r in below)
    )
    if like_data:  # then it must also be the count of the nodes, and not a pair of them
        nodes = counts[0] + counts[1] * (len(counts) == 3) if counts[1:] else 0
        fits = nodes == len(ids) or (largest is not None and largest <= nodes)
        if hints.id_columns == 1 or len(below) < 5 or not fits or ids.issuperset(words):
            return 0
    elif len(counts) == 1 and hints.id_columns == 2 and largest is not None and largest <= counts[0]:
        return top
    total = sum(1 for _ in islice(content_rows(path, dialect, below[0].line), 2 * max(counts) + 2))
    if any(count in (total, total - 1, 2 * total, total / 2) for count in counts):  # a header, or edges both ways
        return top
    if like_data and largest is not None and counts[0] <= largest + 1 and counts[-1] > 2 * largest and total >= 10:
        raise UserError(
            f"{path}, line {rows[0].line} seems to announce {counts[-1]:,} edges, but {total:,} rows follow. "
            "The file may be truncated. If the line is an edge, give --header no."
        )
    return 0


def konect_kind(remarks: str) -> tuple[str, ...]:
    """The structure and the kind of weights that a KONECT file's first line declares."""
    match = re.match(r"%\s*(sym|asym|bip)\s+(\w+)", remarks)
    return match.groups() if match else ()


def _separator(body: list[str], hints: Hints) -> str:
    bare = [re.sub(r'"(?:\\"(?![,;|\s]|$)|[^"])*"|\[[^][]*\]', "q", line) for line in body]
    counts = {mark: sum(mark in line for line in bare) for mark in "\t;|,"}
    best = max(counts, key=counts.__getitem__)
    everywhere = [mark for mark in "\t;|, " if all(mark in line.strip() for line in bare[-20:])]
    colons = {line.count(COLONS) for line in bare[-20:][1:] or bare}
    if len(colons) == 1 and (0 not in colons) and _splits_better_on_colons(bare[-20:], everywhere):
        return COLONS
    spaced = sum(" " in line.strip() for line in bare)
    if best == "\t" and counts[best] < len(bare) and all(map(NUMBER.fullmatch, "".join(bare).split())):
        return BLANKS
    if counts[best] and (2 * counts[best] >= len(bare) or counts[best] > spaced):
        return best
    if hints.id_columns == 1 and not any(
        len(line.split()) > 1 and NUMBER.fullmatch(line.split()[-1]) for line in bare[-1:]
    ):
        return "\t"  # a single column, whose ids may hold spaces
    return " " if any('"' in line for line in body) else BLANKS


def _splits_better_on_colons(rows: list[str], marks: list[str]) -> bool:
    """`1::Heat (1995)::Action|Crime` does, but `Gene::7,Gene::9` has a comma between its ids."""
    return all(row.partition(COLONS)[0].isdecimal() for row in rows[1:] or rows) or not marks


def _header_row(rows: list[Row], hints: Hints) -> int | None:
    if hints.header is False:
        return None
    guess, titles_only = None, True
    for at, row in enumerate(rows[:_MOST_TITLE_ROWS]):
        below = [other for other in rows[at + 1 :] if other.cells != row.cells]
        if hints.is_id is not None and all(map(hints.is_id, row.filled[: hints.id_columns])):
            break
        if _has_known_names(row, below, hints):
            return at
        if row.cells[:2] == ["0", "1"] and len(below) > 2 and not any(other.numbered for other in below):
            return at  # pandas's numbers for columns without names, above ids that are text
        if row.numbered and row.cells[:3] != ["", "0", "1"]:
            break
        title = _is_title(row, rows, hints)
        if titles_only and hints.header and not title:
            return at
        if titles_only and len(row.filled) >= hints.id_columns and looks_like_header(row, below, hints):
            guess = at
        else:
            titles_only &= title
    else:
        at = 0
    return at if guess is None and hints.header and rows else guess


def _has_known_names(row: Row, below: list[Row], hints: Hints) -> bool:
    if hints.names and named(row.cells, map(plain, hints.names)) is not None and len(row.filled) >= hints.id_columns:
        return True
    columns = [named(row.cells, names) for names in ((SOURCES, TARGETS) if hints.id_columns == 2 else (IDS,))]
    return all(column is not None and not _recurs(row.cells[column], below, column) for column in columns)


def _recurs(cell: str, below: list[Row], column: int) -> bool:
    """Whether the rows below hold this cell again, or a numbered sibling of it such as node7 for node1."""
    stem = cell.rstrip("0123456789")
    return any(
        other.rstrip("0123456789") == stem for row in below for other in (*row.cells[:2], *row.cells[column:][:1])
    )


def looks_like_header(row: Row, below: list[Row], hints: Hints) -> bool:
    if row.cells[:3] == ["", "0", "1"]:  # pandas's, for a frame without names
        return True
    if not row.cells[0] and len(below) > 2 and {other.cells[0] for other in below} <= set(row.filled):
        return True  # a matrix's
    firsts = [column for column, cell in enumerate(row.cells) if cell][: hints.id_columns]
    if any(NUMBER.fullmatch(row.cells[c]) or _recurs(row.cells[c], below, c) for c in firsts):
        return False
    columns = [
        [other.cells[c] for other in below if c < len(other.cells) and other.cells[c]] for c in range(len(row.cells))
    ]
    if all(sounds_like_a_name(row.cells[c]) and not any(map(sounds_like_a_name, columns[c][:20])) for c in firsts):
        return True
    for cell, column in zip(row.cells, columns):
        if cell and column and not NUMBER.fullmatch(cell) and cell.lower() not in ("na", "nan", "null", "n/a"):
            if sum(bool(NUMBER.fullmatch(value)) for value in column) > 0.75 * len(column):
                return True
            if hints.is_id is None and not re.search(r"\d", cell) and all(re.search(r"\d", value) for value in column):
                return True
    return False


def _is_title(row: Row, rows: list[Row], hints: Hints) -> bool:
    """Whether a row at the top is prose: too short to be data, or text above numbers."""
    rest = [other for other in rows if other.line > row.line]
    if row.cells[0].startswith("sep="):  # Excel's
        return True
    if row.numbered or not rest or (hints.is_id is not None and hints.is_id(row.filled[0])):
        return False
    prose = " " in row.filled[0] or row.filled[0][0] in "#%" or row.filled[0].endswith(":")
    if len(row.filled) < min(2, len(rest[-1].filled)):
        return prose or len(row.cells) == 1 or _has_known_names(rest[0], rest[1:], hints)
    prose &= rest[0].line > row.line + 1 or not NUMBER.fullmatch(row.filled[-1])
    return (prose or len(row.cells) != len(rest[-1].cells)) and all(other.numbered for other in rest[len(rest) // 2 :])
