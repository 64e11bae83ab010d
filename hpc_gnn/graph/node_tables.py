"""Tables with a row per node: their labels, and their attributes as features."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from hpc_gnn.errors import UserError
from hpc_gnn.graph.attributes import Attributes, Recipe
from hpc_gnn.graph.columns import IDS, ROW_NUMBERS, TOTALS, named, plain
from hpc_gnn.graph.features import side_by_side
from hpc_gnn.graph.graph import Graph
from hpc_gnn.graph.ids import UNKNOWN, ids_of
from hpc_gnn.graph.kinds import words_of
from hpc_gnn.graph.labels import UNLABELLED, LabelRules, Labels, checked_labels, checked_roles, several_labels
from hpc_gnn.graph.layout import Hints
from hpc_gnn.graph.node_arrays import per_node
from hpc_gnn.graph.numbering import Mention
from hpc_gnn.graph.reading import Reading, with_columns
from hpc_gnn.graph.report import reported
from hpc_gnn.graph.row_roles import is_link, split_columns
from hpc_gnn.graph.scaling import with_encoding
from hpc_gnn.graph.sides import TYPE_WORDS
from hpc_gnn.graph.source import Source
from hpc_gnn.graph.split import TEST, TRAIN, UNUSED, VALID
from hpc_gnn.graph.sql import literal
from hpc_gnn.graph.tables import Table, names_among
from hpc_gnn.words import counted, listed

OPTIONS = ("features", "node_table", "target_table")  # of `Source`, that can be such a table
_MASKS = {
    TRAIN: ["trainmask", "istrain"],
    VALID: ["valmask", "validmask", "isval", "isvalid"],
    TEST: ["testmask", "istest"],
}


class NodeTable:
    """One of the source's tables of nodes. `recipes` are a run's for it, which the `earlier` reading belongs to.

    `ends` are the edge table's names for its sources and targets. `in_graph` gives SQL for the ids that the edges name.
    """

    def __init__(
        self, database: Any, source: Source, option: str, earlier: Reading, recipes: list[Recipe] | None,
        ends: list[str], in_graph: Callable[[], str],
    ) -> None:  # fmt: skip
        self.source, self.option, self._earlier, self._recipes = source, option, earlier, recipes
        self._options = {
            "node_table": ("id_column", "label", "split_column"),
            "target_table": ("target_id_column",),
        }.get(option, ())
        told = [getattr(source, name) for name in self._options]
        hints = Hints(1, [*names_among(*told), *earlier.names(*self._options)])
        columns = [column for column in (*told, *(source.ignore_columns or ())) if column not in (None, "last")]
        by_position = len(names_among(*columns)) < len(columns)
        self.table = table = Table(database, _with_index(getattr(source, option), by_position=by_position), hints)
        if option == "features" and not table.names:
            raise UserError(f"{table.name} has no ids. As features, JSON is an object with a list for each node's id.")
        table.keep(option)
        self.ignored = [column for name in source.ignore_columns or () if (column := table.lookup(name)) is not None]
        found = {name: self._column(name) for name in self._options}
        self.label, self.split = found.get("label"), found.get("split_column")
        self.masks: dict[int, int] = {}
        self.other_splits: list[int] = []
        if option == "node_table":
            self._find_splits()
        given = found.get("id_column", found.get("target_id_column"))
        self.id = self._id_column(ends, in_graph) if given is None else given
        # A table of items describes the targets, by whichever option it comes.
        title, (sources, targets) = plain(table.title(self.id)), map(plain, ends)
        self.side = option == "target_table" or bool(
            table.names and title == targets != sources and not source.target_table
        )
        self.mention = Mention(table, {self.id: self.side})

    def _column(self, option: str) -> int | None:
        told = self.table.column(getattr(self.source, option), option)
        return self.table.recall_anyhow(self._earlier.columns.get(option)) if told is None else told

    def _find_splits(self) -> None:
        """A run of release 0.1 may have been trained with such a column as a feature. Then it stays one."""
        table, features = self.table, {recipe["name"] for recipe in self._recipes or ()}
        free = [c for c in table.usable([self.label, self.split, *self.ignored]) if table.title(c) not in features]
        self.other_splits = split_columns(table, free)
        if self.split is None and self.other_splits:
            self.split = self.other_splits.pop(0)
        masks = {role: named(table.names, names) for role, names in _MASKS.items()}
        if masks[TRAIN] is not None:  # without it, `is_valid` and `is_test` mean something else
            self.masks = {role: column for role, column in masks.items() if column is not None and column in free}

    def _id_column(self, ends: list[str], in_graph: Callable[[], str]) -> int:
        table = self.table
        own_first = ends[::-1] if self.option == "target_table" else ends
        names = [*IDS, *filter(None, map(plain, own_first[:1]))]
        if (column := named(table.names, names)) is not None:
            return column
        has_index = self._row_numbers() is not None and table.scan.sample[0][0]
        others = table.usable([0 if has_index else None, self.label, self.split])
        if not others:
            return 0
        return self._index_or(others[0], in_graph()) if has_index else others[0]

    def _index_or(self, first: int, in_graph: str) -> int:
        """pandas's index, in column 0, may hold the ids, or only count the rows, or be left over from picking some."""
        table = self.table
        (by_index, _), (by_first, repeats) = (self._fit_as_ids(column, in_graph) for column in (0, first))
        if 2 * by_first < by_index or (repeats and self.label is None):
            return 0
        counts_rows = table.sample_of(0) == [str(row) for row in range(len(table.scan.sample))]
        if counts_rows or 2 * by_index <= by_first or not table.has_row(f"c0 <> c{first}"):
            return first
        if repeats:
            return 0
        raise UserError(
            f"both the index of {table.name} and its column {table.title(first)} could hold the ids. "
            f"Give the index the name id, or give --id-column {table.handle(first)}."
        )

    def _fit_as_ids(self, column: int, in_graph: str) -> tuple[int, bool]:
        """How many of a column's values the edges name, and whether the column has gaps or repeats."""
        cell = rf"regexp_replace(c{column}::VARCHAR, '\.0$', '')"
        ids = f"(SELECT {cell} AS id FROM {self.table.rows})"
        query = f"SELECT count(DISTINCT id) FILTER (id IN ({in_graph})), count(DISTINCT id) < count(*) FROM {ids}"
        named_by_edges, repeats = self.table.database.sql(query).fetchall()[0]
        return named_by_edges, repeats

    def add_to(self, graph: Graph) -> tuple[Graph, np.ndarray]:
        """The graph with this table's features and labels, and the nodes it describes."""
        table, recipes = self.table, self._recipes
        of_rows = self._nodes(graph)
        nodes, order = np.unique(of_rows, return_index=True)  # sums over the rows must not depend on their order
        attributes = Attributes(table, order, self.source.time_format)
        read = f"Read {counted(len(of_rows), 'row')} of {table.name}, with ids from {table.title(self.id)}."
        notes = [*table.notes(), read]
        if recipes is None:
            splits = [self.split, *self.other_splits, *self.masks.values()]
            recipes, left_out = attributes.fit(
                table.usable([self.id, self.label, *splits, *self.ignored, self._row_numbers()])
            )
            left_out["for holding another split"] = [table.title(column) for column in self.other_splits]
            left_out["as asked"] = [table.title(column) for column in self.ignored]
            notes += [f"Left out {listed(names)}, {why}." for why, names in left_out.items() if names]
        for kind in dict.fromkeys(recipe["kind"] for recipe in recipes):
            notes.append(f"Used as {kind}: {listed([recipe['name'] for recipe in recipes if recipe['kind'] == kind])}.")
        if recipes:
            rows = per_node(side_by_side(attributes.encode(recipes), table.name), nodes, graph.nodes, 0)
            blocks = [rows] if graph.features is None else [graph.features, rows]
            graph = with_encoding(replace(graph, features=side_by_side(blocks, table.name)), self.option, recipes)
        if self.label is not None:
            labels = self._labels(self.label, of_rows, graph.nodes)
            graph = replace(graph, labels=labels.values, classes=labels.classes)
            several = ", several to a node" * (labels.values.ndim == 2)
            notes.append(f"Took labels from {table.title(self.label)}{several}: {listed(labels.classes.tolist())}.")
            notes += labels.notes
        if columns := list(self.masks.values()) if self.split is None else [self.split]:
            graph = replace(graph, roles=per_node(self._roles(attributes), nodes, graph.nodes, UNUSED))
            notes.append(f"Took the split from {listed([table.title(column) for column in columns])}.")
        places = {
            option: table.place(column, getattr(self.source, option))
            for option, column in zip(self._options, (self.id, self.label, self.split))
            if column is not None
        }
        return with_columns(reported(graph, notes + attributes.notes), places), nodes

    def _row_numbers(self) -> int | None:
        return 0 if self.table.names and plain(self.table.names[0]) in ROW_NUMBERS else None

    def _labels(self, column: int, of_rows: np.ndarray, count: int) -> Labels:
        """For all `count` nodes. A node may have several: in a list, or each in a row of its own."""
        rules, name = (
            LabelRules(self.source.unlabelled, self._earlier.classes),
            f"{self.table.title(column)} of {self.table.name}",
        )
        rows, values = Attributes(self.table, np.arange(len(of_rows)), None).labels(column, rules)
        labels, nodes = checked_labels(values, name, rules, ask=True), of_rows[rows]
        if labels.values.ndim == 1:
            labelled = labels.values != UNLABELLED
            pairs = np.unique(np.stack([nodes[labelled], labels.values[labelled]]), axis=1)
            several = np.unique(pairs[0, 1:][np.diff(pairs[0]) == 0])
            if (
                0 < len(several) < 0.01 * len(np.unique(pairs[0]))
                and np.array_equal(nodes, of_rows)
                and not rules.known
            ):
                raise UserError(
                    f"{name} has two labels for {counted(len(several), 'node')}, first in data row "
                    f"{np.flatnonzero(of_rows == several[0])[-1] + 1}, and one for all others. Remove the wrong rows, "
                    "or write each node's labels as a list, such as ['a', 'b']."
                )
            if len(several):
                return several_labels(nodes, labels, count, rules.known)
            nodes, labels = pairs[0], labels._replace(values=pairs[1].astype(np.int32))
        return labels._replace(values=per_node(labels.values, nodes, count, UNLABELLED))

    def _roles(self, attributes: Attributes) -> np.ndarray:
        if self.split is None:
            chosen = [attributes.fetch(f"coalesce({is_link(self.table, c)}, false)") for c in self.masks.values()]
            return np.select(chosen, list(self.masks), UNUSED if TEST in self.masks else TEST).astype(np.int8)
        try:
            return checked_roles(attributes.texts(self.split), f"{self.table.title(self.split)} of {self.table.name}")
        except UserError as error:
            raise UserError(f"{error} Or leave it out with --ignore-columns {self.table.handle(self.split)}.") from None

    def _nodes(self, graph: Graph) -> np.ndarray:
        """The node of each row."""
        table, cell = self.table, f"c{self.id}"
        if self.option == "target_table" and graph.sides is None:
            raise UserError("--target-table describes the targets of a two-sided graph. Add --two-sided.")
        (ids,) = table.ids([self.id])
        nodes = ids_of(graph).find(ids, self.side)
        option = "--target-id-column" if self.option == "target_table" else "--id-column"
        hint = f"Are the ids in {table.title(self.id)}? If not, give {option}."
        for unknown in ids[nodes == UNKNOWN][:1]:
            table.fail([(f"{cell} = {literal(unknown)}", f"names a node that {self.source} does not have. {hint}")])
        repeats = ids[np.bincount(nodes)[nodes] > 1]
        if len(repeats) and (repeated := self._wrongly_repeated(repeats[0])) is not None:
            table.fail([(f"{cell} = {literal(repeated)}", f"has an id that a later row has too. {hint}")])
        linked = np.zeros(graph.nodes, bool)
        linked[graph.edges] = True
        if plain(str(ids[-1])) in TOTALS and not linked[nodes[-1]]:
            table.fail([(f"{cell} = {literal(ids[-1])}", "is a total of the rows above, not a node. Remove it.")])
        if not linked[nodes].any():
            raise UserError(f"no id in {table.name} is in an edge of {self.source}. {hint}")
        return nodes

    def _wrongly_repeated(self, first: Any) -> Any:
        """A node may have a row per label, if all else in them is the same. Rows of two types are two nodes, though."""
        table = self.table
        if self.label is None or TYPE_WORDS.intersection(words_of(table.title(self.label))):
            return first
        others = table.usable([self.label, self._row_numbers(), *self.ignored])
        cells = ", ".join(f"c{column}" for column in {self.id, *others})
        query = f"SELECT c{self.id} FROM (SELECT DISTINCT {cells} FROM {table.rows}) GROUP BY ALL HAVING count(*) > 1"
        return next((row[0] for row in table.database.sql(f"{query} ORDER BY 1 LIMIT 1").fetchall()), None)


def _with_index(item: Any, *, by_position: bool) -> Any:
    """A frame's index becomes its first column, which has no name unless the index has one.

    An index of plain numbers is not counted where the user names columns `by_position`.
    """
    if not hasattr(item, "iloc"):
        return item
    frame = item.to_frame() if item.ndim == 1 else item
    if frame.index.name is not None or frame.index.nlevels > 1:
        return frame.reset_index(allow_duplicates=True)
    has_an_old_one = any(plain(str(name)) in ROW_NUMBERS for name in frame.columns[:1])
    if frame.index.dtype.kind in "iu" and (by_position or has_an_old_one):
        return frame
    return frame.reset_index(names="Unnamed: 0", allow_duplicates=True)
