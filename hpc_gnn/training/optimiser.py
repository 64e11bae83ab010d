"""Adam on the flat weights, with the loss scaling that fp16 needs. It never waits for the device."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.optim.adam import adam

from hpc_gnn.config import Options
from hpc_gnn.training.checkpoint import prefixed

_GROWTH_STEPS = 1000


class Adam:
    """With `scaled`, the gradient is `loss_scale` times too large, so that its small values survive in fp16.

    A step whose gradient has overflowed is skipped and halves the scale; a long run without one doubles it.
    """

    def __init__(self, weights: Tensor, options: Options, *, scaled: bool) -> None:
        self._weights, self._options = weights, options
        self._means, self._squares = torch.zeros_like(weights), torch.zeros_like(weights)
        self._steps, self._calm_steps = weights.new_zeros(()), weights.new_zeros(())
        self.loss_scale = weights.new_full((), 2.0**14) if scaled else None

    def state(self, named: Callable[[Tensor], dict[str, Tensor]]) -> dict[str, Tensor]:
        """The live tensors. `named` cuts a flat one into its parameters' pieces."""
        moments = prefixed("means", named(self._means)) | prefixed("squares", named(self._squares))
        scaling = {} if self.loss_scale is None else {"loss_scale": self.loss_scale, "calm_steps": self._calm_steps}
        return moments | scaling | {"steps": self._steps}

    def step(self, gradient: Tensor) -> None:
        overflow = None if self.loss_scale is None else (~gradient.isfinite().all()).float()
        # The functional form, since building a torch optimiser imports the compiler stack, which takes a second.
        adam(
            [self._weights], [gradient], [self._means], [self._squares], [], [self._steps], fused=True,
            grad_scale=self.loss_scale, found_inf=overflow, amsgrad=False, beta1=0.9, beta2=0.999,
            lr=self._options.lr, weight_decay=self._options.weight_decay, eps=1e-8, maximize=False,
        )  # fmt: skip
        if self.loss_scale is not None and overflow is not None:
            self._calm_steps.add_(1).mul_(1 - overflow)
            grow = self._calm_steps % _GROWTH_STEPS == 0
            self.loss_scale.mul_(torch.where(overflow > 0, 0.5, torch.where(grow, 2.0, 1.0)))
