"""What an edge table says of each row besides its nodes: whether it is a link at all, and its role in a split."""

import re
from collections.abc import Sequence

from hpc_gnn.errors import UserError
from hpc_gnn.graph import sql
from hpc_gnn.graph.columns import SPLITS, plain
from hpc_gnn.graph.labels import ROLE_NAMES
from hpc_gnn.graph.tables import Table

_YES, _NO = ("true", "yes", "y", "t", "positive", "pos", "+"), ("false", "no", "n", "f", "negative", "neg", "-")
_SURELY_LINKS = ("isedge", "islink", "hasedge", "haslink", "exists", "edgeexists", "linkexists", "connected", "linked")
# Their 0 may mean that there is no link, or may be the class of an edge.
_PERHAPS_LINKS = {
    *(
        "label",
        "labels",
        "edgelabel",
        "y",
        "class",
        "target",
        "truth",
        "groundtruth",
        "link",
        "edge",
        "value",
        "weight",
    ),
    *("interaction", "interacts", "positive", "ispositive", "click", "clicked", "like", "liked", "active", "binds"),
}
_PERHAPS_SIGNED = ("sign", "rating", "trust", "vote", "polarity", "sentiment", "linksentiment")


def is_link(table: Table, column: int) -> str:
    """SQL that is true of a number above 0 or a word such as yes, false of their opposites, and else NULL."""
    cell = f"c{column}"
    return f"""CASE WHEN lower({cell}) IN {_YES} THEN true WHEN lower({cell}) IN {_NO} THEN false
        ELSE nullif({sql.number(cell, table.decimal_mark)}, 'nan') > 0 END"""


def find_link_column(table: Table, free: Sequence[int]) -> int | None:
    """The free column whose name says that it tells links from other pairs. One that only may do so is an error."""
    for column in free:
        if plain(table.title(column)) in _SURELY_LINKS:
            return column
    for column in free if table.names else sorted({*free[:1], *free[-1:]}):
        name = plain(table.title(column)) if table.names else None
        may_flag = name is None or name in _PERHAPS_LINKS or name in _PERHAPS_SIGNED
        may_sign = name in _PERHAPS_SIGNED or (name is None and column == free[0])
        if (may_flag and _holds_flags(table, column)) or (may_sign and _has_negatives(table, column)):
            handle = table.handle(column)
            raise UserError(
                f"{table.name} has rows whose {table.title(column)} is 0, false or negative. If those pairs are not "
                f"linked, give --link-column {handle}. If all rows are edges, give --ignore-columns {handle}."
            )
    return None


def held_out_link_column(table: Table, free: Sequence[int]) -> int | None:
    """A file of held-out pairs often has the unconnected ones too. There, a column of 0 and 1 needs no question."""
    for column in free if table.names else free[-1:]:
        name = plain(table.title(column))
        if (not table.names or name in _PERHAPS_LINKS or name in _SURELY_LINKS) and _holds_flags(table, column):
            return column
    return None


def _holds_flags(table: Table, column: int) -> bool:
    """Whether it has both of 0 and 1, or the like. The rows may be sorted, so that the top shows only one."""
    cells = {re.sub(r"[.,]0+(e\+00)?$", "", cell.lower()) for cell in table.sample_of(column)}
    if not cells or not cells <= {"0", "1", "-1", "+1", *_YES, *_NO}:
        return False
    link = is_link(table, column)
    return all(table.has_row(rule) for rule in (link, f"NOT ({link})"))


def _has_negatives(table: Table, column: int) -> bool:
    (cells,) = table.first_cells([column])
    return any(re.fullmatch(r"-\d+([.,]\d+)?", cell) for cell in cells) and all(
        re.fullmatch(r"([-+]?\d+([.,][05]0*)?)?", cell) for cell in cells
    )


def find_split_column(table: Table, free: Sequence[int]) -> int | None:
    """One called `split`, or one with a like name that holds train, valid and test."""
    for column in free:
        name = plain(table.title(column))
        words = {cell.lower() for cell in table.sample_of(column)}
        if name == "split" or (name in SPLITS and words and words <= ROLE_NAMES.keys()):
            return column
    return None


def role(column: int) -> str:
    """SQL for a row's role in the split, or NULL."""
    names = ROLE_NAMES | {str(number): number for number in ROLE_NAMES.values()}
    cases = " ".join(f"WHEN '{name}' THEN {number}" for name, number in names.items())
    return f"(CASE lower(c{column}) {cases} END)::TINYINT"
