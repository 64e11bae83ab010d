"""Kernels that treat each row on its own: activations, dropout, and the sparse first layer's gradient."""

import triton
import triton.language as tl
from torch import Tensor
from triton.language import constexpr, tensor

from hpc_gnn.kernels.gpu.hashing import dropped, mix32
from hpc_gnn.kernels.gpu.launch import launch, tile


@triton.jit
def _tile(count: tensor, width: tensor, ROWS: constexpr, COLUMNS: constexpr) -> tuple[tensor, tensor, tensor]:
    """This program's rows, its columns, and which of its entries exist."""
    row = (tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS))[:, None]
    column = (tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS))[None, :]
    return row, column, (row < count) & (column < width)


def _over(kernel: object, matrix: Tensor, *arguments: object) -> None:
    count, width = matrix.shape
    shape = tile(width, 1024)
    grid = triton.cdiv(count, shape["ROWS"]), triton.cdiv(width, shape["COLUMNS"])
    launch(kernel, grid, matrix, count, width, *arguments, **shape)


@triton.jit(do_not_specialize=["count", "key", "threshold"])
def _activate(
    x: tensor, count: tensor, width: tensor, floor: tensor, ids: tensor, key: tl.int64, threshold: tl.int64,
    scale: tensor, ROWS: constexpr, COLUMNS: constexpr,
) -> None:  # fmt: skip
    row, column, mask = _tile(count, width, ROWS, COLUMNS)
    value = tl.load(x + row * width + column, mask, 0).to(tl.float32)
    gone = dropped(mix32(key, tl.load(ids + row, row < count, 0)), column, threshold) | (value < floor)
    tl.store(x + row * width + column, tl.where(gone, 0.0, value * scale), mask)


def activate(x: Tensor, floor: float, ids: Tensor, key: int, threshold: int, scale: float) -> None:
    _over(_activate, x, floor, ids, key, threshold, scale)


@triton.jit
def _activation_gradient(x: tensor, grad: tensor, count: tensor, scale: tensor, BLOCK: constexpr) -> None:
    place = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    live = place < count
    passed = tl.load(x + place, live, 0).to(tl.float32) > 0
    tl.store(x + place, tl.where(passed, tl.load(grad + place, live, 0).to(tl.float32) * scale, 0.0), live)


def activation_gradient(x: Tensor, grad: Tensor, scale: float) -> None:
    launch(_activation_gradient, (triton.cdiv(len(x), 1024),), x, grad, len(x), scale, BLOCK=1024)


@triton.jit(do_not_specialize=["count", "key", "threshold"])
def _drop_entries(
    starts: tensor, ends: tensor, columns: tensor, values: tensor, ids: tensor, key: tl.int64, threshold: tl.int64,
    scale: tensor, new_starts: tensor, new_ends: tensor, new_columns: tensor, new_values: tensor, count: tensor,
    ROWS: constexpr, COLUMNS: constexpr,
) -> None:  # fmt: skip
    row, offset, _ = _tile(count, count, ROWS, COLUMNS)
    live = row < count
    start, end, place = tl.load(starts + row, live, 0), tl.load(ends + row, live, 0), tl.load(new_starts + row, live, 0)
    stream = mix32(key, tl.load(ids + row, live, 0))
    while tl.max(end - start) > 0:
        mask = start + offset < end
        column = tl.load(columns + start + offset, mask, 0)
        keep = mask & ~dropped(stream, column, threshold)
        at = place + tl.cumsum(keep.to(tl.int32), axis=1) - 1
        tl.store(new_columns + at, column, keep)
        tl.store(new_values + at, tl.load(values + start + offset, mask, 0) * scale, keep)
        place += tl.sum(keep.to(tl.int32), axis=1)[:, None]
        start += COLUMNS
    tl.store(new_ends + row, place, live)


def drop_entries(starts: Tensor, *others: object) -> None:
    launch(_drop_entries, (triton.cdiv(len(starts), 8),), starts, *others, len(starts), ROWS=8, COLUMNS=32)


@triton.jit(do_not_specialize=["count"])
def _scatter_sum(
    table: tensor, count: tensor, width: tensor, starts: tensor, ends: tensor, indices: tensor, weights: tensor,
    out: tensor, ROWS: constexpr, COLUMNS: constexpr,
) -> None:  # fmt: skip
    row, column, mask = _tile(count, width, ROWS, COLUMNS)
    value = tl.load(table + row * width + column, mask, 0).to(tl.float32)
    entry, end = tl.load(starts + row, row < count, 0), tl.load(ends + row, row < count, 0)
    left = tl.max(end - entry)
    while left > 0:
        has = entry < end
        target = out + tl.load(indices + entry, has, 0).to(tl.int64) * width + column
        tl.atomic_add(target, value * tl.load(weights + entry, has, 0), mask & has, sem="relaxed")
        entry += 1
        left -= 1


def scatter_sum(starts: Tensor, ends: Tensor, indices: Tensor, weights: Tensor, table: Tensor, out: Tensor) -> None:
    """By atomic adds, so its rounding may differ from run to run."""
    _over(_scatter_sum, table, starts, ends, indices, weights, out.zero_())
