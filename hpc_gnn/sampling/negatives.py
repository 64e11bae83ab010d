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
# Of the negatives. Pairs of two random nodes weigh most, since they alone tell how likely a node is to link at all.
WEIGHTS = {"target": (1.0,), "both": (0.375, 0.375, 2.25)}
_HARD_WALK = 3  # an odd length ends on the target's side of a two-sided graph


class Negatives:
    """In a two-sided graph, the original ids below `first_target` are sources."""

    def __init__(self, part: Part, options: Options, first_target: int | None) -> None:
        self._part, self._options, self._first_target = part, options, first_target
        self._method, self.pairs = METHODS[options.method], PAIRS[options.negatives]

    def items(self, batch: EdgeBatch, step: int) -> tuple[np.ndarray, np.ndarray]:
        """[nodes of an item, items], and the targets that all items share. Where there are such, they lend the rest."""
        part, options, sources, targets = self._part, self._options, batch.sources, batch.targets
        if self._first_target is not None:
            turned = part.full_heads(sources)[:, ORIGINAL] >= self._first_target
            sources, targets = np.where(turned, targets, sources), np.where(turned, sources, targets)
        key = derive_key(options.seed, "negatives", step)
        shared, names = np.arange(options.shared_negatives), batch.names

        def drawn(side: int, salt: str) -> np.ndarray:
            if not len(shared):
                return self._uniform(derive_key(key, salt) if salt else key, names, side)
            return self._uniform(key, shared, side)[uniform_integers(derive_key(key, salt), names, len(shared))]

        items = np.stack(
            [sources, targets, drawn(1, ""), *([drawn(0, "sources")] if options.negatives == "both" else [])]
        )
        if options.hard_negatives:
            hard = np.flatnonzero(
                uniform_integers(derive_key(key, "hard"), batch.names, 1 << 20) < options.hard_negatives * (1 << 20)
            )
            read_heads = part.full_heads if self._method.view == "owners" else part.heads
            ends = walk(part, read_heads, sources[hard], batch.names[hard], _HARD_WALK, key, batch.hidden)[:, -1]
            items[2, hard[ends >= 0]] = ends[ends >= 0]
        return items, self._uniform(key, shared, 1)

    def _uniform(self, key: int, names: np.ndarray, side: int) -> np.ndarray:
        part, first = self._part, self._first_target
        if self._method.negatives == "local":
            if first is None:
                return part.low + uniform_integers(key, names, len(part))
            own = np.flatnonzero((part.original >= first) == side)  # without any, the part has no inner edge either
            return (
                part.low + own[uniform_integers(key, names, len(own))] if len(own) else np.full(len(names), part.low)
            ).astype(np.int32)
        if (
            first is None and self._method.view != "owners" and not self._options.shared_negatives
        ):  # any numbering will do
            return uniform_integers(key, names, part.nodes)
        low, high = (0, part.nodes) if first is None else ((0, first), (first, part.nodes))[side]
        return part.renumber(low + uniform_integers(key, names, high - low))
