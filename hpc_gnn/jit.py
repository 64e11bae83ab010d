"""How numba kernels are declared: typed by their annotations, compiled on first use, cached on disk."""

import fcntl
import functools
import inspect
import os
import pickle
from collections.abc import Callable
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import Annotated, Any, cast

import numba
import numpy as np
from numba import types
from numba.np.ufunc import parallel as parallel_backend

from hpc_gnn.code_version import code_version
from hpc_gnn.files import can_write, private_scratch

# numba keeps compiled code beside the source or else in the home folder, and Triton in the home folder.
if not can_write(Path.home() / ".cache"):
    os.environ.setdefault("TRITON_CACHE_DIR", str(private_scratch() / "triton"))
    if not can_write(Path(__file__).parent):
        numba.config.CACHE_DIR = os.environ.setdefault("NUMBA_CACHE_DIR", str(private_scratch() / "numba"))

# numba starts its threads under a lock of `multiprocessing`. From Python 3.14 on, such a lock starts a second Python
# beside each rank, which complains of a leak whenever a job is ended. Ranks do not fork, so they need no such lock.
if not parallel_backend._backend_init_process_lock:
    parallel_backend._backend_init_process_lock = nullcontext()

# A caller may pass a NumPy array, a CPU tensor, or None for an empty array.
Bools = Annotated[Any, types.boolean[::1]]
Int8s = Annotated[Any, types.int8[::1]]
Int32s = Annotated[Any, types.int32[::1]]
Int64s = Annotated[Any, types.int64[::1]]
Floats = Annotated[Any, types.float32[::1]]
Doubles = Annotated[Any, types.float64[::1]]
Int32Table = Annotated[Any, types.int32[:, ::1]]
Int64Table = Annotated[Any, types.int64[:, ::1]]
Table = Annotated[Any, types.float32[:, ::1]]
Matrix = Annotated[Any, types.float32[:, :]]  # rows may lie apart, but each row is contiguous

_SCALARS = {int: types.int64, float: types.float32, bool: types.boolean}


def kernel(*, parallel: bool = False, reorder: bool = False) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Compile a function that Python calls. It releases the GIL, so that MPI and prefetching go on meanwhile.

    A first parameter named `threads` is filled in. `reorder` lets the compiler vectorise sums.
    """

    def declare(function: Callable[..., Any]) -> Callable[..., Any]:
        parameters = inspect.signature(function).parameters
        signature = tuple(_SCALARS.get(p.annotation) or p.annotation.__metadata__[0] for p in parameters.values())
        absent = [np.empty((0,) * t.ndim, str(t.dtype)) if isinstance(t, types.Array) else None for t in signature]
        settings: dict[str, Any] = {
            "parallel": parallel,
            "fastmath": {"reassoc", "contract", "nsz"} if reorder else False,
        }
        settings |= {"cache": True, "nogil": True, "error_model": "numpy"}

        @functools.cache
        def compiled() -> Any:
            # numba watches only a kernel's own file, though it compiles helpers and constants from others into it.
            # It names the cached code after the function, so the name says which code that was.
            function.__qualname__ = f"{function.__name__}_{code_version(function.__module__)}"
            # Ranks take turns, so that one compiles and the rest find its work in the cache.
            with open(inspect.getfile(function), "rb") as source:
                with suppress(OSError):  # without locks, each rank compiles for itself
                    fcntl.flock(source, fcntl.LOCK_EX)
                try:
                    return numba.njit(signature, **settings)(function)
                except pickle.UnpicklingError, EOFError:  # its cached code is damaged
                    folder = Path(numba.njit(**settings)(function).stats.cache_path)
                    for file in folder.glob(f"*.{function.__qualname__}-*"):
                        file.unlink()
                    return numba.njit(signature, **settings)(function)

        @functools.wraps(function)
        def call(*arguments: Any) -> Any:
            if "threads" in parameters:
                arguments = (numba.get_num_threads(), *arguments)
            return compiled()(*map(_plain, arguments, absent))

        return call

    return declare


def _plain(argument: Any, absent: Any) -> Any:
    if argument is None or not hasattr(argument, "detach"):
        return absent if argument is None else argument
    return (argument.detach() if argument.requires_grad else argument).numpy()


def inline[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function that only kernels call. It cannot allocate, and so counts no references to its arrays."""
    return cast(Function, numba.njit(forceinline=True, _nrt=False, error_model="numpy")(function))
