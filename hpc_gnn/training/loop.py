"""The one training loop."""

import dataclasses
import math
import signal
import time
from collections import Counter
from typing import Any

from hpc_gnn.comm.world import World
from hpc_gnn.config import Options
from hpc_gnn.errors import SharedError
from hpc_gnn.partition.cache import request_name
from hpc_gnn.reporting.progress import Progress
from hpc_gnn.tasks.task import Metrics, Task
from hpc_gnn.training.checkpoint import Checkpoint, State, load_checkpoint, prefixed, save_checkpoint, save_model, under
from hpc_gnn.training.history import History
from hpc_gnn.training.run import Run
from hpc_gnn.training.signals import Signals
from hpc_gnn.training.stepper import Step, Stepper, Wishes

# Unless told otherwise, checkpoints take a hundredth of the time, within these bounds on the seconds between them.
_SAVING_SHARE, _LEAST_INTERVAL, _MOST_INTERVAL = 0.01, 5.0, 600.0


class Loop:
    """Trains from the run's checkpoint, if it has one, until a limit, the patience or a signal ends it.

    Every decision rests on figures that all ranks share, so all take it at the same step. All methods are collective.
    """

    def __init__(self, world: World, task: Task, options: Options, run: Run, progress: Progress) -> None:
        self._world, self._task, self._options, self._run, self._progress = world, task, options, run, progress
        self.stepper = Stepper(world, task, options)
        self.history = History(self.stepper.steps_per_epoch)
        self._layout = f"{request_name(task.job.files.shards)}, {world.size} ranks, {options.sync}, {options.compress}"
        self._best: State = {}
        self._best_nodes: State = {}
        self._costs = Counter[str]()  # this rank's, not yet in the history
        self._wishes = Wishes()
        self._saved_step = 0
        if world.on_root(run.checkpoint.exists):
            self._restore()
        self._rewind_files(self.history.whole_epochs)
        if self._best:
            self._save_best()

    def train(self, signals: Signals) -> dict[str, Any] | None:
        """Leaves the best weights in the model, and returns the loop's share of `result.json`; None after a signal."""
        options, history, steps = self._options, self.history, self.stepper.steps_per_epoch
        first = history.position
        last = min(options.epochs * steps, first + (options.max_steps or math.inf) - history.steps)
        self._started, self._save_at = time.monotonic() - history.elapsed, time.monotonic() + self._interval(0)
        self._wishes = Wishes(out_of_time=0 < options.max_time <= history.elapsed)
        time_left = options.max_time and max(1e-9, options.max_time - history.elapsed)
        with (
            signals.noting(signal.SIGTERM),
            self._progress.training(first, int(last), steps, time_left, self._task.unit),
        ):
            while not self._reason():
                step = self._step(signals)
                epoch_ends = history.position % steps == 0
                due = history.steps % options.eval_every == 0 if options.eval_every else epoch_ends
                valid = self._validate() if due or self._reason() else None
                if epoch_ends and not self._reason():
                    self._log_epoch()
                self._progress.update(
                    history.position, step.items, history.epochs[-1].loss, valid, self._task.selection[0]
                )
                if (self._wishes.save or self._wishes.leave) and not self._reason():
                    self._save()
                    if self._wishes.leave:
                        self.stepper.settle()
                        return None
            if not history.validated:  # a resumed run whose limits were lowered
                self._validate()
            self._save()
        self._rewind_files(len(history.epochs))
        self.stepper.settle()
        self._task.model.load_state_dict(self._best)
        for name, rows in self._best_nodes.items():
            self._task.node_state()[name].copy_(rows)
        start = time.monotonic()
        again = history.position > first and not history.misses
        metrics = (self._task.evaluate_again if again else self._task.evaluate)("valid", "test")
        history.evaluating += time.monotonic() - start
        return {"stopped_by": self._reason(), **history.figures(self._world.size), **metrics}

    def _reason(self) -> str | None:
        options, history = self._options, self.history
        limits = {
            "epochs": history.whole_epochs >= options.epochs,
            "max-steps": 0 < options.max_steps <= history.steps,
            "max-time": self._wishes.out_of_time,
            "patience": 0 < options.patience <= history.misses,
        }
        return next((name for name, reached in limits.items() if reached), None)

    def _step(self, signals: Signals) -> Step:
        start = time.monotonic()
        step = self.stepper.step(
            Wishes(0 < self._options.max_time <= start - self._started, start >= self._save_at, bool(signals.received))
        )
        self.history.advance(time.monotonic() - start)
        self._enter(step)
        signals.progressed = True
        return step

    def _enter(self, step: Step) -> None:
        if not math.isfinite(step.loss):
            raise self._diverged(f"the loss became {step.loss}")
        epoch = self.history.epochs[-1]
        epoch.items += step.items
        epoch.loss_sum += step.loss * step.items
        self._costs.update(step.costs)
        self._wishes = Wishes(*map(max, self._wishes, step.wishes))

    def _diverged(self, what: str) -> SharedError:
        kept = f" The best model so far is kept in {self._run.folder}." if self._best else ""
        kept += f" The run resumes from step {self._saved_step:,}." if self._saved_step else ""
        return SharedError(f"{what} at step {self.history.steps}. Lower --lr, or scale down the inputs.{kept}")

    def _catch_up(self, *, agree: bool = False) -> None:
        """Bring the history up to date with all steps of all ranks. With `agree`, make their weights equal too."""
        start, epoch = time.monotonic(), self.history.epochs[-1]
        self._enter(self.stepper.catch_up(agree=agree))
        epoch.seconds += time.monotonic() - start
        total = Counter(epoch.costs)
        for costs in (ranks := self._world.gather_all(self._costs)):
            total.update(costs)
        total.update(busiest=max(costs["work"] for costs in ranks))
        epoch.costs, self._costs = dict(total), Counter()

    def _validate(self) -> Metrics:
        self._catch_up(agree=True)
        start, task, history = time.monotonic(), self._task, self.history
        with self.stepper.sync.averaged_weights():
            task.before_validation()
            valid = history.epochs[-1].valid = task.evaluate("valid")["valid"]
            weights = {name: value.clone() for name, value in task.model.state_dict().items()}
        seconds = sum(epoch.seconds for epoch in history.epochs)
        history.validations.append({"step": history.steps, "epoch": len(history.epochs), "seconds": seconds, **valid})
        best = history.validations[history.best]
        if not self._best or [valid[name] for name in task.selection] > [best[name] for name in task.selection]:
            history.best, self._best, self._best_nodes = len(history.validations) - 1, weights, {}
            self._best_nodes = {
                name: rows.to("cpu", copy=True) for name, rows in task.node_state().items() if name == "values"
            }
            self._save_best()
        self._world.on_root(lambda: self._run.append("validations.jsonl", history.validations[-1]))
        history.evaluating += time.monotonic() - start
        return valid

    def _log_epoch(self) -> None:
        if not self.history.validated:
            self._catch_up()
        epochs = self.history.epochs
        self._world.on_root(lambda: self._run.append("metrics.jsonl", epochs[-1].line(len(epochs))))

    def _interval(self, cost: float) -> float:
        return self._options.checkpoint_every or min(max(cost / _SAVING_SHARE, _LEAST_INTERVAL), _MOST_INTERVAL)

    def _save(self) -> None:
        self._catch_up()
        start, history = time.monotonic(), self.history
        history.elapsed = start - self._started
        (shared, own), nodes = self.stepper.state(), self._task.node_state()
        if not all(self._world.gather_all(all(value.isfinite().all() for value in (shared | own | nodes).values()))):
            raise self._diverged("the weights became NaN or infinite")
        checkpoint = Checkpoint(
            dataclasses.asdict(history),
            shared | prefixed("best", self._best),
            nodes | prefixed("best", self._best_nodes),
            own,
        )
        save_checkpoint(self._task, self._run.checkpoint, checkpoint, self._layout)
        self._saved_step, self._wishes = history.steps, self._wishes._replace(save=False)
        self._save_at = time.monotonic() + self._interval(time.monotonic() - start)

    def _save_best(self) -> None:
        step = self.history.validations[self.history.best]["step"]
        save_model(self._task, self._run.model, self._best, self._best_nodes, step)

    def _restore(self) -> None:
        record, shared, nodes, own = load_checkpoint(self._task, self._run.checkpoint, self._layout)
        self.history = History.from_record(record, self.stepper.steps_per_epoch)
        self._best, self._best_nodes, self._saved_step = under("best", shared), under("best", nodes), self.history.steps
        self.stepper.restore(shared, own, self.history.position)
        for name, rows in self._task.node_state().items():
            rows.copy_(nodes[name])

    def _rewind_files(self, epochs: int) -> None:
        """Make the logs those of the history. A killed job may have written past its checkpoint."""
        lines = [epoch.line(number) for number, epoch in enumerate(self.history.epochs[:epochs], 1)]
        self._world.on_root(lambda: self._run.write_log("metrics.jsonl", lines))
        self._world.on_root(lambda: self._run.write_log("validations.jsonl", self.history.validations))
