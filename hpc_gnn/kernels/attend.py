"""Attention over neighbours, with its gradients. It stores a weight per edge and head, and no row per edge."""

from typing import Any

import torch
from torch import Tensor

from hpc_gnn.kernels import primitives
from hpc_gnn.kernels.aggregate import overlapped, start_exchange, sum_lists
from hpc_gnn.kernels.block import Block
from hpc_gnn.kernels.hashing import Dropout
from hpc_gnn.kernels.linear import as_tensor, column_sums
from hpc_gnn.kernels.rows import DenseRows


def attend(block: Block, x: Tensor | DenseRows, heads: int, bias: Tensor, dropout: Dropout) -> Tensor:
    """GAT's sum over each destination and its neighbours.

    A row of `x` is [values, as wide as `bias` | a key per head | a query per head | any padding].
    """
    return _Attend.apply(block, as_tensor(start_exchange(block, x)), None, None, heads, bias, dropout)


def attend_jointly(
    block: Block, x: Tensor | DenseRows, queries: Tensor, vector: Tensor, bias: Tensor, dropout: Dropout
) -> Tensor:
    """GATv2's sum: `x` holds keys that are also the values, and `vector` is [heads, width per head]."""
    table = as_tensor(start_exchange(block, x))
    return _Attend.apply(block, table, queries, vector.flatten(), len(vector), bias, dropout)


def _keys_and_queries(
    table: Tensor, queries: Tensor | None, width: int, heads: int, count: int
) -> tuple[Tensor, Tensor]:
    if queries is not None:
        return table, queries
    return table[:, width : width + heads].contiguous(), table[:count, width + heads : width + 2 * heads].contiguous()


def _kept(weights: Tensor, dropout: Dropout) -> Tensor:
    return weights.clamp(min=0).mul_(dropout.scale) if dropout.threshold else weights


class _Attend(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, block: Block, table: Tensor, queries: Tensor | None, vector: Tensor | None, heads: int, bias: Tensor,
        dropout: Dropout,
    ) -> Tensor:  # fmt: skip
        lists, width = block.adjacency.with_loops, len(bias)
        weights, out = bias.new_empty(len(lists.indices), heads), table.new_empty(lists.destinations, width)

        def launch(rows: Tensor | None) -> None:
            scores = _keys_and_queries(table, queries, width, heads, len(out))
            primitives.attention_weights(
                lists.indptr, lists.indices, *scores, vector, block.ids, dropout, rows, weights
            )
            sum_lists(lists, table[:, :width], out, weights=_kept(weights, dropout), bias=bias, rows=rows)

        overlapped(block, launch)
        ctx.lists, ctx.dropout = lists, dropout
        ctx.save_for_backward(table, queries, vector, weights)
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        table, given_queries, vector, weights = ctx.saved_tensors
        grad, lists, (turned, edges) = grad.contiguous(), ctx.lists, ctx.lists.transposed
        (count, width), heads = grad.shape, weights.shape[1]
        keys, queries = _keys_and_queries(table, given_queries, width, heads, count)
        logits = primitives.attention_gradient(lists.indptr, lists.indices, table, grad, weights, ctx.dropout)
        by_query = primitives.slope_sums(lists.indptr, lists.indices, queries, keys, logits)
        by_key = primitives.slope_sums(turned.indptr, turned.indices, keys, queries, logits.index_select(0, edges))
        out, weights = torch.empty_like(table), _kept(weights, ctx.dropout).index_select(0, edges)
        if vector is None:
            sum_lists(turned, grad, out[:, :width], weights=weights)
            out[:, width:] = 0
            out[:, width : width + heads], out[:count, width + heads : width + 2 * heads] = by_key, by_query
            return None, out, None, None, None, column_sums(grad), None
        # leaky_relu(u) = slope(u) u, so the vector's gradient follows from the same two sums.
        by_vector = (by_key * keys).sum(0) + (by_query * queries).sum(0)
        sum_lists(turned, grad, out, weights=weights, base=by_key.mul_(vector))
        return None, out, by_query.mul_(vector), by_vector, None, column_sums(grad), None
