"""DuckDB sessions, and the SQL that reads a cell of text as a number or a time."""

import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from hpc_gnn.errors import UserError
from hpc_gnn.scratch import scratch_folder

FAILED_FORMULA = r"#(N/A|[A-Z/0]+[!?])"  # a spreadsheet's, which is neither a comment nor a value
MISSING = "('na', 'n/a', '#n/a', 'nan', 'null', 'none', '?', '-', '\\n')"  # SQL: what stands for a gap
_MEMORY_LIMIT = "6GB"  # what does not fit waits on disk
_DATE_FORMATS = [
    date + clock
    for date in ("%d.%m.%Y", "%d %b %Y", "%d-%b-%Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y")
    for clock in ("", " %H:%M", " %H:%M:%S")
]


@contextmanager
def connect(name: str, spill: Path | None = None) -> Iterator[Any]:
    """A database that writes only under `spill`, and whose errors are the user's, about the input called `name`."""
    import duckdb  # it is slow to import, and stored graphs do not need it

    with ExitStack() as stack:
        folder = "" if spill is None else str(stack.enter_context(scratch_folder(spill)))
        settings: dict[str, Any] = {"temp_directory": folder, "autoinstall_known_extensions": False}
        database = stack.enter_context(
            duckdb.connect(config=settings | ({"memory_limit": _MEMORY_LIMIT} if spill else {}))
        )
        # Not knowing a text file's length, the planner would build its hash tables from the edges, not the ids.
        # Filters that are pushed down clean each cell once for every mention of it.
        database.execute(
            "SET enable_progress_bar = false; SET TimeZone = 'UTC'; SET python_enable_replacements = false;"
            "SET disabled_optimizers = 'join_order,build_side_probe_side,filter_pushdown'"
        )
        try:
            yield database
        except duckdb.Error as error:
            raise _explained(name, str(error)) from None


def _explained(name: str, message: str) -> UserError:
    file, line = re.search(r"^ +file = (.*)", message, re.MULTILINE), re.search(r"Error on Line: (\d+)", message)
    place = (file[1] if file else name) + (f", line {line[1]}" if line else "")
    if "Invalid unicode" in message:
        return UserError(f"{place} is not UTF-8 text. Save it as UTF-8.")
    return UserError(f"cannot read {place}: {' '.join(message.splitlines()[:3])[:400]}")


def literal(text: Any) -> str:
    return "'" + str(text).replace("'", "''") + "'"


def decimal_mark(cells: list[str], separator: str) -> str:
    """The mark that a table's first cells show to start decimals, or "" if they leave it open."""
    shown = [
        mark
        for mark, other in (",.", ".,")
        if any(
            re.fullmatch(rf"-?(\d+[{mark}](\d\d?|\d{{4,}})|(0|\d{{4,}}|[\d{other}]+[{other}]\d{{3}})[{mark}]\d+)", cell)
            for cell in cells
        )
    ]
    return shown[0] if len(shown) == 1 else "," if separator == ";" and not shown else ""


def number(cell: str, mark: str) -> str:
    """A cell's number, or NULL. Without a known decimal `mark`, 1,234 is none: it could be two numbers."""
    groups = r"[-+]?[1-9]\d{0,2}([%s \x{a0}\x{202f}]\d{3})+"
    digits = f"regexp_replace({cell}, '[^-+0-9eE%s]', '', 'g')"
    comma = rf"""WHEN regexp_full_match({cell}, '([-+]?\d+|{groups % "."})(,\d+)?([eE][-+]?\d+)?')
        THEN replace({digits % ","}, ',', '.')"""
    point = rf"""WHEN regexp_full_match({cell}, '{groups % ","}(\.\d+)?') THEN {digits % "."}"""
    if mark == ",":
        return f"try_cast(CASE {comma} ELSE {cell} END AS DOUBLE)"
    unclear = "" if mark else rf"WHEN regexp_full_match({cell}, '[-+]?[1-9]\d{{0,2}},\d{{3}}') THEN NULL"
    return f"coalesce(try_cast({cell} AS DOUBLE), try_cast(CASE {unclear} {point} {comma} END AS DOUBLE))"


def date(cell: str, form: str | None) -> str:
    """A cell's date in seconds since 1970, or NULL. Without `form`, 01/02/2024 is none: it could be two days."""
    iso = rf"WHEN regexp_matches({cell}, '^\d{{4}}[-/]') THEN epoch(try_cast({cell} AS TIMESTAMPTZ))"
    if form is not None:  # a run's form also comes to files with ISO dates
        as_told = f"epoch(try_strptime({cell}, {literal(form)}))"
        return as_told if form.startswith("%Y") else f"coalesce({as_told}, CASE {iso} END)"
    others = f"try_strptime({cell}, [{', '.join(map(literal, _DATE_FORMATS))}])"
    return rf"""CASE {iso}
        WHEN regexp_matches({cell}, '\d{{4}}') THEN epoch({others}) END"""
