"""What kernels that walk rows share."""

import numpy as np

from hpc_gnn.jit import Int32s, Int64s, inline
from hpc_gnn.kernels.cpu.intrinsics import take_ticket

ROWS_PER_TASK = 64
EDGES_AHEAD = 32  # how early a neighbour's row is prefetched


@inline
def next_rows(counter: Int64s, count: int) -> tuple[int, int]:
    """The next range that no thread has taken, which is empty once all are."""
    first = min(count, take_ticket(counter) * ROWS_PER_TASK)
    return first, min(count, first + ROWS_PER_TASK)


@inline
def through(lookup: Int32s, position: int) -> int:
    """lookup[position], where an empty `lookup` is the identity."""
    return np.int64(lookup[np.uint32(position)]) if len(lookup) else np.int64(position)  # type: ignore[return-value]


@inline
def ahead(indices: Int32s, edge: int) -> int:
    return indices[np.uint64(min(edge + EDGES_AHEAD, len(indices) - 1))]
