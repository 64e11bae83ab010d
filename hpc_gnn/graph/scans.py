"""The SQL that reads a table's files, be they text, JSON or Parquet, one file or a folder of parts."""

import glob
import re
from collections import deque
from collections.abc import Sequence
from functools import cached_property
from itertools import groupby, islice
from pathlib import Path
from typing import Any

from hpc_gnn.errors import UserError
from hpc_gnn.graph.layout import Hints, find_layout, looks_like_header
from hpc_gnn.graph.sql import FAILED_FORMULA, literal
from hpc_gnn.graph.text import (
    BLANKS,
    COMMENT,
    HEAD_ROWS,
    LONGEST_LINE,
    csv_reader,
    first_bytes,
    head,
    is_gzip,
    lines,
    records,
    survey,
)

_AS_TOLD = (
    "auto_detect = false, header = false, null_padding = true, hive_partitioning = false, "
    f"max_line_size = {LONGEST_LINE}"
)


def is_parquet(path: Path) -> bool:
    return first_bytes(path, 4) == b"PAR1" or path.suffix.lower() == ".parquet"


def _paths(files: list[Path]) -> str:
    return f"[{', '.join(literal(glob.escape(str(file.absolute()))) for file in files)}]"


def _text(cell: str) -> str:
    return f"nullif(trim({cell}), '')"


class TypedScan:
    """Parquet files, or a frame. Like a `TextScan`, it gives `c0`, `c1`, ... as text, though lists stay lists."""

    separator, remarks, skipped, extra = "", "", "false", "false"

    def __init__(self, database: Any, files: list[Path], frame: Any = None, name: str = "") -> None:
        self.files, self._name, self._view = files, name, f"frame_{id(self)}"
        self.titles: list[str] = []
        if frame is not None:
            database.register(self._view, frame)
        relation = database.sql(f"FROM {self._reader(files)}")
        self.header: list[str] | None = [str(name) for name in getattr(frame, "columns", relation.columns)]
        self.types, self.width = [str(kind) for kind in relation.types], len(relation.columns)
        self._database = database
        self.sample = self.first_rows(range(self.width), HEAD_ROWS if self.width < 100 else 5)

    def first_rows(self, columns: Sequence[int], most: int) -> list[list[str]]:
        cells = ", ".join(f"coalesce(c{column}::VARCHAR, '')" for column in columns)
        return list(map(list, self._database.sql(f"SELECT {cells} FROM {self.sql()} LIMIT {most}").fetchall()))

    def _reader(self, files: list[Path]) -> str:
        return f"read_parquet({_paths(files)}, hive_partitioning = {len(self.files) > 1})" if files else self._view

    def sql(self, only: Path | None = None) -> str:
        names = [f"c{column}" for column in range(self.width)]
        cells = [
            name
            if kind.endswith("]")
            else _text(f"nullif({name}, 'nan')::VARCHAR" if kind in ("FLOAT", "DOUBLE") else f"{name}::VARCHAR")
            for name, kind in zip(names, self.types)
        ]
        select = ", ".join(f"{cell} AS {name}" for cell, name in zip(cells, names))
        return f"(SELECT {select} FROM {self._reader([only] if only else self.files)} AS given({', '.join(names)}))"

    def place(self, file: Path | None, row: int) -> str:
        return f"{file or self._name}, row {row + 1}"


class JsonScan(TypedScan):
    """Records in JSON. Their values are read as text, since an id may be a number in one and text in the next."""

    def __init__(self, database: Any, files: list[Path]) -> None:
        self._options = f"compression = '{'gzip' if is_gzip(files[0]) else 'uncompressed'}', hive_partitioning = false"
        found = database.sql(
            f"FROM read_json({_paths(files)}, {self._options}, records = true, map_inference_threshold = -1, "
            "sample_size = -1, maximum_sample_files = -1)"  # a key may first occur in any record
        )
        kinds = ("VARCHAR[]" if str(kind).endswith("]") else "VARCHAR" for kind in found.types)
        self._columns = ", ".join(f"{literal(name)}: '{kind}'" for name, kind in zip(found.columns, kinds))
        super().__init__(database, files)

    def _reader(self, files: list[Path]) -> str:
        return f"read_json({_paths(files)}, {self._options}, records = true, columns = {{{self._columns}}})"


