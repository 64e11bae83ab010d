"""Building one block: a hop outwards from its destinations."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch

from hpc_gnn.comm.channel import Channel
from hpc_gnn.comm.ghosts import GhostExchange
from hpc_gnn.comm.part import Part
from hpc_gnn.kernels.block import Adjacency, Block
from hpc_gnn.partition.shards import DEGREE, ORIGINAL
from hpc_gnn.sampling.draw import NOTHING_HIDDEN, HiddenEdges, draw_positions, drop_hidden, relabel


class Sources(NamedTuple):
    """Nodes in the order of their rows."""

    local: np.ndarray  # those whose rows this rank computes
    ghosts: np.ndarray  # those whose rows their owners send
    labels: np.ndarray  # the row of each mention
    exchange: GhostExchange | None


@dataclass
class Hops:
    """With a `channel`, each node's row is computed by its owner, lists are whole, and every method is collective.

    Without one, this rank computes all the rows it needs, from the lists that its view of the graph shows.
    """

    part: Part
    channel: Channel | None
    describe_sources: bool  # whether blocks need the ids and degrees of all sources

    def number(self, known: np.ndarray, mentioned: np.ndarray) -> Sources:
        """Give rows to the `known` nodes, in their order, and then to the `mentioned` ones."""
        part = self.part
        nodes, labels = relabel(known, mentioned, part.nodes)
        if self.channel is None or self.channel.size == 1:
            return Sources(nodes, nodes[:0], labels, None)
        # Sorting small integers stably is a radix sort, so the plan takes linear time.
        owners = np.where(part.owns(nodes), 0, np.searchsorted(part.bounds, nodes, "right"))
        order = np.argsort(owners.astype(np.min_scalar_type(self.channel.size)), kind="stable")
        counts = np.bincount(owners, minlength=self.channel.size + 1)
        owned, ghosts = np.split(nodes[order], counts[:1])
        requested, requested_counts = self.channel.swap(ghosts, counts[1:], "structure")
        local, wanted = relabel(owned, requested, part.nodes)
        rows = np.empty(len(nodes), np.int32)
        rows[order] = np.concatenate([np.arange(len(owned)), len(local) + np.arange(len(ghosts))])
        exchange = GhostExchange(part.world.ghosts, len(local), counts[1:], torch.from_numpy(wanted), requested_counts)
        return Sources(local, ghosts, rows[labels], exchange)

    def hop(
        self, nodes: np.ndarray, fanout: int = -1, key: int = 0, hidden: HiddenEdges = NOTHING_HIDDEN
    ) -> tuple[Block, np.ndarray]:
        """The block whose destinations are `nodes`, and its local sources."""
        read_heads = self.part.heads if self.channel is None else self.part.full_heads
        heads, lost = read_heads(nodes), hidden.counts(nodes)
        indptr, positions = draw_positions(heads, lost, fanout, key)
        neighbours = self.part.neighbours(positions)
        if lost.any():
            neighbours = neighbours[: drop_hidden(indptr, positions, neighbours, nodes, lost, hidden.keys, fanout)]
        sources = self.number(nodes, neighbours)
        if self.describe_sources:
            others = np.concatenate([sources.local[len(nodes) :], sources.ghosts])
            heads, lost = np.concatenate([heads, read_heads(others)]), np.concatenate([lost, hidden.counts(others)])
        count = len(sources.local) + len(sources.ghosts)
        lists = Adjacency(torch.from_numpy(indptr), torch.from_numpy(sources.labels), count, len(sources.ghosts))
        ids, degrees = heads[:, ORIGINAL].astype(np.int32), (heads[:, DEGREE] - lost).astype(np.float32)
        return Block(lists, torch.from_numpy(ids), torch.from_numpy(degrees), sources.exchange), sources.local
