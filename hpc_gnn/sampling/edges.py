"""Batches of training edges. An epoch visits each once in each direction, or each arc of a directed graph once."""

from typing import NamedTuple

import numpy as np

from hpc_gnn.comm.part import Part
from hpc_gnn.errors import SharedError
from hpc_gnn.partition.shards import COUNT, START
from hpc_gnn.sampling.draw import HiddenEdges
from hpc_gnn.sampling.order import Epochs


class EdgeBatch(NamedTuple):
    sources: np.ndarray  # of this rank's share
    targets: np.ndarray
    names: np.ndarray  # a number for each, from which its negatives are drawn
    hidden: HiddenEdges
    total: int  # edges in all ranks' batches


class LocalEdges:
    """Each rank walks the edges that leave its own nodes. Creation is collective.

    With `tell_owners`, so is `batch`: the owner of a target, which is to embed it, hides the edge as well.
    """

    def __init__(self, part: Part, total_batch: int, seed: int, *, tell_owners: bool = False) -> None:
        self._part, self._tell_owners, heads = part, tell_owners, part.own_heads
        self._starts, count = np.ascontiguousarray(heads[:, START]), int(heads[:, COUNT].sum())
        self._leaving = None
        if part.directed:
            self._leaving = np.flatnonzero(part.weights(self._starts, heads[:, COUNT])[:, 0])  # type: ignore[index]
        counts = part.world.gather_all(count if self._leaving is None else len(self._leaving))
        if not any(counts):
            raise SharedError("no training edge lies inside a part. Use fewer ranks or another --method.")
        self.epochs = Epochs(counts, total_batch, seed)

    def batch(self, step: int) -> EdgeBatch:
        part, items = self._part, self.epochs.items(step, self._part.world.rank)
        positions = (items if self._leaving is None else self._leaving[items]) + self._starts[:1]
        sources = (part.low + np.searchsorted(self._starts, positions, "right") - 1).astype(np.int32)
        hidden = pairs = np.stack([sources, targets := part.neighbours(positions)], axis=1)
        if self._tell_owners:
            cut = pairs[~part.owns(targets)]
            cut = cut[np.argsort(cut[:, 1], kind="stable")]
            told, _ = part.world.prefetch.swap(cut, np.diff(np.searchsorted(cut[:, 1], part.bounds)), "structure")
            hidden = np.concatenate([pairs, told])
        return EdgeBatch(sources, targets, positions, HiddenEdges(*hidden.T), self.epochs.total(step))


class SharedEdges:
    """All ranks draw the batch that one machine would, hide all of it, and score the edges that leave their nodes.

    `edges` is this rank's run of the training edges, in original ids and order. Creation is collective.
    """

    def __init__(self, part: Part, edges: np.ndarray, total_batch: int, seed: int) -> None:
        self._part, self._edges, self._ways = part, part.share(edges), 1 if part.directed else 2
        self.epochs = Epochs([self._ways * int(self._edges.bounds[-1])], total_batch, seed)

    def batch(self, step: int) -> EdgeBatch:
        part, items = self._part, self.epochs.items(step)
        pairs = part.renumber(self._edges.take(items // self._ways, "structure"))
        sources, targets = np.where(items % self._ways, pairs.T[::-1], pairs.T)
        own = part.owns(sources)
        return EdgeBatch(sources[own], targets[own], items[own], HiddenEdges(sources, targets), len(items))
