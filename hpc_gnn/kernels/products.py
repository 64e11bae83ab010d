"""Dense matrix products, without gradients. Every one goes through here."""

import functools
from itertools import pairwise

import torch
from torch import Tensor

from hpc_gnn.kernels.cpu import dense, small
from hpc_gnn.kernels.tuning import has_bf16, on_cpu, onednn_is_faster, sgemm_address

# oneDNN compiles and keeps a kernel for each shape, at 0.4 ms and 0.5 MB, and no two batches have the same number of
# rows. So it gets blocks of a few sizes, which also stay in the cache, and BLAS gets the rows that are left over.
_MOST_ROWS, _LEAST_TERMS = 2048, 1 << 23  # of a block
_LEAST_WEIGHTS = 1 << 13


def product(x: Tensor, weight: Tensor, bias: Tensor | None, dtype: torch.dtype, *, turn: bool = False) -> Tensor:
    """x @ weight + bias, with `weight` transposed if `turn`."""
    right = weight.T if turn else weight
    if not _is_native(x, dtype):
        return _by_torch(x, right, bias, dtype)
    out, bounds = x.new_empty(len(x), right.shape[1]), _blocks(len(x), weight.numel(), dtype)
    if done := bounds[-1]:
        turned, added = right.T.to(dtype).contiguous(), None if bias is None else bias.to(dtype)
        for first, last in pairwise(bounds):
            out[first:last] = _by_onednn(x[first:last].to(dtype), turned, added)
    if small.suit(*right.shape):
        small.product(x, right.contiguous(), None if bias is None else bias[None], out)
    elif done < len(x):
        dense.product(sgemm_address(), x[done:], weight, turn, bias, out[done:])
    return out


def inner(x: Tensor, y: Tensor, dtype: torch.dtype) -> Tensor:
    """x.T @ y"""
    if not _is_native(x, dtype):
        return _by_torch(x.T, y, None, dtype)
    bounds = _blocks(len(x) - 1, x.shape[1] * y.shape[1], dtype)
    done = bounds[-1]
    partial = x.new_empty(dense.inner_groups(len(x) - done, x.shape[1]), x.shape[1], y.shape[1])
    if small.suit(x.shape[1], y.shape[1]):
        small.inner_product(x, y, partial.zero_().flatten(0, 1))
    else:
        dense.inner_product(sgemm_address(), x[done:], y[done:], partial.flatten(0, 1))
    out = partial[0] if len(partial) == 1 else functools.reduce(Tensor.add_, partial[2:], partial[0] + partial[1])
    for first, last in pairwise(bounds):
        left, right = x[first:last].to(dtype).T, y[first:last].to(dtype)
        out += left @ right if dtype == torch.bfloat16 else _by_onednn(left, right.T, None)
    return out


def _blocks(rows: int, weights: int, dtype: torch.dtype) -> list[int]:
    """The bounds of oneDNN's blocks, from row 0 on."""
    bounds, size = [0], _MOST_ROWS
    if weights >= _LEAST_WEIGHTS and (dtype == torch.bfloat16 or onednn_is_faster()):
        while size * weights >= _LEAST_TERMS and size >= 64:
            bounds, size = bounds + list(range(bounds[-1] + size, rows + 1, size)), size // 2
    return bounds


def _is_native(x: Tensor, dtype: torch.dtype) -> bool:
    return on_cpu(x) and len(x) > 0 and (dtype == torch.float32 or (dtype == torch.bfloat16 and has_bf16(x.device)))


def _by_onednn(x: Tensor, turned: Tensor, bias: Tensor | None) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise(x, turned, bias, "none", [], "")


def _by_torch(a: Tensor, b: Tensor, bias: Tensor | None, dtype: torch.dtype) -> Tensor:
    a, b = a.to(dtype), b.to(dtype)
    if not a.is_cpu:
        return a @ b if bias is None else torch.addmm(bias.to(dtype), a, b)
    # The detour through fp32 rounds alike, and is far faster than torch's emulation.
    result = (a.float() @ b.float()).to(dtype).to(activation_dtype(a, dtype))
    return result if bias is None else result.add_(bias)


def activation_dtype(like: Tensor, dtype: torch.dtype) -> torch.dtype:
    """The CPU kernels take fp32 alone."""
    return torch.float32 if on_cpu(like) else dtype
