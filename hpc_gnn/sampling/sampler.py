"""From the nodes that a batch names to the blocks and inputs that embed them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from hpc_gnn.kernels.block import Block, Exchange
from hpc_gnn.kernels.hashing import derive_key
from hpc_gnn.kernels.linear import as_tensor
from hpc_gnn.kernels.rows import DenseRows, Rows
from hpc_gnn.sampling.draw import NO_NODES, NOTHING_HIDDEN, HiddenEdges
from hpc_gnn.sampling.hops import Hops


@dataclass
class Picks:
    """Finds the rows of mentioned nodes, which may repeat and may live on other ranks."""

    labels: Tensor
    exchange: Exchange | None = None

    def of(self, local: Tensor | DenseRows) -> Tensor:
        """A row per mention, given the local nodes' rows. Collective if there is an exchange."""
        if self.exchange is not None:
            local = self.exchange.start(local)
            self.exchange.finish()
        return as_tensor(local[self.labels]) if isinstance(local, DenseRows) else local.index_select(0, self.labels)


@dataclass
class Sample:
    blocks: list[Block]  # from the input layer on
    inputs: Rows  # of the first block's local sources
    picks: Picks  # from the last block's destinations


@dataclass
class Sampler:
    ends: Hops  # says who embeds the mentioned nodes
    hops: Sequence[Hops]  # outwards from them, as are the fanouts
    fanouts: Sequence[int]
    seed: int
    device: torch.device

    def sample(self, mentioned: np.ndarray, step: int, hidden: HiddenEdges = NOTHING_HIDDEN) -> Sample:
        seeds = sources = self.ends.number(NO_NODES, mentioned)
        blocks = []
        for distance, (hops, fanout) in enumerate(zip(self.hops, self.fanouts, strict=True)):
            block, sources = hops.hop(sources.local, fanout, _key(self.seed, step, distance), hidden)
            blocks.append(block.to(self.device))
        picks = Picks(torch.from_numpy(seeds.labels).to(self.device), seeds.exchange)
        return Sample(blocks[::-1], self.ends.part.features.fetch(sources.local).to(self.device), picks)


class WholePart:
    """Takes the place of a `Sampler` where every layer computes all the rank's nodes. Creation is collective."""

    def __init__(self, hops: Hops, layers: int, seed: int, device: torch.device) -> None:
        self._part, self._seed, self._device = hops.part, seed, device
        block, sources = hops.hop(np.arange(hops.part.low, hops.part.high, dtype=np.int32))
        self.blocks, self.ghosts = [block.to(device)] * layers, sources.ghosts
        self._inputs = hops.part.features.owned().to(device)

    def sample(self, mentioned: np.ndarray, step: int) -> Sample:
        """`mentioned` are nodes of this rank."""
        keys = [_key(self._seed, step, distance) for distance in range(len(self.blocks))]
        blocks = [replace(block, key=key) for block, key in zip(self.blocks, reversed(keys))]
        return Sample(blocks, self._inputs, Picks(torch.from_numpy(mentioned - self._part.low).to(self._device)))


def _key(seed: int, step: int, distance: int) -> int:
    return derive_key(seed, "neighbours", step, distance)
