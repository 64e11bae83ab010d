"""Dense products with weights that fit the first-level cache. BLAS spends a third of their time on packing."""

import numpy as np
from numba import prange

from hpc_gnn.jit import Matrix, Table, inline, kernel
from hpc_gnn.kernels.cpu.intrinsics import WIDE, add_scaled, load, store, take_ticket, zeros

_MOST_WEIGHTS = 4096
_ROWS = 64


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
            for row in range(first, min(len(x), first + 4 * _ROWS)):
                _product_row(x, row, weight, bias, out)


@inline
def _product_row(x: Matrix, row: int, weight: Table, bias: Table, out: Table) -> None:
    total = load(bias, 0, 0, zeros(WIDE)) if len(bias) else zeros(WIDE)
    for column in range(len(weight)):
        total = add_scaled(total, x[np.uint64(row), np.uint64(column)], load(weight, column, 0, total))
    store(out, row, 0, total)


@kernel(parallel=True)
def inner_product(threads: int, x: Matrix, y: Matrix, partial: Table) -> None:
    """Adds x.T @ y for equal groups of rows to `partial`, which stacks the groups' results."""
    groups, counter = len(partial) // x.shape[1], np.zeros(1, np.int64)
    for _ in prange(threads):
        while True:
            group = take_ticket(counter)
            if group >= groups:
                break
            last = len(x) * (group + 1) // groups
            for first in range(len(x) * group // groups, last, _ROWS):
                _inner_rows(x, y, first, min(last, first + _ROWS), partial, group * x.shape[1])


@inline
def _inner_rows(x: Matrix, y: Matrix, first: int, last: int, partial: Table, offset: int) -> None:
    for column in range(x.shape[1]):
        total = load(partial, offset + column, 0, zeros(WIDE))
        for row in range(first, last):
            total = add_scaled(total, x[np.uint64(row), np.uint64(column)], load(y, row, 0, total))
        store(partial, offset + column, 0, total)
