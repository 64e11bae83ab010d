"""Dense products with weights that fit the first-level cache. BLAS spends a third of their time on packing."""

import numpy as np
from numba import prange

from hpc_gnn.jit import Matrix, Table, inline, kernel
from hpc_gnn.kernels.cpu.intrinsics import WIDE, add_scaled, load, store, take_ticket, zeros
from hpc_gnn.kernels.tuning import has_avx512

_MOST_WEIGHTS = 4096
_ROWS = 64
_IN_FOURS = has_avx512()  # whose registers hold four sums


def suit(inputs: int, outputs: int) -> bool:
    return outputs == WIDE and inputs * outputs <= _MOST_WEIGHTS


@kernel(parallel=True)
def product(threads: int, x: Matrix, weight: Table, bias: Table, out: Table) -> None:
    """out = x @ weight + bias, which is one row or none."""
    counter = np.zeros(1, np.int64)
    for _ in prange(threads):
        while True:
            first = take_ticket(counter) * 4 * _ROWS
            if first >= len(x):
                break
            _multiply(x[first : first + 4 * _ROWS], weight, bias, 0, out[first : first + 4 * _ROWS])


@kernel(parallel=True)
def inner_product(threads: int, x: Matrix, y: Matrix, partial: Table) -> None:
    """Adds x.T @ y for equal groups of rows to `partial`, which stacks the groups' results."""
    groups, counter = len(partial) // x.shape[1], np.zeros(1, np.int64)
    for _ in prange(threads):
        while True:
            group = take_ticket(counter)
            if group >= groups:
                break
            last, out = len(x) * (group + 1) // groups, partial[group * x.shape[1] : (group + 1) * x.shape[1]]
            for first in range(len(x) * group // groups, last, _ROWS):
                end = min(last, first + _ROWS)
                _multiply(x[first:end].T, y[first:end], out, 1, out)


@inline
def _multiply(left: Matrix, right: Matrix, base: Table, step: int, out: Table) -> None:
    """out[i] = left[i] @ right + base[step * i], if there is a base."""
    in_fours = len(out) // 4 * 4 if _IN_FOURS else 0
    for i in range(0, in_fours, 4):
        a, b = _start(base, step * i), _start(base, step * (i + 1))
        c, d = _start(base, step * (i + 2)), _start(base, step * (i + 3))
        for k in range(np.uint64(len(right))):
            row = load(right, k, 0, a)
            a, b = add_scaled(a, left[np.uint64(i), k], row), add_scaled(b, left[np.uint64(i + 1), k], row)
            c, d = add_scaled(c, left[np.uint64(i + 2), k], row), add_scaled(d, left[np.uint64(i + 3), k], row)
        store(out, i, 0, a)
        store(out, i + 1, 0, b)
        store(out, i + 2, 0, c)
        store(out, i + 3, 0, d)
    for i in range(in_fours, len(out)):
        a = _start(base, step * i)
        for k in range(np.uint64(len(right))):
            a = add_scaled(a, left[np.uint64(i), k], load(right, k, 0, a))
        store(out, i, 0, a)


@inline
def _start(base: Table, row: int) -> object:
    return load(base, row, 0, zeros(WIDE)) if len(base) else zeros(WIDE)
