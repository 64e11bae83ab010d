"""Which two columns of a table hold the nodes of its pairs."""

import re
from collections.abc import Sequence
from itertools import product

from hpc_gnn.errors import UserError
from hpc_gnn.graph.columns import RELATIONS, named_pair, plain
from hpc_gnn.graph.kinds import kind_of, names_nodes, words_of
from hpc_gnn.graph.reading import Reading
from hpc_gnn.graph.tables import Table
from hpc_gnn.graph.text import NUMBER
from hpc_gnn.words import listed

Ends = tuple[int, int]
OPTIONS = ("source_column", "target_column")
_NAME_THEM = "Give --source-column and --target-column"
_SIDE_WORDS = {"source", "src", "from"}, {"target", "dst", "to"}
_ENOUGH_ROWS = 10  # in fewer, any pattern may be chance
_FRACTION = re.compile(r"-?\d*\.\d*[1-9]\d*")
_BRACKETS = re.compile(r"\[.*\]|\{.*:.*\}")
_NUMBERS = re.compile(r"(?!\d{1,3}([ ,]\d{3})+$)\d+(([ ,;|]|[,:] )\d+)+")  # several, and not 1,234
_DATE = re.compile(r"\d{4}-\d\d-\d\d\b.*|\d\d?[./]\d\d?[./]\d{4}\b.*")


def find_ends(
    table: Table, given: Sequence[int | None], taken: Sequence[int | None], earlier: Reading, *, is_graph: bool
) -> Ends:
    """Those `given`; else by an `earlier` table's names, by the usual names, by its positions; else the first two.

    A table that is not the graph itself, such as the pairs to score, may well have one source in all its rows.
    """
    ends = list(given)
    recalled = [table.recall(earlier.columns.get(option)) for option in OPTIONS]
    guesses = [recalled, named_pair(table.names), _worded_pair(table), _half_recalled(table, recalled)]
    for guess in [*guesses, _earlier_positions(table, earlier, is_graph=is_graph)]:
        if None not in guess:
            for side, column in enumerate(guess):
                if ends[side] is None and column not in (*ends, *taken):
                    ends[side] = column
    free = table.usable([*ends, *taken])
    if ends == [None, None]:
        free = _without_relation(table, free)
        _check_plausible(table, free, is_graph=is_graph)
    free += [column for column in range(table.scan.width) if column not in (*ends, *free, *taken)]
    source, target = (free.pop(0) if column is None and free else column for column in ends)
    if source is None or target is None or source == target:
        raise UserError(f"{table.name} needs one column of sources and another of targets.")
    _check_single_ids(table, source, target)
    return source, target


def _check_single_ids(table: Table, source: int, target: int) -> None:
    """Ids such as `3 4` may be places on a grid, but then both columns have them."""
    for column, other in (source, target), (target, source):
        cells, others = table.sample_of(column), table.sample_of(other)
        if _mostly(_BRACKETS, cells) or (_mostly(_NUMBERS, cells, 0.3) and not any(map(_NUMBERS.fullmatch, others))):
            raise UserError(
                f"{table.name} has lists or objects in {table.title(column)}, which cannot be node ids. "
                "If each row is a node and its neighbours, give --layout lists."
            )


def _earlier_positions(table: Table, earlier: Reading, *, is_graph: bool) -> list[int | None]:
    """They hold in a table of the same width, and where the user gave them, in any that is wide enough."""
    places = [earlier.columns[option] for option in OPTIONS if option in earlier.columns]
    if len(places) < 2 or not all(0 <= place.position < table.scan.width for place in places):
        return [None, None]
    by_position = any(place.told for place in places) and not all(place.name for place in places)
    alike = table.scan.width == places[0].width and (is_graph or table.scan.width > 2)
    if table.names and all(map(names_nodes, table.names[:2])):  # a name outranks a position
        return [None, None]
    return [place.position for place in places] if by_position or alike else [None, None]


def _half_recalled(table: Table, recalled: list[int | None]) -> list[int | None]:
    """Of two columns, one has the earlier table's name."""
    others = table.usable(recalled)
    if recalled.count(None) != 1 or len(others) != 1:
        return [None, None]
    return [others[0] if column is None else column for column in recalled]


def _worded_pair(table: Table) -> list[int | None]:
    """Names such as `from_user` and `to_user`, or such as `protein1` and `protein2` behind some other column."""
    nodes = [column for column, name in enumerate(table.names) if names_nodes(name)]
    if nodes[:2] == [0, 1]:
        nodes = nodes[:2]
    words = [words_of(name) for name in table.names]
    sources, targets = ([c for c, own in enumerate(words) if side.intersection(own)] for side in _SIDE_WORDS)
    pairs: list[list[int | None]] = [
        [source, target]
        for source, target in product(sources, targets)
        if source != target
        and ({source, target} <= set(nodes) or (0 in (source, target) and words[source][1:] == words[target][1:]))
    ]
    if len(pairs) == 1:
        return pairs[0]
    if len(nodes) == 2 and nodes != [0, 1] and kind_of(table.names[nodes[0]]) == kind_of(table.names[nodes[1]]):
        return [*nodes]
    return [None, None]


