"""Projections of dense and sparse rows, with their gradients."""

from typing import Any

import torch
from torch import Tensor

from hpc_gnn.kernels import primitives, products
from hpc_gnn.kernels.rows import DenseRows, Rows, SparseRows
from hpc_gnn.kernels.tuning import state


def linear(x: Rows, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """x @ weight + bias, with `weight` [inputs, outputs]."""
    if isinstance(x, SparseRows):
        return _SparseLinear.apply(x, weight, bias)
    return _Linear.apply(as_tensor(x), weight, bias)


def as_tensor(x: Tensor | DenseRows) -> Tensor:
    return x.contiguous() if isinstance(x, Tensor) else primitives.copy_rows(x, x.table.new_empty(x.shape))


def column_sums(grad: Tensor) -> Tensor:
    return grad.sum(0, dtype=torch.float32)


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.dtype = state.product_dtype
        x = x.to(products.activation_dtype(x, ctx.dtype))
        ctx.save_for_backward(x, weight)
        return products.product(x, weight, bias, ctx.dtype)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        x, weight = ctx.saved_tensors
        bias = column_sums(grad) if ctx.needs_input_grad[2] else None
        grad = grad.to(x.dtype).contiguous()
        return (
            products.product(grad, weight, None, ctx.dtype, turn=True) if ctx.needs_input_grad[0] else None,
            products.inner(x, grad, ctx.dtype),
            bias,
        )


class _SparseLinear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: SparseRows, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.x = x
        out = weight.new_empty(len(x), weight.shape[1], dtype=products.activation_dtype(weight, state.product_dtype))
        return primitives.gather_sum(x.starts, x.ends, x.columns, weight, out, weights=x.values[:, None], bias=bias)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        grad = grad.contiguous()
        return None, primitives.scatter_sum(ctx.x, grad), column_sums(grad) if ctx.needs_input_grad[2] else None
