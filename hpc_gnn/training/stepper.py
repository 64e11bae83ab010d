"""One training step after another."""

from collections import Counter, deque
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

import torch

from hpc_gnn.comm.world import World
from hpc_gnn.config import Options
from hpc_gnn.kernels import tuning
from hpc_gnn.tasks.task import Batch, Task
from hpc_gnn.training.checkpoint import State, prefixed, under
from hpc_gnn.training.sync import SYNCS, Header


class Wishes(NamedTuple):
    """What a rank asks of the loop. They travel with the loss, so that all ranks learn of them at one step."""

    out_of_time: bool = False
    save: bool = False
    leave: bool = False


NO_WISHES = Wishes()


class Step(NamedTuple):
    """Unless the ranks go in step, the first three tell of earlier steps, or of none."""

    loss: float
    items: int  # over all ranks
    wishes: Wishes  # of any rank
    costs: Counter[str]  # this rank's, from the ledger


class Stepper:
    """Takes steps while a thread samples and fetches the next batch, on a GPU in a stream of its own.

    All methods are collective.
    """

    def __init__(self, world: World, task: Task, options: Options) -> None:
        self._world, self._task, device = world, task, task.job.device
        self._batches = task.batches()
        self.steps_per_epoch = self._batches.steps
        self.precision = options.precision
        if self.precision == "auto":
            self.precision = "bf16" if all(world.gather_all(tuning.has_bf16(device))) else "fp32"
        self.sync = SYNCS[options.sync](world, task.model, options, self.steps_per_epoch)
        self.flat, self.optimiser = self.sync.flat, self.sync.optimiser
        tuning.keep_freed_memory()
        self._stream = None
        if device.type == "cuda":
            torch.cuda.synchronize(device)
            self._stream = torch.cuda.Stream(device)
        self._thread = world.resources.enter_context(ThreadPoolExecutor(1, "prefetch", self._enter_thread))
        self.position = 0
        self._next: Future[tuple[Batch, Counter[str]]] | None = None
        self._unreported = deque[int]()  # the items of steps whose loss is still under way

    def _enter_thread(self) -> None:
        if self._stream is not None:
            torch.cuda.set_device(self._stream.device)
            torch.cuda.set_stream(self._stream)

    def _fetch(self, position: int) -> tuple[Batch, Counter[str]]:
        ledger = self._world.ledger
        with ledger.tally() as costs, ledger.timing("sampling"):
            batch = self._batches.batch(position)
            if self._stream is not None:
                self._stream.synchronize()
        return batch, costs

    def step(self, wishes: Wishes = NO_WISHES) -> Step:
        ledger = self._world.ledger
        with ledger.tally() as waited, ledger.timing("waiting"):
            batch, fetched = (self._next or self._thread.submit(self._fetch, self.position)).result()
        self.position += 1
        self._next = self._thread.submit(self._fetch, self.position)
        step = self.learn(batch, wishes)
        return step._replace(costs=step.costs + fetched + waited)

    def settle(self) -> None:
        """Wait for the batch that is being prefetched, so that the ranks have nothing under way."""
        if self._next is not None:
            self._next.result()

    def learn(self, batch: Batch, wishes: Wishes = NO_WISHES) -> Step:
        ledger = self._world.ledger
        with ledger.tally() as costs, ledger.timing("computing"):
            self._backward(batch, wishes)
            self._unreported.append(batch.total)
            # The step's one wait for the device. After it, the prefetching stream may reuse the batch's memory.
            headers = self.sync.update(batch.step, batch.own)
            if self._batches.correction is not None and self.sync.has_just_met(batch.step):
                with ledger.timing("waiting"):
                    correction = self._thread.submit(self._batches.correction, batch.step).result()
                self._backward(correction, NO_WISHES)
                self.sync.step_together()
            self.sync.follow_weights(batch.step)
        return self._report(headers, costs)

    def _backward(self, batch: Batch, wishes: Wishes) -> None:
        self._task.model.train()
        # The backward pass stays in this thread, where its bytes are tallied.
        with tuning.products_in(self.precision), torch.autograd.set_multithreading_enabled(False):
            self.flat.begin(wishes)
            for piece in range(len(batch.samples)):
                loss = self._task.loss(batch, piece)
                self.flat.backward(loss, self.optimiser.loss_scale, last=piece == len(batch.samples) - 1)
        self._task.model.eval()
        self._task.after_backward(self.optimiser.loss_scale)

    def catch_up(self, *, agree: bool = False) -> Step:
        """The report of all steps that have had none. With `agree`, all ranks then have the same, newest weights."""
        with self._world.ledger.tally() as costs:
            headers = self.sync.catch_up()
            if agree:
                self.sync.agree()
        return self._report(headers, costs)

    def _report(self, headers: list[Header], costs: Counter[str]) -> Step:
        items = [self._unreported.popleft() for _ in headers]
        loss = sum(header[0] * count for header, count in zip(headers, items)) / max(1, sum(items))
        wishes = Wishes(*(any(column) for column in list(zip(*headers))[1:]))
        return Step(loss, sum(items), wishes, costs)

    def state(self) -> tuple[State, State]:
        """After `catch_up`: what all ranks share, and what this one holds besides."""
        shared, own = self.sync.state()
        return shared, own | prefixed("task", self._task.own_state())

    def restore(self, shared: State, own: State, position: int) -> None:
        """Before the first step."""
        self.sync.restore(shared, own)
        self._task.restore_own_state(under("task", own))
        self.position = position
