"""Whether columns that no name vouches for can be the nodes of a table's pairs."""

import re
from itertools import pairwise

from hpc_gnn.errors import UserError
from hpc_gnn.graph.columns import plain
from hpc_gnn.graph.kinds import names_ids, names_nodes, words_of
from hpc_gnn.graph.tables import Table
from hpc_gnn.graph.text import NUMBER
from hpc_gnn.words import listed

_AS_LISTS = "If each row is a node and its neighbours, give --layout lists."
_NO_NODES = {"id", "index", "no", "nr", "row", "level0", "unnamed0", "t", "year", "month", "day", "label", "relation"}
_ENOUGH_ROWS = 10  # in fewer, most patterns may be chance
_FEW_RELATIONS = 30
_FRACTION = re.compile(r"-?\d*\.\d*[1-9]\d*")
_DATE = re.compile(r"\d{4}-\d\d-\d\d([ T].*)?|\d\d?[./]\d\d?[./]\d{4}\b.*")
_WORD = re.compile(r"\D+")
_BRACKETS = re.compile(r"\[.*\]|\{.*:.*\}|\([^()]*")
_NUMBERS = re.compile(r"(?!\d{1,3}([ ,]\d{3})+$)\d+(([ ,;|:]|[,:] )\d+)+")  # several, and not 1,234


def check_single_ids(table: Table, source: int, target: int) -> None:
    """Refuse cells that hold several ids. `3 4` may be a place on a grid, but then both columns have such ids."""
    for column, other in (source, target), (target, source):
        cells, others = table.sample_of(column), table.sample_of(other)
        numbers = _mostly(_NUMBERS, cells, 0.3) and not any(map(_NUMBERS.fullmatch, others))
        if _mostly(_BRACKETS, cells) or numbers or _lists_names(table, column, other):
            raise UserError(
                f"{table.name} has lists or brackets in {table.title(column)}, which cannot be node ids. {_AS_LISTS}"
            )


def _lists_names(table: Table, column: int, other: int) -> bool:
    """Whether cells such as `bob, cy` are made of the ids in the `other` column."""
    marked = re.compile(r".*[,;|].*")
    if not _mostly(marked, table.sample_of(column), 0.3) or _mostly(marked, table.sample_of(other), 0):
        return False
    cells, others = table.first_cells([column, other])
    parts = {part for cell in cells if marked.fullmatch(cell) for part in re.split(r"\s*[,;|]\s*", cell)}
    return len(parts.intersection(others)) >= min(20, len(parts) / 2)


def check_first_two(table: Table, free: list[int], *, is_graph: bool) -> None:
    """Refuse to take the first two `free` columns where the table looks like something else.

    A table that is not the graph itself, such as the pairs to score, may well have one source in all its rows.
    """
    if len(free) > 1:
        check_single_ids(table, free[0], free[1])
    if len(free) > 2 and _looks_like_a_matrix(table, free):
        raise UserError(
            f"{table.name} looks like a matrix with a row and a column for each node. If it is one, give "
            "--layout matrix. If each row is an edge, give --source-column and --target-column."
        )
    _check_equal_lengths(table)
    if len(free) > 2 and (doubt := _doubt_of_names(table, free) or _doubt_of_cells(table, free, is_graph=is_graph)):
        raise unclear(table, doubt, is_graph=is_graph)


def unclear(table: Table, doubt: str, *, is_graph: bool) -> UserError:
    way_out = "Name them source and target" + ", or give --source-column and --target-column" * is_graph
    return UserError(f"it is unclear which columns of {table.name} are the nodes: {doubt} {way_out}.")


def _are_node_names(names: list[str]) -> list[bool]:
    return [names_nodes(name) or names_ids(name) for name in names]


def _doubt_of_names(table: Table, free: list[int]) -> str | None:
    if not table.names:
        return None
    names = [table.names[column] for column in free]
    if words_of(names[0]) != words_of(names[1]) == words_of(names[2]) and names_nodes(names[1]):
        return f"it has both {names[1]} and {names[2]}. {_AS_LISTS} If not:"
    of_nodes = _are_node_names(names)
    if plain(names[0]) in _NO_NODES or (sum(of_nodes) >= 2 and not all(of_nodes[:2])):
        return f"it has {listed(table.names)}."
    if not names_nodes(names[0]) and names_nodes(names[1]) and names_nodes(names[2]):  # such as rating_id first
        return f"it has {listed(table.names)}."
    return None


