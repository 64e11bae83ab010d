"""Column-wise maxima over neighbours."""

import numpy as np
from numba import prange

from hpc_gnn.jit import Int32s, Int32Table, Int64s, Table, kernel
from hpc_gnn.kernels.cpu.rows import next_rows, through


@kernel(parallel=True)
def gather_max(
    threads: int, indptr: Int64s, indices: Int32s, table: Table, lookup: Int32s, rows: Int32s, out: Table,
    winners: Int32Table,
) -> None:  # fmt: skip
    counter = np.zeros(1, np.int64)
    for _ in prange(threads):
        while True:
            first, last = next_rows(counter, len(rows) or len(out))
            if first == last:
                break
            for position in range(first, last):
                row = through(rows, position)
                best, winner = out[row], winners[row]
                for column in range(len(best)):
                    best[column], winner[column] = 0, -1
                for edge in range(indptr[row], indptr[row + 1]):
                    source, leads = indices[edge], edge == indptr[row]
                    values = table[through(lookup, source)]
                    for column in range(len(best)):
                        wins = leads | (values[column] > best[column])
                        best[column] = values[column] if wins else best[column]
                        winner[column] = source if wins else winner[column]


@kernel(parallel=True)
def max_gradient(threads: int, indptr: Int64s, indices: Int32s, grad: Table, winners: Int32Table, out: Table) -> None:
    counter = np.zeros(1, np.int64)
    for _ in prange(threads):
        while True:
            first, last = next_rows(counter, len(out))
            if first == last:
                break
            for source in range(first, last):
                total = out[source]
                for column in range(len(total)):
                    total[column] = 0
                for edge in range(indptr[source], indptr[source + 1]):
                    values, winner = grad[indices[edge]], winners[indices[edge]]
                    for column in range(len(total)):
                        value = values[column]
                        total[column] += value if winner[column] == source else np.float32(0)
