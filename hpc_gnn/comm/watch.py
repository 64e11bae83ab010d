"""Ending a job in which a rank has gone silent, since the others would wait until the time limit.

Each rank sends the next a heartbeat for as long as it shows life: while it waits for others, or if it has
communicated since the last beat. So a stopped process, a lost host and a rank that hangs all fall silent.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import ContextDecorator, contextmanager
from typing import Any

import numpy as np

from hpc_gnn.comm.runtime import MPI

_BEAT, _FAREWELL = 1, 2
_NOTHING = np.empty(0, np.uint8)


class _Life(ContextDecorator):
    """Marks calls in which a rank waits for others. Any thread may enter it."""

    def __init__(self) -> None:
        self._waits: list[None] = []  # appending and popping are atomic
        self._seen = False

    def __enter__(self) -> None:
        self._waits.append(None)

    def __exit__(self, *_: object) -> None:
        self._waits.pop()
        self._seen = True

    def shown(self) -> bool:
        seen, self._seen = self._seen, False
        return seen or bool(self._waits)


alive = _Life()


class Watch:
    """`end` is called with a message once the previous rank has been silent for `limit` seconds."""

    def __init__(self, comm: Any, end: Callable[[str], None], limit: float) -> None:
        self._comm, self._end, self.limit = comm, end, limit
        self._previous, self._next = (comm.rank - 1) % comm.size, (comm.rank + 1) % comm.size
        self._done, self._excused = threading.Event(), False
        self._sends: list[MPI.Request] = []
        self._thread = threading.Thread(target=self._run, name="watch", daemon=True)
        self._thread.start()

    @contextmanager
    def excusing_root(self) -> Iterator[None]:
        """Rank 0's own work may take any time, also in libraries that keep its heartbeat from running."""
        self._excused = self._previous == 0
        try:
            with alive:
                yield
        finally:
            self._excused = False

    def _run(self) -> None:
        silence = 0.0  # counted in periods and not by the clock, so that a suspended job is not silent
        while not self._done.wait(period := min(1.0, self.limit / 10)):
            if alive.shown():
                self._sends = [request for request in self._sends if not request.Test()]
                self._sends.append(self._comm.Isend(_NOTHING, self._next, _BEAT))
            silence = 0.0 if self._excused else silence + period
            while self._comm.Iprobe(self._previous, _BEAT):
                self._comm.Recv(_NOTHING, self._previous, _BEAT)
                silence = 0.0
            if silence > self.limit:
                self._end(
                    f"rank {self._previous} has been silent for {self.limit:g} s: it has died, hangs or is cut off. "
                    "A training run can be resumed. If a step can take that long, raise --silence-limit."
                )

    def close(self) -> None:
        """Leaves no message under way. Collective."""
        self._done.set()
        self._thread.join()
        self._sends.append(self._comm.Isend(_NOTHING, self._next, _FAREWELL))
        status = MPI.Status()
        while status.Get_tag() != _FAREWELL:
            self._comm.Recv(_NOTHING, self._previous, MPI.ANY_TAG, status)
        MPI.Request.Waitall(self._sends)
