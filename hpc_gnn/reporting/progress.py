"""Progress: a bar on a terminal, and plain flushed lines in a log."""

import os
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from hpc_gnn.reporting.units import duration

_MOST_SECONDS_BETWEEN_LINES = 30.0
_LEAST_SECONDS_BETWEEN_LINES = 1.0
_LAUNCHERS = ("mpirun", "mpiexec", "prterun", "orterun", "srun")


def _on_terminal() -> bool:
    """A launcher puts its own pipe or terminal between a rank and the user, so its output is the one that tells."""
    process = os.getppid()
    with suppress(OSError):
        for _ in range(2):  # the launcher is the parent, or the parent of its proxy
            if Path(f"/proc/{process}/comm").read_text().startswith(_LAUNCHERS):
                relayed = sys.stdout.isatty() or os.readlink("/proc/self/fd/1").startswith("pipe:")
                return relayed and os.readlink(f"/proc/{process}/fd/1").startswith(("/dev/pts/", "/dev/tty"))
            process = int(Path(f"/proc/{process}/stat").read_text().rpartition(")")[2].split()[1])
    return sys.stdout.isatty()


class Progress:
    def __init__(self, *, silent: bool) -> None:
        self._silent = silent
        self._bar: Any = None

    def say(self, text: str) -> None:
        if self._bar is not None:
            self._bar.console.print(text, markup=False, highlight=False, soft_wrap=True)
        elif not self._silent:
            print(text, flush=True)

    @contextmanager
    def training(self, first: int, last_step: int, steps_per_epoch: int, max_time: float, unit: str) -> Iterator[None]:
        self._last, self._steps, self._max_time, self._unit = last_step, steps_per_epoch, max_time, unit
        self._start = self._line_time = time.monotonic()
        self._line_step, self._items = first, 0
        with ExitStack() as stack:
            if not self._silent and _on_terminal():
                from rich import console, progress

                columns = progress.BarColumn(20), progress.TextColumn("{task.description}", markup=False)
                bar = progress.Progress(*columns, console=console.Console(force_terminal=True), transient=True)
                self._bar, self._task = stack.enter_context(bar), bar.add_task("starting", total=1.0)
                stack.callback(setattr, self, "_bar", None)
            yield

    def update(self, step: int, items: int, loss: float, valid: Mapping[str, float] | None, metric: str) -> None:
        """Rates and the time left rest on the steps since the last line, validation included."""
        if self._silent:
            return
        now = time.monotonic()
        self._items += items
        since = now - self._line_time
        left = (self._last - step) * since / (step - self._line_step)
        if self._max_time:
            left = max(0.0, min(left, self._start + self._max_time - now))
        place = f"epoch {-(-step // self._steps)}/{-(-self._last // self._steps)}"
        pace = f"{self._items / since:,.0f} {self._unit}/s  {duration(left)} left"
        if self._bar is not None:
            share = max(step / self._last, (now - self._start) / self._max_time if self._max_time else 0)
            self._bar.update(self._task, completed=share, description=f"{place}  loss {loss:.4f}  {pace}")
        milestone = valid is not None or step % self._steps == 0
        overdue = self._bar is None and since > _MOST_SECONDS_BETWEEN_LINES
        if overdue or step == self._last or (milestone and since > _LEAST_SECONDS_BETWEEN_LINES):
            score = f"  valid {metric} {valid[metric]:.4f}" if valid else ""
            self.say(f"{place}  step {step:,}  loss {loss:.4f}{score}" + (f"  {pace}" if self._bar is None else ""))
            self._line_time, self._line_step, self._items = now, step, 0
