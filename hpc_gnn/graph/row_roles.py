"""What an edge table says of each row besides its nodes: whether it is a link at all, and its role in a split."""

import re
from collections.abc import Iterator, Sequence

from hpc_gnn.errors import UserError
from hpc_gnn.graph import sql
from hpc_gnn.graph.columns import SPLITS, plain
from hpc_gnn.graph.kinds import words_of
from hpc_gnn.graph.labels import ROLE_NAMES
from hpc_gnn.graph.tables import Table

_YES, _NO = ("true", "yes", "y", "t", "positive", "pos", "+"), ("false", "no", "n", "f", "negative", "neg", "-")
_SURELY_LINKS = ("isedge", "islink", "hasedge", "haslink", "exists", "edgeexists", "linkexists", "connected", "linked")
# Under a name with one of these words, 0 may mean that there is no link, or may be the class of an edge.
_FLAG_WORDS = set(
    str.split("""
    label labels y class target truth true link linked edge exists connected friend value weight outcome interaction
    interacts positive click clicked like liked active binds purchased bought existence connection gt flag
    """)
)
_SIGN_WORDS = {"sign", "rating", "trust", "vote", "polarity", "sentiment"}
_NOTHING = {"na", "n/a", "nan", "null", "none", "\\n"}


def is_link(table: Table, column: int) -> str:
    """SQL that is true of a number above 0 or a word such as yes, false of their opposites, and else NULL."""
    cell = f"c{column}"
    return f"""CASE WHEN lower({cell}) IN {_YES} THEN true WHEN lower({cell}) IN {_NO} THEN false
        ELSE nullif({sql.number(cell, table.decimal_mark)}, 'nan') > 0 END"""


def find_link_column(table: Table, free: Sequence[int]) -> int | None:
    """The free column whose name says that it tells links from other pairs. One that only may do so is an error."""
    for column in free:
        if plain(table.title(column)) in _SURELY_LINKS and _looks_like_flags(table, column):
            return column
    for column in _with_unlinked_rows(table, free):
        if table.has_row(is_link(table, column)):
            handle = table.handle(column)
            raise UserError(
                f"{table.name} has rows whose {table.title(column)} is 0, false or negative. If those pairs are not "
                f"linked, give --link-column {handle}. If all rows are edges, give --ignore-columns {handle}."
            )
    return None


def held_out_link_column(table: Table, free: Sequence[int]) -> int | None:
    """A file of held-out pairs often has the unconnected ones too. There, a column of 0 and 1 needs no question."""
    return next(_with_unlinked_rows(table, free), None)


def _with_unlinked_rows(table: Table, free: Sequence[int]) -> Iterator[int]:
    """The columns of flags or signs in which some row says no. The rows may be sorted, so the top does not tell."""
    for column in free if table.names else sorted({*free[:1], *free[-1:]}):
        words = set(words_of(table.title(column)))
        if (not table.names or words & (_FLAG_WORDS | _SIGN_WORDS)) and _looks_like_flags(table, column):
            found = table.has_row(f"NOT ({is_link(table, column)})")
        elif table.names:
            found = bool(words & _SIGN_WORDS) and table.has_row(f"{sql.number(f'c{column}', table.decimal_mark)} < 0")
        else:
            found = column == free[0] and _has_negative_marks(table, column)
        if found:
            yield column


def _looks_like_flags(table: Table, column: int) -> bool:
    cells = {re.sub(r"[.,]0+(e\+00)?$", "", cell.lower()) for cell in table.sample_of(column)} - _NOTHING
    return bool(cells) and cells <= {"0", "1", "-1", "+1", *_YES, *_NO}


def _has_negative_marks(table: Table, column: int) -> bool:
    """Whether its top has whole and half marks only, some of them below 0."""
    (cells,) = table.first_cells([column])
    are_marks = all(re.fullmatch(r"([-+]?\d+([.,][05]0*)?)?", cell) for cell in cells)
    return are_marks and any(cell.startswith("-") for cell in cells)


def split_columns(table: Table, free: Sequence[int]) -> list[int]:
    """One called `split`, and then any that hold only words such as train and test."""
    named_so = [column for column in free if plain(table.title(column)) == "split"]
    return named_so + [column for column in free if column not in named_so and _holds_roles(table, column)]


def _holds_roles(table: Table, column: int) -> bool:
    """`train` alone may be a way to travel, unless the column's name says otherwise."""
    words = {cell.lower() for cell in table.sample_of(column)} - _NOTHING
    named_so = bool(set(words_of(table.title(column))) & set(SPLITS))
    return bool(words) and words <= ROLE_NAMES.keys() and (named_so or len(words) > 1)


def role(column: int) -> str:
    """SQL for a row's role in the split, or NULL."""
    names = ROLE_NAMES | {str(number): number for number in ROLE_NAMES.values()}
    cases = " ".join(f"WHEN '{name}' THEN {number}" for name, number in names.items())
    return f"(CASE lower(c{column}) {cases} END)::TINYINT"
