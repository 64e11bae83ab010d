"""The nodes that stand in for an edge's ends in its negatives."""

import numpy as np

from hpc_gnn.comm.part import Part
from hpc_gnn.config import METHODS, Options
from hpc_gnn.kernels.hashing import derive_key, uniform_integers
from hpc_gnn.partition.shards import ORIGINAL
from hpc_gnn.sampling.edges import EdgeBatch
from hpc_gnn.sampling.walks import walk

# Which of an item's nodes form its pairs, the edge first: its source, its target, another target, another source.
PAIRS = {"target": np.array([[0, 1], [0, 2]]), "both": np.array([[0, 1], [0, 2], [3, 1], [3, 2]])}
_HARD_WALK = 3  # an odd length ends on the target's side of a two-sided graph


class Negatives:
    """In a two-sided graph, the original ids below `first_target` are sources."""

    def __init__(self, part: Part, options: Options, first_target: int | None) -> None:
        self._part, self._options, self._first_target = part, options, first_target
        self._method, self.pairs = METHODS[options.method], PAIRS[options.negatives]

    def items(self, batch: EdgeBatch, step: int) -> np.ndarray:
        """[nodes of an item, items]"""
        part, options, sources, targets = self._part, self._options, batch.sources, batch.targets
        if self._first_target is not None:
            turned = part.full_heads(sources)[:, ORIGINAL] >= self._first_target
            sources, targets = np.where(turned, targets, sources), np.where(turned, sources, targets)
        key = derive_key(options.seed, "negatives", step)
        items = np.stack([sources, targets, self._uniform(key, batch.names, targets, side=1)])
        if options.negatives == "both":
            items = np.vstack([items, self._uniform(derive_key(key, "sources"), batch.names, sources, side=0)])
        if options.hard_negatives:
            hard = np.flatnonzero(
                uniform_integers(derive_key(key, "hard"), batch.names, 1 << 20) < options.hard_negatives * (1 << 20)
            )
            ends = walk(part, part.heads, sources[hard], batch.names[hard], _HARD_WALK, key, batch.hidden)[:, -1]
            items[2, hard[ends >= 0]] = ends[ends >= 0]
        return items

    def _uniform(self, key: int, names: np.ndarray, replaced: np.ndarray, side: int) -> np.ndarray:
        part, first = self._part, self._first_target
        if self._method.negatives == "local":
            if first is None:
                return part.low + uniform_integers(key, names, len(part))
            own = (part.low + np.flatnonzero((part.original >= first) == side)).astype(np.int32)
            return own[uniform_integers(key, names, len(own))] if len(own) else replaced
        if first is None and self._method.view != "owners":  # any numbering will do
            return uniform_integers(key, names, part.nodes)
        low, high = (0, part.nodes) if first is None else ((0, first), (first, part.nodes))[side]
        return part.renumber(low + uniform_integers(key, names, high - low))
