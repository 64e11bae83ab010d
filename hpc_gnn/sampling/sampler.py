"""From the nodes that a batch names to the blocks and inputs that embed them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from torch import Tensor

from hpc_gnn.comm.staging import upload
from hpc_gnn.kernels.block import Block
from hpc_gnn.kernels.hashing import derive_key
from hpc_gnn.kernels.rows import Rows
from hpc_gnn.sampling.cover import SummingHops
from hpc_gnn.sampling.draw import NO_NODES, NOTHING_HIDDEN, HiddenEdges
from hpc_gnn.sampling.hops import Hops, Picks, Sources

Inputs = Rows | Callable[[], Tensor]  # learned rows are read only when the step begins


@dataclass
class Sample:
    blocks: list[Block]  # from the input layer on
    inputs: Inputs  # of the first block's local sources
    picks: Picks  # from the last block's destinations
    items: slice  # of the batch

    def rows(self) -> Rows:
        return self.inputs() if callable(self.inputs) else self.inputs


@dataclass
class Sampler:
    ends: Hops  # says who embeds the mentioned nodes
    hops: Sequence[Hops]  # outwards from them, as are the fanouts
    fanouts: Sequence[int]
    seed: int
    edge_budget: int
    inputs: Callable[[np.ndarray], Inputs]

    def samples(
        self, mentions: np.ndarray, step: int, hidden: HiddenEdges = NOTHING_HIDDEN, shared: np.ndarray = NO_NODES
    ) -> list[Sample]:
        """For [nodes per item, items]: one sample, or with an edge budget as many as keep each within it.

        A node draws the same neighbours in any sample, so the pieces' gradients add up to the whole batch's. An item
        that exceeds the budget alone gets a sample of its own. Each sample also mentions the `shared` nodes,
        whose edges come on top of the budget. With a budget, this is collective.
        """
        draw, samples, waiting = self.ends.draw, [], [slice(0, mentions.shape[1])]
        fixed = _edges(self._outwards(shared, step, hidden)[0]) if self.edge_budget and len(shared) else 0
        while waiting:
            items = waiting.pop()
            blocks, seeds, sources = self._outwards(np.concatenate([mentions[:, items].ravel(), shared]), step, hidden)
            count = items.stop - items.start
            if (pieces := self._pieces(_edges(blocks) - fixed, count)) > 1:
                bounds = [items.start + count * piece // pieces for piece in range(pieces + 1)]
                waiting += [slice(*pair) for pair in pairwise(bounds)]
            else:
                with draw.part.world.ledger.timing("fetching"):
                    inputs = self.inputs(sources.local)
                samples.append(Sample(blocks[::-1], inputs, Picks(seeds.labels, seeds.exchange), items))
        return samples

    def _outwards(self, mentioned: np.ndarray, step: int, hidden: HiddenEdges) -> tuple[list[Block], Sources, Sources]:
        """The blocks, the mentioned nodes and the outermost block's sources."""
        seeds = sources = self.ends.number(NO_NODES, mentioned)
        blocks = []
        for distance, (hops, fanout) in enumerate(zip(self.hops, self.fanouts, strict=True)):
            block, sources = hops.hop(sources.local, fanout, _key(self.seed, step, distance), hidden)
            blocks.append(block)
        return blocks, seeds, sources

    def _pieces(self, edges: int, items: int) -> int:
        """All ranks cut alike, since their layers may exchange rows."""
        if not self.edge_budget:
            return 1
        most_edges, most_items = map(max, zip(*self.ends.draw.part.world.prefetch.gather_all((edges, items))))
        return min(-(-most_edges // self.edge_budget), most_items)


class WholePart:
    """Takes the place of a `Sampler` where every layer computes all the rank's nodes. Creation is collective."""

    def __init__(self, hops: Hops | SummingHops, layers: int, seed: int, inputs: Inputs) -> None:
        self._draw, self._seed, part = hops.draw, seed, hops.draw.part
        block, sources = hops.hop(np.arange(part.low, part.high, dtype=np.int32))
        self.blocks, self.ghosts, self._inputs = [block] * layers, sources.ghosts, inputs

    def samples(self, mentions: np.ndarray, step: int) -> list[Sample]:
        """The mentioned nodes are this rank's."""
        keys = [_key(self._seed, step, distance) for distance in range(len(self.blocks))]
        blocks = [replace(block, key=key) for block, key in zip(self.blocks, reversed(keys))]
        picks = Picks(upload(mentions.ravel() - self._draw.part.low, self._draw.device))
        return [Sample(blocks, self._inputs, picks, slice(None))]


def _edges(blocks: list[Block]) -> int:
    return sum(len(block.adjacency.indices) for block in blocks)


def _key(seed: int, step: int, distance: int) -> int:
    return derive_key(seed, "neighbours", step, distance)
