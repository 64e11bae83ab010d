"""One training step after another."""

from collections import Counter
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple

import torch
from torch.optim.adam import adam

from hpc_gnn.comm.gradients import FlatWeights
from hpc_gnn.comm.world import World
from hpc_gnn.config import Options
from hpc_gnn.kernels import tuning
from hpc_gnn.tasks.task import Task


class Step(NamedTuple):
    loss: float
    items: int  # over all ranks
    stop: bool  # whether any rank asked to stop
    moved: Counter[str]  # this rank's bytes


class Stepper:
    """Takes Adam steps while a thread samples and fetches the next batch. All methods are collective."""

    def __init__(self, world: World, task: Task, options: Options) -> None:
        self._world, self._task, self._options = world, task, options
        self._batches = task.batches()
        self.steps_per_epoch = self._batches.steps
        self.flat = FlatWeights(world, task.model)
        self.precision = options.precision
        if self.precision == "auto":
            self.precision = "bf16" if all(world.gather_all(tuning.has_bf16(self.flat.weights.device))) else "fp32"
        self._moments = torch.zeros_like(self.flat.weights), torch.zeros_like(self.flat.weights)
        self._adam_steps = self.flat.weights.new_zeros(())
        tuning.keep_freed_memory()
        self._thread = world.resources.enter_context(ThreadPoolExecutor(1, "prefetch"))
        self.done = 0
        self._next = self._prefetch(0)

    def _prefetch(self, step: int) -> Future[tuple[Any, Counter[str]]]:
        def fetch() -> tuple[Any, Counter[str]]:
            with self._world.ledger.tally() as moved:
                return self._batches.batch(step), moved

        return self._thread.submit(fetch)

    def step(self, stop: bool = False) -> Step:
        batch, fetched = self._next.result()
        self._next = self._prefetch(self.done + 1)
        self._task.model.train()
        with self._world.ledger.tally() as moved, tuning.products_in(self.precision):
            loss, stop = self.flat.sum_gradients(self._task.loss(batch), stop)
        self._task.model.eval()
        # The functional form, since building a torch optimiser imports the compiler stack, which takes a second.
        adam(
            [self.flat.weights], [self.flat.gradient], [self._moments[0]], [self._moments[1]], [], [self._adam_steps],
            fused=True, amsgrad=False, beta1=0.9, beta2=0.999, lr=self._options.lr, weight_decay=self._options.weight_decay, eps=1e-8,
            maximize=False,
        )  # fmt: skip
        self.done += 1
        return Step(loss, batch.total, stop, moved + fetched)
