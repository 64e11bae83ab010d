"""Batches of training edges, each with a negative. An epoch visits each edge once in each direction."""

from typing import NamedTuple

import numpy as np

from hpc_gnn.comm.part import Part
from hpc_gnn.errors import SharedError
from hpc_gnn.kernels.hashing import derive_key, uniform_integers
from hpc_gnn.partition.shards import COUNT, START
from hpc_gnn.sampling.draw import HiddenEdges
from hpc_gnn.sampling.order import Epochs


class EdgeBatch(NamedTuple):
    triples: np.ndarray  # [3, edges]: this rank's sources, their targets, and the negatives' targets
    hidden: HiddenEdges
    total: int  # edges in all ranks' batches


class LocalEdges:
    """Each rank walks the edges that leave its own nodes. Creation is collective."""

    def __init__(self, part: Part, batch_size: int, negatives: str, seed: int) -> None:
        self._part, self._seed = part, seed
        self._range = (0, part.nodes) if negatives == "global" else (part.low, part.high)
        counts = part.world.gather_all(int(part.own_heads[:, COUNT].sum()))
        if not any(counts):
            raise SharedError("no training edge lies inside a part. Use fewer ranks or another --method.")
        self.epochs = Epochs(counts, batch_size * part.world.size, seed)

    def batch(self, step: int) -> EdgeBatch:
        part = self._part
        starts = part.own_heads[:, START]
        positions = self.epochs.items(step, part.world.rank) + starts[:1]
        sources = (part.low + np.searchsorted(starts, positions, "right") - 1).astype(np.int32)
        targets = part.neighbours(positions)
        low, high = self._range
        negatives = low + uniform_integers(derive_key(self._seed, "negatives", step), positions, high - low)
        return EdgeBatch(
            np.stack([sources, targets, negatives]), HiddenEdges(sources, targets), self.epochs.total(step)
        )


class SharedEdges:
    """All ranks draw the batch that one machine would, hide all of it, and score the edges that leave their nodes.

    `edges` is this rank's run of the training edges, in original ids and order. Creation is collective.
    """

    def __init__(self, part: Part, edges: np.ndarray, batch_size: int, seed: int) -> None:
        self._part, self._seed, self._edges = part, seed, part.share(edges)
        self.epochs = Epochs([2 * int(self._edges.bounds[-1])], batch_size * part.world.size, seed)

    def batch(self, step: int) -> EdgeBatch:
        part, items = self._part, self.epochs.items(step)
        pairs = part.renumber(self._edges.take(items // 2, "structure"))
        sources, targets = np.where(items % 2, pairs.T[::-1], pairs.T)
        own = part.owns(sources)
        negatives = part.renumber(uniform_integers(derive_key(self._seed, "negatives", step), items[own], part.nodes))
        return EdgeBatch(np.stack([sources[own], targets[own], negatives]), HiddenEdges(sources, targets), len(items))
