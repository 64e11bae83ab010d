"""What a user calls a graph, with the options that say how to read it. Importing this module loads nothing heavy."""

# ruff: noqa: RUF009
import os
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

Column = str | int | None  # a name, or a position from 1


def _option(metavar: str, text: str) -> Any:
    return field(default=None, metadata={"help": text, "metavar": metavar})


def _list(metavar: str, text: str) -> Any:
    return field(default=None, metadata={"help": text, "metavar": metavar, "many": True})


def _flag(text: str) -> Any:
    """Where it is neither on nor off, the input or the run decides."""
    return field(default=None, metadata={"help": text, "metavar": None})


@dataclass(frozen=True, eq=False)
class Source:
    """`graph` is a data set's name, a file, a folder or an object in memory. A FILE may be an array or a frame."""

    graph: Any
    features: Any = _option(
        "FILE", "node features: .npy or sparse .npz with row i for id i, or JSON with a list per id"
    )
    labels: Any = _option("FILE", "node labels as .npy")
    node_split: Any = _option("FILE", "each node's role as .npy: train, valid or test")
    edge_features: Any = _option("FILE", ".npy with a row per row of the edge table")
    node_table: Any = _option("FILE", "a table of node ids and attributes; in a two-sided graph, the sources'")
    id_column: Column = _option("COLUMN", "the node table's column of ids")
    label: Column = _option("COLUMN", "the node table's column of classes")
    split_column: Column = _option("COLUMN", "the node table's column of roles: train, valid or test")
    unlabelled: Sequence[Any] | None = _list("VALUE", "labels that mean unknown (default: NA N/A \\N null unknown -1)")
    target_table: Any = _option("FILE", "a node table for the targets of a two-sided graph")
    target_id_column: Column = _option("COLUMN", "the target table's column of ids")
    ignore_columns: Sequence[str | int] | None = _list("COLUMN", "columns to leave out")
    source_column: Column = _option("COLUMN", "the edge table's column of sources, by name or position from 1")
    target_column: Column = _option("COLUMN", "the edge table's column of targets")
    weight_column: Column = _option("COLUMN", "the edge table's column of weights")
    time_column: Column = _option("COLUMN", "the edge table's column of times: numbers, dates or timestamps")
    link_column: Column = _option("COLUMN", "the edge table's column that is 1 for an edge, and 0 or less for none")
    time_format: str | None = _option("FORMAT", "how dates are written, in strptime's notation")
    header: str | None = _option("yes|no", "whether the edge table starts with column names (default: detected)")
    layout: str | None = _option(
        "edges|lists|matrix", "what a row of GRAPH is: an edge, a node and its neighbours, or a row of a matrix"
    )
    negative_entries: str | None = _option("drop|keep", "whether a matrix's negative entries are edges")
    directed: bool | None = _flag("keep the edges' direction")
    two_sided: bool | None = _flag(
        "sources and targets are different kinds of node, such as users and items (default: as the header suggests)"
    )
    valid_edges: Any = _option("FILE", "your own validation edges")
    test_edges: Any = _option("FILE", "your own test edges")
    valid_negatives: Any = _option("FILE", "unconnected pairs to rank the validation edges against")
    test_negatives: Any = _option("FILE", "unconnected pairs to rank the test edges against")

    def inputs(self) -> list[Any]:
        """The graph and each FILE that is given, be it a path or an object."""
        given = [getattr(self, option.name) for option in fields(self) if option.metadata.get("metavar") == "FILE"]
        return [item for item in (self.graph, *given) if item is not None]

    def files(self) -> list[Path]:
        """The input paths. A data set's name is none."""
        return [Path(item) for item in self.inputs() if is_path(item) and (item is not self.graph or exists(item))]

    def __str__(self) -> str:
        return name_of(self.graph)


def is_path(item: Any) -> bool:
    return isinstance(item, str | os.PathLike)


def exists(item: Any) -> bool:
    return is_path(item) and os.path.exists(item)


def name_of(item: Any) -> str:
    if is_path(item):
        return os.fspath(item)
    return getattr(item, "name_in_messages", f"the {type(item).__name__} object")


def flag(option: str) -> str:
    return "--" + option.replace("_", "-")
