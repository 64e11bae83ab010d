"""Dealing small graphs to the ranks, and making a block of each batch."""

import numpy as np
import torch

from hpc_gnn.comm.packs import Pack, SharedGraphs, ranges
from hpc_gnn.comm.staging import upload
from hpc_gnn.graph.graph import offsets
from hpc_gnn.jit import Int64s, kernel
from hpc_gnn.kernels.block import Adjacency, Block
from hpc_gnn.kernels.hashing import derive_key, shuffled
from hpc_gnn.sampling.order import Epochs


class Dealer:
    """Plans each epoch, alike on all ranks. A graph's work is its nodes plus its edges.

    At a deal, the batches are those that one machine would draw, and each is shared out by work. Until the next deal,
    a rank keeps a copy of its graphs and shuffles only those.
    """

    def __init__(
        self, graphs: SharedGraphs, training: np.ndarray, total_batch: int, seed: int, every: int, rank: int, ranks: int
    ) -> None:
        self._graphs, self._training, self._seed, self._every = graphs, training, seed, every
        self._rank, self._ranks = rank, ranks
        self.epochs, self.work = Epochs([len(training)], total_batch, seed), graphs.sizes @ [2, 1] // 2
        self._epoch = self._deal = -1
        self._kept: Pack | None = None

    def batch(self, step: int) -> tuple[Pack, int]:
        """This rank's graphs, and how many all ranks have."""
        epoch, turn = divmod(step, self.epochs.steps)
        if epoch != self._epoch:
            self._plan(epoch)
        places = self._places[self._bounds[turn] : self._bounds[turn + 1]]
        pack = self._graphs.take(self._own[places]) if self._kept is None else self._kept.take(places)
        return pack, max(1, int(self._totals[turn]))

    def _plan(self, epoch: int) -> None:
        steps, dealt = self.epochs.steps, epoch - epoch % self._every
        if dealt != self._deal:
            self._deal, self._bounds_of_all = (
                dealt,
                np.array([0, *(self.epochs.span(turn)[1] for turn in range(steps))]),
            )
            self._order = self._training[
                shuffled(self.epochs.key(dealt * steps), len(self._training), 0, len(self._training))
            ]
            self._owners = _share_out(self.work[self._order], self._bounds_of_all, self._ranks)
            self._own = self._order[self._owners == self._rank]
            self._kept = self._graphs.take(self._own) if self._every > 1 else None
        self._epoch, self._totals = epoch, np.zeros(steps, np.int64)
        for rank in range(self._ranks):
            held = np.flatnonzero(self._owners == rank)
            places, bounds = np.arange(len(held)), np.searchsorted(held, self._bounds_of_all)
            if epoch != dealt and len(held):
                places = shuffled(derive_key(self._seed, "own graphs", epoch, rank), len(held), 0, len(held))
                work = self.work[self._order[held[places]]]
                bounds = np.searchsorted(work.cumsum() - work / 2, np.arange(steps + 1) * work.sum() / steps)
                bounds[-1] = len(held)
            self._totals += np.diff(bounds)
            if rank == self._rank:
                self._places, self._bounds = places, bounds


@kernel()
def _share_out(work: Int64s, bounds: Int64s, ranks: int) -> np.ndarray:
    """The largest graph goes first, to the rank with the least work so far in that batch and in the epoch together."""
    owners, in_epoch = np.empty(len(work), np.int64), np.zeros(ranks, np.int64)
    in_batch = np.zeros((len(bounds), ranks), np.int64)
    for graph in np.argsort(-work, kind="mergesort"):
        loads = in_batch[np.searchsorted(bounds, graph, "right")]
        owners[graph] = owner = (loads + in_epoch).argmin()
        loads[owner] += work[graph]
        in_epoch[owner] += work[graph]
    return owners


def blocks_of(pack: Pack, node_starts: np.ndarray, device: torch.device) -> tuple[Block, Block]:
    """One block over the graphs' edges, and one from each graph to its nodes."""
    (nodes, entries), arrays = pack.sizes.T, pack.arrays
    starts = offsets(nodes)
    count, neighbours = int(starts[-1]), arrays["lists"] + starts[:-1].astype(np.int32).repeat(entries)
    ids, degrees = ranges(node_starts[pack.graphs], nodes).astype(np.int32), arrays["degrees"].astype(np.float32)
    edge_features = upload(arrays["edge_features"], device) if "edge_features" in arrays else None
    lists = Adjacency(upload(offsets(arrays["degrees"]), device), upload(neighbours, device), count)
    members = Adjacency(upload(starts, device), upload(np.arange(count, dtype=np.int32), device), count)
    return (
        Block(lists, upload(ids, device), upload(degrees, device), edge_features=edge_features),
        Block(members, upload(pack.graphs.astype(np.int32), device), upload(nodes.astype(np.float32), device)),
    )
