"""A graph from a table of edges, in two passes: one collects the ids, the other looks up each row's nodes."""

from typing import Any, NamedTuple

import numpy as np

from hpc_gnn.errors import UserError
from hpc_gnn.graph import row_roles, sql
from hpc_gnn.graph.assemble import Pools, assemble
from hpc_gnn.graph.columns import TIMES, WEIGHTS, named
from hpc_gnn.graph.ends import Use, find_ends
from hpc_gnn.graph.features import checked, open_npy
from hpc_gnn.graph.graph import Graph
from hpc_gnn.graph.layout import Hints, konect_kind
from hpc_gnn.graph.numbering import Mention, Rows, number_nodes
from hpc_gnn.graph.reading import Place, Reading, with_columns
from hpc_gnn.graph.report import reported
from hpc_gnn.graph.sides import choose_sides
from hpc_gnn.graph.source import Source, name_of
from hpc_gnn.graph.split import HELD_OUT
from hpc_gnn.graph.tables import Rule, Table, any_broken, header_option, names_among
from hpc_gnn.words import listed

_SKIPPED, _BROKEN = -1, -2
_KONECT_WEIGHTS = ("positive", "posweighted", "multiposweighted")  # its other kinds may be negative
_OPTIONS = ("source_column", "target_column", "weight_column", "time_column", "link_column")


class Edges(NamedTuple):
    """A graph, with the pairs that its table's split column holds out."""

    graph: Graph
    positives: Pools
    negatives: Pools


