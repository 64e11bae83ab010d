"""Scoring pairs where their sources' embeddings lie."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from hpc_gnn.comm.part import Part
from hpc_gnn.kernels.rows import DenseRows
from hpc_gnn.sampling.draw import NO_NODES, HostDraw
from hpc_gnn.sampling.hops import Hops, to_owners
from hpc_gnn.sampling.sampler import Picks

CHUNK_PAIRS = 1 << 14
NO_PAIRS = np.empty((0, 2), np.int32)


class PairScorer:
    """Deals out rank 0's [pairs, 2] original ids; the other ranks pass `NO_PAIRS`. All methods are collective."""

    def __init__(self, part: Part, pairs: np.ndarray) -> None:
        self._part, world = part, part.world
        pairs = part.renumber(pairs)
        self._order = np.argsort(pairs[:, 0])
        pairs = pairs[self._order]
        self._pairs, _ = world.swap(pairs, np.diff(np.searchsorted(pairs[:, 0], part.bounds)), "structure")
        self._chunks = max(1, *world.gather_all(-(-len(self._pairs) // CHUNK_PAIRS)))

    @torch.no_grad()
    def score(self, embeddings: Tensor, decoder: Callable[[Tensor, Tensor], Tensor]) -> np.ndarray:
        """On rank 0, the logits in the order given; elsewhere nothing."""
        part, pieces = self._part, []
        draw = HostDraw(part, embeddings.device)
        hops = Hops(draw, to_owners(draw, part.world))
        for chunk in np.array_split(self._pairs, self._chunks):
            ends = hops.number(NO_NODES, chunk.T.ravel())
            local = DenseRows(embeddings, torch.from_numpy(ends.local - part.low).to(embeddings.device))
            rows = Picks(ends.labels, ends.exchange).of(local)
            pieces.append(decoder(rows[: len(chunk)], rows[len(chunk) :]).cpu().numpy())
        scores = np.empty(len(self._order), np.float32)
        scores[self._order] = part.world.to_root(np.concatenate(pieces), "activations")
        return scores
