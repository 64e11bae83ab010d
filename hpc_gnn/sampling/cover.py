"""A vertex cut on top of the edge cut: where it takes fewer rows, an owner sends a sum in place of its terms.

The edges between two ranks are served by any set of rows that covers them: a source's row serves all its edges, and a
partial sum all of one destination's. So a hub with many neighbours on another rank gets one row from there.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch

from hpc_gnn.comm.channel import Channel
from hpc_gnn.comm.ghosts import GhostExchange
from hpc_gnn.comm.staging import upload
from hpc_gnn.graph.graph import offsets
from hpc_gnn.kernels.block import Adjacency, Block
from hpc_gnn.partition.shards import COUNT, DEGREE, ORIGINAL, START
from hpc_gnn.sampling.draw import NO_NODES, HostDraw, relabel
from hpc_gnn.sampling.hops import Sources


class Cover(NamedTuple):
    """Each ghost is the sum of a run of `terms`, which one rank owns. The ghosts are in the order of their owners."""

    indptr: np.ndarray
    entries: np.ndarray  # of the shortened lists: the rank's own nodes, and -1 - g for ghost g
    terms: np.ndarray
    lengths: np.ndarray  # of the runs
    owners: np.ndarray


def cover(indptr: np.ndarray, neighbours: np.ndarray, bounds: np.ndarray, rank: int) -> Cover:
    """An edge goes to the end that has more edges between the two ranks, and rows that then serve none are dropped."""
    ranks, near = len(bounds) - 1, (neighbours >= bounds[rank]) & (neighbours < bounds[rank + 1])
    far = np.flatnonzero(~near)
    nodes, source = relabel(NO_NODES, neighbours[far], int(bounds[-1]))
    owners = np.searchsorted(bounds, nodes, "right") - 1
    lists = np.arange(len(indptr) - 1).repeat(np.diff(np.searchsorted(far, indptr)))
    sums, total = np.unique(lists * ranks + owners[source], return_inverse=True)

    sent = np.bincount(source[np.bincount(source)[source] >= np.bincount(total)[total]], minlength=len(nodes)) > 0
    summed = np.bincount(total[~sent[source]], minlength=len(sums)) > 0
    sent = np.bincount(source[~summed[total]], minlength=len(nodes)) > 0
    saved = np.bincount(owners[~sent], minlength=ranks) - np.bincount(sums[summed] % ranks, minlength=ranks)
    in_sum = (summed & (saved[sums % ranks] > 0))[total]

    keys = owners[source] << 40 | np.where(in_sum, len(nodes) + total, source)
    order = np.argsort(keys, kind="stable")
    leads, in_sum, far = np.diff(keys[order], prepend=-1) > 0, in_sum[order], far[order]
    ghost, entries = leads.cumsum() - 1, neighbours.copy()
    entries[far], near[far] = -1 - ghost, leads | ~in_sum
    terms = leads | in_sum
    lengths = np.bincount(ghost[terms]).astype(np.int32)
    return Cover(offsets(near)[indptr], entries[near], neighbours[far[terms]], lengths, keys[order[leads]] >> 40)


@dataclass
class SummingHops:
    """Takes the place of `Hops` for whole, unweighted lists that a layer only sums. `hop` is collective."""

    draw: HostDraw
    planning: Channel

    def hop(self, nodes: np.ndarray) -> tuple[Block, Sources]:
        part, device, ranks = self.draw.part, self.draw.device, self.planning.size
        heads = part.full_heads(nodes)
        neighbours = part.neighbours(heads[:, START], heads[:, COUNT])
        plan = cover(offsets(heads[:, COUNT]), neighbours, part.bounds, self.planning.rank)
        counts = np.bincount(plan.owners, minlength=ranks)
        lengths, wanted_counts = self.planning.swap(plan.lengths, counts, "structure")
        wanted, _ = self.planning.swap(plan.terms, np.diff(offsets(plan.lengths)[offsets(counts)]), "structure")

        entries, near = plan.entries, plan.entries >= 0
        local, labels = relabel(nodes, np.concatenate([wanted, entries[near]]), part.nodes)
        entries[~near], entries[near] = len(local) - 1 - entries[~near], labels[len(wanted) :]
        exchange = GhostExchange(
            part.world.ghosts, len(local), counts, upload(labels[: len(wanted)].copy(), device), wanted_counts,
            upload(offsets(lengths), device),
        )  # fmt: skip
        ghosts, described = len(plan.owners), part.full_heads(local)
        lists = Adjacency(upload(plan.indptr, device), upload(entries, device), len(local) + ghosts, ghosts)
        degrees = upload(np.pad(described[:, DEGREE].astype(np.float32), (0, ghosts)), device)
        ids = upload(described[:, ORIGINAL].astype(np.int32), device)
        block = Block(lists, ids, degrees, exchange, whole_lengths=degrees[: len(nodes)].to(torch.int32))
        return block, Sources(local, NO_NODES, lists.indices, exchange)