class EdgeTable:
    """An edge table, with the meaning of its columns. Where no option names one, the `earlier` reading does."""

    def __init__(self, database: Any, source: Source, earlier: Reading) -> None:
        self.source, self._unquestioned = source, earlier.unquestioned
        names = [*names_among(*(getattr(source, option) for option in _OPTIONS)), *earlier.names(*_OPTIONS[:2])]
        self.table = table = Table(database, source.graph, Hints(2, names, header_option(source)))
        given = [table.column(getattr(source, option), option) for option in _OPTIONS]
        self.ignored = self._ignored(earlier, given)
        self.weight, self.time, self.link = (
            found if column is None and found not in (*given, *self.ignored) else column
            for column, found in zip(given[2:], self._found_values(earlier))
        )
        values = [self.weight, self.time, self.link, *self.ignored]
        splits = [] if earlier.unquestioned else row_roles.split_columns(table, table.usable([*given, *values]))
        self.split = next(iter(splits), None)
        self.ends = find_ends(table, given[:2], [*values, self.split], earlier, Use.GRAPH)
        self.free = [] if earlier.unquestioned else table.usable([*self.ends, *values, self.split])
        if self.link is None and not earlier.unquestioned:
            # A weight that is either 0 or 1 may be no weight at all.
            doubtful = given[2] is None and table.names and "weight_column" not in earlier.columns
            weights = [self.weight] if doubtful and self.weight is not None else []
            self.link = row_roles.find_link_column(table, [*self.free, *weights])

    def _ignored(self, earlier: Reading, given: list[int | None]) -> list[int]:
        """With a node table, a position is that table's."""
        source, table = self.source, self.table
        wanted = [name for name in source.ignore_columns or () if source.node_table is None or names_among(name)]
        titles = {table.title(column): column for column in range(table.scan.width)}
        alike = table.names or all(place.width == table.scan.width for place in self._places(earlier))
        found = [*map(table.lookup, wanted), *(titles.get(title) for title in earlier.ignored if alike)]
        return sorted({column for column in found if column is not None and column not in given})

    @staticmethod
    def _places(earlier: Reading) -> list[Place]:
        return [earlier.columns[option] for option in _OPTIONS if option in earlier.columns]

    def _found_values(self, earlier: Reading) -> list[int | None]:
        """The columns of weights, times and links: as before, or by their usual names."""
        table = self.table
        usual = [named(table.names, WEIGHTS), named(table.names, TIMES), None]
        if konect := konect_kind(table.scan.remarks):
            full = min(map(len, table.scan.sample))
            usual = [2 if konect[1] in _KONECT_WEIGHTS and full > 2 else None, 3 if full > 3 else None, None]
        recalled = [table.recall_anyhow(earlier.columns.get(option)) for option in _OPTIONS[2:]]
        return [column if known is None else known for known, column in zip(recalled, usual)]

    def ids(self) -> str:
        """SQL for the ids in its rows."""
        return f"SELECT unnest([c{self.ends[0]}, c{self.ends[1]}]) FROM {self.table.rows}"

    def read(self, per_node: list[Mention], others: list[Mention], rows: Rows | None) -> Edges:
        """The graph's nodes are all that this table, the tables with a row `per_node` and the `others` name."""
        table, of_sources = self.table, [mention for mention in per_node if not any(mention.columns.values())]
        two_sided, on_sides = choose_sides(
            table, self.ends, self.source.two_sided, self.free, of_sources, by_row=rows is not None
        )
        mentions = [Mention(table, dict(zip(self.ends, (False, True)))), *per_node, *others]
        ids, on_ids = number_nodes(mentions, two_sided, rows)
        found = self._fetch(two_sided)
        skipped = int(np.count_nonzero(found["sources"] == _SKIPPED))
        if skipped:
            found = _only(found, found["sources"] != _SKIPPED)
        if self.source.edge_features is not None:
            found = _only(found, np.argsort(found.pop("place")))
            found["edge_features"] = self._edge_features(len(found["sources"]))
        count, links, roles = len(found["sources"]), found.pop("links", None), found.pop("roles", None)
        positives, negatives = _held_out(found, links, roles)
        if links is not None:
            found = _only(found, links)
            if not links.any():
                raise UserError(f"no row of {table.name} is an edge, going by {table.title(self.link or 0)}.")
        graph = assemble(ids, directed=bool(self.source.directed), **found)
        notes = [*table.notes(), *self._notes(), *on_sides, *on_ids]
        graph = reported(graph, notes, rows=count, skipped_rows=skipped, no_links=count - len(found["sources"]))
        reading = self.reading()
        return Edges(with_columns(graph, reading.columns, reading.ignored), positives, negatives)

    def reading(self) -> Reading:
        places = {
            option: self.table.place(column, getattr(self.source, option))
            for option, column in zip(_OPTIONS, (*self.ends, self.weight, self.time, self.link))
            if column is not None
        }
        return Reading(places, tuple(map(self.table.title, self.ignored)), unquestioned=self._unquestioned)

    def _values(self) -> tuple[dict[str, str], list[Rule]]:
        """SQL for a row's other values, and the rules for them. A row that is no edge needs no weight or time."""
        table, values, rules = self.table, {}, []
        is_edge = "true"
        if self.link is not None:
            is_edge = values["links"] = f"({row_roles.is_link(table, self.link)})"
            rules.append((f"{is_edge} IS NULL", f"has neither a number nor yes or no in {table.title(self.link)}."))
        if self.split is not None:
            role = values["roles"] = row_roles.role(self.split)
            way_out = f"Mend it, or give --ignore-columns {table.handle(self.split)}."
            rules.append(
                (f"{role} IS NULL", f"has none of train, valid and test in {table.title(self.split)}. {way_out}")
            )
        if self.weight is not None:
            title, handle = table.title(self.weight), table.handle(self.weight)
            weight = values["weights"] = f"try_cast({sql.number(f'c{self.weight}', table.decimal_mark)} AS FLOAT)"
            way_out = f"Mend it, or leave the weights out with --ignore-columns {handle}."
            signed = f"If such pairs are not linked, give --link-column {handle} --weight-column {handle}."
            rules.append((f"{is_edge} AND {weight} < 0", f"has a negative weight in {title}. {way_out} {signed}"))
            rules.append(
                (f"{is_edge} AND NOT coalesce(isfinite({weight}), false)", f"has no plain number in {title}. {way_out}")
            )
        if self.time is not None:
            cell, form = f"c{self.time}", self.source.time_format
            usual = f"coalesce({sql.number(cell, table.decimal_mark)}, {sql.date(cell, None)})"
            time = values["times"] = sql.date(cell, form) if form else usual
            text = (
                f"has no number or unambiguous date in {table.title(self.time)}. Give the dates' form, as in "
                f"--time-format %d/%m/%Y, or leave them out with --ignore-columns {table.handle(self.time)}."
            )
            rules.append((f"{is_edge} AND NOT coalesce(isfinite({time}), false)", text))
        return values, rules

    def _fetch(self, two_sided: bool) -> dict[str, np.ndarray]:
        table, (values, rules) = self.table, self._values()
        rules = table.id_rules(self.ends) + rules
        broken = any_broken(rules)
        for name, value in values.items():  # so that each is computed once
            broken = broken.replace(value, name)
        if self.source.edge_features is not None:
            values["place"] = "row_number() OVER ()"
        computed = "".join(f", {value} AS {name}" for name, value in values.items())
        state = f"CASE WHEN {table.scan.skipped} THEN {_SKIPPED} WHEN {broken} THEN {_BROKEN} END"
        carried = "".join(f", coalesce({name}, '0') AS {name}" for name in values)
        found = table.database.execute(f"""
            SELECT coalesce(state, s.node, {_BROKEN}) AS sources, coalesce(t.node, 0) AS targets {carried}
            FROM (SELECT *, {state} AS state FROM (SELECT * {computed} FROM {table.scan.sql()}))
            LEFT JOIN (FROM nodes WHERE NOT side) s ON c{self.ends[0]} = s.id
            LEFT JOIN (FROM nodes WHERE side = {two_sided}) t ON c{self.ends[1]} = t.id
        """).fetchnumpy()
        if (found["sources"] == _BROKEN).any():
            table.fail(rules)
        table.database.execute("DROP TABLE nodes")
        return found

    def _edge_features(self, rows: int) -> np.ndarray:
        item, edges = self.source.edge_features, self.source.graph
        if hasattr(item, "iloc") and hasattr(edges, "iloc") and not item.index.equals(edges.index):
            if not item.index.is_unique or not edges.index.isin(item.index).all():
                raise UserError(
                    "the edge features are matched by their index, which must name each row of the edges once."
                )
            item = item.loc[edges.index]
        file, values = name_of(item), open_npy(item, numeric=True)
        values = values.reshape(-1, 1) if values.ndim == 1 else values
        checked(values, file)
        if len(values) != rows:
            raise UserError(f"{file} has {len(values):,} rows, but {self.table.name} has {rows:,}. They must match.")
        return values

    def _notes(self) -> list[str]:
        meanings = "sources", "targets", "weights", "times", "which rows are edges", "the split"
        roles = dict(zip(meanings, (*self.ends, self.weight, self.time, self.link, self.split)))
        taken = [f"{role} from {self.table.title(column)}" for role, column in roles.items() if column is not None]
        notes = [f"Took {', '.join(taken)}."]
        if unused := self.table.usable(roles.values()):
            notes.append(f"Left out of the edges: {listed([self.table.title(column) for column in unused])}.")
        return notes


def _only(columns: dict[str, np.ndarray], rows: np.ndarray) -> dict[str, np.ndarray]:
    return {name: values[rows] for name, values in columns.items()}


def _held_out(found: dict[str, np.ndarray], links: np.ndarray | None, roles: np.ndarray | None) -> tuple[Pools, Pools]:
    """The edges and the unconnected pairs of each held-out role that has any."""
    positives: Pools = {}
    negatives: Pools = {}
    if roles is not None:
        pairs = np.stack([found["sources"], found["targets"]], axis=1)
        links = np.ones(len(pairs), bool) if links is None else links
        for name, role in HELD_OUT.items():
            for pools, rows in (positives, links & (roles == role)), (negatives, ~links & (roles == role)):
                if rows.any():
                    pools[name] = pairs[rows]
    return positives, negatives
