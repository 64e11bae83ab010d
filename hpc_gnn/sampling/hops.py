"""Building one block: a hop outwards from its destinations."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch

from hpc_gnn.comm.channel import Channel
from hpc_gnn.comm.ghosts import GhostExchange
from hpc_gnn.comm.part import Part
from hpc_gnn.kernels.block import Adjacency, Block, Exchange
from hpc_gnn.partition.shards import DEGREE, ORIGINAL
from hpc_gnn.sampling.draw import NOTHING_HIDDEN, HiddenEdges, draw_positions, drop_hidden, relabel

# From a block's owned nodes, its ghosts and their counts by owner, to its local nodes and its exchange.
Connect = Callable[[np.ndarray, np.ndarray, np.ndarray], tuple[np.ndarray, Exchange]]


def to_owners(part: Part, planning: Channel) -> Connect:
    """Ask the owners for the ghosts' rows, and compute those that others ask of this rank. Collective."""

    def connect(owned: np.ndarray, ghosts: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, Exchange]:
        requested, requested_counts = planning.swap(ghosts, counts, "structure")
        local, wanted = relabel(owned, requested, part.nodes)
        return local, GhostExchange(part.world.ghosts, len(local), counts, torch.from_numpy(wanted), requested_counts)

    return connect


class Sources(NamedTuple):
    """Nodes in the order of their rows."""

    local: np.ndarray  # those whose rows this rank computes
    ghosts: np.ndarray  # those whose rows their owners compute
    labels: np.ndarray  # the row of each mention
    exchange: Exchange | None


@dataclass
class Hops:
    """With `connect`, lists are whole and each node's row is computed by its owner.

    Without it, this rank computes all the rows it needs, from the lists that its view of the graph shows.
    """

    part: Part
    connect: Connect | None
    describe_sources: bool = True  # whether blocks need the ids and degrees of all sources

    def number(self, known: np.ndarray, mentioned: np.ndarray) -> Sources:
        """Give rows to the `known` nodes, in their order, and then to the `mentioned` ones."""
        part, ranks = self.part, self.part.world.size
        nodes, labels = relabel(known, mentioned, part.nodes)
        if self.connect is None or ranks == 1:
            return Sources(nodes, nodes[:0], labels, None)
        # Sorting small integers stably is a radix sort, so the plan takes linear time.
        owners = np.where(part.owns(nodes), 0, np.searchsorted(part.bounds, nodes, "right"))
        order = np.argsort(owners.astype(np.min_scalar_type(ranks)), kind="stable")
        counts = np.bincount(owners, minlength=ranks + 1)
        owned, ghosts = np.split(nodes[order], counts[:1])
        local, exchange = self.connect(owned, ghosts, counts[1:])
        rows = np.empty(len(nodes), np.int32)
        rows[order] = np.concatenate([np.arange(len(owned)), len(local) + np.arange(len(ghosts))])
        return Sources(local, ghosts, rows[labels], exchange)

    def hop(
        self, nodes: np.ndarray, fanout: int = -1, key: int = 0, hidden: HiddenEdges = NOTHING_HIDDEN
    ) -> tuple[Block, Sources]:
        """The block whose destinations are `nodes`."""
        read_heads = self.part.heads if self.connect is None else self.part.full_heads
        heads, lost = read_heads(nodes), hidden.counts(nodes)
        indptr, positions = draw_positions(heads, lost, fanout, key)
        neighbours = self.part.neighbours(positions)
        if lost.any():
            kept = drop_hidden(indptr, positions, neighbours, nodes, lost, hidden.keys, fanout)
            positions, neighbours = positions[:kept], neighbours[:kept]
        sources = self.number(nodes, neighbours)
        if self.describe_sources:
            others = np.concatenate([sources.local[len(nodes) :], sources.ghosts])
            heads, lost = np.concatenate([heads, read_heads(others)]), np.concatenate([lost, hidden.counts(others)])
        count = len(sources.local) + len(sources.ghosts)
        lists = Adjacency(torch.from_numpy(indptr), torch.from_numpy(sources.labels), count, len(sources.ghosts))
        ids, degrees = heads[:, ORIGINAL].astype(np.int32), (heads[:, DEGREE] - lost).astype(np.float32)
        described = torch.from_numpy(ids), torch.from_numpy(degrees)
        return Block(lists, *described, sources.exchange, self.part.edge_features(positions), key), sources
