"""Batches of training edges, each with a negative."""

from typing import NamedTuple

import numpy as np

from hpc_gnn.comm.part import Part
from hpc_gnn.errors import SharedError
from hpc_gnn.kernels.hashing import derive_key, shuffled, uniform_integers
from hpc_gnn.partition.shards import COUNT, START
from hpc_gnn.sampling.draw import HiddenEdges


class EdgeBatch(NamedTuple):
    triples: np.ndarray  # [3, edges]: this rank's sources, their targets, and the negatives' targets
    hidden: HiddenEdges
    total: int  # edges in all ranks' batches


class LocalEdges:
    """Each rank walks the edges that leave its own nodes, so an epoch visits each edge once in each direction.

    All ranks take the same number of steps, and each spreads its edges evenly over them. Creation is collective.
    """

    def __init__(self, part: Part, batch_size: int, negatives: str, seed: int) -> None:
        self._part, self._seed = part, seed
        self._range = (0, part.nodes) if negatives == "global" else (part.low, part.high)
        self._counts = np.array(part.world.gather_all(int(part.own_heads[:, COUNT].sum())))
        if not self._counts.any():
            raise SharedError("no training edge lies inside a part. Use fewer ranks or another --method.")
        self.steps = -(-int(self._counts.sum()) // (batch_size * part.world.size))

    def batch(self, step: int) -> EdgeBatch:
        part, rank = self._part, self._part.world.rank
        epoch, turn = divmod(step, self.steps)
        # Rounding up keeps the sum over the ranks positive at the first step; `max` below covers the others.
        firsts, lasts = (-(-self._counts * done // self.steps) for done in (turn, turn + 1))
        edges = shuffled(derive_key(self._seed, "order", epoch, rank), self._counts[rank], firsts[rank], lasts[rank])
        starts = part.own_heads[:, START]
        positions = edges + starts[:1]
        sources = (part.low + np.searchsorted(starts, positions, "right") - 1).astype(np.int32)
        targets = part.neighbours(positions)
        low, high = self._range
        negatives = low + uniform_integers(derive_key(self._seed, "negatives", step), positions, high - low)
        total = max(1, int((lasts - firsts).sum()))
        return EdgeBatch(np.stack([sources, targets, negatives]), HiddenEdges(sources, targets), total)
