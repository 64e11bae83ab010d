"""Cells that hold lists: typed ones, `[1, 2]`, NumPy's `[1. 2.]`, neo4j's `a;b`, or bare numbers such as `0.5 1`."""

import re
from itertools import chain

from hpc_gnn.graph.sql import MISSING
from hpc_gnn.graph.tables import Table

_PLAIN_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_BETWEEN_ITEMS = r"\s*[,;|]\s*|\s+"
_WRAPPED = r"^(?:(?:\w+\()?\[|[({]|c\()\s*|\s*[\])}](?:, \w+=[\w.]+)?\)?$"  # what may stand around a vector


def starts_like(table: Table, column: int, pattern: str) -> bool:
    """Whether a column's first cells all start with a pattern."""
    cells = (row[column] for row in table.scan.sample if column < len(row) and row[column])
    return all(re.match(pattern, cell, re.DOTALL) for cell in chain([next(cells, "")], cells))


def is_list(table: Table, column: int) -> bool:
    declared = table.scan.types[column].endswith("]") or table.title(column).endswith("[]")
    return declared or starts_like(table, column, r"\[.*\]$")


def is_bare_vector(table: Table, column: int) -> bool:
    """Whether its cells are several numbers each, such as `0.5 0.25 1`. `1 234,5` is one number."""
    cells = [re.sub(_WRAPPED, "", cell) for cell in table.sample_of(column)]
    lists = [re.split(_BETWEEN_ITEMS, cell) for cell in cells]
    if not lists or not all(re.fullmatch(_PLAIN_NUMBER, item) for items in lists for item in items):
        return False
    several = 2 * sum(len(items) > 1 for items in lists) > len(lists)
    # Telephone numbers and the like have leading zeros.
    padded = any(re.match(r"\+|0\d", item) for items in lists for item in items)
    one_number = all(re.fullmatch(r"-?\d+(,\d+)?|-?\d{1,3}([ ,.]\d{3}){1,3}([.,]\d+)?", cell) for cell in cells)
    return several and not padded and not one_number


def items_of(table: Table, column: int) -> str:
    """SQL for a cell as a list of texts."""
    cell = f"c{column}"
    if table.scan.types[column].endswith("]"):
        return f"{cell}::VARCHAR[]"
    if table.title(column).endswith("[]") and not starts_like(table, column, r"\["):
        return f"string_split({cell}, ';')"
    if starts_like(table, column, r"\[np\.|\[\[[^][]*\]\]$"):  # a list of NumPy's numbers, or a matrix of one row
        cell = rf"regexp_replace({cell}, 'np\.\w+\(([^()]*)\)|^\[(\[)|(\])\]$', '\1\2\3', 'g')"
    inside = f"nullif(regexp_replace({cell}, '{_WRAPPED}', '', 'g'), '')"
    return rf"""CASE WHEN lower({cell}) IN {MISSING} THEN NULL
        WHEN prefix({cell}, '[') AND regexp_matches({cell}, '[,''"]')
            THEN coalesce(try_cast({cell} AS VARCHAR[]), [{cell}])
        ELSE regexp_split_to_array({inside}, '{_BETWEEN_ITEMS}') END"""
