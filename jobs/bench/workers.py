"""Starting the benchmark's workers, and timing them in turns."""

import json
import os
import statistics
import subprocess
import sys
import uuid
from pathlib import Path
from typing import Any

from protocol import PREFIX

HERE = Path(__file__).parent
CORES = 2
# Keeping freed memory helps the peers as it helps us.
_PEER_SETTINGS = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(1 << 36), "DGLBACKEND": "pytorch"}


class Worker:
    """One system on `CORES` cores, as one process with threads or as several processes."""

    def __init__(self, system: str, python: str, case: dict[str, Any], processes: int, threads: int = 0) -> None:
        threads = threads or CORES // processes
        self.system, self.layout = system, f"{processes} x {threads}"
        case = case | {"processes": processes, "threads": threads, "meeting": f"{case['arrays']}.{uuid.uuid4().hex}"}
        settings = os.environ | {"OMP_NUM_THREADS": str(threads)}
        if system == "hpc-gnn":
            launcher = ["mpirun", "-n", str(processes)] if processes > 1 else []
            commands = [[*launcher, sys.executable, str(HERE / "ours.py"), json.dumps(case)]]
        else:
            script, settings = str(HERE / f"peer_{system.lower()}.py"), settings | _PEER_SETTINGS
            commands = [[python, script, json.dumps(case | {"rank": rank})] for rank in range(processes)]
        pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
        self._processes = [subprocess.Popen(command, env=settings, **pipes) for command in commands]
        self._root: Any = self._processes[0]
        self._answer()

    def _answer(self) -> Any:
        for line in self._root.stdout:
            if line.startswith(PREFIX):
                return json.loads(line.removeprefix(PREFIX))
        raise SystemExit(f"the {self.system} worker ended early")

    def __str__(self) -> str:
        return f"{self.system} ({self.layout})"

    def ask(self, work: str, repeats: int = 0) -> Any:
        self._root.stdin.write(f"{work} {repeats}\n")
        return self._answer()

    def close(self) -> None:
        self._root.stdin.write("quit\n")
        for process in self._processes:
            process.wait(60)


def in_turns(entries: list[tuple[Worker, str]], rounds: int, repeats: int) -> list[float]:
    """Each entry's median time. They alternate, so that a slow spell of the machine hits all alike."""
    times: list[list[float]] = [[] for _ in entries]
    for _ in range(rounds):
        for (worker, work), own in zip(entries, times):
            own += worker.ask(work, repeats)
    return [statistics.median(own) for own in times]


def best_layout(system: str, python: str, case: dict[str, Any]) -> Worker:
    """The faster of threads and processes, warmed up by the trial."""
    workers = [Worker(system, python, case, processes) for processes in (1, CORES)]
    times = in_turns([(worker, "step") for worker in workers], 2, 3)
    best = workers.pop(times.index(min(times)))
    workers[0].close()
    return best
