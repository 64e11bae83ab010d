"""Measuring what the MPI library and the network give. Each function is collective."""

import socket
import statistics
import time
from typing import Any

import numpy as np

from hpc_gnn.comm.runtime import MPI
from hpc_gnn.comm.windows import SharedArray
from hpc_gnn.comm.world import World

_ROWS, _MOST_SECONDS = 64, 0.5


def library() -> str:
    name, version = MPI.get_vendor()
    return f"{name} {'.'.join(map(str, version))}"


def host_name() -> str:
    return socket.gethostname()


def windows_work(world: World) -> bool:
    """Whether every rank reads every other's rows right, as training does: by shared memory or by RMA."""
    shared = SharedArray(world, (_ROWS, 4), np.int32)
    shared.local[:] = (world.rank * _ROWS + np.arange(_ROWS))[:, None]
    shared.publish()
    rows = np.random.default_rng(world.rank).permutation(world.size * _ROWS)
    return all(world.gather_all(bool((shared.take(rows, None) == rows[:, None]).all())))


def get_latency(world: World) -> float | None:
    """The slowest rank's median seconds for a small Get from a distant rank; None if a wrong value came."""
    target, value = (world.rank + max(1, world.size // 2)) % world.size, np.empty(1, np.int64)
    window = MPI.Win.Create(np.full(1, world.rank, np.int64), 8, comm=world.comm)
    window.Lock_all()
    times = _repeated(lambda: window.Rget(value, target).Wait(), lambda enough: enough)
    world.comm.Barrier()  # it spins, and so answers the others' Gets
    window.Unlock_all()
    window.Free()
    return max(world.gather_all(times)) if all(world.gather_all(value[0] == target)) else None


def allreduce_seconds(world: World, size: int) -> float:
    values = np.zeros(max(1, size // 4), np.float32)
    world.sum_(values, None)
    return max(world.gather_all(_repeated(lambda: world.sum_(values, None), world.from_root)))


def _repeated(work: Any, agree: Any) -> float:
    times: list[float] = []
    while not agree(len(times) >= 50 or sum(times) > _MOST_SECONDS):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times)
