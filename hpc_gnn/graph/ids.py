"""Users' node ids, and the way between them and node numbers."""

import re
from decimal import Decimal
from itertools import repeat
from pathlib import Path
from typing import TYPE_CHECKING, Any

import h5py
import numpy as np

from hpc_gnn.errors import UserError
from hpc_gnn.graph.formulas import unmarked
from hpc_gnn.hdf5 import open_hdf5

if TYPE_CHECKING:
    from hpc_gnn.graph.graph import Graph

UNKNOWN = -1
# Whole numbers as pandas, spreadsheets, NumPy and R write them. Leading zeros make an id text, and so does a point
# with exactly three zeros, which may be a thousands separator.
WHOLE = r"(0|-?[1-9][0-9]*)(\.(0|00|0000+))?|[0-9]\.[0-9]{17,}[eE]\+[0-9]{2}|[1-9]e\+[0-9]{2}"
_WHOLE = re.compile(WHOLE)
_INDEX_FROM = 10_000  # ids asked for at once, above which a hash table beats bisection


class NodeIds:
    """Each node's id: ascending int64, or ascending text in an object array. A count n stands for 0 to n - 1.

    In a two-sided graph the targets follow the sources from `first_target` on, and each side ascends by itself.
    """

    def __init__(self, values: np.ndarray | int, first_target: int | None = None) -> None:
        self.values = values if isinstance(values, np.ndarray) else None
        self.first_target = first_target
        self._count = len(values) if isinstance(values, np.ndarray) else int(values)
        self._indexes: dict[int, dict[str, int]] = {}

    def __len__(self) -> int:
        return self._count

    @property
    def are_text(self) -> bool:
        return self.values is not None and self.values.dtype == object

    def sides(self) -> np.ndarray | None:
        return None if self.first_target is None else np.arange(len(self)) >= self.first_target

    def take(self, nodes: Any) -> np.ndarray:
        nodes = np.asarray(nodes, np.int64)
        return nodes if self.values is None else self.values[nodes]

    def find(self, values: Any, side: bool | None = None) -> np.ndarray:
        """The nodes with these ids, in the shape of `values`; -1 for unknown ones. `side` is True for targets."""
        given = values if isinstance(values, np.ndarray) else np.array(values, object)
        flat = given.ravel()
        wanted, possible = (_texts(flat), True) if self.are_text else _numbers(flat)
        if self.first_target is None:
            found = self._search(wanted, 0, len(self))
        elif side is not None:
            found = self._search(wanted, *((self.first_target, len(self)) if side else (0, self.first_target)))
        else:
            sources, targets = self.find(flat, False), self.find(flat, True)
            for value in flat[(sources != UNKNOWN) & (targets != UNKNOWN)][:1]:
                raise UserError(f"both a source and a target have the id {value}. Say which side is meant.")
            found = np.maximum(sources, targets)
        found = np.where(possible, found, UNKNOWN).astype(np.int32)
        if self.are_text:  # our CSV files put an apostrophe before an id such as =1+1
            marked = [place for place in np.flatnonzero(found == UNKNOWN) if unmarked(wanted[place]) != wanted[place]]
            if marked:
                found[marked] = self.find([unmarked(text) for text in wanted[marked]], side)
        return found.reshape(given.shape)

    def _search(self, wanted: np.ndarray, start: int, stop: int) -> np.ndarray:
        if start == stop:
            return np.full(len(wanted), UNKNOWN)
        if self.values is None:
            return np.where((wanted >= start) & (wanted < stop), wanted, UNKNOWN)
        known = self.values[start:stop]
        if self.are_text and (start in self._indexes or len(wanted) > max(_INDEX_FROM, len(known) // 20)):
            if start not in self._indexes:
                self._indexes[start] = dict(zip(known.tolist(), range(start, stop)))
            return np.fromiter(map(self._indexes[start].get, wanted.tolist(), repeat(UNKNOWN)), np.int32, len(wanted))
        places = np.minimum(np.searchsorted(known, wanted), len(known) - 1)
        return np.where(known[places] == wanted, places + start, UNKNOWN)

    def stored(self) -> np.ndarray:
        """The ids as plain numbers: int64, or the bytes of the texts with a zero between each two."""
        if self.values is not None and self.are_text:
            return np.frombuffer("\0".join(self.values.tolist()).encode(), np.uint8)
        return self.take(np.arange(len(self)))

    def write(self, file: h5py.File) -> None:
        file["ids"] = self.stored()
        if self.first_target is not None:
            file["ids"].attrs["first_target"] = self.first_target

    @staticmethod
    def read(file: h5py.File) -> NodeIds | None:
        if "ids" not in file:
            return None
        values, first_target = file["ids"][:], file["ids"].attrs.get("first_target")
        text = values.dtype == np.uint8
        values = np.array(values.tobytes().decode().split("\0"), object) if text else values.astype(np.int64)
        return NodeIds(values, None if first_target is None else int(first_target))

    def ascend(self) -> bool:
        sides = [] if self.values is None else np.split(self.values, [self.first_target or 0])
        return all((side[1:] > side[:-1]).all() for side in sides)


def _texts(values: np.ndarray) -> np.ndarray:
    return np.array(list(map(str, values.tolist())), object)


def _numbers(values: np.ndarray) -> tuple[np.ndarray, Any]:
    """`values` as int64, and which of them are whole numbers of that range."""
    if values.dtype.kind in "iu":
        return values.astype(np.int64, copy=False), values <= np.iinfo(np.int64).max
    numbers = [_number(value) for value in values.tolist()]
    return np.array([number or 0 for number in numbers], np.int64), np.array([n is not None for n in numbers], bool)


def _number(value: Any) -> int | None:
    if not isinstance(value, int):
        if not _WHOLE.fullmatch(str(value)) or (value := Decimal(str(value))) != int(value):
            return None
        value = int(value)
    return value if -(2**63) <= value < 2**63 else None


def as_ids(texts: list[str]) -> np.ndarray:
    """int64 if all are whole numbers, and else the texts."""
    numbers, whole = _numbers(np.array(texts, object))
    return numbers if whole.all() else np.array(texts, object)


def ids_of(graph: Graph) -> NodeIds:
    return NodeIds(graph.nodes) if graph.ids is None else graph.ids


def read_ids(path: Path) -> NodeIds:
    """The ids in a graph file."""
    with open_hdf5(path, "graph") as file:
        ids = NodeIds.read(file)
        return NodeIds(int(file.attrs["nodes"])) if ids is None else ids


def match_nodes(new: Graph, old: Graph) -> np.ndarray:
    """For each node of `new`, the node of `old` with the same id on the same side, or -1."""
    values, known = ids_of(new).take(np.arange(new.nodes)), ids_of(old)
    if new.sides is None:
        return known.find(values)
    found = np.empty(new.nodes, np.int32)
    for side in (False, True):
        found[new.sides == side] = known.find(values[new.sides == side], side)
    return found
