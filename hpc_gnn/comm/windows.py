"""Arrays that the ranks hold in pieces: in shared memory within a host, and by one-sided RMA between hosts."""

import math
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np

from hpc_gnn.comm import channel
from hpc_gnn.comm.ledger import Kind
from hpc_gnn.comm.runtime import MPI
from hpc_gnn.comm.world import World
from hpc_gnn.errors import UserError
from hpc_gnn.files import spill_file
from hpc_gnn.graph.graph import offsets
from hpc_gnn.jit import Int32Table, Int64s, Int64Table, inline, kernel

ADDRESS_BYTES = 16  # what a request spends to name one run of rows
_MAX_ROWS = 2**31 - 1  # MPI's displacements have 32 bits
_OWNER, _OFFSET, _LENGTH, _PLACE = range(4)
_LINE = 64  # rows that start on a cache line take fewer lines to read


class SharedArray:
    """Rank r holds rows bounds[r] to bounds[r + 1]; `local` is this rank's piece and `host` all of its host's.

    The memory lasts until the world closes. Creating an array is collective, and so is `publish`, which follows the
    writing of `local`. Reading is not. With `host_only`, the array is spread over this host's ranks alone. With a
    `spill` folder, it lies in a file there.
    """

    def __init__(
        self, world: World, shape: tuple[int, ...], dtype: Any, *, host_only: bool = False, spill: str = ""
    ) -> None:
        self._world, self._fence = world, world.host.barrier
        self._ranks = ranks = world.host if host_only else world
        counts = np.array(ranks.gather_all(shape[0]))
        self.bounds = offsets(counts)
        on_host = list(range(ranks.size)) if host_only else world.host_ranks
        places = offsets(counts[on_host])
        self._host_starts = np.full(ranks.size, -1, np.int64)
        self._host_starts[on_host] = places[:-1]
        self._row_bytes = math.prod(shape[1:]) * np.dtype(dtype).itemsize
        with world.together():
            if shape[0] > _MAX_ROWS:
                raise UserError(f"a part has {shape[0]:,} entries, but the limit is {_MAX_ROWS:,}. Use more ranks.")
            size = int(places[-1]) * self._row_bytes
            if not spill:
                _check_room(world, size)
        self.host = (self._map(spill, size) if spill else self._allocate(size)).view(dtype).reshape(-1, *shape[1:])
        self.local = self.host[places[world.host.rank] : places[world.host.rank + 1]]
        self._spread = ranks.size > world.host.size

    def _allocate(self, size: int) -> np.ndarray:
        host = self._world.host
        if host.size == 1:
            memory = np.empty(size + _LINE, np.uint8)
        else:
            shared = MPI.Win.Allocate_shared(size + _LINE if host.rank == 0 else 0, 1, comm=host.comm)
            self._world.resources.callback(shared.Free)
            memory, self._fence = np.asarray(shared.Shared_query(0)[0]), shared.Fence
        return memory[-memory.ctypes.data % _LINE :][:size]

    def _map(self, folder: str, size: int) -> np.ndarray:
        """The file loses its name once all of the host's ranks have it open, so that a kill leaves nothing."""
        world = self._world
        with ExitStack() as named:
            with world.together():
                name = named.enter_context(spill_file(folder, size)) if world.host.rank == 0 else ""
            name = world.host.from_root(name)
            with world.together():
                return np.asarray(np.memmap(name, np.uint8, "r+"))[:size]

    def publish(self) -> SharedArray:
        self._fence()
        if self._spread:
            self._row = MPI.BYTE.Create_contiguous(self._row_bytes).Commit()
            self._window = MPI.Win.Create(self.local, self._row_bytes, comm=self._world.comm)
            self._window.Lock_all(MPI.MODE_NOCHECK)
            for close in self._row.Free, self._window.Free, self._window.Unlock_all:
                self._world.resources.callback(close)
        return self

    @contextmanager
    def rewriting(self) -> Iterator[None]:
        """For writing `local` again after `publish`. Collective."""
        self._world.barrier()
        yield
        self._fence()
        if self._spread:
            self._window.Sync()
            self._world.barrier()

    def take(
        self, starts: np.ndarray, kind: Kind | None, counts: np.ndarray | None = None, out: np.ndarray | None = None
    ) -> np.ndarray:
        """A copy of the rows `starts`, or of `counts` rows from each. Other ranks' rows are entered under `kind`."""
        if counts is None and not self._spread:
            self.charge(starts, kind)
            return self.host.take(starts, axis=0, out=out)
        if out is None:
            total = len(starts) if counts is None else counts.sum()
            out = np.empty((total, *self.host.shape[1:]), self.host.dtype)
        runs = self._read(starts, kind, counts, out)
        if len(runs):
            self._get(runs, out)
        return out

    def charge(self, starts: np.ndarray, kind: Kind | None, counts: np.ndarray | None = None) -> None:
        """Enter in the ledger what `take` would, for rows that are read from `host` in place."""
        if kind is not None and self._ranks.size > 1:
            self._read(starts, kind, counts, self.host[:0])

    def _read(self, starts: np.ndarray, kind: Kind | None, counts: np.ndarray | None, out: np.ndarray) -> np.ndarray:
        def words(rows: np.ndarray) -> np.ndarray:
            return rows.view(np.int32).reshape(len(rows), self._row_bytes // 4)

        rows, requests, runs = _read_ranges(
            words(self.host), self.bounds, self._host_starts, self._ranks.rank, np.ascontiguousarray(starts, np.int64),
            None if counts is None else np.ascontiguousarray(counts, np.int64), words(out), self._most_rows,
        )  # fmt: skip
        if kind is not None:
            self._world.ledger.add(kind, rows * self._row_bytes)
            self._world.ledger.add("structure", requests * ADDRESS_BYTES)
            if requests:
                self._world.ledger.add_round()
        return runs

    @property
    def _most_rows(self) -> int:
        return max(1, channel.MESSAGE_BYTES // self._row_bytes)

    def _get(self, runs: np.ndarray, out: np.ndarray) -> None:
        """One Get per owner, or per message's worth of its rows, all under way at once."""
        runs = runs[np.argsort(runs[:, _OWNER], kind="stable")]
        messages = runs[:, _LENGTH].cumsum() // self._most_rows
        pending = []
        for batch in np.split(runs, np.flatnonzero(np.diff(runs[:, _OWNER]) | np.diff(messages)) + 1):
            layout = self._row.Create_indexed(batch[:, _LENGTH].tolist(), batch[:, _OFFSET].tolist()).Commit()
            rows = np.empty((batch[:, _LENGTH].sum(), *out.shape[1:]), out.dtype)
            request = self._window.Rget([rows, len(rows), self._row], int(batch[0, _OWNER]), (0, 1, layout))
            pending.append((request, layout, batch, rows))
        for request, layout, batch, rows in pending:
            with self._world.ledger.timing("fetching"):
                channel.wait([request])
            layout.Free()
            shifts = batch[:, _PLACE] - offsets(batch[:, _LENGTH])[:-1]
            out[np.arange(len(rows)) + np.repeat(shifts, batch[:, _LENGTH])] = rows


def shared_copy(world: World, rows: Any, *, host_only: bool = False) -> SharedArray:
    """Put an array or an HDF5 data set in a window, as this rank's piece. Collective."""
    shared = SharedArray(world, rows.shape, rows.dtype, host_only=host_only)
    with world.together():
        if isinstance(rows, np.ndarray):
            shared.local[:] = rows
        elif rows.size:
            rows.read_direct(shared.local)
    return shared.publish()


def _check_room(world: World, size: int) -> None:
    """MPI allocates past the free space without complaint, and the job then dies of SIGBUS."""
    if world.host.size > 1 and size > (free := shutil.disk_usage("/dev/shm").free):
        raise UserError(
            f"the shards need {size / 1e6:,.0f} MB more shared memory, but /dev/shm has {free / 1e6:,.0f} MB free. "
            "Use more hosts, or enlarge /dev/shm."
        )


@kernel()
def _read_ranges(
    host: Int32Table,
    bounds: Int64s,
    host_starts: Int64s,
    rank: int,
    starts: Int64s,
    counts: Int64s,
    out: Int32Table,
    most: int,
) -> tuple[int, int, np.ndarray]:
    """Copy the ranges that lie on this host into `out`, unless it is empty.

    Returns how many rows belong to other ranks, in how many runs, and the runs that lie on other hosts.
    """
    runs: Int64Table = np.empty((len(starts) if host_starts.min() < 0 else 0, 4), np.int64)
    width, owner, place, rows, requests, far, run_end, run_length = host.shape[1], 0, 0, 0, 0, 0, -1, 0
    source, target = host.ravel(), out.ravel()
    for i, start in enumerate(starts):
        count = counts[i] if len(counts) else 1
        if count == 0:
            continue
        if not bounds[owner] <= start < bounds[owner + 1]:
            owner, run_end = owner_of(bounds, start), -1
        if owner != rank:
            rows += count
            if start != run_end or run_length + count > most:
                requests, run_length = requests + 1, 0
                far += host_starts[owner] < 0
            if host_starts[owner] < 0:
                runs[far - 1] = owner, start - run_length - bounds[owner], run_length + count, place - run_length
            run_end, run_length = start + count, run_length + count
        if host_starts[owner] >= 0 and len(out):
            here, there = np.uint64((host_starts[owner] + start - bounds[owner]) * width), np.uint64(place * width)
            for word in range(count * width):
                target[there + np.uint64(word)] = source[here + np.uint64(word)]
        place += count
    return rows, requests, runs[:far]


@inline
def owner_of(bounds: Int64s, row: int) -> int:
    low, size = 0, len(bounds) - 1
    while size > 1:
        low += size // 2 * (bounds[low + size // 2] <= row)
        size -= size // 2
    return low
