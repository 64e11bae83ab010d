"""From the nodes that a batch names to the blocks and inputs that embed them."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from hpc_gnn.comm.ghosts import GhostExchange
from hpc_gnn.kernels.block import Block
from hpc_gnn.kernels.hashing import derive_key
from hpc_gnn.kernels.rows import DenseRows, Rows
from hpc_gnn.sampling.draw import NO_NODES, NOTHING_HIDDEN, HiddenEdges
from hpc_gnn.sampling.hops import Hops


@dataclass
class Picks:
    """Finds the rows of mentioned nodes, which may repeat and may live on other ranks."""

    labels: Tensor
    exchange: GhostExchange | None

    def of(self, local: Tensor | DenseRows) -> Tensor:
        """A row per mention, given the local nodes' rows. Collective if there is an exchange."""
        if self.exchange is not None:
            local = self.exchange.start(local)
            self.exchange.finish()
        if isinstance(local, DenseRows):
            return local[self.labels.to(local.table.device)].to_dense()
        return local.index_select(0, self.labels.to(local.device))


@dataclass
class Sample:
    blocks: list[Block]  # from the input layer on
    inputs: Rows  # of the first block's local sources
    picks: Picks  # from the last block's destinations


@dataclass
class Sampler:
    hops: Hops
    fanouts: tuple[int, ...]  # outwards from the seeds
    seed: int
    device: torch.device

    def sample(self, mentioned: np.ndarray, step: int, hidden: HiddenEdges = NOTHING_HIDDEN) -> Sample:
        seeds = self.hops.number(NO_NODES, mentioned)
        nodes, blocks = seeds.local, []
        for hop, fanout in enumerate(self.fanouts):
            block, nodes = self.hops.hop(nodes, fanout, derive_key(self.seed, "neighbours", step, hop), hidden)
            blocks.append(block.to(self.device))
        picks = Picks(torch.from_numpy(seeds.labels).to(self.device), seeds.exchange)
        return Sample(blocks[::-1], self.hops.part.features.fetch(nodes).to(self.device), picks)