def _doubt_of_cells(table: Table, free: list[int], *, is_graph: bool) -> str | None:
    if table.names and all(names_nodes(table.names[column]) for column in free[:2]):
        return None
    titles = [table.title(column) for column in free[:3]]
    first, second, third = table.first_cells(free[:3])
    for title, cells, other in (titles[0], first, second), (titles[1], second, first):
        if _mostly(_DATE, cells):
            return f"{title} holds dates."
        if _mostly(_FRACTION, cells) and not _mostly(_FRACTION, other):
            return f"{title} holds fractions."
    if _mostly(_FRACTION, third) or _mostly(_DATE, third):
        return None
    if is_graph and _are_relations(first, second, third):
        return (
            f"{titles[1]} has few values, as a relation's name has: {listed(sorted(set(second)), 3)}. "
            f"Give --target-column {free[2] + 1} if the targets are in {titles[2]}. If not:"
        )
    firsts, seconds, thirds = set(first), set(second), set(third)
    many = len(first) >= _ENOUGH_ROWS and len(thirds) > 5
    texts = not _mostly(NUMBER, second) and not _mostly(NUMBER, third) and bool(seconds & thirds)
    if _ascends(first) and not _ascends(second) and (texts or (many and 2 * len(thirds) > len(seconds))):
        return f"{titles[0]} only numbers the rows. {_AS_LISTS} If not:"
    if not many:
        return None
    if len(firsts) == len(first) and 4 * len(thirds) > len(third) and len(thirds & firsts) >= 0.8 * len(thirds):
        return f"{titles[0]} names each node once, and {titles[2]} holds nodes too. {_AS_LISTS} If not:"
    if is_graph and len(firsts) in (1, len(first)) and not firsts & seconds and 2 * len(thirds) > len(seconds):
        return f"{titles[0]} is {'the same in all rows' if len(firsts) == 1 else 'different in each row'}."
    if is_graph and len(thirds) > _ENOUGH_ROWS and _overlap(seconds, thirds) >= max(0.4, 2 * _overlap(firsts, seconds)):
        return f"{titles[1]} and {titles[2]} hold the same ids, unlike {titles[0]}."
    return None


def _are_relations(first: list[str], second: list[str], third: list[str]) -> bool:
    """Whether the rows are triples, such as `ann knows bob`."""
    heads, relations, tails = set(first), set(second), set(third)
    if 2 * len(relations) > len(tails):
        return False
    if not _mostly(NUMBER, third) and not heads & relations and len(heads & tails) >= 0.1 * len(tails):
        return True
    few_words = len(relations) <= _FEW_RELATIONS and _mostly(_WORD, second) and not heads & relations
    arrow = len(relations) == 1 and not any(map(str.isalnum, second[0]))
    same_ends = _overlap(heads, tails) >= 0.25 + _overlap(heads, relations)
    return arrow or (len(tails) > 5 and (few_words or same_ends))


def _ascends(cells: list[str]) -> bool:
    """Row numbers do, also where rows have been removed."""
    return all(map(str.isdecimal, cells)) and all(int(one) < int(next_one) for one, next_one in pairwise(cells))


def _overlap(one: set[str], other: set[str]) -> float:
    return len(one & other) / len(one | other)


def _mostly(pattern: re.Pattern[str], cells: list[str], share: float = 0.5) -> bool:
    return sum(bool(pattern.fullmatch(cell)) for cell in cells[:200]) > share * len(cells[:200])


def _looks_like_a_matrix(table: Table, free: list[int]) -> bool:
    rows = [[row[column] for column in free if column < len(row)] for row in table.scan.sample]
    if table.names and all(names_nodes(table.names[column]) for column in free[:2]):
        return False
    if len(rows) < 3 or any(len(row) < len(free) for row in rows):
        return False
    if not all(NUMBER.fullmatch(cell) for row in rows[:5] for cell in row[1:] if cell):
        return False
    square = len(free) in (len(rows), len(rows) - 1)
    diagonal = [row[place] for place, row in enumerate(rows[-len(free) :] if square else rows[: len(free)])]
    hollow = all(re.fullmatch(r"[0.,e+]*", cell) for cell in diagonal)
    if table.names:
        same_names = {row[0] for row in table.scan.sample} <= set(table.names)
        flags = all(re.fullmatch(r"[01]?([.,]0+)?", row[1]) for row in rows) and len(rows) >= _ENOUGH_ROWS
        return same_names or flags or (hollow and (square or len(free) > 20))
    flags = all(re.fullmatch(r"[01]([.,]0+(e\+00)?)?", cell) for row in rows for cell in row[:2])
    ratings = len(free) > 6 and len(rows) >= _ENOUGH_ROWS and all(len(cell) == 1 for row in rows for cell in row)
    return flags or ratings or (square and (hollow or len(free) > 4)) or len(free) > 20


def _check_equal_lengths(table: Table) -> None:
    """Without a header, rows of unequal length may be a node and its neighbours each."""
    if table.names or table.is_konect:
        return
    lengths = [_length(row) for row in table.scan.sample]
    written = {len(row) - _remark_cells(row) for row in table.scan.sample}
    usual = max(set(lengths), key=lengths.count)
    padded = len(written) == 1 and len(set(lengths)) < 3  # an optional last cell, such as a weight, may be empty
    if max(lengths) > 2 and not padded and len(set(lengths)) > 1:
        raise UserError(
            f"{table.name} has rows of unequal length: most have {usual} cells, but "
            f"{table.place_of_sample(next(row for row, length in enumerate(lengths) if length != usual))} has not. "
            f"{_AS_LISTS} Else mend the row, or give --source-column and --target-column."
        )


def _remark_cells(row: list[str]) -> int:
    """How many cells at a row's end belong to a remark such as `# checked`."""
    return next((len(row) - place for place, cell in enumerate(row) if place >= 2 and cell.startswith("#")), 0)


def _length(row: list[str]) -> int:
    return sum(map(bool, row[: len(row) - _remark_cells(row)]))
