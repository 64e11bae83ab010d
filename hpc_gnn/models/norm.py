"""Batch normalisation over the rows of all ranks."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

SumOverRanks = Callable[[Tensor], Tensor]


class BatchNorm(nn.Module):
    """`torch.nn.BatchNorm1d` of the rows that all ranks hold. In training it is collective."""

    mean: Tensor
    variance: Tensor

    def __init__(self, width: int, sum_over_ranks: SumOverRanks) -> None:
        super().__init__()
        self.weight, self.bias = nn.Parameter(torch.ones(width)), nn.Parameter(torch.zeros(width))
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("variance", torch.ones(width))
        self._sum = sum_over_ranks
        self._counted: int | None = None

    def forward(self, x: Tensor, key: int) -> Tensor:
        """`key` names the step, so that one recomputed from a checkpoint enters the running statistics once."""
        x = x.float()
        if not self.training:
            return torch.addcmul(self.bias, x - self.mean, self.weight * (self.variance + 1e-5).rsqrt())
        sums = self._sum(torch.cat([x.sum(0), x.new_full((1,), len(x))]).double())
        count = sums[-1].detach().clamp(min=1)
        mean = (sums[:-1] / count).float()
        centred = x - mean
        variance = (self._sum(centred.square().sum(0).double()) / count).float()
        if key != self._counted:
            self._counted = key
            self.mean.lerp_(mean.detach(), 0.1)
            self.variance.lerp_(variance.detach() * (count / (count - 1).clamp(min=1)).float(), 0.1)
        return torch.addcmul(self.bias, centred, self.weight * (variance + 1e-5).rsqrt())


class LayerNorm(nn.LayerNorm):
    """Each row on its own, which needs nothing from other ranks."""

    def forward(self, x: Tensor, key: int) -> Tensor:  # type: ignore[override]
        return super().forward(x.float())
