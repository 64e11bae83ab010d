"""Signals that ask a job to save and stop. A handler only takes note; the loop acts, on all ranks at one step."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager


class Signals:
    def __init__(self) -> None:
        self.received: set[int] = set()
        self.progressed = False  # whether this job has taken a step, in any run

    @contextmanager
    def noting(self, number: int) -> Iterator[None]:
        if threading.current_thread() is not threading.main_thread():  # no other may set handlers
            yield
            return
        before = signal.signal(number, lambda number, _: self.received.add(number))
        try:
            yield
        finally:
            signal.signal(number, signal.SIG_DFL if before is None else before)
