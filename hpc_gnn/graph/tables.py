"""Users' tables, whatever holds them: their columns, their cells as SQL, and the line at which a rule is broken."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NoReturn

import numpy as np

from hpc_gnn.errors import UserError
from hpc_gnn.graph.columns import IDS, ROW_NUMBERS, SOURCES, TARGETS, named, plain
from hpc_gnn.graph.features import open_npy
from hpc_gnn.graph.ids import NodeIds
from hpc_gnn.graph.layout import Hints
from hpc_gnn.graph.scans import TextScan, TypedScan, is_parquet, table_files
from hpc_gnn.graph.source import Column, flag, is_path, name_of
from hpc_gnn.graph.sql import FAILED_FORMULA, connect, decimal_mark
from hpc_gnn.words import counted, listed

Rule = tuple[str, str]  # SQL that is true of a bad row, and what to say of it
# What is left of an id after a spreadsheet has rounded it, a formula has failed or a quote has run on.
SPOILT_ID = rf"{FAILED_FORMULA}|[0-9][.,][0-9]{{1,16}}[eE]\+[0-9]+|(?s:.*[\n\x00].*)"


class Table:
    """A text or Parquet file, a folder of parts, a frame or an array. In SQL its cells are `c0`, `c1`, ..."""

    def __init__(self, database: Any, item: Any, hints: Hints) -> None:
        self.database, self.name = database, name_of(item)
        self.scan: TextScan | TypedScan
        if is_path(item) and Path(item).suffix.lower() != ".npy":
            files = table_files(Path(item))
            self.scan = TypedScan(database, files) if is_parquet(files[0]) else TextScan(files, hints)
        elif hasattr(item, "iloc"):
            self.scan = TypedScan(database, [], item, self.name)
        else:
            self.scan = TypedScan(database, [], _array_columns(item, hints.id_columns), self.name)
            self.scan.header = None
        if not self.scan.sample:
            raise UserError(f"{self.name} holds no {'pairs of nodes' if hints.id_columns == 2 else 'rows'}.")
        if self.scan.width < hints.id_columns:
            raise UserError(f"{self.name} has one column, but a pair of nodes needs two.")
        self.names = self.scan.header or []
        cells = [cell for row in self.scan.sample for cell in row[:100] if len(cell) < 40]
        self.decimal_mark = decimal_mark(cells, self.scan.separator)
        self.rows = f"(FROM {self.scan.sql()} WHERE NOT ({self.scan.skipped}))"

    def keep(self, name: str) -> None:
        """Read the rows once into a table called `name`, for a caller with many queries."""
        self.database.execute(f"CREATE TABLE {name} AS FROM {self.rows}")
        self.rows = name

    def title(self, column: int) -> str:
        return (self.names[column] if self.names else "") or f"column {column + 1}"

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

    def end_columns(self, source: int | None, target: int | None, taken: Sequence[int | None] = ()) -> tuple[int, int]:
        """The columns of sources and targets: those given, else those named so, else the first free ones."""
        by_name = named(self.names, SOURCES), named(self.names, TARGETS)
        if None not in by_name:
            source = by_name[0] if source is None and by_name[0] not in (target, *taken) else source
            target = by_name[1] if target is None and by_name[1] not in (source, *taken) else target
        free = self.usable([source, target, *taken])
        if source is None and target is None and len(free) > 2 and plain(self.title(free[0])) in ("id", "index"):
            raise UserError(
                f"it is unclear which columns of {self.name} are the nodes. "
                "Name them source and target, or give --source-column and --target-column."
            )
        free += [column for column in range(self.scan.width) if column not in (source, target, *free, *taken)]
        ends = [free.pop(0) if column is None and free else column for column in (source, target)]
        if ends[0] is None or ends[1] is None or ends[0] == ends[1]:
            raise UserError(f"{self.name} needs one column of sources and another of targets.")
        return ends[0], ends[1]

    def id_rules(self, columns: Sequence[int]) -> list[Rule]:
        for column in columns:
            if self.scan.types[column].endswith("]"):
                raise UserError(f"{self.name} has lists in {self.title(column)}, which cannot be node ids.")
        missing = [(f"c{column} IS NULL", f"has no node id in {self.title(column)}.") for column in columns]
        wide = f"has more than {counted(self.scan.width, 'cell')}. Put quotes around a cell that holds the separator."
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
            return []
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


def _array_columns(item: Any, columns: int) -> dict[str, np.ndarray]:
    """[rows, columns], or PyG's [2, rows]."""
    array = open_npy(item)
    array = array[:, None] if array.ndim == 1 and columns == 1 else array
    array = array.T if array.ndim == 2 and len(array) == columns == 2 < array.shape[1] else array
    if array.ndim != 2 or not columns <= array.shape[1] <= 16 or array.dtype.kind not in "iufUSO":
        raise UserError(f"{name_of(item)} holds {array.dtype} of shape {array.shape}, not [rows, {columns}] node ids.")
    if array.dtype.kind in "US":
        array = array.astype(str).astype(object)
    dtype = np.float64 if array.dtype.kind == "f" else array.dtype.newbyteorder("=")
    return {f"c{column}": np.ascontiguousarray(values, dtype) for column, values in enumerate(array.T)}


def read_id_table(path: Any, columns: int, known: NodeIds | None = None) -> list[np.ndarray]:
    """One column of node ids, or the two of pairs, in the table's order. `known` tells a header from data."""

    def is_id(cell: str) -> bool:
        return known is not None and any(known.find([cell], side)[0] >= 0 for side in (False, True))

    with connect(name_of(path)) as database:
        table = Table(database, path, Hints(columns, is_id=None if known is None else is_id))
        if columns == 2:
            return table.ids(table.end_columns(None, None))
        column = named(table.names, [*IDS, *SOURCES])
        return table.ids([next(iter(table.usable()), 0) if column is None else column])
