"""One training step after another."""

from collections import Counter
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

import torch

from hpc_gnn.comm.gradients import FlatWeights
from hpc_gnn.comm.world import World
from hpc_gnn.config import Options
from hpc_gnn.kernels import tuning
from hpc_gnn.tasks.task import Batch, Task
from hpc_gnn.training.optimiser import Adam


class Step(NamedTuple):
    loss: float
    items: int  # over all ranks
    stop: bool  # whether any rank asked to stop
    moved: Counter[str]  # this rank's bytes


class Stepper:
    """Takes steps while a thread samples and fetches the next batch, on a GPU in a stream of its own.

    All methods are collective.
    """

    def __init__(self, world: World, task: Task, options: Options) -> None:
        self._world, self._task, device = world, task, task.job.device
        self._batches = task.batches()
        self.steps_per_epoch = self._batches.steps
        self.flat = FlatWeights(world, task.model)
        self.precision = options.precision
        if self.precision == "auto":
            self.precision = "bf16" if all(world.gather_all(tuning.has_bf16(device))) else "fp32"
        self.optimiser = Adam(self.flat.weights, options, scaled=self.precision == "fp16")
        tuning.keep_freed_memory()
        self._stream = None
        if device.type == "cuda":
            torch.cuda.synchronize(device)
            self._stream = torch.cuda.Stream(device)
        self._thread = world.resources.enter_context(ThreadPoolExecutor(1, "prefetch", self._enter_thread))
        self.done = 0
        self._next: Future[tuple[Batch, Counter[str]]] = self._thread.submit(self._fetch, 0)

    def _enter_thread(self) -> None:
        if self._stream is not None:
            torch.cuda.set_device(self._stream.device)
            torch.cuda.set_stream(self._stream)

    def _fetch(self, step: int) -> tuple[Batch, Counter[str]]:
        with self._world.ledger.tally() as moved:
            batch = self._batches.batch(step)
        if self._stream is not None:
            self._stream.synchronize()
        return batch, moved

    def step(self, stop: bool = False) -> Step:
        batch, fetched = self._next.result()
        self._next = self._thread.submit(self._fetch, self.done + 1)
        self.done += 1
        step = self.learn(batch, stop)
        return step._replace(moved=step.moved + fetched)

    def settle(self) -> None:
        """Wait for the batch that is being prefetched, so that the ranks have nothing under way."""
        self._next.result()

    def learn(self, batch: Batch, stop: bool = False) -> Step:
        self._task.model.train()
        # The backward pass stays in this thread, where its bytes are tallied.
        with (
            self._world.ledger.tally() as moved,
            tuning.products_in(self.precision),
            torch.autograd.set_multithreading_enabled(False),
        ):
            for piece in range(len(batch.samples)):
                place = {"first": piece == 0, "last": piece == len(batch.samples) - 1}
                self.flat.backward(self._task.loss(batch, piece), self.optimiser.loss_scale, flag=stop, **place)
        self._task.model.eval()
        self.optimiser.step(self.flat.gradient)
        # The step's one wait for the device. After it, the prefetching stream may reuse the batch's memory.
        loss, flags = self.flat.loss_and_flags.tolist()
        return Step(loss, batch.total, flags > 0, moved)
