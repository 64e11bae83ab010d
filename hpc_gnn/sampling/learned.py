"""Inputs for a graph without features: a learned row for each node, which stays with its owner."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from hpc_gnn.comm.staging import upload
from hpc_gnn.config import Options
from hpc_gnn.kernels.hashing import derive_key, uniform_rows
from hpc_gnn.kernels.rows import DenseRows
from hpc_gnn.sampling.draw import NO_NODES, HostDraw
from hpc_gnn.sampling.hops import Hops, Picks, to_owners


class LearnedRows:
    """A step borrows rows as it does ghosts, and their gradients go back to the owners.

    The optimiser is Adagrad with one sum per row, as in PyTorch-BigGraph: it touches only the step's rows, and its
    state is a single number per node.
    """

    def __init__(self, draw: HostDraw, options: Options) -> None:
        self._part, self._lr, width = draw.part, options.embedding_lr, options.embedding_width
        self._hops = Hops(draw, to_owners(draw, draw.part.world.prefetch))
        ids = self._part.original.astype(np.int64)
        self.values = upload(
            uniform_rows(derive_key(options.seed, "rows"), ids, width, (3 / width) ** 0.5), draw.device
        )
        self.squares = self.values.new_zeros(len(ids), 1)
        self._lent: list[tuple[Tensor, Tensor]] = []

    def own(self, nodes: np.ndarray) -> DenseRows:
        return DenseRows(self.values, upload(nodes - self._part.low, self.values.device))

    def plan(self, nodes: np.ndarray) -> Callable[[], Tensor]:
        """Collective, and so is calling the result, which gives the rows as they are by then."""
        sources = self._hops.number(NO_NODES, nodes)
        places, picks = self.own(sources.local).index.long(), Picks(sources.labels, sources.exchange)

        def rows() -> Tensor:
            local = self.values.index_select(0, places).requires_grad_(torch.is_grad_enabled())
            if local.requires_grad:
                self._lent.append((places, local))
            return local if picks.exchange is None else picks.of(local)

        return rows

    @torch.no_grad()
    def step(self, loss_scale: Tensor | None) -> None:
        """After a step's backward passes."""
        lent, self._lent = [(places, rows.grad) for places, rows in self._lent if rows.grad is not None], []
        if not lent:
            return
        places, grad = lent[0]
        if len(lent) > 1:  # the pieces of a batch may share nodes
            places, mentions = torch.cat([places for places, _ in lent]).unique(return_inverse=True)
            grad = grad.new_zeros(len(places), grad.shape[1]).index_add_(0, mentions, torch.cat([g for _, g in lent]))
        if loss_scale is not None:
            grad = grad.div_(loss_scale).nan_to_num_(0, 0, 0)
        squares = self.squares.index_select(0, places).add_(
            torch.linalg.vector_norm(grad, dim=1, keepdim=True).square_()
        )
        self.squares.index_copy_(0, places, squares)
        self.values.index_add_(0, places, grad.mul_(-self._lr / squares.sqrt().add_(1e-10)))
