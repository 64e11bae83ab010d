"""The operations that everything else is built from, without gradients.

CPU tensors go to the numba kernels. On other devices they run as plain torch operations.
"""

import functools
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from hpc_gnn.kernels import cpu_dense, cpu_sums
from hpc_gnn.kernels.rows import DenseRows, SparseRows, expand, table_and_lookup
from hpc_gnn.kernels.tuning import has_bf16, sgemm_address, state

NO_FLOATS, NO_INTS, NO_MATRIX = np.empty(0, np.float32), np.empty(0, np.int32), np.empty((0, 0), np.float32)


class Scales(NamedTuple):
    """Factors of a sum over neighbours. An absent `source` or `row` is 1, an absent `own` is 0."""

    source: Tensor | None = None  # for each source's row
    row: Tensor | None = None  # for each destination's sum
    own: Tensor | None = None  # for the destination's own row, which is added to the sum

    def transposed(self) -> "Scales":
        return Scales(self.row, self.source, self.own)


def tuned(tensor: Tensor) -> bool:
    return tensor.is_cpu and not state.portable


def array(tensor: Tensor | None, absent: np.ndarray = NO_FLOATS) -> np.ndarray:
    return absent if tensor is None else tensor.detach().numpy()


def gather_sum(
    starts: Tensor, ends: Tensor, indices: Tensor, x: Tensor | DenseRows, out: Tensor, *,
    weights: Tensor | None = None, scales: Scales = Scales(), base: Tensor | None = None,  # noqa: B008
    bias: Tensor | None = None, rows: Tensor | None = None,
) -> Tensor:  # fmt: skip
    """out[i] = row[i] * sum(weights[e] * source[j] * x[j]) + own[i] * x[i] + base[i] + bias

    The sum runs over e from starts[i] to ends[i], with j = indices[e]. `own` and `base` may end before `out` does.
    With `rows`, only those rows of `out` are written.
    """
    table, lookup = (x, None) if isinstance(x, Tensor) else table_and_lookup(x)
    if rows is not None and not len(rows):
        return out
    if tuned(out):
        cpu_sums.gather_sum(
            state.threads, array(starts), array(ends), array(indices), array(weights), array(table),
            array(lookup, NO_INTS), *map(array, scales), array(base, NO_MATRIX),
            NO_MATRIX if bias is None else array(bias)[None], array(rows, NO_INTS), array(out),
        )  # fmt: skip
        return out
    _, edges = expand(starts, ends)
    sources = indices[edges].long()
    factors = table.new_ones(len(edges)) if weights is None else weights[edges]
    if scales.source is not None:
        factors = factors * scales.source[sources]
    bags = (ends - starts).cumsum(0) - (ends - starts)
    picked = sources if lookup is None else lookup[sources].long()
    total = functional.embedding_bag(picked, table, bags, mode="sum", per_sample_weights=factors)
    if scales.row is not None:
        total *= scales.row[:, None]
    if scales.own is not None:
        total[: len(scales.own)] += scales.own[:, None] * x[: len(scales.own)].to_dense()
    if base is not None:
        total[: len(base)] += base
    if bias is not None:
        total += bias
    chosen = slice(None) if rows is None else rows
    out[chosen] = total[chosen]
    return out


def copy_rows(x: Tensor | DenseRows, out: Tensor) -> Tensor:
    if isinstance(x, Tensor):
        return out.copy_(x)
    places = torch.arange(len(x) + 1, device=out.device)
    return gather_sum(places[:-1], places[1:], x.index, x.table, out)


def scatter_sum(x: SparseRows, table: Tensor) -> Tensor:
    """x.T @ table"""
    out = table.new_empty(x.width, table.shape[1])
    if tuned(out):
        cpu_sums.scatter_sum(state.threads, *map(array, (x.starts, x.ends, x.columns, x.values, table, out)))
        return out
    x = x.packed()
    indptr, rows, entries = transpose(torch.cat([x.ends.new_zeros(1), x.ends]), x.columns, x.width)
    return gather_sum(indptr[:-1], indptr[1:], rows, table, out, weights=x.values[entries])


def transpose(indptr: Tensor, indices: Tensor, columns: int) -> tuple[Tensor, Tensor, Tensor]:
    """The transposed CSR's `indptr` and `indices`, and for each of its entries the position it came from."""
    if tuned(indptr):
        starts, rows, edges = map(torch.from_numpy, cpu_sums.transpose(array(indptr), array(indices), columns))
        return starts, rows, edges
    ordered, edges = indices.sort(stable=True)
    starts = torch.searchsorted(ordered, torch.arange(columns + 1, dtype=torch.int32, device=indices.device))
    return starts, torch.repeat_interleave(indptr.diff())[edges].int(), edges


def product(x: Tensor, weight: Tensor, bias: Tensor | None, dtype: torch.dtype, *, turn: bool = False) -> Tensor:
    """x @ weight + bias, with `weight` transposed if `turn`. Every matrix product goes through here or `inner`."""
    if not _by_blas(x, dtype):
        result = _torch_product(x, weight.T if turn else weight, dtype)
        return result if bias is None else result.add_(bias)
    out = x.new_empty(len(x), weight.shape[0 if turn else 1])
    cpu_dense.product(state.threads, sgemm_address(), array(x), array(weight), turn, array(bias), array(out))
    return out


def inner(x: Tensor, y: Tensor, dtype: torch.dtype) -> Tensor:
    """x.T @ y"""
    if not _by_blas(x, dtype):
        return _torch_product(x.T, y, dtype)
    partial = x.new_empty(cpu_dense.inner_groups(*x.shape), x.shape[1], y.shape[1])
    cpu_dense.inner_product(state.threads, sgemm_address(), array(x), array(y), array(partial.flatten(0, 1)))
    return partial[0] if len(partial) == 1 else functools.reduce(Tensor.add_, partial[2:], partial[0] + partial[1])


def _by_blas(x: Tensor, dtype: torch.dtype) -> bool:
    return tuned(x) and dtype == torch.float32 and len(x) > 0 and sgemm_address() != 0


def _torch_product(a: Tensor, b: Tensor, dtype: torch.dtype) -> Tensor:
    if dtype == torch.float32:
        if tuned(a) and a.numel():
            return torch.ops.mkldnn._linear_pointwise(a, b.T, None, "none", [], "")
        return a @ b
    a, b = a.to(dtype), b.to(dtype)
    if a.is_cpu and not has_bf16(a.device):  # the same rounding, and far faster than torch's emulation
        return (a.float() @ b.float()).to(dtype).float()
    return (a @ b).float()
