"""Tables that other readers have put together in memory."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np


@dataclass(frozen=True, eq=False)
class Frame:
    """Columns of equal length."""

    name_in_messages: str
    columns: Mapping[str, np.ndarray]
    has_header: bool = True
    indices: bool = False  # whether its lists of whole numbers are meant as the indices of features
    lone_nodes: Frame | None = None  # of a table of edges: the ids of further nodes
    notes: tuple[str, ...] = ()

    @staticmethod
    def of_columns(title: str, columns: Mapping[Any, Iterable[Any]], **how: Any) -> Frame:
        texts = {str(name): np.array([_text(value) for value in values], object) for name, values in columns.items()}
        return Frame(title, texts, **how)

    @staticmethod
    def of_records(title: str, records: Sequence[Mapping[Any, Any]]) -> Frame:
        names = dict.fromkeys(name for record in records for name in record)
        return Frame.of_columns(title, {name: [record.get(name) for record in records] for name in names})

    def with_lone_nodes(self, ids: Sequence[Any]) -> Frame:
        return replace(self, lone_nodes=Frame.of_columns(self.name_in_messages, {"id": ids})) if ids else self


def neighbour_lists(title: str, lists: Iterable[tuple[Any, Sequence[Any]]]) -> Frame:
    """The edges from each node to the nodes of its list."""
    sources: list[Any] = []
    targets: list[Any] = []
    lone = []
    for node, neighbours in lists:
        sources += [node] * len(neighbours)
        targets += neighbours
        if not neighbours:
            lone.append(node)
    return Frame.of_columns(title, {"source": sources, "target": targets}).with_lone_nodes(lone)


def _text(value: Any) -> str:
    """As a CSV file would have it."""
    if isinstance(value, str):
        return value
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False, default=lambda item: getattr(item, "tolist", item.__str__)())
    return "" if value is None or value != value else str(value)
