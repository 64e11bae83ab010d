"""Whether an edge table's sources and targets are two kinds of node, so that source 1 is not target 1."""

import re
from collections.abc import Sequence

from hpc_gnn.errors import UserError
from hpc_gnn.graph.columns import id_space, plain
from hpc_gnn.graph.ends import Ends
from hpc_gnn.graph.kinds import Kinds, kinds_of, words_of
from hpc_gnn.graph.layout import konect_kind
from hpc_gnn.graph.numbering import Mention
from hpc_gnn.graph.tables import Table
from hpc_gnn.graph.text import NUMBER

TYPE_WORDS = {"type", "kind", "ntype", "nodetype", "entitytype"}
_SIDE_WORDS = {"source", "src", "from", "head", "start", "subject"}, {"target", "dst", "to", "tail", "end", "object"}


def choose_sides(
    table: Table, ends: Ends, told: bool | None, free: Sequence[int], per_node: Sequence[Mention], *, by_row: bool
) -> tuple[bool, list[str]]:
    """Whether the graph is two-sided, and notes on that choice. Types are looked for in the `free` columns.

    `per_node` are tables that describe sources. `by_row` says that an array has a row for each id.
    """
    names = [table.title(column) for column in ends]
    spaces = {id_space(name) for name in names}
    if konect_kind(table.scan.remarks)[:1] == ("bip",) or (len(spaces) == 2 and None not in spaces):
        if told is False:
            raise UserError(f"{table.name} declares two kinds of node, so it cannot be read as a one-sided graph.")
        return True, [
            "The header says that sources and targets are different kinds of node, so the graph is two-sided."
        ]
    if _types_need_sides(table, ends, free, told):
        return True, ["Ids start again in each type of node, so the graph is two-sided."]
    if told is not None:
        return told, []
    kinds = kinds_of(*names) if table.names else Kinds.ONE
    if (remarked := _remarked_names(table, ends)) and kinds_of(*remarked) is Kinds.TWO:
        names, kinds = remarked, Kinds.TWO
    if kinds is Kinds.ONE:
        return False, []
    both = " and ".join(names)
    if _share_names(table, ends):
        return False, [f"{both} hold the same names, so they are one kind of node. --two-sided parts them."]
    if kinds is Kinds.UNCLEAR or by_row or per_node:
        shared = _shared_id(table, ends[0], table, ends[1])
        with_targets = (_shared_id(own, column, table, ends[1]) for own, columns in per_node for column in columns)
        if shared is None and (by_row or any(with_targets)):
            return False, [f"{both} share no id and are described together, so the graph has one side."]
        if shared is not None and kinds is Kinds.UNCLEAR:
            if not NUMBER.fullmatch(shared):
                return False, [
                    f"{both} share ids such as {shared}, so they are one kind of node. --two-sided parts them."
                ]
            raise UserError(
                f"it is unclear whether {names[0]} {shared} and {names[1]} {shared} in {table.name} are one node. "
                "Give --two-sided if they are different kinds of thing, and --no-two-sided if not."
            )
    return True, [f"{both} are different kinds of node, so the graph is two-sided. --no-two-sided makes them one."]


def _remarked_names(table: Table, ends: Ends) -> list[str]:
    """SNAP and NumPy write the header as the last comment above the rows."""
    last = table.scan.remarks.rstrip().rpartition("\n")[2].lstrip("#% ")
    names = re.split(r"\s*[,;|\t]\s*" if re.search(r"[,;|\t]", last) else r"\s+", last)
    return [names[column] for column in ends] if not table.names and len(names) == table.scan.width else []


def _share_names(table: Table, ends: Ends) -> bool:
    """Numbers and codes start again in each kind of thing, but half of two columns' names are not equal by chance."""
    if any(re.search(r"\d", cell) for cell in table.sample_of(ends[0])[:5]):
        return False
    sources, targets = map(set, table.first_cells(ends))
    return 2 * len(sources & targets) >= max(10, min(len(sources), len(targets)))


def _shared_id(table: Table, column: int, other: Table, other_column: int) -> str | None:
    both = f"SELECT c{column} AS id FROM {table.rows} INTERSECT SELECT c{other_column} FROM {other.rows}"
    query = f"SELECT min(id) FROM ({both})"
    return table.database.sql(query).fetchall()[0][0]


def _type_column(table: Table, end: int, side: int, free: Sequence[int]) -> int | None:
    """Such as `src_type` beside `src`, or `type2` beside `node2`."""
    own = table.title(end)
    for column in free:
        name = table.title(column)
        words = set(words_of(name))
        if words & (type_words := TYPE_WORDS | {"label", "class", "category"}):
            rest = words - type_words - {"node", "entity"}
            numbered = not rest and plain(name)[-1] == plain(own)[-1:] and plain(name)[-1].isdecimal()
            if numbered or (rest and rest <= {*words_of(own), *_SIDE_WORDS[side]}):
                return column
    return None


def _types_need_sides(table: Table, ends: Ends, free: Sequence[int], told: bool | None) -> bool:
    """Whether two sides part the ids that stand for nodes of several types. Where they do not, the table is refused."""
    types = [_type_column(table, end, side, free) for side, end in enumerate(ends)]
    typed = [(side, ends[side], column) for side, column in enumerate(types) if column is not None]
    if not typed:
        return False
    mentions = " UNION ".join(
        f"SELECT DISTINCT {side} AS side, c{end} AS id, lower(c{column}) AS kind FROM {table.rows}"
        for side, end, column in typed
    )
    table.database.execute(f"CREATE TABLE typed AS {mentions}")

    def clash(group: str, differing: str = "kind") -> list[tuple[str, str, str]]:
        query = (
            f"SELECT min(id), min(kind), max(kind) FROM typed GROUP BY {group} HAVING count(DISTINCT {differing}) > 1"
        )
        return table.database.sql(f"{query} ORDER BY 1 LIMIT 1").fetchall()

    anywhere, within_a_side, on_both_sides = clash("id"), clash("id, side"), clash("kind", "side")
    table.database.execute("DROP TABLE typed")
    if not anywhere:
        return False
    if not within_a_side and not on_both_sides and told is not False:
        return True
    node, one, other = (within_a_side or anywhere)[0]
    columns = " ".join(table.handle(column) for _, _, column in typed)
    raise UserError(
        f"{table.name} has the id {node} with the types {one} and {other}. If those are two nodes, make the ids "
        f"differ, as in {one}:{node}. If they are one, give --ignore-columns {columns}."
    )
