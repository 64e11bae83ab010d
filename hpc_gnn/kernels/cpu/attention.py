"""Attention weights and their gradients."""

import numpy as np
from numba import prange

from hpc_gnn.jit import Floats, Int32s, Int64s, Table, inline, kernel
from hpc_gnn.kernels.cpu.intrinsics import NARROW, prefetch, zeros
from hpc_gnn.kernels.cpu.rows import ahead, next_rows, through
from hpc_gnn.kernels.hashing import mix32

_SLOPE = np.float32(0.2)


@inline
def _leaky(value: np.float32) -> np.float32:
    return max(value, _SLOPE * value)


@kernel(parallel=True, reorder=True)
def attention_weights(
    threads: int, indptr: Int64s, indices: Int32s, keys: Table, queries: Table, vector: Floats, ids: Int32s, key: int,
    threshold: int, rows: Int32s, out: Table,
) -> None:  # fmt: skip
    heads = out.shape[1]
    depth = keys.shape[1] // heads
    counter = np.zeros(1, np.int64)
    for _ in prange(threads):
        while True:
            first, last = next_rows(counter, len(rows) or len(queries))
            if first == last:
                break
            for position in range(first, last):
                row = through(rows, position)
                start, end = np.uint64(indptr[row]), np.uint64(indptr[row + 1])
                for head in range(np.uint64(heads)):
                    top = np.float32(-np.inf)
                    for edge in range(start, end):
                        source = np.uint32(indices[edge])
                        if len(vector):
                            logit = np.float32(0)
                            for column in range(head * np.uint64(depth), (head + np.uint64(1)) * np.uint64(depth)):
                                logit += vector[column] * _leaky(keys[source, column] + queries[row, column])
                        else:
                            logit = _leaky(keys[source, head] + queries[row, head])
                        out[edge, head], top = logit, max(top, logit)
                    total = np.float32(0)
                    for edge in range(start, end):
                        out[edge, head] = np.exp(out[edge, head] - top)
                        total += out[edge, head]
                    share = np.float32(1) / total
                    for edge in range(start, end):
                        out[edge, head] *= share
                if threshold:
                    for edge in range(start, end):
                        stream = mix32(mix32(key, ids[row]), ids[indices[edge]])
                        for head in range(np.uint64(heads)):
                            out[edge, head] *= -1 if mix32(stream, head) < threshold else 1


@kernel(parallel=True, reorder=True)
def attention_gradient(
    threads: int, indptr: Int64s, indices: Int32s, table: Table, grad: Table, weights: Table, scale: float, out: Table
) -> None:
    heads = np.uint64(out.shape[1])
    depth = np.uint64(grad.shape[1]) // heads
    counter = np.zeros(1, np.int64)
    for _ in prange(threads):
        while True:
            first, last = next_rows(counter, len(grad))
            if first == last:
                break
            for row in range(first, last):
                start, end = indptr[row], indptr[row + 1]
                for edge in range(start, end):
                    for line in range(0, grad.shape[1], 16):
                        prefetch(table, ahead(indices, edge), line, zeros(NARROW))
                    for head in range(heads):
                        product = np.float32(0)
                        for column in range(head * depth, head * depth + depth):
                            product += table[np.uint32(indices[edge]), column] * grad[np.uint64(row), column]
                        out[edge, head] = product * scale * max(weights[edge, head], np.float32(0))
                for head in range(heads):
                    mean = np.float32(0)
                    for edge in range(start, end):
                        mean += out[np.uint64(edge), head]
                    for edge in range(start, end):
                        out[np.uint64(edge), head] -= abs(weights[np.uint64(edge), head]) * mean


@kernel(parallel=True)
def slope_sums(
    threads: int, indptr: Int64s, indices: Int32s, own: Table, other: Table, grad: Table, out: Table
) -> None:
    heads = np.uint64(grad.shape[1])
    depth = np.uint64(out.shape[1]) // heads
    counter = np.zeros(1, np.int64)
    for _ in prange(threads):
        while True:
            first, last = next_rows(counter, len(out))
            if first == last:
                break
            for row in range(np.uint64(first), np.uint64(last)):
                edges = range(np.uint64(indptr[row]), np.uint64(indptr[row + np.uint64(1)]))
                for head in range(heads):
                    if depth == 1:
                        total = np.float32(0)
                        for edge in edges:
                            total += grad[edge, head] * _slope(own[row, head] + other[np.uint32(indices[edge]), head])
                        out[row, head] = total
                        continue
                    for column in range(head * depth, head * depth + depth):
                        out[row, column] = 0
                    for edge in edges:
                        source, factor = np.uint32(indices[edge]), grad[edge, head]
                        for column in range(head * depth, head * depth + depth):
                            out[row, column] += factor * _slope(own[row, column] + other[source, column])


@inline
def _slope(value: float) -> np.float32:
    return _SLOPE + np.float32(value > 0) * (np.float32(1) - _SLOPE)
