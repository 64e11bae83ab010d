"""Sparse-times-dense products on the CPU.

Threads draw tasks from a shared counter, so uneven rows even out. Each output entry is summed by one thread in the
order of its list, so results do not depend on the number of threads.
"""

import numpy as np
from numba import prange

from hpc_gnn.jit import Column, Floats, Int32s, Int64s, Matrix, inline, kernel
from hpc_gnn.kernels.intrinsics import NARROW, WIDE, add_scaled, load, prefetch, store, take_ticket, zeros

ROWS_PER_TASK = 64
_CACHED_BYTES = 2 << 20  # a larger table is prefetched
_EDGES_AHEAD = 12


@kernel(parallel=True)
def gather_sum(
    threads: int, starts: Int64s, ends: Int64s, indices: Int32s, weights: Column, table: Matrix, lookup: Int32s,
    source_scale: Floats, row_scale: Floats, self_scale: Floats, base: Matrix, bias: Matrix, rows: Int32s, out: Matrix,
) -> None:  # fmt: skip
    """See `primitives.gather_sum`. An empty array stands for an absent argument."""
    count, width = len(rows) if len(rows) else len(starts), out.shape[1]
    counter = np.zeros(1, np.int64)
    for _ in prange(threads):
        while True:
            first = take_ticket(counter) * ROWS_PER_TASK
            if first >= count:
                break
            for position in range(first, min(count, first + ROWS_PER_TASK)):
                row = np.int64(rows[position]) if len(rows) else position
                edges = starts[row], ends[row], indices, weights, table, lookup, source_scale
                for column in range(0, width - width % WIDE, WIDE):
                    total = _sum_edges(zeros(WIDE), column, *edges)
                    _finish(total, zeros(WIDE), row, column, table, lookup, row_scale, self_scale, base, bias, out)
                for column in range(width - width % WIDE, width, NARROW):
                    rest = _sum_edges(zeros(NARROW), column, *edges)
                    _finish(rest, zeros(NARROW), row, column, table, lookup, row_scale, self_scale, base, bias, out)


@inline
def table_row(lookup: Int32s, source: int) -> int:
    return lookup[np.uint32(source)] if len(lookup) else source


@inline
def _sum_edges(
    total: object, column: int, start: int, end: int, indices: Int32s, weights: Column, table: Matrix, lookup: Int32s,
    source_scale: Floats,
) -> object:  # fmt: skip
    far = 4 * table.size > _CACHED_BYTES
    for edge in range(start, end):
        if far:
            prefetch(table, table_row(lookup, indices[np.uint64(min(edge + _EDGES_AHEAD, len(indices) - 1))]), column, total)
        source = indices[np.uint64(edge)]
        weight = weights[np.uint64(edge)] if len(weights) else np.float32(1)
        if len(source_scale):
            weight *= source_scale[np.uint32(source)]
        total = add_scaled(total, weight, load(table, table_row(lookup, source), column, total))
    return total


@inline
def _finish(
    total: object, result: object, row: int, column: int, table: Matrix, lookup: Int32s, row_scale: Floats,
    self_scale: Floats, base: Matrix, bias: Matrix, out: Matrix,
) -> None:  # fmt: skip
    if row < len(base):
        result = load(base, row, column, total)
    result = add_scaled(result, row_scale[row] if len(row_scale) else np.float32(1), total)
    if row < len(self_scale):
        result = add_scaled(result, self_scale[row], load(table, table_row(lookup, row), column, total))
    if len(bias):
        result = add_scaled(result, 1, load(bias, 0, column, total))
    store(out, row, column, result)


@kernel(parallel=True)
def scatter_sum(
    threads: int, starts: Int64s, ends: Int64s, indices: Int32s, weights: Floats, table: Matrix, out: Matrix
) -> None:
    """See `primitives.scatter_sum`. A task sums one tile of columns, for a band of rows, in a buffer of its own."""
    height, width = out.shape
    wide = width // WIDE
    tiles = wide + (width % WIDE + NARROW - 1) // NARROW
    bands = (threads + tiles - 1) // tiles
    counter = np.zeros(1, np.int64)
    for _ in prange(threads):
        while True:
            task = take_ticket(counter)
            if task >= tiles * bands:
                break
            band, tile = divmod(task, tiles)
            low, high = height * band // bands, height * (band + 1) // bands
            if tile < wide:
                _scatter_tile(zeros(WIDE), WIDE, tile * WIDE, low, high, starts, ends, indices, weights, table, out)
            else:
                column = wide * WIDE + (tile - wide) * NARROW
                _scatter_tile(zeros(NARROW), NARROW, column, low, high, starts, ends, indices, weights, table, out)


@inline
def _scatter_tile(
    like: object, lanes: int, column: int, low: int, high: int, starts: Int64s, ends: Int64s, indices: Int32s,
    weights: Floats, table: Matrix, out: Matrix,
) -> None:  # fmt: skip
    sums = np.zeros((high - low, lanes), np.float32)
    for row in range(len(starts)):
        prefetch(table, min(row + 2, len(starts) - 1), column, like)
        values = load(table, row, column, like)
        for edge in range(starts[row], ends[row]):
            target = indices[np.uint64(edge)]
            if low <= target < high:
                total = add_scaled(load(sums, target - low, 0, like), weights[np.uint64(edge)], values)
                store(sums, target - low, 0, total)
    for row in range(low, high):
        store(out, row, column, load(sums, row - low, 0, like))


@kernel()
def transpose(indptr: Int64s, indices: Int32s, columns: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """See `primitives.transpose`; a counting sort."""
    starts = np.zeros(columns + 2, np.int64)
    for column in indices:
        starts[column + 2] += 1
    for column in range(columns):
        starts[column + 2] += starts[column + 1]
    rows, edges = np.empty(len(indices), np.int32), np.empty(len(indices), np.int64)
    for row in range(len(indptr) - 1):
        for edge in range(indptr[row], indptr[row + 1]):
            place = starts[indices[edge] + 1]
            starts[indices[edge] + 1] += 1
            rows[place], edges[place] = row, edge
    return starts[:-1], rows, edges
