"""The sparse operations that layers are built from, without gradients.

Each has a numba kernel in `cpu` and a Triton kernel in `gpu`, which take the same arguments. Where there is a `rows`
argument, only those rows of the result are written.
"""

import importlib
from typing import Any, NamedTuple

import torch
from torch import Tensor

from hpc_gnn.kernels.hashing import Dropout
from hpc_gnn.kernels.rows import DenseRows, SparseRows, table_and_lookup
from hpc_gnn.kernels.tuning import on_cpu


class Scales(NamedTuple):
    """Factors of a sum over neighbours. An absent `source` or `row` is 1, an absent `own` is 0."""

    source: Tensor | None = None  # for each source's row
    row: Tensor | None = None  # for each destination's sum
    own: Tensor | None = None  # for the destination's own row, which is added to the sum

    def transposed(self) -> Scales:
        return Scales(self.row, self.source, self.own)


UNSCALED = Scales()


def _kernels(tensor: Tensor) -> Any:
    return importlib.import_module("hpc_gnn.kernels.cpu" if on_cpu(tensor) else "hpc_gnn.kernels.gpu")


def gather_sum(
    starts: Tensor, ends: Tensor, indices: Tensor, x: Tensor | DenseRows, out: Tensor, *,
    weights: Tensor | None = None, scales: Scales = UNSCALED, base: Tensor | None = None, bias: Tensor | None = None,
    rows: Tensor | None = None,
) -> Tensor:  # fmt: skip
    """out[i] = row[i] * sum(weights[e] * source[j] * x[j]) + own[i] * x[i] + base[i] + bias

    The sum runs over e from starts[i] to ends[i], with j = indices[e]. `weights` is [entries, heads], each head for an
    equal share of the columns. `own` and `base` may end before `out` does.
    """
    bias = None if bias is None else bias[None]
    _kernels(out).gather_sum(starts, ends, indices, weights, *table_and_lookup(x), *scales, base, bias, rows, out)
    return out


def copy_rows(x: Tensor | DenseRows, out: Tensor) -> Tensor:
    if isinstance(x, Tensor):
        return out.copy_(x)
    if not on_cpu(out):
        return out.copy_(x.to_dense())
    places = torch.arange(len(x) + 1, device=out.device)
    return gather_sum(places[:-1], places[1:], x.index, x.table, out)


def scatter_sum(x: SparseRows, table: Tensor) -> Tensor:
    """x.T @ table"""
    out = x.values.new_empty(x.width, table.shape[1])
    _kernels(out).scatter_sum(x.starts, x.ends, x.columns, x.values, table, out)
    return out


def transpose(indptr: Tensor, indices: Tensor, columns: int) -> tuple[Tensor, Tensor, Tensor]:
    """The transposed CSR's `indptr` and `indices`, and for each of its entries the position it came from."""
    starts, rows, edges = map(torch.as_tensor, _kernels(indptr).transpose(indptr, indices, columns))
    return starts, rows, edges


def gather_max(
    indptr: Tensor, indices: Tensor, x: Tensor | DenseRows, rows: Tensor | None, out: Tensor, winners: Tensor
) -> None:
    """Each column's maximum over a list, and the first source that has it; 0 and -1 for an empty list."""
    _kernels(out).gather_max(indptr, indices, *table_and_lookup(x), rows, out, winners)


def max_gradient(indptr: Tensor, indices: Tensor, grad: Tensor, winners: Tensor) -> Tensor:
    """For the transposed lists: each source's sum of `grad` where it won."""
    out = grad.new_empty(len(indptr) - 1, grad.shape[1])
    _kernels(out).max_gradient(indptr, indices, grad, winners, out)
    return out


def attention_weights(
    indptr: Tensor, indices: Tensor, keys: Tensor, queries: Tensor, vector: Tensor | None, ids: Tensor,
    dropout: Dropout, rows: Tensor | None, out: Tensor,
) -> None:  # fmt: skip
    """[entries, heads]: over each list, the softmax of vector . leaky_relu(keys[j] + queries[i], 0.2) per head.

    Without a `vector`, a head has one column. A dropped weight is stored negated.
    """
    _kernels(out).attention_weights(indptr, indices, keys, queries, vector, ids, *dropout[:2], rows, out)


def attention_gradient(
    indptr: Tensor, indices: Tensor, table: Tensor, grad: Tensor, weights: Tensor, dropout: Dropout
) -> Tensor:
    """The gradient of the logits, given that of the weighted sums of `table`'s leading columns."""
    out = torch.empty_like(weights)
    _kernels(out).attention_gradient(indptr, indices, table, grad, weights, dropout.scale, out)
    return out


def slope_sums(indptr: Tensor, indices: Tensor, own: Tensor, other: Tensor, grad: Tensor) -> Tensor:
    """out[i] = sum(grad[e] * the leaky ReLU's slope at own[i] + other[j]), with `grad` [entries, heads]."""
    out = grad.new_empty(own.shape)
    _kernels(out).slope_sums(indptr, indices, own, other, grad, out)
    return out


def activate(x: Tensor, floor: float, ids: Tensor, dropout: Dropout) -> Tensor:
    """In place: zero what is below `floor` or is dropped, and scale the rest."""
    _kernels(x).activate(x, floor, ids, *dropout)
    return x


def activation_gradient(x: Tensor, grad: Tensor, scale: float) -> None:
    """In place: x = grad * scale where x is positive, else 0."""
    _kernels(x).activation_gradient(x.view(-1), grad.view(-1), scale)


def drop_entries(x: SparseRows, ids: Tensor, dropout: Dropout) -> SparseRows:
    """What `activate` would leave of the dense rows, as sparse rows with fewer entries."""
    counts = x.ends - x.starts
    room = counts.cumsum(0)
    kept = SparseRows(
        room - counts, room, x.columns.new_empty(x.entries), x.values.new_empty(x.entries), x.width, x.entries
    )
    arrays = kept.starts, kept.ends, kept.columns, kept.values
    _kernels(room).drop_entries(x.starts, x.ends, x.columns, x.values, ids, *dropout, *arrays)
    return kept
