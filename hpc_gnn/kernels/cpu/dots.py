"""Inner products of picked rows."""

import numpy as np
from numba import prange

from hpc_gnn.jit import Int32s, Table, kernel


@kernel(parallel=True, reorder=True)
def row_dots(left: Table, lefts: Int32s, right: Table, rights: Int32s, split: int, out: Table) -> None:
    for pair in prange(len(lefts)):
        i, j = np.uint32(lefts[pair]), np.uint32(rights[pair])
        for part, (first, last) in enumerate(((0, split), (split, left.shape[1]))):
            total = np.float32(0)
            for column in range(np.uint64(first), np.uint64(last)):
                total += left[i, column] * right[j, column]
            out[pair, part] = total
