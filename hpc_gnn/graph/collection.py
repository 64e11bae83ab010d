"""Many small graphs, packed into a few arrays, and their file."""

from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import numpy as np

from hpc_gnn.errors import UserError
from hpc_gnn.graph.graph import Outline, fingerprint, offsets
from hpc_gnn.hdf5 import create_hdf5, fixed_text, open_hdf5, verify

KIND = "collection"
_TEXTS = ("classes", "encoding")


@dataclass(frozen=True)
class Collection:
    """Nodes lie graph after graph, and list entries node after node. Each edge has an entry at both of its ends."""

    sizes: np.ndarray  # [graphs, 2] of nodes and entries
    degrees: np.ndarray  # int32 per node
    lists: np.ndarray  # int32 per entry: the neighbour's number within its graph
    features: np.ndarray
    encoding: str  # JSON: how attributes became features
    edge_features: np.ndarray | None = None  # per entry
    labels: np.ndarray | None = None  # these three are per graph, and otherwise as in `Graph`
    classes: np.ndarray | None = None
    roles: np.ndarray | None = None

    def _given(self) -> dict[str, Any]:
        return {field.name: value for field in fields(self) if (value := getattr(self, field.name)) is not None}

    def key(self) -> str:
        given = self._given() | {"classes": self.outline().classes}
        return fingerprint(*(item for name in sorted(given) for item in (name, given[name])))

    def contents(self) -> list[str]:
        """A name for each graph, whatever its label."""
        cuts = [offsets(counts)[1:-1] for counts in self.sizes.T]
        arrays = np.split(self.degrees, cuts[0]), np.split(self.features, cuts[0]), np.split(self.lists, cuts[1])
        return list(map(fingerprint, *arrays))

    def outline(self) -> Outline:
        return Outline(
            self.features.shape[1], 0 if self.edge_features is None else self.edge_features.shape[1],
            () if self.classes is None else tuple(self.classes.tolist()),
            self.labels is not None and self.labels.ndim == 2, encoding=self.encoding,
        )  # fmt: skip

    def describe(self) -> dict[str, Any]:
        return {
            "graphs": len(self.sizes), "nodes": len(self.degrees), "edges": len(self.lists) // 2,
            "fewest_nodes": int(self.sizes[:, 0].min()), "most_nodes": int(self.sizes[:, 0].max()),
            "features": self.features.shape[1], "classes": None if self.classes is None else len(self.classes),
            "edge_features": None if self.edge_features is None else self.edge_features.shape[1],
        }  # fmt: skip

    def write(self, path: Path) -> None:
        with create_hdf5(path, KIND) as file:
            for name, value in self._given().items():
                file[name] = fixed_text(value) if name in _TEXTS else value

    @staticmethod
    def read(path: Path) -> Collection:
        verify(path, KIND)
        with open_hdf5(path, KIND) as file:
            try:
                values = {name: (data.asstr() if name in _TEXTS else data)[()] for name, data in file.items()}
                values |= {"classes": values["classes"].astype(str)} if "classes" in values else {}
                collection = Collection(**values)
                collection._check()
            except (OSError, TypeError, ValueError, IndexError) as error:
                raise UserError(f"{path} is damaged: {error}") from None
        return collection

    def _check(self) -> None:
        nodes, entries = self.sizes.T
        counted = np.bincount(np.arange(len(nodes)).repeat(nodes), self.degrees, len(nodes))
        inside = (self.lists >= 0) & (self.lists < nodes.repeat(entries))
        if len(self.features) != len(self.degrees) or (counted != entries).any() or not inside.all():
            raise ValueError("its arrays do not fit its sizes")
