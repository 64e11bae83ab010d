"""Embeddings that wait for other ranks only so long."""

import numpy as np
import torch
from torch import Tensor

from hpc_gnn.comm.deadline import DeadlineExchange
from hpc_gnn.comm.staging import upload
from hpc_gnn.kernels.aggregate import sum_lists
from hpc_gnn.kernels.rows import Rows
from hpc_gnn.models.encoder import Encoder
from hpc_gnn.sampling.hops import Hops
from hpc_gnn.sampling.learned import LearnedRows


class HurriedEmbedder:
    """Takes the place of an `Embedder`, on shards with a one-hop halo. All methods are collective.

    A rank also computes its halo's rows, from their features and their edges into its part. An owner's row replaces
    that copy if it arrives within `seconds`. `affected` says which of the rank's nodes rest on any such copy.
    """

    def __init__(self, hops: Hops, encoder: Encoder, learned: LearnedRows | None, seconds: float) -> None:
        draw, part = hops.draw, hops.draw.part
        self._draw, self._encoder, self._learned = draw, encoder, learned
        self._nodes = np.concatenate([np.arange(part.low, part.high, dtype=np.int32), part.halo])
        self._block, _ = hops.hop(self._nodes)
        self._exchange = DeadlineExchange(part, seconds)
        self.affected = torch.zeros(len(part), 1, device=draw.device)

    def pieces(self) -> list[Tensor]:
        return [self.embed()]

    @torch.no_grad()
    def embed(self, layers: int | None = None) -> Tensor:
        block, owned, device = self._block, len(self._draw.part), self._draw.device
        stack, marks = self._encoder.stack[:layers], torch.zeros(len(self._nodes), 1, device=device)
        x: Rows = self._draw.inputs(self._nodes) if self._learned is None else self._learned.plan(self._nodes)()
        for depth, layer in enumerate(stack):
            x = out = self._encoder.finish(depth, block, x, layer(block, x))
            marks = sum_lists(block.adjacency, marks, torch.empty_like(marks), base=marks).clamp_(max=1)
            if depth < len(stack) - 1:
                marks[owned:] = 1
                rows = torch.cat([out, marks], dim=1).cpu().numpy()
                self._exchange.swap(rows[:owned], rows[owned:])
                x, marks = (piece.contiguous() for piece in upload(rows, device).split([out.shape[1], 1], dim=1))
        self._exchange.settle()
        self.affected = marks[:owned]
        return out[:owned]
