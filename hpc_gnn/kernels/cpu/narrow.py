"""A ReLU fused with a projection to a few columns, such as classes. BLAS would spend its time copying the input."""

import numpy as np
from numba import prange

from hpc_gnn.jit import Table, inline, kernel

MOST_COLUMNS = 32
GROUPS = 32


@kernel(parallel=True, reorder=True)
def relu_product(x: Table, turned: Table, out: Table) -> None:
    """out = relu(x) @ turned.T"""
    for group in prange(GROUPS):
        _forward(x, turned, out, len(x) * np.int64(group) // GROUPS, len(x) * (np.int64(group) + 1) // GROUPS)


@inline
def _forward(x: Table, turned: Table, out: Table, first: int, last: int) -> None:
    for row in range(np.uint64(first), np.uint64(last)):
        for column in range(len(turned)):
            total = np.float32(0)
            for k in range(x.shape[1]):
                value = x[row, k]
                total += (np.float32(0) if value < 0 else value) * turned[column, k]
            out[row, column] = total


@kernel(parallel=True, reorder=True)
def relu_product_gradient(x: Table, turned: Table, grad: Table, scale: float, partial: Table) -> None:
    """Overwrite `x` with `scale` times its gradient, and add each group's gradient of `turned` to its `partial` rows."""
    for group in prange(GROUPS):
        first, last = len(x) * np.int64(group) // GROUPS, len(x) * (np.int64(group) + 1) // GROUPS
        own = partial[group * len(turned) : (group + 1) * len(turned)]
        _backward(x, turned, grad, scale, own, np.zeros((1, x.shape[1]), np.float32), first, last)


@inline
def _backward(
    x: Table, turned: Table, grad: Table, scale: float, sums: Table, total: Table, first: int, last: int
) -> None:
    for row in range(np.uint64(first), np.uint64(last)):
        for column in range(len(turned)):
            factor = grad[row, column]
            for k in range(x.shape[1]):
                value = x[row, k]
                sums[column, k] += factor * (np.float32(0) if value < 0 else value)
                total[0, k] += factor * turned[column, k]
        for k in range(x.shape[1]):
            passed = total[0, k] * scale
            x[row, k], total[0, k] = passed if x[row, k] > 0 else np.float32(0), 0
