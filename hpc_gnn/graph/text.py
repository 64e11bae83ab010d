"""The lines and rows of a text file, plain or gzipped."""

import csv
import gzip
import io
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from hpc_gnn.errors import UserError
from hpc_gnn.graph.sql import FAILED_FORMULA

BLANKS = "blanks"  # as a separator: any run of spaces and tabs
COLONS = "::"
COMMENT = r"[#%]($|[\s#%])"  # where ids are text, since `#python` may be one
NUMBER = re.compile(rf"[-+]?\.?[0-9][0-9.,]*([eE][-+]?[0-9]+)?|{FAILED_FORMULA}")
LONGEST_LINE = 4_000_000
HEAD_ROWS = 200
_HEAD_CHARACTERS = 1 << 22  # so that the top of any file is read in a moment
# A quote after a backslash, where it neither ends a cell (a Windows folder might) nor is a doubled quote.
_ESCAPED_QUOTE = re.compile(rb'\\"(?:[^",;|:\t\r\n]|"[,;|: \t\r\n])')
csv.field_size_limit(1 << 30)


class Dialect(NamedTuple):
    separator: str
    backslashes: bool = False  # whether a quote inside quotes is written \" and not ""


class Row(NamedTuple):
    line: int  # where it starts, from 1
    cells: list[str]

    @property
    def filled(self) -> list[str]:
        return [cell for cell in self.cells if cell]

    @property
    def numbered(self) -> bool:
        """Whether it starts with a number."""
        return bool(NUMBER.fullmatch(next(filter(None, self.cells), "")))


class Survey(NamedTuple):
    odd_quotes: bool  # on some line
    backslashes: bool
    ended: bool  # whether the last line is


def is_gzip(path: Path) -> bool:
    with open(path, "rb") as file:
        return file.read(2) == b"\x1f\x8b"


def plain_suffix(path: Path) -> str:
    """In lower case, and without `.gz`."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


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


def first_bytes(path: Path, size: int) -> bytes:
    with open_bytes(path) as file:
        return file.read(size)


def last_bytes(path: Path) -> bytes:
    """They show a truncated file without parsing all that comes before."""
    with open_bytes(path) as file:
        file.seek(max(0, file.seek(0, io.SEEK_END) - 4096))
        return file.read()


def top_lines(path: Path) -> list[str]:
    """The first lines that are not empty. What is plainly no table is refused here, whatever its size."""
    with open_bytes(path) as file:
        text = io.TextIOWrapper(file, "utf-8-sig", "replace").read(_HEAD_CHARACTERS)
    top = text.split("\n", 10 * HEAD_ROWS)
    if len(top) > 10 * HEAD_ROWS or (len(top) > 1 and len(text) == _HEAD_CHARACTERS):
        top.pop()  # it is the rest of what was read, or stops in mid-line
    if any("\0" in line for line in top):
        raise UserError(f"{path} is not UTF-8 text, gzip or Parquet. Save it as CSV in UTF-8.")
    if any(len(line) > LONGEST_LINE for line in top):
        raise UserError(
            f"{path} has a line of over {LONGEST_LINE:,} characters, so it is no table with a row per line."
        )
    return [line for line in top if line.strip()]


def escapes_quotes(content: bytes) -> bool:
    return b'\\"' in content and bool(_ESCAPED_QUOTE.search(content))


def records(path: Path, dialect: Dialect, *, start: int = 1, strict: bool = False) -> Iterator[Row]:
    """The rows from line `start` on, as DuckDB counts them: all but the lines without any character."""
    text: Iterator[str] = islice(lines(path), start - 1, None)
    if dialect.separator == BLANKS:
        yield from (Row(line, row.split()) for line, row in enumerate(text, start) if row != "\n")
        return
    reader, line = csv_reader(text, dialect, skipinitialspace=True, strict=strict), start
    try:
        for cells in reader:
            if start + reader.line_num > line + 1 and re.match(COMMENT, cells[0]):
                raise csv.Error  # the comment has swallowed the rows below it
            if cells:
                yield Row(line, [cell.strip() for cell in cells])
            line = start + reader.line_num
    except csv.Error:
        raise UserError(f"{path}, line {line} opens a quote that is not closed.") from None


def csv_reader(text: Iterator[str], dialect: Dialect, **how: Any) -> Any:
    separator = dialect.separator
    if separator == COLONS:  # Python's reader splits on one character
        text, separator = (line.replace(COLONS, "\x1f") for line in text), "\x1f"
    return csv.reader(text, delimiter=separator, escapechar="\\" if dialect.backslashes else None, **how)


def content_rows(path: Path, dialect: Dialect, start: int = 1) -> Iterator[Row]:
    """The rows that are neither empty nor comments."""
    return (
        row for row in records(path, dialect, start=start) if any(row.cells) and not re.match(COMMENT, row.cells[0])
    )


def head(path: Path, dialect: Dialect, start: int = 1, most: int = HEAD_ROWS) -> list[Row]:
    """The first of `content_rows`: fewer where they are very wide."""
    rows, cells = [], 0
    for row in islice(content_rows(path, dialect, start), most):
        rows.append(row)
        cells += len(row.cells)
        if cells > 400_000 and len(rows) >= 5:
            break
    return rows


def counts_rows(cells: list[str]) -> bool:
    """Whether they are consecutive whole numbers."""
    return (
        len(cells) > 2 and cells[0].isdecimal() and all(cell == str(int(cells[0]) + n) for n, cell in enumerate(cells))
    )


def survey(path: Path) -> Survey:
    """One quick pass over the whole file."""
    odd, backslashes, quotes, last = False, False, 0, b"\n"
    with open_bytes(path) as file:
        while chunk := file.read(1 << 22):
            quoted = b'"' in chunk
            backslashes = backslashes or escapes_quotes(last + chunk if quoted else last + chunk[:3])
            last = chunk[-3:]
            if not odd and (quotes % 2 or quoted):
                codes = np.frombuffer(chunk, np.uint8)
                places, ends = np.flatnonzero(codes == ord('"')), np.flatnonzero((codes == 10) | (codes == 13))
                odd = bool(((quotes + np.searchsorted(places, ends)) % 2).any())
                quotes += len(places)
    return Survey(odd or quotes % 2 == 1, backslashes, last[-1:] in b"\r\n")
