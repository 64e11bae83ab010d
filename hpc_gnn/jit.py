"""How numba kernels are declared: typed by their annotations, compiled on first use, cached on disk."""

import fcntl
import functools
import inspect
from collections.abc import Callable
from contextlib import suppress
from typing import Annotated, Any, TypeVar, cast

import numba
import numpy as np
from numba import types

Function = TypeVar("Function", bound=Callable[..., Any])

Bools = Annotated[np.ndarray, types.boolean[::1]]
Int32s = Annotated[np.ndarray, types.int32[::1]]
Int64s = Annotated[np.ndarray, types.int64[::1]]
Floats = Annotated[np.ndarray, types.float32[::1]]
Doubles = Annotated[np.ndarray, types.float64[::1]]
Int64Table = Annotated[np.ndarray, types.int64[:, ::1]]
Words = Annotated[np.ndarray, types.int32[:, ::1]]
Column = Annotated[np.ndarray, types.float32[:]]
Matrix = Annotated[np.ndarray, types.float32[:, :]]  # rows may lie apart, but each row is contiguous

_SCALARS = {int: types.int64, float: types.float32, bool: types.boolean}


def kernel(*, parallel: bool = False) -> Callable[[Function], Function]:
    """Compile a function that Python calls. It releases the GIL, so that MPI and prefetching go on meanwhile."""

    def declare(function: Function) -> Function:
        @functools.cache
        def compiled() -> Any:
            hints = [parameter.annotation for parameter in inspect.signature(function).parameters.values()]
            signature = tuple(_SCALARS.get(hint) or hint.__metadata__[0] for hint in hints)
            # Ranks take turns, so that one compiles and the rest find its work in the cache.
            with open(inspect.getfile(function), "rb") as source:
                with suppress(OSError):  # without locks, each rank compiles for itself
                    fcntl.flock(source, fcntl.LOCK_EX)
                return numba.njit(signature, cache=True, nogil=True, parallel=parallel, error_model="numpy")(function)

        @functools.wraps(function)
        def call(*arguments: Any) -> Any:
            return compiled()(*arguments)

        return cast(Function, call)

    return declare


def inline(function: Function) -> Function:
    """Compile a function that only kernels call."""
    return cast(Function, numba.njit(forceinline=True, error_model="numpy")(function))
