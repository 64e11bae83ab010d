"""ReLU and dropout. Masks come from the nodes' original ids, so all ranks drop the same entries."""

import math
from typing import Any

import torch
from torch import Tensor

from hpc_gnn.kernels import primitives
from hpc_gnn.kernels.hashing import NO_DROPOUT, Dropout
from hpc_gnn.kernels.rows import Rows, SparseRows


def activate_(x: Tensor, ids: Tensor | None = None, dropout: Dropout = NO_DROPOUT) -> Tensor:
    """ReLU and dropout in place. It allocates nothing: the backward pass overwrites the result, which is then spent."""
    return _Activate.apply(x, ids, dropout)


def drop_inputs(x: Rows, ids: Tensor, dropout: Dropout) -> Rows:
    """Dropout on features, which need no gradient."""
    if not dropout.threshold:
        return x
    if isinstance(x, SparseRows):
        return primitives.drop_entries(x, ids, dropout)
    return primitives.activate(
        primitives.copy_rows(x, torch.empty(x.shape, device=ids.device)), -math.inf, ids, dropout
    )


class _Activate(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, ids: Tensor, dropout: Dropout) -> Tensor:
        ctx.mark_dirty(x)
        ctx.scale = dropout.scale
        ctx.save_for_backward(primitives.activate(x, 0.0, ids, dropout) if dropout.threshold else x.relu_())
        return x

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        out = ctx.saved_tensors[0].detach()
        primitives.activation_gradient(out, grad.contiguous(), ctx.scale)
        torch.autograd.graph.increment_version(out)
        return out, None, None
