"""Features, labels and roles that come as arrays. Those of pandas go to the nodes by their index."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from hpc_gnn.errors import UserError
from hpc_gnn.graph.columns import IDS, named
from hpc_gnn.graph.features import open_features, open_npy
from hpc_gnn.graph.frames import Frame
from hpc_gnn.graph.graph import Graph
from hpc_gnn.graph.ids import UNKNOWN, ids_of
from hpc_gnn.graph.labels import UNLABELLED, LabelRules, checked_labels, checked_roles
from hpc_gnn.graph.source import Source, is_path, name_of
from hpc_gnn.graph.split import UNUSED
from hpc_gnn.graph.text import plain_suffix

FILLERS = {"features": 0, "labels": UNLABELLED, "node_split": UNUSED}  # by option: what a node without a row gets


@dataclass(frozen=True)
class NodeArray:
    option: str
    name: str
    rows: Any
    index: np.ndarray | None  # the id of each row, unless row i is node i's
    classes: np.ndarray | None = None
    notes: tuple[str, ...] = ()

    def ids(self) -> Frame:
        return Frame.of_columns(f"the index of {self.name}", {"id": self.index})  # type: ignore[dict-item]

    def by_node(self, graph: Graph) -> Any:
        """Its rows in the order of the graph's nodes."""
        if self.index is None:
            if self.rows.shape[0] != graph.nodes:
                raise UserError(
                    f"{self.name} has {self.rows.shape[0]:,} rows, but the graph has {graph.nodes:,} nodes. "
                    "Row i belongs to node i."
                )
            return self.rows
        nodes = ids_of(graph).find(self.index, False)
        for unknown in self.index[nodes == UNKNOWN][:1]:
            raise UserError(
                f"{self.name} is matched by its index, which has {unknown}, but the graph has no such node."
            )
        for repeated in self.index[np.bincount(nodes)[nodes] > 1][:1]:
            raise UserError(f"{self.name} is matched by its index, which has {repeated} more than once.")
        return per_node(self.rows, nodes, graph.nodes, FILLERS[self.option])


def per_node(rows: Any, nodes: np.ndarray, count: int, filler: int) -> Any:
    """`count` rows, of which those of the `nodes` are given."""
    if sparse.issparse(rows):
        spread = np.ones(len(nodes), np.float32), (nodes, np.arange(len(nodes)))
        return sparse.csr_array(spread, (count, len(nodes))) @ rows
    result = np.full((count, *rows.shape[1:]), filler, rows.dtype)
    result[nodes] = rows
    return result


def are_json_features(item: Any) -> bool:
    """They have ids, and are read as a node table is."""
    return is_path(item) and plain_suffix(Path(item)) == ".json"


def open_node_arrays(source: Source, rules: LabelRules) -> list[NodeArray]:
    given = {option: item for option in FILLERS if (item := getattr(source, option)) is not None}
    if are_json_features(source.features):
        del given["features"]
    return [_open(option, item, rules) for option, item in given.items()]


def _open(option: str, item: Any, rules: LabelRules) -> NodeArray:
    name = name_of(item) if is_path(item) else f"the array of {option.replace('_', ' ')}"
    index = _index(item, name) if hasattr(item, "iloc") else None
    if option == "features":
        item = item.to_frame() if hasattr(item, "to_frame") else item
        return NodeArray(option, name, open_features(item.astype(float) if _is_numeric(item) else item, name), index)
    if option == "labels":
        labels = checked_labels(open_npy(item), name, rules)
        return NodeArray(option, name, labels.values, index, labels.classes, tuple(labels.notes))
    return NodeArray(option, name, checked_roles(open_npy(item), name), index)


def _is_numeric(item: Any) -> bool:
    """Whether it is a frame of numbers of several types, which NumPy would turn into objects."""
    return hasattr(item, "iloc") and len(set(item.dtypes)) > 1 and all(kind.kind in "biuf" for kind in item.dtypes)


def _index(item: Any, name: str) -> np.ndarray | None:
    """None for pandas's own, which only counts the rows."""
    columns = [str(column) for column in getattr(item, "columns", ())] if item.ndim == 2 else []
    if (column := named(columns, IDS)) is not None:
        raise UserError(f"{name} has the column {columns[column]}. Make that its index, or give it as node_table.")
    index = item.index.to_numpy()
    counts_rows = index.dtype.kind in "iu" and np.array_equal(index, np.arange(len(index)))
    return None if counts_rows and item.index.name is None else index
