"""Building one block: a hop outwards from its destinations."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from torch import Tensor

from hpc_gnn.comm.channel import Channel
from hpc_gnn.comm.ghosts import GhostExchange
from hpc_gnn.comm.staging import upload
from hpc_gnn.kernels.block import Adjacency, Block, Exchange, Side
from hpc_gnn.kernels.rows import DenseRows
from hpc_gnn.partition.shards import DEGREE, ORIGINAL
from hpc_gnn.sampling.draw import NOTHING_HIDDEN, HiddenEdges, HostDraw, relabel
from hpc_gnn.sampling.walks import most_visited

# From a block's owned nodes, its ghosts and their counts by owner, to its local nodes and its exchange.
Connect = Callable[[np.ndarray, np.ndarray, np.ndarray], tuple[np.ndarray, Exchange]]


def to_owners(draw: HostDraw, planning: Channel) -> Connect:
    """Ask the owners for the ghosts' rows, and compute those that others ask of this rank. Collective."""

    def connect(owned: np.ndarray, ghosts: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, Exchange]:
        requested, requested_counts = planning.swap(ghosts, counts, "structure")
        local, rows = relabel(owned, requested, draw.part.nodes)
        wanted = upload(rows, draw.device)
        return local, GhostExchange(draw.part.world.ghosts, len(local), counts, wanted, requested_counts)

    return connect


@dataclass
class Picks:
    """Finds the rows of mentioned nodes, which may repeat and may live on other ranks."""

    labels: Tensor
    exchange: Exchange | None = None

    def rows(self, local: Tensor) -> DenseRows:
        """A row per mention, given the local nodes' rows. Collective if there is an exchange."""
        if self.exchange is not None:
            local = self.exchange.start(local)
            self.exchange.finish()
        return DenseRows(local.float(), self.labels)  # in fp32, since the gradient sums a hub's many mentions

    def of(self, local: Tensor) -> Tensor:
        return self.rows(local).to_dense()


class Sources(NamedTuple):
    """Nodes in the order of their rows."""

    local: np.ndarray  # those whose rows this rank computes
    ghosts: np.ndarray  # those whose rows their owners compute
    labels: Tensor  # the row of each mention
    exchange: Exchange | None


@dataclass
class Hops:
    """With `connect`, lists are whole and each node's row is computed by its owner.

    Without it, this rank computes all the rows it needs, from the lists that its view of the graph shows.
    """

    draw: HostDraw
    connect: Connect | None
    describe_sources: bool = True  # whether blocks need the ids and degrees of all sources
    visited: int = 0  # if not 0, a list is that many nodes which random walks visit most

    def number(self, known: np.ndarray, mentioned: np.ndarray | Tensor) -> Sources:
        """Give rows to the `known` nodes, in their order, and then to the `mentioned` ones."""
        part, ranks, device = self.draw.part, self.draw.part.world.size, self.draw.device
        nodes, labels = self.draw.relabel(known, mentioned)
        if self.connect is None or ranks == 1:
            return Sources(nodes, nodes[:0], upload(labels, device), None)
        # Sorting small integers stably is a radix sort, so the plan takes linear time.
        owners = np.where(part.owns(nodes), 0, np.searchsorted(part.bounds, nodes, "right"))
        order = np.argsort(owners.astype(np.min_scalar_type(ranks)), kind="stable")
        counts = np.bincount(owners, minlength=ranks + 1)
        owned, ghosts = np.split(nodes[order], counts[:1])
        local, exchange = self.connect(owned, ghosts, counts[1:])
        rows = np.empty(len(nodes), np.int32)
        rows[order] = np.concatenate([np.arange(len(owned)), len(local) + np.arange(len(ghosts))])
        labels = rows[labels] if isinstance(labels, np.ndarray) else upload(rows, device)[labels]
        return Sources(local, ghosts, upload(labels, device), exchange)

    def hop(
        self, nodes: np.ndarray, fanout: int = -1, key: int = 0, hidden: HiddenEdges = NOTHING_HIDDEN
    ) -> tuple[Block, Sources]:
        """The block whose destinations are `nodes`."""
        part, device = self.draw.part, self.draw.device
        read_heads = part.heads if self.connect is None else part.full_heads
        heads, lost = read_heads(nodes), hidden.counts(nodes)
        weights: np.ndarray | None
        if self.visited:
            drawn, weights = most_visited(part, read_heads, nodes, heads[:, ORIGINAL], self.visited, key, hidden)
        else:
            drawn = self.draw.draw(nodes, heads, lost, hidden, fanout, key)
            weights = part.weights(drawn.positions)
        sources = self.number(nodes, drawn.neighbours)
        if self.describe_sources:
            others = np.concatenate([sources.local[len(nodes) :], sources.ghosts])
            heads, lost = np.concatenate([heads, read_heads(others)]), np.concatenate([lost, hidden.counts(others)])
        count = len(sources.local) + len(sources.ghosts)
        lists = Adjacency(upload(drawn.indptr, device), sources.labels, count, len(sources.ghosts))
        if sources.exchange is not None and device.type != "cpu":
            _ = lists.interior_and_boundary  # now, since it waits for the device, which a step must not
        ids, degrees = heads[:, ORIGINAL].astype(np.int32), (heads[:, DEGREE] - lost).astype(np.float32)
        features = part.edge_features(drawn.positions)
        edge_features = None if features is None else upload(features, device)
        block = Block(lists, upload(ids, device), upload(degrees, device), sources.exchange, edge_features, key)
        if weights is not None and part.directed:
            block.sides = tuple(_side(block, column) for column in upload(weights, device).T)
        elif weights is not None:
            block.weights = lists.relative(upload(weights, device))
        return block, sources


def _side(block: Block, weights: Tensor) -> Side:
    entries = weights.nonzero()[:, 0]
    lists, features = block.adjacency.only(entries), block.edge_features
    return Side(lists, lists.relative(weights[entries, None]), None if features is None else features[entries])
