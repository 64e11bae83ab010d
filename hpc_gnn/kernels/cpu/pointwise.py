"""Activations and dropout."""

import numpy as np
from numba import prange

from hpc_gnn.jit import Floats, Int32s, Int64s, Table, kernel
from hpc_gnn.kernels.hashing import mix32


@kernel(parallel=True)
def activate(x: Table, floor: float, ids: Int32s, key: int, threshold: int, scale: float) -> None:
    for row in prange(len(x)):
        stream = mix32(key, ids[row])
        for column in range(x.shape[1]):
            value = x[row, column]
            dropped = mix32(stream, column) < np.uint32(threshold)
            x[row, column] = np.float32(0) if dropped | (value < floor) else value * scale


@kernel(parallel=True)
def activation_gradient(x: Floats, grad: Floats, scale: float) -> None:
    for i in prange(len(x)):
        value = grad[i] * scale
        x[i] = value if x[i] > 0 else np.float32(0)


@kernel(parallel=True)
def drop_entries(
    starts: Int64s, ends: Int64s, columns: Int32s, values: Floats, ids: Int32s, key: int, threshold: int, scale: float,
    new_starts: Int64s, new_ends: Int64s, new_columns: Int32s, new_values: Floats,
) -> None:  # fmt: skip
    for row in prange(len(starts)):
        stream, place = mix32(key, ids[row]), new_starts[row]
        for entry in range(starts[row], ends[row]):
            column = columns[np.uint64(entry)]
            new_columns[np.uint64(place)], new_values[np.uint64(place)] = column, values[np.uint64(entry)] * scale
            place += mix32(stream, column) >= np.uint32(threshold)
        new_ends[row] = place
