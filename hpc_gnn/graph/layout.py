"""How a text table is laid out: its separator, its header and what stands above it, and the line of each row."""

import csv
import gzip
import io
import re
import zlib
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from hpc_gnn.errors import UserError
from hpc_gnn.graph.columns import IDS, SOURCES, TARGETS, named, plain, sounds_like_a_name
from hpc_gnn.graph.sql import FAILED_FORMULA

BLANKS = "blanks"  # as a separator: any run of spaces and tabs
COMMENT = r"[#%]($|[\s#%])"  # where ids are text, since `#python` may be one
_HEAD_ROWS, _MOST_TITLE_ROWS = 200, 30
_NUMBER = re.compile(rf"[-+]?\.?[0-9][0-9.,]*([eE][-+]?[0-9]+)?|{FAILED_FORMULA}")
csv.field_size_limit(1 << 30)


class Row(NamedTuple):
    line: int  # where it starts, from 1
    cells: list[str]

    @property
    def filled(self) -> list[str]:
        return [cell for cell in self.cells if cell]

    @property
    def numbered(self) -> bool:
        return bool(self.filled and _NUMBER.fullmatch(self.filled[0]))


class Hints(NamedTuple):
    """What the caller knows of a table."""

    id_columns: int = 2
    names: Sequence[str] = ()  # columns that the user has named
    header: bool | None = None
    is_id: Callable[[str], bool] | None = None


class Layout(NamedTuple):
    separator: str
    header: list[str] | None
    titles: list[str]
    rows: list[Row]  # the first rows of data
    width: int
    remarks: str  # the comments at the top


def is_gzip(path: Path) -> bool:
    with open(path, "rb") as file:
        return file.read(2) == b"\x1f\x8b"


@contextmanager
def open_bytes(path: Path) -> Iterator[Any]:
    try:
        with (gzip.open if is_gzip(path) else open)(path, "rb") as file:
            yield file
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise UserError(f"{path} is truncated or damaged: {error}.") from None
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}.") from None


def lines(path: Path) -> Iterator[str]:
    with open_bytes(path) as file:  # DuckDB reports what is not UTF-8, with its line
        yield from io.TextIOWrapper(file, "utf-8-sig", "replace")


def records(path: Path, separator: str, *, start: int = 1, strict: bool = False) -> Iterator[Row]:
    """The rows from line `start` on, as DuckDB counts them: all but the lines without any character."""
    text = islice(lines(path), start - 1, None)
    if separator == BLANKS:
        yield from (Row(line, row.split()) for line, row in enumerate(text, start) if row != "\n")
        return
    reader, line = csv.reader(text, delimiter=separator, skipinitialspace=True, strict=strict), start
    try:
        for cells in reader:
            if start + reader.line_num > line + 1 and re.match(COMMENT, cells[0]):
                raise csv.Error  # the comment has swallowed the rows below it
            if cells:
                yield Row(line, [cell.strip() for cell in cells])
            line = start + reader.line_num
    except csv.Error:
        raise UserError(f"{path}, line {line} opens a quote that is not closed.") from None


def head(path: Path, separator: str) -> list[Row]:
    """The first rows that are neither empty nor comments."""
    rows = (row for row in records(path, separator) if row.filled and not re.match(COMMENT, row.cells[0]))
    return list(islice(rows, _HEAD_ROWS))


def survey(path: Path) -> tuple[bool, bool]:
    """Whether some line has an odd number of quotes, and whether the last line is ended."""
    odd, quotes, last = False, 0, b"\n"
    with open_bytes(path) as file:
        while chunk := file.read(1 << 22):
            last = chunk[-1:]
            if not odd and (quotes % 2 or b'"' in chunk):
                codes = np.frombuffer(chunk, np.uint8)
                places, ends = np.flatnonzero(codes == ord('"')), np.flatnonzero((codes == 10) | (codes == 13))
                odd = bool(((quotes + np.searchsorted(places, ends)) % 2).any())
                quotes += len(places)
    return odd or quotes % 2 == 1, last in b"\r\n"


def find_layout(path: Path, hints: Hints) -> Layout:
    top = [line for line in islice(lines(path), 10 * _HEAD_ROWS) if line.strip()]
    if any("\0" in line for line in top):
        raise UserError(f"{path} is not UTF-8 text, gzip or Parquet. Save it as CSV in UTF-8.")
    remarks = "".join(line for line in top[:_MOST_TITLE_ROWS] if line[0] in "#%")
    body = [line for line in top if not re.match(COMMENT, line)][:_HEAD_ROWS]
    separator = BLANKS if konect_kind(remarks) else _separator(body, hints)
    rows = head(path, separator)
    at = _header_row(rows, hints)
    start = next((i for i, row in enumerate(rows) if not _is_title(row, rows, hints)), 0) if at is None else at + 1
    titles = [" ".join(row.filled) for row in rows[: start if at is None else at]]
    header, rows = None if at is None else rows[at].cells, rows[start:]
    if header is not None:
        width = len(header)
    else:
        widths = Counter(len(row.cells) for row in rows)
        width = max(widths, key=None if konect_kind(remarks) else widths.__getitem__, default=0)
    return Layout(separator, header, titles, rows, max(width, hints.id_columns), remarks)


def konect_kind(remarks: str) -> tuple[str, ...]:
    """The structure and the kind of weights that a KONECT file's first line declares."""
    match = re.match(r"%\s*(sym|asym|bip)\s+(\w+)", remarks)
    return match.groups() if match else ()


def _separator(body: list[str], hints: Hints) -> str:
    bare = [re.sub(r'"[^"]*"|\[[^]]*\]', "q", line) for line in body]
    counts = {mark: sum(mark in line for line in bare) for mark in "\t;|,"}
    best = max(counts, key=counts.__getitem__)
    spaced = sum(" " in line.strip() for line in bare)
    if best == "\t" and counts[best] < len(bare) and all(map(_NUMBER.fullmatch, "".join(bare).split())):
        return BLANKS
    if counts[best] and (2 * counts[best] >= len(bare) or counts[best] > spaced):
        return best
    if hints.id_columns == 1 and not any(
        len(line.split()) > 1 and _NUMBER.fullmatch(line.split()[-1]) for line in bare[-1:]
    ):
        return "\t"  # a single column, whose ids may hold spaces
    return " " if any('"' in line for line in body) else BLANKS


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
    firsts = [column for column, cell in enumerate(row.cells) if cell][: hints.id_columns]
    if any(_NUMBER.fullmatch(row.cells[c]) or _recurs(row.cells[c], below, c) for c in firsts):
        return False
    columns = [
        [other.cells[c] for other in below if c < len(other.cells) and other.cells[c]] for c in range(len(row.cells))
    ]
    if all(sounds_like_a_name(row.cells[c]) and not any(map(sounds_like_a_name, columns[c][:20])) for c in firsts):
        return True
    for cell, column in zip(row.cells, columns):
        if cell and column and not _NUMBER.fullmatch(cell) and cell.lower() not in ("na", "nan", "null", "n/a"):
            if sum(bool(_NUMBER.fullmatch(value)) for value in column) > 0.75 * len(column):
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
    prose &= rest[0].line > row.line + 1 or not _NUMBER.fullmatch(row.filled[-1])
    return (prose or len(row.cells) != len(rest[-1].cells)) and all(other.numbered for other in rest[len(rest) // 2 :])
