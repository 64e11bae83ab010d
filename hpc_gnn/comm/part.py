"""A rank's part of the graph, and its view of the other parts."""

from pathlib import Path
from typing import Any

import numpy as np
import torch

from hpc_gnn.comm.features import FeatureStore, FeatureTable
from hpc_gnn.comm.node_set import NodeSet
from hpc_gnn.comm.windows import SharedArray, shared_copy
from hpc_gnn.comm.world import World
from hpc_gnn.graph.features import dense_chunks
from hpc_gnn.graph.graph import contains
from hpc_gnn.hdf5 import open_hdf5, text_of
from hpc_gnn.jit import Int32s, Int64Table, kernel
from hpc_gnn.partition.shards import ORIGINAL


class Part:
    """Loads the shards into windows, each rank its own. Creation is collective; reading is not.

    This rank owns the nodes from `low` up to `high`. All node numbers are the shards', unless called original.
    """

    def __init__(self, world: World, shards: Path, row_cache: float = 0.0, row_cache_mb: float = 0.0) -> None:
        self.world = world
        with world.together():
            file = open_hdf5(shards, "shards")
        with file:
            self.view = text_of(file.attrs["view"])
            self.directed = bool(file.attrs["directed"])
            self.bounds: np.ndarray = file["bounds"][:]
            self.nodes = int(self.bounds[-1])
            self.low, self.high = (int(bound) for bound in self.bounds[world.rank : world.rank + 2])
            group = file[f"parts/{world.rank}"]
            self._heads, self._lists = self.share(group["heads"]), self.share(group["lists"])
            self._renumbered = self.share(file["renumbered"][self.low : self.high])
            if "thin_heads" in group:
                self._thin_heads = self.share(group["thin_heads"])
            self._edge_features = self.share(group["edge_features"]) if "edge_features" in group else None
            self._weights = self.share(group["weights"]) if "weights" in group else None
            self.weighted = self._weights is not None
            self.halo = halo = group["halo"][:]
            if "halo_heads" in group:
                self._halo = NodeSet(world, halo, self.nodes)
                self._halo_heads = self.share(group["halo_heads"], host_only=True).local

            self.width = width = int(file.attrs["width"])
            if not width:
                return
            if "features" in group:
                table = FeatureTable([self._share_features(group["features"])], None, width)
            else:
                arrays = [self.share(group["feature_columns"]), self.share(group["feature_values"])]
                table = FeatureTable(arrays, self.share(group["feature_spans"]), width)
            room = min(row_cache * (self.nodes - len(self)), row_cache_mb * 1e6 / table.bytes_per_row())
            cached = self._hot_rows(file["hot"], halo, int(room) if self.view in ("sparsified", "everything") else 0)
            self.cached_rows = len(cached)
            self.features = FeatureStore(world, table, self.bounds, np.concatenate([halo, cached]))

    def __len__(self) -> int:
        return self.high - self.low

    def share(self, rows: Any, *, host_only: bool = False) -> SharedArray:
        return shared_copy(self.world, rows, host_only=host_only)

    def _share_features(self, rows: Any) -> SharedArray:
        """The file has them in the order of the original ids."""
        shared, places = SharedArray(self.world, rows.shape, rows.dtype), np.argsort(self.original)
        with self.world.together():
            for start, chunk in dense_chunks(rows):
                shared.local[places[start : start + len(chunk)]] = chunk
        return shared.publish()

    def _hot_rows(self, ranking: Any, halo: np.ndarray, count: int) -> np.ndarray:
        best = ranking[: count + len(self) + len(halo) if count else 0]
        return best[~self.owns(best) & ~contains(halo, best)][:count]

    def owns(self, nodes: np.ndarray) -> np.ndarray:
        return (nodes >= self.low) & (nodes < self.high)

    @property
    def original(self) -> np.ndarray:
        """The original ids of this rank's nodes."""
        return self._heads.local[:, ORIGINAL]

    def renumber(self, original: np.ndarray) -> np.ndarray:
        return self._renumbered.take(original.ravel(), "structure").reshape(original.shape)

    def full_heads(self, nodes: np.ndarray) -> np.ndarray:
        """[nodes, 4]: where the nodes' whole lists lie, with their degrees and original ids."""
        return self._heads.take(nodes, "structure")

    @property
    def own_heads(self) -> np.ndarray:
        """`heads` of all this rank's nodes, in place. Their lists lie one after the other."""
        return (self._thin_heads if self.view == "nothing" else self._heads).local

    def heads(self, nodes: np.ndarray) -> np.ndarray:
        """Like `full_heads`, for the lists that the method lets this rank see."""
        if self.view in ("everything", "owners"):
            return self.full_heads(nodes)
        places, halo_heads = (None, None) if self.view == "nothing" else (self._halo.positions(nodes), self._halo_heads)
        heads, far = _near_heads(nodes, self.low, self.own_heads, places, halo_heads)
        if self.view == "sparsified":
            heads[far] = self._thin_heads.take(nodes[far], "structure")
        return heads

    def own_lists(self) -> tuple[int, np.ndarray]:
        """The position at which this rank's lists start, and their entries."""
        return int(self._lists.bounds[self.world.rank]), self._lists.local

    def neighbours(self, positions: np.ndarray, counts: np.ndarray | None = None) -> np.ndarray:
        """The nodes at these positions of the lists, or `counts` from each."""
        return self._lists.take(positions, "structure", counts)

    def weights(self, positions: Any, counts: np.ndarray | None = None) -> np.ndarray | None:
        """Of the edges there, if the shards have any. A directed graph has two columns: leaving and arriving."""
        if self._weights is None:
            return None
        return self._weights.take(torch.as_tensor(positions).cpu().numpy(), "structure", counts)

    def edge_features(self, positions: Any) -> np.ndarray | None:
        """Those of the edges at these positions of the lists, if the shards have any."""
        if self._edge_features is None:
            return None
        return self._edge_features.take(torch.as_tensor(positions).cpu().numpy(), "features")


@kernel()
def _near_heads(
    nodes: Int32s, low: int, own: Int64Table, places: Int32s, halo: Int64Table
) -> tuple[np.ndarray, np.ndarray]:
    """The heads of own and halo nodes, and where the others stand, whose heads are left empty."""
    heads, far, count = np.zeros((len(nodes), 4), np.int64), np.empty(len(nodes), np.int64), 0
    for i, node in enumerate(nodes):
        if 0 <= node - low < len(own):
            for column in range(4):
                heads[i, column] = own[node - low, column]
        elif len(places) and places[i] >= 0:
            for column in range(4):
                heads[i, column] = halo[places[i], column]
        else:
            far[count], count = i, count + 1
    return heads, far[:count]
