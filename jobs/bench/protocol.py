"""What the benchmark's workers share. A worker reads requests from its input and answers each with a line of JSON."""

import json
import re
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

PREFIX = "answer: "
FANOUTS, HIDDEN = [5, 10, 25], 256  # the paper's SAGE recipe, outwards from the seeds
HEADS = 4


def timed(work: Callable[[], Any], repeats: int) -> list[float]:
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return times


def fastest(forms: list[Callable[[], Any]], share: Callable[[Any], Any] = lambda value: value) -> Callable[[], Any]:
    """The quickest of several ways to do the same work."""
    return forms[share(min(range(len(forms)), key=lambda i: min(timed(forms[i], 3))))] if len(forms) > 1 else forms[0]


def peak_memory() -> int:
    return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def serve(
    works: dict[str, Callable[[int], Any]], root: bool = True, share: Callable[[Any], Any] = lambda value: value
) -> None:
    """Answer `NAME REPEATS` until told to quit. `share` gives the root's request to the other processes."""
    answer: Any = "ready"
    while True:
        if root:
            print(PREFIX + json.dumps(answer), flush=True)
        request = share(sys.stdin.readline().split() if root else None)
        if len(request) < 2:
            return
        answer = works[" ".join(request[:-1])](int(request[-1]))
