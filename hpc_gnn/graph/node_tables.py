"""Tables with a row per node: their labels, and their attributes as features."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from hpc_gnn.errors import UserError
from hpc_gnn.graph.attributes import Attributes, Recipe
from hpc_gnn.graph.columns import IDS, ROW_NUMBERS, named, plain
from hpc_gnn.graph.edge_tables import names_among
from hpc_gnn.graph.features import side_by_side
from hpc_gnn.graph.graph import Graph
from hpc_gnn.graph.ids import UNKNOWN, ids_of
from hpc_gnn.graph.labels import UNLABELLED, checked_labels, checked_roles
from hpc_gnn.graph.layout import Hints
from hpc_gnn.graph.numbering import Mention
from hpc_gnn.graph.report import reported
from hpc_gnn.graph.scaling import with_encoding
from hpc_gnn.graph.source import Source
from hpc_gnn.graph.split import UNUSED
from hpc_gnn.graph.sql import literal
from hpc_gnn.graph.tables import Table
from hpc_gnn.words import counted, listed


class NodeTable:
    """The source's `node_table` or `target_table`. `end_name` is what the edge table calls these nodes."""

    def __init__(self, database: Any, source: Source, option: str, end_name: str = "") -> None:
        self.source, self.option, self.side = source, option, option == "target_table"
        item, id_option = getattr(source, option), "target_id_column" if self.side else "id_column"
        if hasattr(item, "iloc") and (item.index.name is not None or item.index.dtype.kind not in "iu"):
            item = item.reset_index(allow_duplicates=True)
        label, split = (None, None) if self.side else (source.label, source.split_column)
        self.table = table = Table(database, item, Hints(1, names_among(getattr(source, id_option), label, split)))
        self.label, self.split = table.column(label, "label"), table.column(split, "split_column")
        column = table.column(getattr(source, id_option), id_option)
        if column is None:
            column = named(table.names, [*IDS, *filter(None, [plain(end_name)])])
        if column is None:  # a first column without a name is pandas's index: the ids, unless it only counts rows
            counts = [row[0] for row in table.scan.sample] == [str(row) for row in range(len(table.scan.sample))]
            indexed = table.names and plain(table.names[0]) in ROW_NUMBERS and table.scan.sample[0][0] and not counts
            column = 0 if indexed else next(iter(table.usable([self.label, self.split])), 0)
        self.id = column
        table.keep(option)
        self.mention = Mention(table, {column: self.side})

    def add_to(self, graph: Graph, recipes: list[Recipe] | None) -> tuple[Graph, np.ndarray]:
        """The graph with this table's features and labels, and the nodes it describes. `recipes` are a run's."""
        table = self.table
        nodes = self._nodes(graph)
        order = np.argsort(nodes)  # sums over the rows must not depend on their order
        nodes, attributes = nodes[order], Attributes(table, order, self.source.time_format)
        notes = [
            *table.notes(),
            f"Read {counted(len(nodes), 'row')} of {table.name}, with ids from {table.title(self.id)}.",
        ]
        if recipes is None:
            ignored = [
                column for name in self.source.ignore_columns or () if (column := table.lookup(name)) is not None
            ]
            recipes, left_out = attributes.fit(table.usable([self.id, self.label, self.split, *ignored]))
            left_out["as asked"] = [table.title(column) for column in ignored]
            notes += [f"Left out {listed(names)}, {why}." for why, names in left_out.items() if names]
        for kind in dict.fromkeys(recipe["kind"] for recipe in recipes):
            notes.append(f"Used as {kind}: {listed([recipe['name'] for recipe in recipes if recipe['kind'] == kind])}.")
        if recipes:
            rows = side_by_side(attributes.encode(recipes), table.name)
            spread = sparse.csr_array(
                (np.ones(len(nodes), np.float32), (nodes, np.arange(len(nodes)))), (graph.nodes, len(nodes))
            )
            blocks = [*([] if graph.features is None else [graph.features]), spread @ rows]
            graph = with_encoding(replace(graph, features=side_by_side(blocks, table.name)), self.option, recipes)
        if self.label is not None:
            labels, classes = checked_labels(
                attributes.labels(self.label), f"{table.title(self.label)} of {table.name}"
            )
            graph = replace(graph, labels=_per_node(labels, nodes, graph.nodes, UNLABELLED), classes=classes)
            notes.append(f"Took labels from {table.title(self.label)}: {listed(classes.tolist())}.")
        if self.split is not None:
            roles = checked_roles(attributes.labels(self.split), f"{table.title(self.split)} of {table.name}")
            graph = replace(graph, roles=_per_node(roles, nodes, graph.nodes, UNUSED))
        return reported(graph, notes + attributes.notes), nodes

    def _nodes(self, graph: Graph) -> np.ndarray:
        """The node of each row."""
        table, cell = self.table, f"c{self.id}"
        if self.side and graph.sides is None:
            raise UserError("--target-table describes the targets of a two-sided graph. Add --two-sided.")
        (ids,) = table.ids([self.id])
        nodes = ids_of(graph).find(ids, self.side)
        hint = f"Are the ids in {table.title(self.id)}? If not, give --{'target-' * self.side}id-column."
        for unknown in ids[nodes == UNKNOWN][:1]:
            table.fail([(f"{cell} = {literal(unknown)}", f"names a node that {self.source} does not have. {hint}")])
        for repeated in ids[np.bincount(nodes)[nodes] > 1][:1]:
            table.fail([(f"{cell} = {literal(repeated)}", f"has an id that a later row has too. {hint}")])
        linked = np.zeros(graph.nodes, bool)
        linked[graph.edges] = True
        if not linked[nodes].any():
            raise UserError(f"no id in {table.name} is in an edge of {self.source}. {hint}")
        return nodes


def _per_node(values: np.ndarray, nodes: np.ndarray, count: int, filler: int) -> np.ndarray:
    result = np.full((count, *values.shape[1:]), filler, values.dtype)
    result[nodes] = values
    return result
