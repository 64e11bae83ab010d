"""Sparse-times-dense products."""

import numpy as np
from numba import prange

from hpc_gnn.jit import Floats, Int32s, Int64s, Matrix, Table, inline, kernel
from hpc_gnn.kernels.cpu.intrinsics import NARROW, WIDE, add_scaled, load, prefetch, store, take_ticket, zeros
from hpc_gnn.kernels.cpu.rows import ahead, next_rows, through

_CACHED_BYTES = 2 << 20  # a larger table is prefetched


@kernel(parallel=True)
def gather_sum(
    threads: int, starts: Int64s, ends: Int64s, indices: Int32s, weights: Table, table: Matrix, lookup: Int32s,
    source_scale: Floats, row_scale: Floats, own_scale: Floats, base: Matrix, bias: Table, rows: Int32s, out: Matrix,
) -> None:  # fmt: skip
    counter = np.zeros(1, np.int64)
    for _ in prange(threads):
        _gather_rows(
            counter,
            starts,
            ends,
            indices,
            weights,
            table,
            lookup,
            source_scale,
            row_scale,
            own_scale,
            base,
            bias,
            rows,
            out,
        )


@inline
def _gather_rows(
    counter: Int64s, starts: Int64s, ends: Int64s, indices: Int32s, weights: Table, table: Matrix, lookup: Int32s,
    source_scale: Floats, row_scale: Floats, own_scale: Floats, base: Matrix, bias: Table, rows: Int32s, out: Matrix,
) -> None:  # fmt: skip
    heads = max(1, weights.shape[1])
    width = out.shape[1] // heads
    while True:
        first, last = next_rows(counter, len(rows) or len(starts))
        if first == last:
            return
        for position in range(first, last):
            row = through(rows, position)
            edges = starts[row], ends[row], indices, weights, table, lookup, source_scale
            terms = row, table, lookup, row_scale, own_scale, base, bias, out
            for head in range(heads):  # in order, since a head's last tile may spill into the next head
                column, end = head * width, (head + 1) * width
                while column + WIDE <= end:
                    _finish(_sum_edges(zeros(WIDE), head, column, *edges), zeros(WIDE), column, *terms)
                    column += WIDE
                while column < end:
                    _finish(_sum_edges(zeros(NARROW), head, column, *edges), zeros(NARROW), column, *terms)
                    column += NARROW


@inline
def _sum_edges(
    total: object, head: int, column: int, start: int, end: int, indices: Int32s, weights: Table, table: Matrix,
    lookup: Int32s, source_scale: Floats,
) -> object:  # fmt: skip
    far = 4 * table.size > _CACHED_BYTES
    if len(weights) and not (far or len(lookup) or len(source_scale)):  # a sparse projection, kept free of branches
        for edge in range(start, end):
            row = load(table, indices[np.uint64(edge)], column, total)
            total = add_scaled(total, weights[np.uint64(edge), np.uint64(head)], row)
        return total
    for edge in range(start, end):
        if far:
            prefetch(table, through(lookup, ahead(indices, edge)), column, total)
        source = indices[np.uint64(edge)]
        weight = weights[np.uint64(edge), np.uint64(head)] if len(weights) else np.float32(1)
        if len(source_scale):
            weight *= source_scale[np.uint32(source)]
        total = add_scaled(total, weight, load(table, through(lookup, source), column, total))
    return total


@inline
def _finish(
    total: object, result: object, column: int, row: int, table: Matrix, lookup: Int32s, row_scale: Floats,
    own_scale: Floats, base: Matrix, bias: Table, out: Matrix,
) -> None:  # fmt: skip
    if row < len(base):
        result = load(base, row, column, total)
    result = add_scaled(result, row_scale[row] if len(row_scale) else np.float32(1), total)
    if row < len(own_scale):
        result = add_scaled(result, own_scale[row], load(table, through(lookup, row), column, total))
    if len(bias):
        result = add_scaled(result, 1, load(bias, 0, column, total))
    store(out, row, column, result)


@kernel(parallel=True)
def scatter_sum(
    threads: int, starts: Int64s, ends: Int64s, indices: Int32s, weights: Floats, table: Matrix, out: Matrix
) -> None:
    """A task sums one tile of columns, for a band of rows, in a buffer of its own."""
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
                sums = np.zeros((high - low, WIDE), np.float32)
                _scatter_tile(zeros(WIDE), sums, tile * WIDE, low, high, starts, ends, indices, weights, table, out)
            else:
                sums, column = np.zeros((high - low, NARROW), np.float32), wide * WIDE + (tile - wide) * NARROW
                _scatter_tile(zeros(NARROW), sums, column, low, high, starts, ends, indices, weights, table, out)


@inline
def _scatter_tile(
    like: object, sums: Table, column: int, low: int, high: int, starts: Int64s, ends: Int64s, indices: Int32s,
    weights: Floats, table: Matrix, out: Matrix,
) -> None:  # fmt: skip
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
    """A counting sort."""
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
