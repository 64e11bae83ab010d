"""A communicator with its collectives, counted in the ledger and cut to what 32-bit counts allow."""

import os
import time
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from hpc_gnn.comm.ledger import Kind, Ledger
from hpc_gnn.comm.runtime import MPI
from hpc_gnn.comm.watch import alive
from hpc_gnn.graph.graph import offsets

MESSAGE_BYTES = 1 << 30


Buffer = Any  # a contiguous NumPy array or, for a CUDA-aware library, a tensor


def _pieces(array: Buffer) -> list[Buffer]:
    assert array.flags.c_contiguous if isinstance(array, np.ndarray) else array.is_contiguous()
    flat, step = array.reshape(-1), max(1, MESSAGE_BYTES // array.itemsize)
    return [flat[start : start + step] for start in range(0, len(flat), step)]


class Channel:
    """Every method is collective. One thread at a time uses a channel."""

    def __init__(self, comm: MPI.Intracomm, ledger: Ledger, one_host: bool) -> None:
        self.comm, self.ledger, self._one_host = comm, ledger, one_host
        self.rank, self.size = comm.rank, comm.size

    def barrier(self) -> None:
        """Wait for all ranks, asleep after the first moment, so that a rank with long work has the cores."""
        _doze([self.comm.Ibarrier()])

    @alive
    def gather_all[T](self, value: T) -> list[T]:
        """Every rank's small value. Such control messages are not in the ledger."""
        return self.comm.allgather(value)

    @alive
    def from_root[T](self, value: T) -> T:
        return self.comm.bcast(value)

    @alive
    def sum_(self, array: Buffer, kind: Kind | None) -> None:
        """Replace `array` by its sum over the ranks."""
        if self.size > 1:
            if self._one_host:  # where a barrier costs next to nothing, it spares the spinning inside Allreduce
                wait([self.comm.Ibarrier()])
            for piece in _pieces(array):
                self.comm.Allreduce(MPI.IN_PLACE, piece)
        if kind is not None:
            self.ledger.add(kind, self.ring_bytes(array.nbytes))

    def ring_bytes(self, size: int) -> int:
        """What each rank sends to sum `size` bytes in a ring, which is the least that any algorithm sends."""
        return 2 * size * (self.size - 1) // self.size

    @alive
    def broadcast_(self, array: np.ndarray, kind: Kind) -> None:
        for piece in _pieces(array):
            self.comm.Bcast(piece)
        self.ledger.add(kind, array.nbytes if self.rank else 0)

    @alive
    def counts_from(self, counts_to: np.ndarray) -> np.ndarray:
        """Tell each rank a number, and learn what each has for this one."""
        received = np.empty(self.size, np.int64)
        wait([self.comm.Ialltoall(np.ascontiguousarray(counts_to, np.int64), received)])
        self.ledger.add_round()
        return received

    def start_swap(
        self, send: Buffer, send_counts: np.ndarray, receive: Buffer, receive_counts: np.ndarray, kind: Kind
    ) -> list[MPI.Request]:
        """Begin moving consecutive runs of rows to and from each rank. Ranks with no rows to swap get no message."""
        requests = []
        for post, rows, counts in (self.comm.Irecv, receive, receive_counts), (self.comm.Isend, send, send_counts):
            starts = offsets(counts)
            for peer in np.flatnonzero(counts).tolist():
                requests += [post(piece, peer) for piece in _pieces(rows[starts[peer] : starts[peer + 1]])]
        if len(send):
            self.ledger.add(kind, (len(send) - send_counts[self.rank]) * send[0].nbytes)
        self.ledger.add_round()
        return requests

    def swap(self, send: np.ndarray, send_counts: np.ndarray, kind: Kind) -> tuple[np.ndarray, np.ndarray]:
        """Send `send_counts[r]` consecutive rows to each rank r. Returns the rows received, and their counts."""
        with self.ledger.timing("fetching"):
            counts = self.counts_from(send_counts)
            received = np.empty((counts.sum(), *send.shape[1:]), send.dtype)
            wait(self.start_swap(np.ascontiguousarray(send), send_counts, received, counts, kind))
        return received, counts

    def to_root(self, rows: np.ndarray, kind: Kind) -> np.ndarray:
        """All ranks' rows on rank 0, in the order of the ranks; none elsewhere."""
        return self.swap(rows, np.array([len(rows)] + [0] * (self.size - 1)), kind)[0]

    def send(self, array: np.ndarray, peers: Iterable[int]) -> None:
        """Not collective, and not in the ledger; nor is `receive`."""
        _doze([self.comm.Isend(piece, peer) for peer in peers for piece in _pieces(array)])

    def receive(self, array: np.ndarray, peer: int) -> None:
        _doze([self.comm.Irecv(piece, peer) for piece in _pieces(array)])


@alive
def _doze(requests: Sequence[Any]) -> None:
    start = time.monotonic()
    while not MPI.Request.Testall(requests):
        if (waited := time.monotonic() - start) > 0.002:
            time.sleep(min(0.005, waited / 20))


@alive
def wait(requests: Sequence[Any]) -> None:
    """MPI's own wait would spin, and take half of a core that this rank's other thread needs."""
    while not MPI.Request.Testall(requests):
        os.sched_yield()
