"""Dense products.

Products are cut into tasks for single-threaded OpenBLAS, so that they run in the same thread pool as everything else.
The cuts depend on the shapes alone, so results do not depend on the number of threads.
"""

import numpy as np
from numba import prange

from hpc_gnn.jit import Floats, Matrix, inline, kernel
from hpc_gnn.kernels.cpu.intrinsics import gemm, take_ticket

_TASKS = 32


@inline
def _task_rows(rows: int) -> int:
    """Enough rows to repay packing the weights, and few enough to share out."""
    return min(1536, max(192, rows // _TASKS // 48 * 48))


@kernel(parallel=True)
def product(threads: int, sgemm: int, x: Matrix, weight: Matrix, turn: bool, bias: Floats, out: Matrix) -> None:
    """out = x @ weight + bias, with `weight` transposed if `turn`."""
    step = _task_rows(len(x))
    counter = np.zeros(1, np.int64)
    for _ in prange(threads):
        while True:
            first = take_ticket(counter) * step
            if first >= len(x):
                break
            _product_rows(sgemm, x[first : first + step], weight, turn, bias, out[first : first + step])


@inline
def _product_rows(sgemm: int, x: Matrix, weight: Matrix, turn: bool, bias: Floats, out: Matrix) -> None:
    if len(bias):
        for row in range(len(out)):
            for column in range(len(bias)):
                out[row, column] = bias[column]
    gemm(sgemm, x, False, weight, turn, out, 1 if len(bias) else 0)


@kernel(parallel=True)
def inner_product(threads: int, sgemm: int, x: Matrix, y: Matrix, partial: Matrix) -> None:
    """x.T @ y for equal groups of rows. `partial` stacks the groups' results."""
    width = x.shape[1]
    groups, bands = len(partial) // width, (width + 511) // 512
    counter = np.zeros(1, np.int64)
    for _ in prange(threads):
        while True:
            task = take_ticket(counter)
            if task >= groups * bands:
                break
            group, band = divmod(task, bands)
            first, last = len(x) * group // groups, len(x) * (group + 1) // groups
            low, high = width * band // bands, width * (band + 1) // bands
            target = partial[group * width + low : group * width + high]
            gemm(sgemm, x[first:last, low:high], True, y[first:last], False, target, 0)


def inner_groups(rows: int, width: int) -> int:
    wanted = max(1, min(rows // 256, 2 + rows // 2048, _TASKS // ((width + 511) // 512)))
    return 1 << (wanted.bit_length() - 1)
