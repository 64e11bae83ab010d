"""Dense matrix products, without gradients. Every one goes through here."""

import functools

import torch
from torch import Tensor

from hpc_gnn.kernels.cpu import dense, small
from hpc_gnn.kernels.tuning import has_avx512, has_bf16, on_cpu, sgemm_address


def product(x: Tensor, weight: Tensor, bias: Tensor | None, dtype: torch.dtype, *, turn: bool = False) -> Tensor:
    """x @ weight + bias, with `weight` transposed if `turn`."""
    if not _by_blas(x, dtype):
        return _by_torch(x, weight.T if turn else weight, bias, dtype)
    out = x.new_empty(len(x), weight.shape[0 if turn else 1])
    if _is_small(x, out):
        small.product(x, (weight.T if turn else weight).contiguous(), None if bias is None else bias[None], out)
    else:
        dense.product(sgemm_address(), x, weight, turn, bias, out)
    return out


def inner(x: Tensor, y: Tensor, dtype: torch.dtype) -> Tensor:
    """x.T @ y"""
    if not _by_blas(x, dtype):
        return _by_torch(x.T, y, None, dtype)
    partial = x.new_empty(dense.inner_groups(*x.shape), x.shape[1], y.shape[1])
    if _is_small(x, y):
        small.inner_product(x, y, partial.zero_().flatten(0, 1))
    else:
        dense.inner_product(sgemm_address(), x, y, partial.flatten(0, 1))
    return partial[0] if len(partial) == 1 else functools.reduce(Tensor.add_, partial[2:], partial[0] + partial[1])


def _is_small(inputs: Tensor, outputs: Tensor) -> bool:
    """With AVX-512, OpenBLAS has kernels of its own for these."""
    return small.suit(inputs.shape[1], outputs.shape[1]) and not has_avx512()


def _by_blas(x: Tensor, dtype: torch.dtype) -> bool:
    return on_cpu(x) and dtype == torch.float32 and len(x) > 0 and sgemm_address() != 0


def _by_torch(a: Tensor, b: Tensor, bias: Tensor | None, dtype: torch.dtype) -> Tensor:
    if dtype == torch.float32 and on_cpu(a) and a.numel():
        return torch.ops.mkldnn._linear_pointwise(a, b.T, bias, "none", [], "")
    a, b = a.to(dtype), b.to(dtype)
    if not a.is_cpu:
        return a @ b if bias is None else torch.addmm(bias.to(dtype), a, b)
    # Without the hardware, the detour through fp32 rounds alike and is far faster than torch's emulation.
    result = a @ b if dtype == torch.bfloat16 and has_bf16(a.device) else (a.float() @ b.float()).to(dtype)
    result = result.to(activation_dtype(a, dtype))
    return result if bias is None else result.add_(bias)


def activation_dtype(like: Tensor, dtype: torch.dtype) -> torch.dtype:
    """The CPU kernels take fp32 alone."""
    return torch.float32 if on_cpu(like) else dtype
