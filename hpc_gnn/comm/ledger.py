"""The count of bytes that cross between ranks."""

import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal, get_args

Kind = Literal["features", "structure", "activations", "gradients"]
KINDS: tuple[Kind, ...] = get_args(Kind)


class Ledger:
    """Each byte is entered once, by one of its two ranks, also if it only passes through shared memory."""

    def __init__(self) -> None:
        self._thread = threading.local()

    def add(self, kind: Kind, count: int) -> None:
        for tally in getattr(self._thread, "tallies", ()):
            tally[kind] += int(count)

    @contextmanager
    def tally(self) -> Iterator[Counter[str]]:
        """Count what this thread moves meanwhile. A prefetched batch's bytes thus belong to the step that uses it."""
        outer: tuple[Counter[str], ...] = getattr(self._thread, "tallies", ())
        counts = Counter[str]()
        self._thread.tallies = (*outer, counts)
        try:
            yield counts
        finally:
            self._thread.tallies = outer
