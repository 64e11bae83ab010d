"""Sending halo rows until a deadline, and no longer."""

import time
from collections import deque
from typing import Any

import numpy as np

from hpc_gnn.comm.channel import wait
from hpc_gnn.comm.part import Part
from hpc_gnn.comm.runtime import MPI
from hpc_gnn.comm.watch import alive
from hpc_gnn.graph.graph import offsets

PIECE_BYTES = 16 << 10
_UNDER_WAY = 4  # pieces per peer. What is never sent does not hold up a slow link's later messages.


class DeadlineExchange:
    """All methods are collective, but `swap` waits for no rank beyond the deadline."""

    def __init__(self, part: Part, seconds: float) -> None:
        self._channel, self._seconds = part.world.ghosts, seconds
        self._halo_starts = np.searchsorted(part.halo, part.bounds)
        wanted, counts = self._channel.swap(part.halo, np.diff(self._halo_starts), "structure")
        self._wanted = np.split(wanted - part.low, offsets(counts)[1:-1])
        self._sent, self._received = np.zeros((2, self._channel.size), np.int64)
        self._sends: list[MPI.Request] = []
        self._receives: list[tuple[MPI.Request, np.ndarray]] = []
        self._round = 0

    @alive
    def swap(self, owned: np.ndarray, halo: np.ndarray) -> None:
        """Overwrite those rows of `halo` that their owners deliver in time."""
        comm, step = self._channel.comm, max(1, PIECE_BYTES // (4 * owned.shape[1]))
        self._round += 1
        end, status = time.monotonic() + self._seconds, MPI.Status()
        unsent = [deque(range(0, len(rows), step)) for rows in self._wanted]
        sends: list[list[Any]] = [[] for _ in unsent]
        places, missing = self._halo_starts[:-1].copy(), len(halo)
        arriving: list[tuple[MPI.Request, np.ndarray, int]] = []
        while (missing or any(unsent)) and time.monotonic() < end:
            idle = True
            for peer, starts in enumerate(unsent):
                sends[peer] = [request for request in sends[peer] if not request.Test()]
                while starts and len(sends[peer]) < _UNDER_WAY:
                    piece, idle = owned[self._wanted[peer][starts.popleft() :][:step]], False
                    sends[peer].append(comm.Issend(piece, peer, self._round))
                    self._sent[peer] += 1
                    self._channel.ledger.add("activations", piece.nbytes)
            while comm.Iprobe(MPI.ANY_SOURCE, self._round, status):
                request, piece = self._receive(status)
                arriving.append((request, piece.reshape(-1, halo.shape[1]), places[status.source]))
                places[status.source] += len(arriving[-1][1])
            arrived = [request.Test() for request, _, _ in arriving]
            for done, (_, piece, place) in zip(arrived, arriving):
                if done:
                    halo[place : place + len(piece)], missing, idle = piece, missing - len(piece), False
            arriving = [entry for done, entry in zip(arrived, arriving) if not done]
            if idle:
                time.sleep(0.0002)
        self._sends += [request for requests in sends for request in requests]
        self._receives += [(request, piece) for request, piece, _ in arriving]

    def _receive(self, status: MPI.Status) -> tuple[MPI.Request, np.ndarray]:
        piece = np.empty(status.Get_count(MPI.FLOAT), np.float32)
        self._received[status.source] += 1
        return self._channel.comm.Irecv(piece, status.source, status.tag), piece

    @alive
    def settle(self) -> None:
        """Take in and drop the late pieces."""
        status = MPI.Status()
        for peer, count in enumerate(self._channel.counts_from(self._sent)):
            while self._received[peer] < count:
                self._channel.comm.Probe(peer, MPI.ANY_TAG, status)
                self._receives.append(self._receive(status))
        wait(self._sends + [request for request, _ in self._receives])
        self._sends, self._receives = [], []
