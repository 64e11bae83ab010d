"""Batches of training nodes. Each class is given this rank's training nodes, and its creation is collective."""

import numpy as np
from scipy import sparse

from hpc_gnn.comm.part import Part
from hpc_gnn.graph.graph import offsets
from hpc_gnn.kernels.hashing import shuffled
from hpc_gnn.partition.louvain import communities
from hpc_gnn.partition.shards import DEGREE, START
from hpc_gnn.sampling.order import Epochs

CLUSTERS_PER_BATCH = 4  # a single cluster would show a step too few of the classes


class AllNodes:
    """One batch per epoch."""

    def __init__(self, part: Part, nodes: np.ndarray) -> None:
        self._nodes, counts = nodes, part.world.gather_all(len(nodes))
        self.epochs = Epochs(counts, sum(counts), 0)

    def batch(self, step: int) -> np.ndarray:
        return self._nodes


class RandomNodes:
    """All ranks draw the batch that one machine would, and each takes the nodes that it owns."""

    def __init__(self, part: Part, nodes: np.ndarray, total_batch: int, seed: int) -> None:
        self._part = part
        # Each rank keeps the training nodes of one range of original ids, so that together they are in that order.
        ids = part.original[nodes - part.low]
        order = np.argsort(ids)
        rows = np.stack([ids[order], nodes[order]], axis=1)
        rows, _ = part.world.swap(rows, np.diff(np.searchsorted(rows[:, 0], part.bounds)), "structure")
        self._nodes = part.share(rows[np.argsort(rows[:, 0]), 1].astype(np.int32))
        self.epochs = Epochs([int(self._nodes.bounds[-1])], total_batch, seed)

    def batch(self, step: int) -> np.ndarray:
        nodes = self._nodes.take(self.epochs.items(step), "structure")
        return nodes[self._part.owns(nodes)]


class ClusteredNodes:
    """Each rank walks the communities of its part in random order, so that a batch's nodes share neighbours."""

    def __init__(self, part: Part, nodes: np.ndarray, total_batch: int, seed: int) -> None:
        self._rank = part.world.rank
        self.epochs = Epochs(part.world.gather_all(len(nodes)), total_batch, seed)
        weights = np.bincount(nodes - part.low, minlength=len(part))
        clusters = communities(
            _inner_adjacency(part), weights, max(1, total_batch // part.world.size // CLUSTERS_PER_BATCH)
        )
        clusters = np.unique(clusters[nodes - part.low], return_inverse=True)[1]
        self._nodes, self._sizes = nodes[np.argsort(clusters, kind="stable")], np.bincount(clusters)
        self._starts, self._key = offsets(self._sizes), 0
        self._order = self._passed = self._starts

    def batch(self, step: int) -> np.ndarray:
        if (key := self.epochs.key(step, self._rank)) != self._key:
            self._key, self._order = key, shuffled(key, len(self._sizes), 0, len(self._sizes))
            self._passed = offsets(self._sizes[self._order])
        items = np.arange(*self.epochs.span(step, self._rank))
        turns = np.searchsorted(self._passed, items, "right") - 1
        return self._nodes[self._starts[self._order[turns]] + items - self._passed[turns]]


def _inner_adjacency(part: Part) -> sparse.csr_array:
    heads = part.full_heads(np.arange(part.low, part.high))
    indptr = offsets(heads[:, DEGREE])
    neighbours = part.neighbours(np.arange(indptr[-1]) + heads[:1, START])
    lists = sparse.csr_array((np.ones(len(neighbours), bool), neighbours, indptr), shape=(len(part), part.nodes))
    return lists[:, part.low : part.high]
