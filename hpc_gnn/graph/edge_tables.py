"""A graph from a table of edges, in two passes: one collects the ids, the other looks up each row's nodes."""

from typing import Any

import numpy as np

from hpc_gnn.errors import UserError
from hpc_gnn.graph import sql
from hpc_gnn.graph.assemble import assemble
from hpc_gnn.graph.columns import TIMES, WEIGHTS, id_space, named
from hpc_gnn.graph.features import checked, open_npy
from hpc_gnn.graph.graph import Graph
from hpc_gnn.graph.layout import Hints, konect_kind
from hpc_gnn.graph.numbering import Mention, Rows, number_nodes
from hpc_gnn.graph.report import reported
from hpc_gnn.graph.source import Source, name_of
from hpc_gnn.graph.tables import Rule, Table, any_broken
from hpc_gnn.words import listed

_SKIPPED, _BROKEN = -1, -2
_KONECT_WEIGHTS = ("positive", "posweighted", "multiposweighted")  # its other kinds may be negative


def names_among(*columns: Any) -> list[str]:
    return [name for name in columns if isinstance(name, str) and not name.lstrip("-").isdecimal() and name != "last"]


def open_edges(database: Any, item: Any, source: Source) -> Table:
    header = {None: None, "yes": True, "no": False, True: True, False: False}
    if source.header not in header:
        raise UserError(f"--header is yes or no, not {source.header!r}.")
    names = names_among(source.source_column, source.target_column, source.weight_column, source.time_column)
    return Table(database, item, Hints(2, names, header[source.header] if item is source.graph else None))


class EdgeTable:
    """An edge table, with the meaning of its columns."""

    def __init__(self, database: Any, source: Source) -> None:
        self.source, self.table = source, open_edges(database, source.graph, source)
        table = self.table
        given = [
            table.column(getattr(source, f"{role}_column"), f"{role}_column")
            for role in ("source", "target", "weight", "time")
        ]
        ignored = [
            table.lookup(name) for name in source.ignore_columns or () if source.node_table is None or names_among(name)
        ]
        usual = [named(table.names, WEIGHTS), named(table.names, TIMES)]
        if konect := konect_kind(table.scan.remarks):
            full = min(map(len, table.scan.sample))
            usual = [2 if konect[1] in _KONECT_WEIGHTS and full > 2 else None, 3 if full > 3 else None]
        self.weight, self.time = (
            found if column is None and found not in (*given, *ignored) else column
            for column, found in zip(given[2:], usual)
        )
        self.ends = table.end_columns(given[0], given[1], [self.weight, self.time, *ignored])
        spaces = {id_space(table.title(column)) for column in self.ends}
        self.two_sided = source.two_sided or konect[:1] == ("bip",) or (len(spaces) == 2 and None not in spaces)

    def read(self, others: list[Mention], rows: Rows | None) -> Graph:
        """The graph's nodes are all that this table and the `others` name."""
        mentions = [Mention(self.table, dict(zip(self.ends, (False, True)))), *others]
        ids, notes = number_nodes(mentions, self.two_sided, rows)
        found = self._fetch()
        kept = found["sources"] != _SKIPPED
        skipped = len(kept) - int(np.count_nonzero(kept))
        if skipped:
            found = {name: values[kept] for name, values in found.items()}
        if self.source.edge_features is not None:
            order = np.argsort(found.pop("place"))
            found = {name: values[order] for name, values in found.items()}
            found["edge_features"] = self._edge_features(len(order))
        graph = assemble(ids, directed=self.source.directed, **found)
        return reported(graph, [*self.table.notes(), *self._notes(), *notes], skipped_rows=skipped)

    def _fetch(self) -> dict[str, np.ndarray]:
        table, values = self.table, {}
        rules: list[Rule] = table.id_rules(self.ends)
        if self.weight is not None:
            weight, title = sql.number(f"c{self.weight}", table.decimal_mark), table.title(self.weight)
            values["weights"] = f"try_cast({weight} AS FLOAT)"
            way_out = f"Mend it, or leave the weights out with --ignore-columns {self._handle(self.weight)}."
            rules.append(("weights < 0", f"has a negative weight in {title}. {way_out}"))
            rules.append(("NOT coalesce(isfinite(weights), false)", f"has no plain number in {title}. {way_out}"))
        if self.time is not None:
            cell, form = f"c{self.time}", self.source.time_format
            values["times"] = (
                sql.date(cell, form)
                if form
                else f"coalesce({sql.number(cell, table.decimal_mark)}, {sql.date(cell, None)})"
            )
            text = (
                f"has no number or unambiguous date in {table.title(self.time)}. Give the dates' form, as in "
                f"--time-format %d/%m/%Y, or leave them out with --ignore-columns {self._handle(self.time)}."
            )
            rules.append(("NOT coalesce(isfinite(times), false)", text))
        order = {} if self.source.edge_features is None else {"place": "row_number() OVER ()"}
        computed = "".join(f", {value} AS {name}" for name, value in (values | order).items())
        state = f"CASE WHEN {table.scan.skipped} THEN {_SKIPPED} WHEN {any_broken(rules)} THEN {_BROKEN} END"
        carried = "".join(f", coalesce({name}, 0) AS {name}" for name in values | order)
        found = table.database.execute(f"""
            SELECT coalesce(state, s.node, {_BROKEN}) AS sources, coalesce(t.node, 0) AS targets {carried}
            FROM (SELECT *, {state} AS state FROM (SELECT * {computed} FROM {table.scan.sql()}))
            LEFT JOIN (FROM nodes WHERE NOT side) s ON c{self.ends[0]} = s.id
            LEFT JOIN (FROM nodes WHERE side = {self.two_sided}) t ON c{self.ends[1]} = t.id
        """).fetchnumpy()
        if (found["sources"] == _BROKEN).any():
            for name, value in values.items():
                rules = [(rule.replace(name, f"({value})"), text) for rule, text in rules]
            table.fail(rules)
        table.database.execute("DROP TABLE nodes")
        return found

    def _handle(self, column: int) -> str:
        return repr(self.table.names[column]) if self.table.names else str(column + 1)

    def _edge_features(self, rows: int) -> np.ndarray:
        file, values = name_of(self.source.edge_features), open_npy(self.source.edge_features, numeric=True)
        values = values.reshape(-1, 1) if values.ndim == 1 else values
        checked(values, file)
        if len(values) != rows:
            raise UserError(f"{file} has {len(values):,} rows, but {self.table.name} has {rows:,}. They must match.")
        return values

    def _notes(self) -> list[str]:
        roles = dict(zip(("sources", "targets", "weights", "times"), (*self.ends, self.weight, self.time)))
        taken = [f"{role} from {self.table.title(column)}" for role, column in roles.items() if column is not None]
        notes = [f"Took {', '.join(taken)}."]
        if unused := self.table.usable(roles.values()):
            notes.append(f"Left out of the edges: {listed([self.table.title(column) for column in unused])}.")
        if self.two_sided and not self.source.two_sided:
            notes.append(
                "The header says that sources and targets are different kinds of node, so the graph is two-sided."
            )
        return notes
