"""Sums over neighbours, fused with the gather, with their gradients."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from hpc_gnn.kernels import primitives
from hpc_gnn.kernels.block import Adjacency, Block
from hpc_gnn.kernels.linear import column_sums
from hpc_gnn.kernels.primitives import Scales
from hpc_gnn.kernels.rows import DenseRows, table_and_lookup


def aggregate(
    block: Block, x: Tensor | DenseRows, scales: Scales, *, base: Tensor | None = None, bias: Tensor | None = None
) -> Tensor:
    """The scaled sum of each destination's neighbours, plus `base` and `bias`. `x` holds the local sources' rows."""
    return _Sum.apply(block, *table_and_lookup(start_exchange(block, x, scales.source)), scales, False, base, bias)


def aggregate_beside(block: Block, x: Tensor | DenseRows, scales: Scales) -> Tensor:
    """[a destination's own row | the scaled sum of its neighbours], ready for one product."""
    return _Sum.apply(block, *table_and_lookup(start_exchange(block, x, scales.source)), scales, True, None, None)


def aggregate_max(block: Block, x: Tensor | DenseRows) -> Tensor:
    """Each column's maximum over a destination's neighbours, or 0 without any."""
    return _Max.apply(block, *table_and_lookup(start_exchange(block, x)))


def start_exchange(block: Block, x: Tensor | DenseRows, factors: Tensor | None = None) -> Tensor | DenseRows:
    x = x.contiguous() if isinstance(x, Tensor) else x
    return x if block.exchange is None else block.exchange.start(x, factors)


def all_sources(block: Block, x: Tensor | DenseRows) -> Tensor | DenseRows:
    """The rows of all sources, ghosts included, for a layer that cannot work while they travel."""
    x = start_exchange(block, x)
    if block.exchange is not None:
        block.exchange.finish()
    return x


def overlapped(block: Block, launch: Callable[[Tensor | None], object]) -> None:
    """Run `launch(rows)` for all destinations: first those that need no ghost, while the ghosts' rows travel."""
    if block.exchange is None:
        launch(None)
        return
    interior, boundary = block.adjacency.interior_and_boundary
    if len(interior):
        launch(interior)
    block.exchange.finish()
    if len(boundary):
        launch(boundary)


def sum_lists(lists: Adjacency, x: Tensor | DenseRows, out: Tensor, **terms: Any) -> Tensor:
    return primitives.gather_sum(lists.indptr[:-1], lists.indptr[1:], lists.indices, x, out, **terms)


class _Sum(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, block: Block, table: Tensor, lookup: Tensor | None, scales: Scales, beside: bool,
        base: Tensor | None, bias: Tensor | None,
    ) -> Tensor:  # fmt: skip
        assert lookup is None or not table.requires_grad, "rows of a table are inputs, and get no gradient"
        ctx.lists, ctx.weights, ctx.scales, ctx.beside = block.adjacency, block.weights, scales, beside
        x = table if lookup is None else DenseRows(table, lookup)
        count, width = block.adjacency.destinations, table.shape[1]
        out = table.new_empty(count, 2 * width if beside else width)
        if beside:
            primitives.copy_rows(x[:count], out[:, :width])
        terms = {"weights": block.weights, "scales": scales, "base": base, "bias": bias}
        overlapped(block, lambda rows: sum_lists(block.adjacency, x, out[:, -width:], rows=rows, **terms))
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        grad = grad.contiguous()
        own, summed = grad.chunk(2, dim=1) if ctx.beside else (None, grad)
        table = None
        if ctx.needs_input_grad[1]:
            table = grad.new_empty(ctx.lists.sources, summed.shape[1])
            turned, entries = ctx.lists.transposed
            weights = None if ctx.weights is None else ctx.weights[entries]
            sum_lists(turned, summed, table, weights=weights, scales=ctx.scales.transposed(), base=own)
        base, bias = ctx.needs_input_grad[5:]
        return None, table, None, None, None, grad if base else None, column_sums(grad) if bias else None


class _Max(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, block: Block, table: Tensor, lookup: Tensor | None) -> Tensor:
        ctx.lists = lists = block.adjacency
        x = table if lookup is None else DenseRows(table, lookup)
        out = table.new_empty(lists.destinations, table.shape[1])
        winners = torch.empty_like(out, dtype=torch.int32)
        overlapped(block, lambda rows: primitives.gather_max(lists.indptr, lists.indices, x, rows, out, winners))
        ctx.save_for_backward(winners)
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        turned = ctx.lists.transposed[0]
        return None, primitives.max_gradient(turned.indptr, turned.indices, grad.contiguous(), *ctx.saved_tensors), None
