"""Which two columns of a table hold the nodes of its pairs."""

from collections.abc import Sequence
from enum import Enum
from itertools import pairwise, product

from hpc_gnn.errors import UserError
from hpc_gnn.graph.columns import RELATIONS, named_pair, plain
from hpc_gnn.graph.kinds import describes, kind_of, names_nodes, words_of
from hpc_gnn.graph.plausible import check_first_two, check_single_ids, unclear
from hpc_gnn.graph.reading import Reading
from hpc_gnn.graph.tables import Table
from hpc_gnn.graph.text import counts_rows
from hpc_gnn.words import listed

Ends = tuple[int, int]
OPTIONS = ("source_column", "target_column")
_SIDE_WORDS = {"source", "src", "from"}, {"target", "dst", "to"}


class Use(Enum):
    """What a table of pairs is for."""

    GRAPH = "graph"
    HELD_OUT = "held out"  # cut from the graph's table, as a rule
    QUESTION = "question"  # pairs to score, which are written apart from it


def find_ends(
    table: Table, given: Sequence[int | None], taken: Sequence[int | None], earlier: Reading, use: Use
) -> Ends:
    """Those `given`; else by an `earlier` table's names, by the usual names, by its positions; else the first two."""
    ends, is_graph = list(given), use is Use.GRAPH
    recalled = recalled_ends(table, earlier)
    if None in recalled and None in ends and not earlier.unquestioned and _has_a_period(table):
        raise unclear(table, f"it has {listed(table.names)}.", is_graph=is_graph)
    for guess in recalled, named_pair(table.names), _worded_pair(table), _half_recalled(table, recalled):
        _adopt(ends, guess, taken)
    if None in ends:
        _adopt(ends, _earlier_positions(table, earlier, use), taken)
    free = table.usable([*ends, *taken, *_spelt_out(table)])
    if ends == [None, None] and not (is_graph and earlier.unquestioned):
        free = _without_relation(table, free)
        check_first_two(table, free, is_graph=is_graph)
    elif ends.count(None) == 1 and len(free) > 1 and counts_rows(table.sample_of(free[0])):
        raise unclear(table, f"{table.title(free[0])} only numbers the rows.", is_graph=is_graph)
    free += [column for column in range(table.scan.width) if column not in (*ends, *free, *taken)]
    source, target = (free.pop(0) if column is None and free else column for column in ends)
    if source is None or target is None or source == target:
        raise UserError(f"{table.name} needs one column of sources and another of targets.")
    if not earlier.unquestioned:
        check_single_ids(table, source, target)
    return source, target


def _has_a_period(table: Table) -> bool:
    """In `employee,company,from,to`, the last two may be the years of a job."""
    pair = named_pair(table.names)
    behind_nodes = all(column is not None and column > 1 for column in pair) and all(map(names_nodes, table.names[:2]))
    return behind_nodes and plain(table.title(pair[0] or 0)) == "from"


def _adopt(ends: list[int | None], guess: list[int | None], taken: Sequence[int | None]) -> None:
    """Fill the open ends from a guess at both."""
    for side, column in enumerate(guess):
        if None not in guess and ends[side] is None and column not in (*ends, *taken):
            ends[side] = column


def recalled_ends(table: Table, earlier: Reading) -> list[int | None]:
    """The columns with an earlier table's names, or with the same two kinds of thing: `book` for `BookID`."""
    places = [earlier.columns.get(option) for option in OPTIONS]
    kinds = [kind_of(place.name) if place else None for place in places]
    found = []
    for place, kind in zip(places, kinds):
        alike = [column for column, name in enumerate(table.names) if names_nodes(name) and kind_of(name) == kind]
        by_kind = alike[0] if len(alike) == 1 and kinds[0] != kinds[1] else None
        found.append(by_kind if (by_name := table.recall(place)) is None else by_name)
    return found


def _earlier_positions(table: Table, earlier: Reading, use: Use) -> list[int | None]:
    """Those that the user gave hold in any file that is wide enough, and others in a like one without a header."""
    places = [earlier.columns[option] for option in OPTIONS if option in earlier.columns]
    positions: list[int | None] = [place.position for place in places]
    fit = len(places) == 2 and all(0 <= place.position < table.scan.width for place in places)
    named_otherwise = table.names and all(map(names_nodes, table.names[:2]))  # a name outranks a position
    if not fit or named_otherwise or (use is Use.QUESTION and not table.scan.files):
        return [None, None]
    if any(place.told == "position" for place in places):
        return positions
    if table.names or table.scan.width != places[0].width:
        return [None, None]
    if use is Use.QUESTION and table.scan.width > 2 and positions != [0, 1]:
        numbers = " and ".join(str(place.position + 1) for place in places)
        raise unclear(table, f"the run's were columns {numbers} of a table as wide.", is_graph=True)
    return [None, None] if use is Use.QUESTION else positions


def _half_recalled(table: Table, recalled: list[int | None]) -> list[int | None]:
    """Of two columns, one has the earlier table's name."""
    others = table.usable(recalled)
    if recalled.count(None) != 1 or len(others) != 1:
        return [None, None]
    return [others[0] if column is None else column for column in recalled]


def _worded_pair(table: Table) -> list[int | None]:
    """Names such as `from_user` and `to_user`, or such as `protein1` and `protein2` behind some other column."""
    nodes = sorted({column for column, name in enumerate(table.names) if names_nodes(name)} - _spelt_out(table))
    are_first = nodes[:2] == table.usable(_spelt_out(table))[:2]
    nodes = nodes[:2] if are_first else nodes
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
    kinds = {kind_of(table.names[column]) for column in nodes}
    if len(nodes) == 2 and not are_first and len(kinds) == 1 and not kinds & set.union(*_SIDE_WORDS):
        return [*nodes]
    return [None, None]


def _spelt_out(table: Table) -> set[int]:
    """The columns that give the name beside an id."""
    pairs = enumerate(pairwise(table.names), 1)
    return {column for column, (before, name) in pairs if describes(name, before)} if table.scan.width > 2 else set()


def _without_relation(table: Table, free: list[int]) -> list[int]:
    """The second column of `subject,predicate,object` names no node."""
    if len(free) > 2 and plain(table.title(free[1])) in RELATIONS:
        return [free[0], *free[2:]]
    return free
