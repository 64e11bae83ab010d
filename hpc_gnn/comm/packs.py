"""Small graphs in windows, each rank holding a run of them."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from hpc_gnn.comm.ledger import Kind
from hpc_gnn.comm.windows import shared_copy
from hpc_gnn.comm.world import World
from hpc_gnn.graph.collection import KIND
from hpc_gnn.graph.graph import offsets
from hpc_gnn.hdf5 import open_hdf5

# For each array: whether it has a row per node or per entry, and what reading it counts as.
_ARRAYS: dict[str, tuple[int, Kind]] = {
    "features": (0, "features"),
    "degrees": (0, "structure"),
    "lists": (1, "structure"),
    "edge_features": (1, "features"),
}


def ranges(starts: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """The numbers of all the ranges, one range after the other."""
    bounds = offsets(counts)
    return np.arange(bounds[-1]) + (starts - bounds[:-1]).repeat(counts)


class Pack(NamedTuple):
    """Some graphs of a collection, with the arrays that `Collection` describes."""

    graphs: np.ndarray
    sizes: np.ndarray
    arrays: dict[str, np.ndarray]

    def take(self, places: np.ndarray) -> Pack:
        rows = [ranges(offsets(counts)[places], counts[places]) for counts in self.sizes.T]
        arrays = {name: array.take(rows[_ARRAYS[name][0]], axis=0) for name, array in self.arrays.items()}
        return Pack(self.graphs[places], self.sizes[places], arrays)


class SharedGraphs:
    """Creation is collective; reading is not."""

    def __init__(self, world: World, path: Path, *, edge_features: bool) -> None:
        with world.together():
            file = open_hdf5(path, KIND)
        with file:
            self.sizes: np.ndarray = file["sizes"][:]
            self.starts = [offsets(counts) for counts in self.sizes.T]
            work = offsets(self.sizes.sum(axis=1))
            low, high = np.searchsorted(work, work[-1] * np.array([world.rank, world.rank + 1]) / world.size)
            self.own = np.arange(low, high if world.rank < world.size - 1 else len(self.sizes))
            self._windows = {
                name: shared_copy(world, file[name][self.starts[per][low] : self.starts[per][high]])
                for name, (per, _) in _ARRAYS.items()
                if name in file and (edge_features or name != "edge_features")
            }

    def take(self, graphs: np.ndarray) -> Pack:
        arrays = {}
        for name, window in self._windows.items():
            per, kind = _ARRAYS[name]
            arrays[name] = window.take(self.starts[per][graphs], kind, self.sizes[graphs, per])
        return Pack(graphs, self.sizes[graphs], arrays)
