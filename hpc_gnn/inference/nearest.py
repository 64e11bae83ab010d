"""The targets with the largest inner products: among all of them, or among the most promising cells."""

import numpy as np
import torch
from torch import Tensor

from hpc_gnn.comm.windows import SharedArray
from hpc_gnn.graph.graph import offsets
from hpc_gnn.inference.pairs import PairScorer
from hpc_gnn.jit import Int32s, Int32Table, Int64s, Matrix, Table, inline, kernel
from hpc_gnn.kernels.linear import linear
from hpc_gnn.partition.shards import DEGREE
from hpc_gnn.sampling.overlap import Lists

SCANNED = 8192  # targets that a query is held against, once there are cells
_BLOCK = 1024  # queries and targets in one product
_RUN = 1 << 18  # targets in a cell that is not from k-means
_LEARNT_FROM = 32  # targets per cell


class Nearest:
    """A target's vector is its embedding and the logarithm of its degree. `own` are the targets that this rank owns.

    With `cells`, k-means groups them, and a query's time grows with the root of their number. Creation is collective.
    """

    def __init__(self, scorer: PairScorer, own: np.ndarray, *, cells: bool) -> None:
        self._scorer, world = scorer, scorer.part.world
        total = sum(world.gather_all(len(own)))
        runs = total // _RUN + 1
        self._centres, groups = None, np.arange(len(own)) * runs // max(1, len(own))
        if cells and total > SCANNED:
            self._centres = self._learn(own, int(2 * total**0.5), total)
            groups = self._closest(own, self._centres)
        self._cells = runs if self._centres is None else len(self._centres)
        self._probes = max(1, SCANNED * self._cells // total)
        self.members: SharedArray = scorer.part.share(own[np.argsort(groups, kind="stable")])
        sizes = np.array(world.gather_all(np.bincount(groups, minlength=self._cells)))
        self._starts, self._sizes = offsets(sizes.ravel())[:-1].reshape(sizes.shape).T, sizes.T

    def vectors(self, nodes: np.ndarray) -> Tensor:
        degrees = torch.from_numpy(self._scorer.part.full_heads(nodes)[:, DEGREE, None]).float()
        return torch.cat([torch.from_numpy(self._scorer.table.take(nodes, "activations")), degrees.log1p() / 2], dim=1)

    def _learn(self, own: np.ndarray, cells: int, total: int) -> Tensor:
        """From a sample that is the same however the graph is cut."""
        part, stride = self._scorer.part, max(1, total // (cells * _LEARNT_FROM))
        ids = part.original[own - part.low]
        sample = part.renumber(np.sort(np.concatenate(part.world.gather_all(ids[ids % stride == 0]))))
        centres = self.vectors(sample[np.random.default_rng(0).permutation(len(sample))[:cells]])
        share = np.array_split(sample, part.world.size)[part.world.rank]
        rows = torch.nn.functional.pad(self.vectors(share), (0, 1), value=1).double()
        for _ in range(4):
            sums = rows.new_zeros(len(centres), rows.shape[1])
            sums.index_add_(0, torch.from_numpy(self._closest(share, centres)), rows)
            part.world.sum_(sums.numpy(), "activations")
            centres = torch.where(sums[:, -1:] > 0, sums[:, :-1] / sums[:, -1:], centres).float()
        return centres

    def _closest(self, nodes: np.ndarray, centres: Tensor) -> np.ndarray:
        turned, bias = centres.T.contiguous(), centres.square().sum(1) / -2
        blocks = np.array_split(nodes, len(nodes) // _BLOCK + 1)
        return np.concatenate([linear(self.vectors(block), turned, bias).numpy().argmax(1) for block in blocks])

    def search(self, queries: Tensor, known: Lists, count: int) -> np.ndarray:
        """[queries, count] of targets that are not in the queries' `known` lists; -1 where there are too few."""
        best, values = np.full((len(queries), count), -1, np.int32), np.full((len(queries), count), -np.inf, np.float32)
        for cell, askers in enumerate(self._askers(queries)):
            members = self.members.take(self._starts[cell], "structure", self._sizes[cell] * bool(len(askers)))
            for first in range(0, len(members), _BLOCK):
                turned = self.vectors(targets := members[first : first + _BLOCK]).T.contiguous()
                for rows in np.array_split(askers, len(askers) // _BLOCK + 1):
                    products = linear(queries.index_select(0, torch.from_numpy(rows)), turned)
                    _keep_largest(products, rows, targets, known.indptr, known.neighbours, best, values)
        return best

    def _askers(self, queries: Tensor) -> list[np.ndarray]:
        """For each cell, the queries for whose centres it is among the best."""
        if self._centres is None:
            return [np.arange(len(queries))] * self._cells
        turned = self._centres.T.contiguous()
        cells = np.concatenate([
            np.argpartition(linear(block, turned).numpy(), -self._probes)[:, -self._probes :]
            for block in queries.split(_BLOCK)
        ]).ravel().astype(np.min_scalar_type(self._cells))  # fmt: skip
        order = np.argsort(cells, kind="stable")
        return np.split(order // self._probes, offsets(np.bincount(cells, minlength=self._cells))[1:-1])


@kernel()
def _keep_largest(
    products: Matrix, rows: Int64s, targets: Int32s, indptr: Int64s, known: Int32s, best: Int32Table, values: Table
) -> None:
    for i, row in enumerate(rows):
        own, heap, line = known[indptr[row] : indptr[row + 1]], values[row], products[i]
        least = heap[0]
        for j in range(len(targets)):
            if line[j] > least and not is_in(own, targets[j]):
                least = replace_least(heap, best[row], line[j], targets[j])


@inline
def is_in(ordered: Int32s, value: int) -> bool:
    low, size = 0, len(ordered)
    while size > 1:
        low += size // 2 * (ordered[low + size // 2] <= value)
        size -= size // 2
    return size > 0 and ordered[low] == value


@inline
def replace_least(heap: np.ndarray, nodes: np.ndarray, value: float, node: int) -> float:
    """`heap` has its least value first, and `nodes` moves with it. Returns the new least value."""
    place = 0
    while 2 * place + 1 < len(heap):
        child = 2 * place + 1
        child += child + 1 < len(heap) and heap[child + 1] < heap[child]
        if heap[child] >= value:
            break
        heap[place], nodes[place], place = heap[child], nodes[child], child
    heap[place], nodes[place] = value, node
    return heap[0]
