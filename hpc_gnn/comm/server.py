"""A parameter server on rank 0, and its workers' side."""

from collections.abc import Callable

import torch
from torch import Tensor

from hpc_gnn.comm.channel import Channel
from hpc_gnn.comm.compress import Codec


class Server:
    """`step` updates `master` by a gradient; only rank 0 calls it.

    Under a lossy codec the answer is the compressed difference between the master and the workers' weights.
    """

    def __init__(self, channel: Channel, master: Tensor, codec: Codec, step: Callable[[Tensor], None]) -> None:
        self._channel, self._master, self._codec, self._step = channel, master, codec, step
        self._shown, self._error = master.clone(), torch.zeros_like(master)
        self._words = codec.words(len(master))
        self.bytes_per_step = 2 * 4 * self._words if channel.rank else 0

    def state(self) -> dict[str, Tensor]:
        own = {"shown": self._shown, "error": self._error} if self._codec.lossy else {}
        return own | ({"master": self._master} if self._channel.rank == 0 else {})

    def start_from(self, weights: Tensor) -> None:
        self._shown.copy_(self._master.copy_(weights))

    def exchange(self, header: Tensor, gradient: Tensor) -> tuple[Tensor, Tensor]:
        """Push a step's header and gradient. Returns the headers' sum and the new weights. Collective."""
        channel, codec = self._channel, self._codec
        message = torch.zeros(self._words + len(header))
        body, head = message.split([self._words, len(header)])
        if channel.rank:
            head.copy_(header)
            codec.take(self._error.add_(gradient), body)
            channel.send(message.numpy(), [0])
            channel.receive(message.numpy(), 0)
        else:
            for worker in range(1, channel.size):  # in a fixed order, so that sums repeat
                channel.receive(message.numpy(), worker)
                header.add_(head)
                codec.add(body, gradient)
            self._step(gradient)
            head.copy_(header)
            codec.take(self._master - self._shown if codec.lossy else self._master.clone(), body)
            channel.send(message.numpy(), range(1, channel.size))
        if not codec.lossy:
            return head, body
        codec.add(body, self._shown)
        return head, self._shown.clone()
