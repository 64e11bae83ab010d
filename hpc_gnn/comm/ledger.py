"""The count of bytes that cross between ranks, and of the seconds that a step's phases take."""

import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Literal, get_args

Kind = Literal["features", "structure", "activations", "gradients"]
KINDS: tuple[Kind, ...] = get_args(Kind)
# The first two run in the prefetching thread, beside the others. "waiting" is the step's wait for that thread.
Phase = Literal["sampling", "fetching", "computing", "exchanging", "synchronising", "waiting"]
PHASES: tuple[Phase, ...] = get_args(Phase)
# Two more entries feed forecasts. "work" is the processor time of these phases, which ranks that share a core do not
# stretch. "rounds" counts the exchanges and remote reads that were waited for, gradients apart.
_WORK = ("sampling", "computing")


class _Thread(threading.local):
    tallies: tuple[Counter[str], ...] = ()
    phase: Phase | None = None


class Ledger:
    """Each byte is entered once, by one of its two ranks, also if it only passes through shared memory."""

    def __init__(self) -> None:
        self._thread = _Thread()

    def add(self, kind: Kind, count: int) -> None:
        self._enter(kind, int(count))

    def add_round(self) -> None:
        self._enter("rounds", 1)

    def _enter(self, name: str, amount: Any) -> None:
        for tally in self._thread.tallies:
            tally[name] += amount

    @contextmanager
    def timing(self, phase: Phase) -> Iterator[None]:
        """The time goes to `phase`, and is taken from the phase around it."""
        outer, self._thread.phase, start = self._thread.phase, phase, time.perf_counter()
        used = time.thread_time()
        try:
            yield
        finally:
            self._enter("work", ((phase in _WORK) - (outer in _WORK)) * (time.thread_time() - used))
            seconds, self._thread.phase = time.perf_counter() - start, outer
            self._enter(phase, seconds)
            if outer is not None:
                self._enter(outer, -seconds)

    @contextmanager
    def tally(self) -> Iterator[Counter[str]]:
        """Count what this thread enters meanwhile. A prefetched batch's costs thus belong to the step that uses it."""
        outer, counts = self._thread.tallies, Counter[str]()
        self._thread.tallies = (*outer, counts)
        try:
            yield counts
        finally:
            self._thread.tallies = outer
