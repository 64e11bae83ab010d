"""A sum over the ranks that gradients pass through."""

from typing import Any

import torch
from torch import Tensor

from hpc_gnn.comm.channel import Channel
from hpc_gnn.comm.staging import Staged


def sum_over_ranks(channel: Channel, values: Tensor) -> Tensor:
    """Collective, and so is its backward pass."""
    return values if channel.size == 1 else _Sum.apply(channel, values)


class _Sum(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, channel: Channel, values: Tensor) -> Tensor:
        ctx.channel = channel
        staged = Staged(total := values.clone(memory_format=torch.contiguous_format))
        with channel.ledger.timing("exchanging"):
            channel.sum_(staged.buffer(), "activations")
        channel.ledger.add_round()
        staged.write_back()
        return total

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[None, Tensor]:
        return None, sum_over_ranks(ctx.channel, grad)
