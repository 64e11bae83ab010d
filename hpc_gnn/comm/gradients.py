"""Keeping the ranks' weights equal."""

import functools
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from hpc_gnn.comm.staging import Staged
from hpc_gnn.comm.world import World
from hpc_gnn.graph.graph import offsets
from hpc_gnn.kernels.tuning import on_cpu

BUCKET_BYTES = 1 << 20
_HEADER = 16  # the loss and three flags, padded to a cache line


@dataclass
class _Bucket:
    values: Tensor
    parameters: list[int]


class FlatWeights:
    """Makes a model's parameters views of one buffer, and sums their gradients over the ranks. All is collective.

    On a CPU that is one Allreduce. On a GPU the host has time to spare, so a thread sums the buffer in buckets, each
    as soon as the backward pass has filled it. Without `summed`, each rank keeps its own gradient and header.
    """

    def __init__(self, world: World, model: nn.Module, *, summed: bool = True) -> None:
        self.summed, self._shapes = summed, {name: value.shape for name, value in model.named_parameters()}
        self._channel, parameters = world.gradients, list(model.parameters())
        # Each parameter starts on a cache line, as the kernels' wide loads prefer.
        self._starts = starts = offsets([-(-parameter.numel() // 16) * 16 for parameter in parameters]).tolist()
        weights = torch.zeros(starts[-1])
        for parameter, start in zip(parameters, starts):
            weights[start : start + parameter.numel()] = parameter.detach().flatten()
        self._channel.broadcast_(weights.numpy(), "gradients")

        self.weights = weights.to(parameters[0].device)
        self._buffer = self.weights.new_zeros(_HEADER + starts[-1])
        self.header, self.gradient = self._buffer[:4], self._buffer[_HEADER:]
        self._slots = []
        for index, (parameter, start) in enumerate(zip(parameters, starts)):
            parameter.data = self.weights[start : start + parameter.numel()].view_as(parameter)
            self._slots.append(self.gradient[start : start + parameter.numel()].view_as(parameter))
            hook = parameter.register_post_accumulate_grad_hook(functools.partial(self._arrived, index))
            world.resources.callback(hook.remove)

        overlap = summed and world.size > 1 and not on_cpu(self.weights)
        self._thread = world.resources.enter_context(ThreadPoolExecutor(1, "gradients")) if overlap else None
        self._buckets = self._cut(starts, BUCKET_BYTES if overlap else self._buffer.nbytes)
        self._sums: list[tuple[Staged, Future[None]]] = []
        self._filled: set[int] = set()  # parameters with a gradient in this step
        self._final: set[int] | None = None  # during a step's last backward pass, those that it has reached

    def named(self, flat: Tensor) -> dict[str, Tensor]:
        """Views of a buffer that is laid out like `weights`, by their parameters' names."""
        places = zip(self._shapes.items(), self._starts)
        return {name: flat[start : start + shape.numel()].view(shape) for (name, shape), start in places}

    def _cut(self, starts: list[int], size: int) -> list[_Bucket]:
        """From the last parameter to the first, as the backward pass goes. The header travels with the first."""
        buckets, end = [], len(self._slots)
        for index in reversed(range(end)):
            if index == 0 or 4 * (starts[end] - starts[index]) >= size:
                values = self._buffer[_HEADER + starts[index] if index else 0 : _HEADER + starts[end]]
                buckets.append(_Bucket(values, list(range(index, end))))
                end = index
        return buckets

    def begin(self, flags: Sequence[bool]) -> None:
        """Start a step."""
        self._filled.clear()
        self.header.zero_()
        for place, flag in enumerate(flags, 1):
            if flag:
                self.header[place].fill_(1)

    def backward(self, loss: Tensor, scale: Tensor | None, *, last: bool) -> None:
        """Add one piece of a step's loss. After the `last`, `gradient` and `header` are the ranks' sums."""
        self.header[0].add_(loss.detach())
        self._final = set() if last else None
        loss.backward(scale)
        if not last:
            return
        self._final = None
        for index in set(range(len(self._slots))) - self._filled:
            self._slots[index].zero_()
        if self.summed and self._channel.size > 1:
            with self._channel.ledger.timing("synchronising"):
                self._finish_sums()

    def _finish_sums(self) -> None:
        if self._thread is None:
            self._sum(Staged(self._buffer))
        else:
            self._start_sums(set(range(len(self._slots))))
            sums, self._sums = self._sums, []
            for staged, done in sums:
                done.result()
                staged.write_back()
        self._channel.ledger.add("gradients", self._channel.ring_bytes(self._buffer.nbytes))

    def _arrived(self, index: int, parameter: Tensor) -> None:
        grad, parameter.grad = parameter.grad, None
        assert grad is not None
        (self._slots[index].add_ if index in self._filled else self._slots[index].copy_)(grad)
        self._filled.add(index)
        if self._final is not None and self._thread is not None:
            self._final.add(index)
            self._start_sums(self._final)

    def _start_sums(self, complete: set[int]) -> None:
        """Buckets start in a fixed order, so that all ranks' calls match."""
        assert self._thread is not None
        for bucket in self._buckets[len(self._sums) :]:
            if not complete.issuperset(bucket.parameters):
                return
            staged = Staged(bucket.values)
            self._sums.append((staged, self._thread.submit(self._sum, staged)))

    def _sum(self, staged: Staged) -> None:
        with torch.cuda.device_of(self.weights):  # a new thread would start on GPU 0
            self._channel.sum_(staged.buffer(), None)
