"""Inner products of pairs of rows, with their gradients. No row is copied per pair."""

from typing import Any

import torch
from torch import Tensor

from hpc_gnn.kernels.aggregate import sum_lists
from hpc_gnn.kernels.block import Adjacency
from hpc_gnn.kernels.cpu.dots import row_dots
from hpc_gnn.kernels.rows import DenseRows
from hpc_gnn.kernels.tuning import on_cpu


def split_dots(left: DenseRows, right: DenseRows, split: int) -> Tensor:
    """[pairs, 2]: over the columns before `split`, and over the rest."""
    if on_cpu(left.table):
        return _Dots.apply(left.table.contiguous(), left.index, right.table.contiguous(), right.index, split)
    return torch.stack([part.sum(1) for part in (left.to_dense() * right.to_dense()).tensor_split([split], 1)], 1)


class _Dots(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, left: Tensor, lefts: Tensor, right: Tensor, rights: Tensor, split: int) -> Tensor:
        ctx.save_for_backward(left, lefts, right, rights)
        ctx.split, out = split, left.new_empty(len(lefts), 2)
        row_dots(left, lefts, right, rights, split, out)
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        left, lefts, right, rights = ctx.saved_tensors

        def of(table: Tensor, index: Tensor, others: DenseRows) -> Tensor:
            pairs, out = (
                Adjacency(torch.arange(len(index) + 1), index, len(table)).transposed[0],
                torch.empty_like(table),
            )
            for part, columns in enumerate((slice(ctx.split), slice(ctx.split, None))):
                rows = DenseRows(others.table[:, columns], others.index)
                sum_lists(pairs, rows, out[:, columns], weights=grad[:, part, None].index_select(0, pairs.indices))
            return out

        by_left = of(left, lefts, DenseRows(right, rights)) if ctx.needs_input_grad[0] else None
        return by_left, None, of(right, rights, DenseRows(left, lefts)), None, None
