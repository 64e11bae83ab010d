"""Giving a number to each id in users' tables. Numbers follow the ids' order, never the rows'."""

from typing import NamedTuple

import numpy as np

from hpc_gnn.errors import UserError
from hpc_gnn.graph.formulas import MARKED
from hpc_gnn.graph.graph import check_node_count
from hpc_gnn.graph.ids import WHOLE, NodeIds
from hpc_gnn.graph.sql import literal
from hpc_gnn.graph.tables import SPOILT_ID, Table
from hpc_gnn.words import counted


class Mention(NamedTuple):
    """Columns of a table that name nodes."""

    table: Table
    columns: dict[int, bool]  # for each, whether these nodes are targets


class Rows(NamedTuple):
    """A file with a row per node, which settles how many there are."""

    name: str
    nodes: int


def number_nodes(mentions: list[Mention], two_sided: bool, rows: Rows | None) -> tuple[NodeIds, list[str]]:
    """Make the table `nodes`, which has the node for each side and each spelling of an id."""
    database = mentions[0].table.database
    spellings = " UNION ALL ".join(
        f"SELECT unnest([{', '.join(f'c{column}' for column in columns)}]) AS id, "
        f"{f'unnest({list(columns.values())})' if two_sided else 'false'} AS side, {place} AS mention FROM {table.rows}"
        for place, (table, columns) in enumerate(mentions)
    )
    whole = (
        f"CASE WHEN regexp_full_match(id, '{WHOLE}') AND try_cast(id AS DOUBLE) % 1 = 0 THEN try_cast(id AS BIGINT) END"
    )
    database.execute(f"""CREATE TABLE spellings AS SELECT *, {whole} AS number
        FROM (SELECT id, side, min(mention) AS mention FROM ({spellings}) WHERE id IS NOT NULL GROUP BY ALL)""")
    if len(mentions) > 1:  # the other tables may be our own output, with its apostrophe before an id such as =1+1
        database.execute(f"""DELETE FROM spellings WHERE mention > 0 AND regexp_matches(id, {literal("^" + MARKED)})
            AND ltrim(id, '''') IN (SELECT id FROM spellings)""")
    count, numbers, example, least, most, spoilt = database.sql(f"""
        SELECT count(*), count(number), min(id) FILTER (number IS NULL), min(number), max(number),
            bool_or(number IS NULL AND regexp_full_match(id, '{SPOILT_ID}')) FROM spellings""").fetchall()[0]
    for table, columns in mentions if spoilt or not count else ():
        table.check(table.id_rules(list(columns)) + table.spoilt_rules(list(columns)))
    check_node_count(count)
    key = "number" if numbers == count else "id"
    if rows is not None:
        if two_sided:
            raise UserError(
                f"{rows.name} has a row per id, but the two sides of {mentions[0].table.name} may share ids. "
                "Use --node-table and --target-table, or --no-two-sided if an id means one node on both sides."
            )
        if example is not None or least < 0 or most >= rows.nodes:
            node = repr(example) if example is not None else least if least < 0 else most
            raise UserError(
                f"{rows.name} has {rows.nodes:,} rows, but {mentions[0].table.name} names node {node}. "
                "Row i belongs to node i; for other ids use --node-table."
            )
        check_node_count(rows.nodes)
    node = "number" if rows else f"dense_rank() OVER (ORDER BY side, {key}) - 1"
    database.execute(f"CREATE TABLE nodes AS SELECT *, ({node})::INTEGER AS node FROM spellings; DROP TABLE spellings")
    if rows is not None:
        return NodeIds(rows.nodes), []
    found = database.execute(f"SELECT {key} AS id, side, node FROM nodes").fetchnumpy()
    values = np.empty(found["node"].max() + 1, found["id"].dtype)
    values[found["node"]] = found["id"]
    first_target = int(found["node"][found["side"]].min(initial=len(values))) if two_sided else None
    notes = []
    if count > numbers > count / 2:
        notes.append(
            f"All ids are text because of {counted(count - numbers, 'id')} such as {example!r} among the whole numbers."
        )
    if key == "id":
        folded = "hash(side, lower(CASE WHEN strlen(id) = length(id) THEN id ELSE nfc_normalize(id) END))"
        if twins := count - database.sql(f"SELECT count(DISTINCT {folded}) FROM nodes").fetchall()[0][0]:
            notes.append(f"Kept apart {counted(twins, 'id')} that only case or Unicode form tells from another.")
    return NodeIds(values, first_target), notes
