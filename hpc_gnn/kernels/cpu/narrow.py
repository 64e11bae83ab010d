"""A ReLU fused with a projection to a few columns, such as classes. BLAS would spend its time copying the input."""

import numpy as np
from numba import prange

from hpc_gnn.jit import Table, inline, kernel

MOST_COLUMNS = 32
GROUPS = 32


@inline
def _rows_of(group: np.int64, rows: int) -> tuple[np.uint64, np.uint64]:
    return np.uint64(rows * group // GROUPS), np.uint64(rows * (group + 1) // GROUPS)


@kernel(parallel=True, reorder=True)
def relu_product(x: Table, turned: Table, out: Table) -> None:
    """out = relu(x) @ turned.T"""
    for group in prange(GROUPS):
        _forward(x, turned, out, np.int64(group))


@inline
def _forward(x: Table, turned: Table, out: Table, group: np.int64) -> None:
    for row in range(*_rows_of(group, len(x))):
        for column in range(len(turned)):
            total = np.float32(0)
            for k in range(x.shape[1]):
                value = x[row, k]
                total += (np.float32(0) if value < 0 else value) * turned[column, k]
            out[row, column] = total


@kernel(parallel=True, reorder=True)
def relu_product_gradient(x: Table, turned: Table, grad: Table, scale: float, partial: Table) -> None:
    """Overwrite `x` with `scale` times its gradient, and add each group's gradient of `turned` to `partial`."""
    for group in prange(GROUPS):
        own = partial[group * len(turned) : (group + 1) * len(turned)]
        _backward(x, turned, grad, scale, own, np.zeros((1, x.shape[1]), np.float32), np.int64(group))


@inline
def _backward(x: Table, turned: Table, grad: Table, scale: float, sums: Table, total: Table, group: np.int64) -> None:
    for row in range(*_rows_of(group, len(x))):
        for column in range(len(turned)):
            factor = grad[row, column]
            for k in range(x.shape[1]):
                value = x[row, k]
                sums[column, k] += factor * (np.float32(0) if value < 0 else value)
                total[0, k] += factor * turned[column, k]
        for k in range(x.shape[1]):
            passed = total[0, k] * scale
            x[row, k], total[0, k] = passed if x[row, k] > 0 else np.float32(0), 0
