"""The ways in which ranks keep one model. Each is repeatable, and all methods are collective."""

from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from hpc_gnn.comm.compress import Codec, CompressedSum
from hpc_gnn.comm.gradients import FlatWeights
from hpc_gnn.comm.server import Server
from hpc_gnn.comm.sums import sum_over_ranks
from hpc_gnn.comm.world import World
from hpc_gnn.config import Options
from hpc_gnn.training.checkpoint import State, prefixed, under
from hpc_gnn.training.optimiser import Adam

Header = list[float]  # a step's loss and wishes, summed over the ranks
_HEADER_LAG = 8  # how many steps a rank may be ahead of the slowest between two averages


class Allreduce:
    """Every step sums the gradients, and every rank takes the same step."""

    def __init__(self, world: World, model: nn.Module, options: Options, steps_per_epoch: int) -> None:
        self._world, self._model, self._options, self._steps_per_epoch = world, model, options, steps_per_epoch
        self._codec = Codec(options.compress if world.size > 1 else "none", options.keep_share)
        self.flat = FlatWeights(world, model, summed=options.sync == "allreduce" and not self._codec.lossy)
        self.optimiser = Adam(self._optimised(), options, scaled=options.precision == "fp16")
        self._sum = CompressedSum(world.gradients, len(self.flat.weights), self._codec)
        self._averaged = self.flat.weights.clone() if options.average_steps else None

    def _optimised(self) -> Tensor:
        return self.flat.weights

    def follow_weights(self, position: int) -> None:
        """Update their running average, which soon forgets the first steps."""
        if self._averaged is not None:
            self._averaged.lerp_(self.flat.weights, max(1 / self._options.average_steps, 5 / (position + 5)))

    @contextmanager
    def averaged_weights(self) -> Iterator[None]:
        """After `agree`: put the running average in the weights' place, if one is kept."""
        weights = self.flat.weights.clone()
        if self._averaged is not None:
            self.flat.weights.copy_(self._averaged)
        try:
            yield
        finally:
            self.flat.weights.copy_(weights)

    def has_just_met(self, position: int) -> bool:
        return False

    def step_together(self) -> None:
        raise NotImplementedError

    def update(self, position: int, items: int) -> list[Header]:
        """Finish a step in which this rank had `items`. Returns the headers that have arrived, in their order."""
        if not self.flat.summed:
            with self._world.ledger.timing("synchronising"):
                self.flat.header.copy_(self._summed(self.flat.header.cpu()))
                self.flat.gradient.copy_(self._sum(self.flat.gradient.cpu()))
        self.optimiser.step(self.flat.gradient)
        return [self.flat.header.tolist()]

    def catch_up(self) -> list[Header]:
        """The headers still under way. It changes no later weight, so a checkpoint may come at any step."""
        return []

    def agree(self) -> None:
        """After `catch_up`: give all ranks the same, newest weights."""

    def _summed(self, header: Tensor) -> Tensor:
        self._world.gradients.sum_(header.numpy(), None)
        return header

    def _shared(self) -> State:
        """These are the live tensors, as are those of `_own`."""
        averaged = {} if self._averaged is None else prefixed("averaged", self.flat.named(self._averaged))
        adam = prefixed("adam", self.optimiser.state(self.flat.named))
        return prefixed("weights", self._model.state_dict()) | adam | averaged

    def _own(self) -> State:
        return prefixed("errors", self._sum.errors)

    def state(self) -> tuple[State, State]:
        return self._shared(), self._own()

    def restore(self, shared: State, own: State) -> None:
        _fill(self._shared(), shared)
        self._start_from_weights()
        _fill(self._own(), own)

    def _start_from_weights(self) -> None:
        """Derive a rank's own state from the shared one, in case the checkpoint has none for it."""


def _fill(live: State, stored: State) -> None:
    for name in live.keys() & stored.keys():
        live[name].copy_(stored[name])


class _Loose(Allreduce):
    """Ranks do not meet at every step: a thread communicates, and each keeps its own batch statistics."""

    def __init__(self, world: World, *arguments: Any) -> None:
        super().__init__(world, *arguments)
        self._thread = world.resources.enter_context(ThreadPoolExecutor(1, "sync"))
        self._pending = deque[Future[Any]]()

    def catch_up(self) -> list[Header]:
        return self._collect(0)

    def _collect(self, keep: int) -> list[Header]:
        with self._world.ledger.timing("synchronising"):
            return [self._arrived(self._pending.popleft().result()) for _ in range(len(self._pending) - keep)]

    def _arrived(self, result: Any) -> Header:
        return result.tolist()

    def agree(self) -> None:
        for buffer in self._model.buffers():
            if buffer.is_floating_point():
                buffer.copy_(sum_over_ranks(self._world.gradients, buffer.double()) / self._world.size)


