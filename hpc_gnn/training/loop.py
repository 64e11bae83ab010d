"""The one training loop."""

import math
import statistics
import time
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from hpc_gnn.comm.ledger import KINDS
from hpc_gnn.comm.world import World
from hpc_gnn.config import Options
from hpc_gnn.errors import SharedError
from hpc_gnn.reporting.progress import Progress
from hpc_gnn.tasks.task import Metrics, Task
from hpc_gnn.training.checkpoint import save_model
from hpc_gnn.training.run import Run
from hpc_gnn.training.stepper import Step, Stepper


@dataclass
class _Epoch:
    steps: int = 0
    items: int = 0
    loss_sum: float = 0.0
    seconds: float = 0.0
    moved: Counter[str] = field(default_factory=Counter)

    def add(self, step: Step, seconds: float) -> None:
        self.steps += 1
        self.items += step.items
        self.loss_sum += step.loss * step.items
        self.seconds += seconds
        self.moved += step.moved

    @property
    def loss(self) -> float:
        return self.loss_sum / self.items


@dataclass
class _Best:
    rank: tuple[float, ...] = ()
    step: int = 0
    state: dict[str, Any] = field(default_factory=dict)
    misses: int = 0  # validations since


class Loop:
    """Trains until a limit or the patience runs out, and leaves the best weights in the model and in the run.

    Every decision rests on figures that all ranks share, so all take it at the same step.
    """

    def __init__(self, world: World, task: Task, options: Options, run: Run, progress: Progress) -> None:
        self._world, self._task, self._options, self._run, self._progress = world, task, options, run, progress
        self.stepper = Stepper(world, task, options)
        self._epochs: list[_Epoch] = []
        self._best = _Best()
        self._evaluating = 0.0

    def train(self) -> dict[str, Any]:
        """Returns the loop's share of `result.json`. Collective."""
        options, steps = self._options, self.stepper.steps_per_epoch
        last = min(options.epochs * steps, options.max_steps or math.inf)
        deadline = time.monotonic() + (options.max_time or math.inf)
        reason = None
        with self._progress.training(int(last), steps, options.max_time, self._task.unit):
            while reason is None:
                step = self._step(time.monotonic() >= deadline)
                done = self.stepper.done
                if done == last:
                    reason = "epochs" if done == options.epochs * steps else "max-steps"
                elif step.stop:
                    reason = "max-time"
                valid = self._validate() if reason or done % (options.eval_every or steps) == 0 else None
                if options.patience and self._best.misses >= options.patience:
                    reason = reason or "patience"
                if reason or done % steps == 0:
                    self._close_epoch(valid)
                self._progress.update(done, step.items, self._epochs[-1].loss, valid, self._task.selection[0])
        self.stepper.settle()
        self._task.model.load_state_dict(self._best.state)
        start = time.monotonic()
        metrics = self._task.evaluate("valid", "test")
        self._evaluating += time.monotonic() - start
        return {"stopped_by": reason, **self._figures(), **metrics}

    def _step(self, stop: bool) -> Step:
        if self.stepper.done % self.stepper.steps_per_epoch == 0:
            self._epochs.append(_Epoch())
        start = time.monotonic()
        step = self.stepper.step(stop)
        if not math.isfinite(step.loss):
            kept = f" The best model so far is kept in {self._run.folder}." if self._best.step else ""
            raise SharedError(
                f"the loss became {step.loss} at step {self.stepper.done}. Lower --lr, or scale down the inputs.{kept}"
            )
        self._epochs[-1].add(step, time.monotonic() - start)
        return step

    def _validate(self) -> Metrics:
        start, task, done = time.monotonic(), self._task, self.stepper.done
        valid = task.evaluate("valid")["valid"]
        rank = tuple(valid[name] for name in task.selection)
        if rank > self._best.rank:
            self._best = _Best(rank, done, {name: value.clone() for name, value in task.model.state_dict().items()})
        else:
            self._best.misses += 1

        def record() -> None:
            if self._best.step == done:
                save_model(task.model, self._run.model, done)
            self._run.append("validations.jsonl", {"step": done, "epoch": len(self._epochs), **valid})

        self._world.on_root(record)
        self._evaluating += time.monotonic() - start
        return valid

    def _close_epoch(self, valid: Metrics | None) -> None:
        epoch = self._epochs[-1]
        epoch.moved = sum(self._world.gather_all(epoch.moved), Counter[str]())
        record = {
            "epoch": len(self._epochs),
            "step": self.stepper.done,
            "loss": epoch.loss,
            "seconds": epoch.seconds,
            "bytes": {kind: epoch.moved[kind] for kind in KINDS},
            **({"valid": valid} if valid else {}),
        }
        self._world.on_root(lambda: self._run.append("metrics.jsonl", record))

    def _figures(self) -> dict[str, Any]:
        steps = self.stepper.steps_per_epoch
        whole = [epoch for epoch in self._epochs if epoch.steps == steps]
        measured = whole or self._epochs
        scale = steps / measured[0].steps
        return {
            "epochs": len(self._epochs),
            "steps": self.stepper.done,
            "steps_per_epoch": steps,
            "best_epoch": -(-self._best.step // steps),
            "best_step": self._best.step,
            "seconds": {"train": sum(epoch.seconds for epoch in self._epochs), "evaluate": self._evaluating},
            "seconds_per_epoch": scale * statistics.median(epoch.seconds for epoch in measured),
            "bytes_per_epoch": {k: round(scale * statistics.mean(e.moved[k] for e in measured)) for k in KINDS},
            "epoch_extrapolated": not whole,
        }
