"""Users' tables, whatever holds them: their columns, their cells as SQL, and the line at which a rule is broken."""

import shlex
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any, NoReturn

import numpy as np

from hpc_gnn.errors import UserError
from hpc_gnn.graph.columns import ROW_NUMBERS, named, plain
from hpc_gnn.graph.frames import Frame
from hpc_gnn.graph.layout import Hints, konect_kind
from hpc_gnn.graph.reading import Place
from hpc_gnn.graph.scans import TextScan
from hpc_gnn.graph.source import Column, Source, flag, name_of
from hpc_gnn.graph.sql import FAILED_FORMULA, decimal_mark
from hpc_gnn.graph.table_sources import open_scan, parsed
from hpc_gnn.words import counted, listed

Rule = tuple[str, str]  # SQL that is true of a bad row, and what to say of it
# What is left of an id after a spreadsheet has rounded it, a formula has failed or a quote has run on.
SPOILT_ID = rf"{FAILED_FORMULA}|[0-9][.,][0-9]{{1,16}}[eE]\+[0-9]+|(?s:.*[\n\x00].*)"


_SAMPLE_ROWS = 20_000


class Table:
    """A text, JSON or Parquet file, a folder of parts, a frame or an array. In SQL its cells are `c0`, `c1`, ..."""

    def __init__(self, database: Any, item: Any, hints: Hints) -> None:
        self.database, self.name = database, name_of(item)
        item = parsed(item, hints)
        self.scan = open_scan(database, item, hints, self.name)
        self.holds_indices = isinstance(item, Frame) and item.indices
        self.lone_nodes = item.lone_nodes if isinstance(item, Frame) else None
        self._frame_notes = list(item.notes) if isinstance(item, Frame) else []
        if not self.scan.sample:
            raise UserError(f"{self.name} holds no {'pairs of nodes' if hints.id_columns == 2 else 'rows'}.")
        if self.scan.width < hints.id_columns:
            raise UserError(f"{self.name} has one column, but a pair of nodes needs two.")
        self.names = self.scan.header or []
        self.is_konect = bool(konect_kind(self.scan.remarks))
        cells = [cell for row in self.scan.sample for cell in row[:100] if len(cell) < 40]
        self.decimal_mark = decimal_mark(cells, self.scan.separator)

    @cached_property
    def rows(self) -> str:
        """SQL for the rows that hold data."""
        return f"(FROM {self.scan.sql()} WHERE NOT ({self.scan.skipped}))"

    def sample_of(self, column: int) -> list[str]:
        """The cells at the top of a column that are not empty."""
        return [row[column] for row in self.scan.sample if column < len(row) and row[column] and row != self.names]

    def first_cells(self, columns: Sequence[int]) -> list[list[str]]:
        """A longer top of some columns."""
        return [list(cells) for cells in zip(*self.scan.first_rows(columns, _SAMPLE_ROWS))]

    def place_of_sample(self, row: int) -> str:
        return f"line {self.scan.sample_lines[row]}" if isinstance(self.scan, TextScan) else f"row {row + 1}"

    def has_row(self, rule: str) -> bool:
        return bool(self.database.sql(f"SELECT 1 FROM {self.rows} WHERE {rule} LIMIT 1").fetchall())

    def keep(self, name: str) -> None:
        """Read the rows once into a table called `name`, for a caller with many queries."""
        # There is nothing to plan in a copy, and planning takes time by the square of the columns.
        self.database.execute(
            f"PRAGMA disable_optimizer; CREATE TABLE {name} AS FROM {self.rows}; PRAGMA enable_optimizer"
        )
        self.rows = name

    def title(self, column: int) -> str:
        return (self.names[column] if self.names else "") or f"column {column + 1}"

    def handle(self, column: int) -> str:
        """What an option would call a column."""
        return shlex.quote(self.names[column]) if self.names and self.names[column] else str(column + 1)

    def place(self, column: int, option: Column) -> Place:
        """`option` is what the user called it, if anything."""
        told = "" if option is None else "name" if names_among(option) else "position"
        return Place(self.names[column] if self.names else "", column, self.scan.width, told)

    def recall(self, place: Place | None) -> int | None:
        """The column with the name that an earlier table's had."""
        if place is None or not place.name:
            return None
        if place.name in self.names:
            return self.names.index(place.name)
        return named(self.names, [plain(place.name)]) if plain(place.name) else None

    def recall_anyhow(self, place: Place | None) -> int | None:
        """By its name or, in a table of the same width without a header, by its position."""
        if place is not None and not self.names and place.width == self.scan.width and place.position >= 0:
            return place.position
        return self.recall(place)

    def lookup(self, wanted: str | int) -> int | None:
        """A column by its name, else by its position from 1, or from -1 or `last` backwards."""
        text = str(wanted)
        if isinstance(wanted, str) and text in self.names:
            return self.names.index(text)
        if text.removeprefix("-").isdecimal():
            position = int(text)
            return (position - (position > 0)) % self.scan.width if 0 < abs(position) <= self.scan.width else None
        found = named(self.names, [plain(text)]) if plain(text) else None
        return self.scan.width - 1 if found is None and text == "last" else found

    def column(self, wanted: Column, option: str) -> int | None:
        if wanted is None or (found := self.lookup(wanted)) is not None:
            return None if wanted is None else found
        names = listed(self.names, 20) if self.names else f"numbered from 1 to {self.scan.width}"
        raise UserError(f"{self.name} has no column {wanted!r} for {flag(option)}. Its columns are {names}.")

    def usable(self, taken: Iterable[int | None] = ()) -> list[int]:
        """The columns that are not `taken`, less pandas's row numbers and a spreadsheet's empty margins."""
        used = {column for row in self.scan.sample for column, cell in enumerate(row) if cell}
        if self.names:
            used = {column for column, name in enumerate(self.names) if name or column in used}
            used -= {0} if plain(self.names[0]) in ROW_NUMBERS and len(used) > 2 else set()
        return sorted((used & set(range(self.scan.width))) - set(taken))

    def id_rules(self, columns: Sequence[int]) -> list[Rule]:
        for column in columns:
            if self.scan.types[column].endswith("]"):
                raise UserError(f"{self.name} has lists in {self.title(column)}, which cannot be node ids.")
        missing = [(f"c{column} IS NULL", f"has no node id in {self.title(column)}.") for column in columns]
        wide = f"has more than {counted(self.scan.width, 'cell')}. Put quotes around a cell that holds the separator"
        wide += ", or give --layout lists if each row is a node and its neighbours." if len(columns) == 2 else "."
        return [*missing, (self.scan.extra, wide)]

    def spoilt_rules(self, columns: Sequence[int]) -> list[Rule]:
        text = "has a failed formula, a rounded number or a line break for an id. Export the ids as plain text."
        return [(f"regexp_full_match(c{column}, '{SPOILT_ID}')", text) for column in columns]

    def check(self, rules: Sequence[Rule]) -> None:
        """Raise for the first row that breaks a rule. This reads the table once more, on one thread."""
        broken = f"CASE {' '.join(f'WHEN {rule} THEN {number}' for number, (rule, _) in enumerate(rules))} END"
        shown = ", ".join(f"c{column}::VARCHAR" for column in range(min(self.scan.width, 6)))
        for file in self.scan.files or [None]:  # type: ignore[list-item]
            rows = f"(SELECT row_number() OVER () - 1 AS place, * FROM {self.scan.sql(file)})"
            query = (
                f"SELECT place, {broken} AS broken, {shown} FROM {rows} WHERE NOT ({self.scan.skipped}) AND broken >= 0"
            )
            for row, rule, *cells in self.database.sql(f"{query} LIMIT 1").fetchall():
                content = repr([cell or "" for cell in cells])[:100]
                raise UserError(f"{self.scan.place(file, row)} {rules[rule][1]} The row reads {content}.")

    def fail(self, rules: Sequence[Rule]) -> NoReturn:
        """As `check`, once it is known that a rule is broken."""
        self.check(rules)
        raise UserError(f"{self.name} changed while it was read.")

    def ids(self, columns: Sequence[int]) -> list[np.ndarray]:
        """Columns of ids in the order of the rows: int64 where that spells them as they are written, else text."""
        rows, rules = self.rows, self.id_rules(columns) + self.spoilt_rules(columns)
        plain_numbers = [f"bool_and(coalesce(try_cast(c{c} AS BIGINT)::VARCHAR = c{c}, false))" for c in columns]
        broken, *numeric = self.database.sql(
            f"SELECT bool_or({any_broken(rules)}), {', '.join(plain_numbers)} FROM {rows}"
        ).fetchall()[0]
        if broken:
            self.fail(rules)
        cells = [
            f"c{c}::{'BIGINT' if number else 'VARCHAR'} AS id{i}" for i, (c, number) in enumerate(zip(columns, numeric))
        ]
        return list(self.database.execute(f"SELECT {', '.join(cells)} FROM {rows}").fetchnumpy().values())

    def notes(self) -> list[str]:
        """What was made of the top of a text file."""
        if not isinstance(self.scan, TextScan):
            return self._frame_notes
        titles, first = self.scan.titles, listed(self.names or self.scan.sample[0], 4)
        notes = (
            [f"Passed over {counted(len(titles), 'title row')} in {self.name}: {listed(titles, 3)}."] if titles else []
        )
        if self.names:
            return [*notes, f"Took the header of {self.name} to be: {first}."]
        doubt = not any(char.isdigit() for char in first) and self.scan.width > 1
        advice = " If it names the columns, call them source and target, or give --header yes." * doubt
        return [*notes, f"Found no header in {self.name}, so this row is data: {first}.{advice}"]


def any_broken(rules: Sequence[Rule]) -> str:
    return f"coalesce({' OR '.join(f'({rule})' for rule, _ in rules)}, false)"


def names_among(*columns: Any) -> list[str]:
    return [name for name in columns if isinstance(name, str) and not name.lstrip("-").isdecimal() and name != "last"]


def header_option(source: Source) -> bool | None:
    header = {None: None, "yes": True, "no": False, True: True, False: False}
    if source.header not in header:
        raise UserError(f"--header is yes or no, not {source.header!r}.")
    return header[source.header]