class Average(_Loose):
    """Ranks take local steps. Now and then their weights become their mean, weighted by the items that each has seen.

    What travels is the change since the last average, which compresses far better than the weights.
    """

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._last_mean, self._items = self.flat.weights.clone(), torch.zeros((), dtype=torch.int64)

    def update(self, position: int, items: int) -> list[Header]:
        if items:  # the loss was divided by all ranks' items
            self.optimiser.step(self.flat.gradient.mul_(self._world.size))
        self._items += items
        self._pending.append(self._thread.submit(self._summed, self.flat.header.to("cpu", copy=True)))
        if not self.has_just_met(position):
            return self._collect(_HEADER_LAG)
        headers = self.catch_up()
        self.agree()
        return headers

    def has_just_met(self, position: int) -> bool:
        return (position + 1) % (self._options.sync_every or self._steps_per_epoch) == 0

    def step_together(self) -> None:
        """After an average, by the sum of the ranks' gradients. Their optimisers differ, so they average again."""
        self.optimiser.step(self.flat.gradient.copy_(self._sum(self.flat.gradient.cpu())))
        self._items += 1
        self.agree()

    @contextmanager
    def averaged_weights(self) -> Iterator[None]:
        if self._averaged is not None:
            self._averaged.copy_(sum_over_ranks(self._world.gradients, self._averaged) / self._world.size)
        with super().averaged_weights():
            yield

    def agree(self) -> None:
        with self._world.ledger.timing("synchronising"):
            if total := sum(self._world.gradients.gather_all(int(self._items))):
                change = (self.flat.weights - self._last_mean).mul_(int(self._items) / total)
                self.flat.weights.copy_(self._last_mean.add_(self._sum(change.cpu()).to(change.device)))
                self._items.zero_()
                super().agree()

    def _own(self) -> State:
        return super()._own() | self._shared() | {"last_mean": self._last_mean, "items": self._items}

    def _start_from_weights(self) -> None:
        self._last_mean.copy_(self.flat.weights)


class ParameterServer(_Loose):
    """Rank 0 also serves the weights: it sums a step's gradients, takes Adam's step and returns the result.

    A worker computes with weights that are `--staleness` steps old, so it need not wait for the server or the others.
    """

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._server = Server(self._world.gradients, self._master, self._codec, self.optimiser.step)
        self._versions = deque[Tensor]()  # weights that have arrived and are not yet in use

    def _optimised(self) -> Tensor:
        self._master = self.flat.weights.to("cpu", copy=True)
        return self._master

    def update(self, position: int, items: int) -> list[Header]:
        header, gradient = (values.to("cpu", copy=True) for values in (self.flat.header, self.flat.gradient))
        self._pending.append(self._thread.submit(self._server.exchange, header, gradient))
        self._world.ledger.add("gradients", self._server.bytes_per_step)
        headers = self._collect(self._options.staleness)
        self._use_all_but(self._options.staleness - len(self._pending))
        return headers

    def _arrived(self, result: tuple[Tensor, Tensor]) -> Header:
        self._versions.append(result[1])
        return result[0].tolist()

    def _use_all_but(self, keep: int) -> None:
        while len(self._versions) > keep:
            self.flat.weights.copy_(self._versions.popleft())

    def agree(self) -> None:
        self._use_all_but(0)
        super().agree()

    def _own(self) -> State:
        live = self._server.state() | {str(age): version for age, version in enumerate(self._versions)}
        return prefixed("server", live) | prefixed("weights", self._model.state_dict())

    def restore(self, shared: State, own: State) -> None:
        waiting = np.count_nonzero([name.isdigit() for name in under("server", own)])
        self._versions.extend(torch.empty_like(self._master) for _ in range(waiting))
        super().restore(shared, own)

    def _start_from_weights(self) -> None:
        self._server.start_from(self.flat.weights)


SYNCS = {"allreduce": Allreduce, "average": Average, "server": ParameterServer}