class TextScan:
    """`skipped` is true of the rows that hold no data, and `extra` of those with more cells than the table has."""

    def __init__(self, files: list[Path], hints: Hints) -> None:
        layouts = (find_layout(file, hints) for file in files)
        layout = next((layout for layout in layouts if layout.rows), None) or find_layout(files[0], hints)
        self._dialect, self.header, self.titles, rows, self.width, self.remarks = layout
        self.separator, self.sample_lines = self._dialect.separator, [row.line for row in rows]
        self.types, self.sample = ["VARCHAR"] * self.width, [row.cells for row in rows]
        first = rows[0].line if rows else None
        self._starts = {file: self._start(file, hints) if len(files) > 1 else first for file in files}
        self.files = [file for file in files if self._starts[file] is not None]
        self._in_parts = len(files) > 1

        cells = [f"c{column}" for column in range(self.width + 1)]
        numbers = rows and 2 * sum(row.numbered for row in rows) > len(rows)
        comment = f"NOT regexp_matches(c0, '^{FAILED_FORMULA}')" if numbers else f"regexp_matches(c0, '^{COMMENT}')"
        header = " AND ".join(
            f"{cell} IS NOT DISTINCT FROM {literal(name) if name else 'NULL'}"
            for cell, name in zip(cells[:3], self.header or ())
        )
        self.skipped = (
            f"CASE WHEN c0 IS NULL AND coalesce({', '.join(cells)}) IS NULL THEN true "
            f"WHEN {header or 'false'} THEN true WHEN prefix(c0, '#') OR prefix(c0, '%') THEN {comment} ELSE false END"
        )
        self.extra = f"coalesce(NOT prefix({cells[-1]}, '#'), false)"

    def _start(self, file: Path, hints: Hints) -> int | None:
        """The line of a part's first row of data. The header may be in every part or only in the first."""
        rows = head(file, self._dialect)
        cells = [row.cells for row in rows]
        if self.header in cells:
            rows = rows[cells.index(self.header) + 1 :]
        elif (
            rows
            and self.header
            and (sorted(cells[0]) == sorted(self.header) or looks_like_header(rows[0], rows[1:], hints))
        ):
            raise UserError(f"{file}, line {rows[0].line} names other columns than the first part does.")
        return rows[0].line if rows else None

    def first_rows(self, columns: Sequence[int], most: int) -> list[list[str]]:
        """Of the first file. No more of it is read, so that a table of any size can be refused at once."""
        rows = head(self.files[0], self._dialect, self._starts[self.files[0]] or 1, most)
        return [
            [row.cells[column] if column < len(row.cells) else "" for column in columns]
            for row in rows
            if row.cells != self.header
        ]

    @cached_property
    def _options(self) -> dict[Path, str]:
        return {file: self._checked(file) for file in self.files}

    def _checked(self, file: Path) -> str:
        """Refuse what DuckDB would misread in silence, and return the options that depend on the file."""
        odd_quotes, backslashes, ended = survey(file)
        if self._in_parts and not ended and re.match(r"part-\d", file.name):
            raise UserError(f"{file}, line {sum(1 for _ in lines(file))} stops in mid-line, so the part is truncated.")
        start = self._starts[file] or 1
        options = f"compression = '{'gzip' if is_gzip(file) else 'none'}'"
        if self.separator == BLANKS:
            return f"{options}, skip = {start - 1}, escape = '', strict_mode = false"
        dialect, above = self._dialect._replace(backslashes=backslashes), start - 1
        if line_breaks := odd_quotes or backslashes:
            deque(records(file, dialect, start=start, strict=True), maxlen=0)
            # DuckDB skips rows, and a quoted line break starts none.
            above = sum(1 for _ in csv_reader(islice(lines(file), above), dialect))
        # Only in its strict mode does DuckDB keep a backslash outside quotes, as in \N.
        escape = "escape = '\\', strict_mode = true" if backslashes else """escape = '"', strict_mode = false"""
        return f"{options}, skip = {above}, parallel = {not line_breaks}, {escape}"

    def sql(self, only: Path | None = None) -> str:
        groups = groupby([only] if only else self.files, self._options.__getitem__)
        names = [f"c{column}" for column in range(self.width + 1)]
        if self.separator == BLANKS:  # DuckDB splits on one character, so it is given one that text does not hold
            dialect, columns = "delim = '\x1f', quote = ''", ["line", "rest"]
            cells = [f"words[{column + 1}]" for column in range(len(names))]
            inner = "[word FOR word IN string_split(replace(line, chr(9), ' '), ' ') IF word <> ''] AS words"
        else:
            dialect, columns = f"""delim = '{self.separator}', quote = '"'""", names
            cells, inner = [_text(name) for name in names], "*"
        readers = " UNION ALL ".join(
            f"SELECT {inner} FROM read_csv({_paths(list(files))}, {options}, {dialect}, {_AS_TOLD}, "
            f"columns = {dict.fromkeys(columns, 'VARCHAR')})"
            for options, files in groups
        )
        return f"(SELECT {', '.join(f'{cell} AS {name}' for cell, name in zip(cells, names))} FROM ({readers}))"

    def place(self, file: Path | None, row: int) -> str:
        assert file is not None
        found = next(islice(records(file, self._dialect, start=self._starts[file] or 1), row, None), None)
        return f"{file}, line {found.line}" if found else f"{file}, row {row + 1}"
