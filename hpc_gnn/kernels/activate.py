"""ReLU and dropout. Masks come from the nodes' original ids, so all ranks drop the same entries."""

import math
from typing import Any, NamedTuple

import torch
from torch import Tensor

from hpc_gnn.kernels import primitives
from hpc_gnn.kernels.cpu import narrow
from hpc_gnn.kernels.hashing import NO_DROPOUT, Dropout
from hpc_gnn.kernels.linear import linear
from hpc_gnn.kernels.rows import Rows, SparseRows
from hpc_gnn.kernels.tuning import on_cpu


def activate_(x: Tensor, ids: Tensor | None = None, dropout: Dropout = NO_DROPOUT) -> Tensor:
    """ReLU and dropout in place. It allocates nothing: the backward pass overwrites the result, which is then spent."""
    return _Activate.apply(x, ids, dropout)


class Unactivated(NamedTuple):
    """Stands for `activate_(x, ids, dropout)`, for a reader that takes it once and so can fuse it with its own work."""

    x: Tensor
    ids: Tensor
    dropout: Dropout

    def linear(self, weight: Tensor, bias: Tensor | None) -> Tensor:
        if on_cpu(self.x) and bias is None and weight.shape[1] <= narrow.MOST_COLUMNS:
            return _ActivatedLinear.apply(*self, weight)
        return linear(activate_(*self), weight, bias)


def drop_inputs(x: Rows, ids: Tensor, dropout: Dropout) -> Any:
    """Dropout without an activation."""
    if not dropout.threshold:
        return x
    if isinstance(x, Tensor) and x.requires_grad:
        return x * primitives.activate(torch.ones_like(x), 0.0, ids, dropout)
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


class _ActivatedLinear(torch.autograd.Function):
    """One pass over `x` in each direction. Its gradient takes over its memory."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, ids: Tensor, dropout: Dropout, weight: Tensor) -> Tensor:
        if dropout.threshold:
            primitives.activate(x, 0.0, ids, dropout)
        ctx.scale, turned, out = dropout.scale, weight.T.contiguous(), x.new_empty(len(x), weight.shape[1])
        narrow.relu_product(x, turned, out)
        ctx.save_for_backward(x, turned)
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        x, turned = (saved.detach() for saved in ctx.saved_tensors)
        partial = turned.new_zeros(narrow.GROUPS, *turned.shape)
        narrow.relu_product_gradient(x, turned, grad.contiguous(), ctx.scale, partial.flatten(0, 1))
        torch.autograd.graph.increment_version(x)
        return x, None, None, partial.sum(0).T
