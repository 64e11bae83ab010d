"""ReLU that allocates nothing, forwards or backwards."""

from typing import Any

import torch
from torch import Tensor

from hpc_gnn.kernels import cpu_pointwise
from hpc_gnn.kernels.primitives import array, tuned


def activate_(x: Tensor) -> Tensor:
    """ReLU in place. The backward pass overwrites the result, which by then nothing needs."""
    return _Activate.apply(x) if tuned(x) else x.relu_()


class _Activate(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        ctx.mark_dirty(x)
        ctx.save_for_backward(x.relu_())
        return x

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Tensor:
        out = ctx.saved_tensors[0].detach()
        cpu_pointwise.relu_gradient(array(out.view(-1)), array(grad.contiguous().view(-1)), 1.0)
        torch.autograd.graph.increment_version(out)
        return out
