"""Batch normalisation over the rows of all ranks."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn

SumOverRanks = Callable[[Tensor], Tensor]


class BatchNorm(nn.Module):
    """`torch.nn.BatchNorm1d` of the rows that all ranks hold. In training it is collective."""

    mean: Tensor
    variance: Tensor
    momentum = 0.1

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
        out, mean, variance = _Normalise.apply(x, self.weight, self.bias, self._sum)
        if key != self._counted:
            self._counted, share = key, self.momentum
            self.mean.lerp_(mean, share)
            self.variance.lerp_(variance, share)
        return out


@contextmanager
def measuring(model: nn.Module) -> Iterator[None]:
    """The next pass replaces the running statistics by its own, and is otherwise one of inference."""
    norms = [module for module in model.modules() if isinstance(module, BatchNorm)]
    for norm in norms:
        norm.training, norm.momentum, norm._counted = True, 1.0, None
    try:
        yield
    finally:
        for norm in norms:
            norm.training, norm.momentum = False, BatchNorm.momentum


class _Normalise(torch.autograd.Function):
    """Each direction takes one pass for its sums, which the ranks then add up, and applies the result."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor, add_up: SumOverRanks) -> tuple[Tensor, ...]:
        own = torch.stack(torch.batch_norm_update_stats(x, None, None, 0)) if len(x) else x.new_zeros(2, x.shape[1])
        mean, variance = own.double()
        sums = add_up(torch.stack([mean, variance.addcmul_(mean, mean), torch.ones_like(mean)]).mul_(len(x)))
        count = sums[2].clamp_(min=1)
        mean, squares = sums[:2] / count
        variance = squares.addcmul_(mean, mean, value=-1).clamp_(min=0)
        mean, variance, count = torch.stack([mean, variance, count]).float()
        inverse = (variance + 1e-5).rsqrt_()
        ctx.save_for_backward(x, weight, mean, inverse, count)
        ctx.add_up, scale, unbiased = add_up, weight * inverse, variance * count / (count - 1).clamp_(min=1)
        ctx.mark_non_differentiable(mean, unbiased)
        return torch.addcmul(bias.addcmul(mean, scale, value=-1), x, scale), mean, unbiased

    @staticmethod
    def backward(ctx: Any, grad: Tensor, *_: Tensor) -> tuple[Tensor | None, ...]:
        x, weight, mean, inverse, count = ctx.saved_tensors
        own = x.new_zeros(2, x.shape[1])
        if len(x):
            arguments = grad.contiguous(), x, weight, None, None, mean, inverse, True, 1e-5, [False, True, True]
            own = torch.stack(torch.ops.aten.native_batch_norm_backward(*arguments)[1:])
        scale = weight * inverse
        along, across = ctx.add_up(own) * (scale / -count)
        along *= inverse
        return torch.addcmul(across.addcmul_(along, mean, value=-1), x, along).addcmul_(grad, scale), *own, None


class LayerNorm(nn.LayerNorm):
    """Each row on its own, which needs nothing from other ranks."""

    def forward(self, x: Tensor, key: int) -> Tensor:  # type: ignore[override]
        return super().forward(x.float())