def _without_relation(table: Table, free: list[int]) -> list[int]:
    """The second column of `subject,predicate,object` names no node."""
    if len(free) > 2 and plain(table.title(free[1])) in RELATIONS:
        return [free[0], *free[2:]]
    return free


def _check_plausible(table: Table, free: list[int], *, is_graph: bool) -> None:
    """Refuse to take the first two `free` columns where the table looks like something else."""
    if len(free) > 1:
        _check_single_ids(table, free[0], free[1])
    if len(free) < 3:
        _check_no_lists(table, free)
        return
    if table.names and all(names_nodes(table.names[column]) for column in free[:2]):
        return
    if _looks_like_a_matrix(table, free):
        raise UserError(
            f"{table.name} looks like a matrix with a row and a column for each node. If it is one, give "
            f"--layout matrix. If each row is an edge, give --source-column and --target-column."
        )
    _check_no_lists(table, free)
    titles = [table.title(column) for column in free[:3]]
    first, second, third = table.first_cells(free[:3])
    unclear = f"it is unclear which columns of {table.name} are the nodes"
    if plain(titles[0]) in ("id", "index") or sum(map(names_nodes, table.names)) >= 2:
        raise UserError(f"{unclear}: {listed(table.names)}. Name them source and target. Or: {_NAME_THEM}.")
    for title, cells, other in (titles[0], first, second), (titles[1], second, first):
        for pattern, what in (_DATE, "dates"), (_FRACTION, "fractions"):
            if _mostly(pattern, cells) and not (pattern is _FRACTION and _mostly(pattern, other)):
                raise UserError(f"{unclear}: {title} holds {what}. {_NAME_THEM}.")
    if len(first) < _ENOUGH_ROWS or _mostly(_FRACTION, third) or _mostly(_DATE, third):
        return
    if _counts_rows(first) and not _counts_rows(second[:-1]) and len(set(third)) > 5:
        raise UserError(
            f"{unclear}: {titles[0]} only numbers the rows. {_NAME_THEM}, "
            "or --layout lists if each row is a node and its neighbours."
        )
    once_each = len(set(first)) == len(first)
    if once_each and 4 * len(set(third)) > len(third) and _mingle(first, third, 0.8) and _mingle(first, second, 0.8):
        raise UserError(
            f"{unclear}: {titles[0]} names each node once, and {titles[2]} holds nodes as {titles[1]} does. If each "
            f"row is a node and its neighbours, give --layout lists. If not: {_NAME_THEM}."
        )
    if is_graph and len(set(first)) in (1, len(first)) and not set(first) & set(second) and _mingle(second, third):
        what = "the same in all rows" if len(set(first)) == 1 else "different in each row"
        raise UserError(f"{unclear}: {titles[0]} is {what}. {_NAME_THEM}.")
    if is_graph and 2 * len(set(second)) <= len(set(third)) and _mingle(first, third, share=0.3):
        raise UserError(
            f"{unclear}: {titles[1]} has few values, as a relation's name has: {listed(sorted(set(second)), 3)}. "
            f"Give --target-column {free[2] + 1} if the targets are in {titles[2]}, "
            f"or else --target-column {free[1] + 1}."
        )


def _mostly(pattern: re.Pattern[str], cells: list[str], share: float = 0.5) -> bool:
    return sum(bool(pattern.fullmatch(cell)) for cell in cells[:200]) > share * len(cells[:200])


def _counts_rows(cells: list[str]) -> bool:
    return cells[0].isdecimal() and all(cell == str(int(cells[0]) + row) for row, cell in enumerate(cells))


def _mingle(known: list[str], other: list[str], share: float = 0.0) -> bool:
    """Whether the `other` cells could be nodes: many different texts, or numbers of which that share are `known`."""
    values = set(other)
    if len(values) <= 5:
        return False
    if not _mostly(NUMBER, other) and share < 0.5:
        return not share or not _mostly(NUMBER, known)
    return len(values.intersection(known)) >= share * len(values)


def _looks_like_a_matrix(table: Table, free: list[int]) -> bool:
    rows = [[row[column] for column in free if column < len(row)] for row in table.scan.sample]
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
    return flags or (square and (hollow or len(free) > 4)) or len(free) > 20


def _check_no_lists(table: Table, free: list[int]) -> None:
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
            "If each row is a node and its neighbours, give --layout lists. Else mend the row, or give "
            "--source-column and --target-column."
        )


def _remark_cells(row: list[str]) -> int:
    """How many cells at a row's end belong to a remark such as `# checked`."""
    return next((len(row) - place for place, cell in enumerate(row) if place >= 2 and cell.startswith("#")), 0)


def _length(row: list[str]) -> int:
    return sum(map(bool, row[: len(row) - _remark_cells(row)]))
