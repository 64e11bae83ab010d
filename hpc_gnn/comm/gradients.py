"""Keeping the ranks' weights equal."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from hpc_gnn.comm.world import World


class FlatWeights:
    """Makes a model's parameters views of one buffer, so that a step needs one Allreduce. Creation is collective."""

    def __init__(self, world: World, model: nn.Module) -> None:
        self._channel = world.gradients
        self._parameters = list(model.parameters())
        # Each parameter starts on a cache line, as the kernels' wide loads prefer.
        starts = [0]
        for parameter in self._parameters:
            starts.append(starts[-1] + -(-parameter.numel() // 16) * 16)
        weights = torch.zeros(starts[-1])
        for parameter, start in zip(self._parameters, starts):
            weights[start : start + parameter.numel()] = parameter.detach().flatten()
        self._channel.broadcast_(weights.numpy(), "gradients")

        self.weights = weights.to(self._parameters[0].device)
        self._buffer = self.weights.new_zeros(starts[-1] + 2)  # the gradient, the loss and a flag
        self.gradient = self._buffer[:-2]
        self._slots = []
        for parameter, start in zip(self._parameters, starts):
            parameter.data = self.weights[start : start + parameter.numel()].view_as(parameter)
            self._slots.append(self.gradient[start : start + parameter.numel()].view_as(parameter))

    def sum_gradients(self, loss: Tensor, flag: bool) -> tuple[float, bool]:
        """Set `gradient` to that of the ranks' summed loss. Returns that sum, and whether any rank set `flag`."""
        pieces: Sequence[Tensor] = torch.autograd.grad(loss, self._parameters, materialize_grads=True)
        torch._foreach_copy_(self._slots, list(pieces))
        self._buffer[-2], self._buffer[-1] = loss.detach(), flag
        if self._channel.size > 1:
            staged = self._buffer.cpu()
            self._channel.sum_(staged.numpy(), "gradients")
            self._buffer.copy_(staged)
        total, flags = self._buffer[-2:].tolist()
        return total, flags > 0
