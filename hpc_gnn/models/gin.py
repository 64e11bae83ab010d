"""The graph isomorphism network's layer (Xu et al., 2019), with epsilon 0."""

import torch
from torch import Tensor

from hpc_gnn.kernels.activate import activate_
from hpc_gnn.kernels.block import Block
from hpc_gnn.kernels.primitives import Scales
from hpc_gnn.kernels.rows import Rows
from hpc_gnn.models.layer import Layer, Linear, Messages, Shape, projected_or_plain, projected_sum


class Gin(Layer):
    """out[i] = MLP(x[i] + sum(x[j] for neighbours j)), with two layers."""

    only_sums = reads_inputs_once = True

    def __init__(self, shape: Shape) -> None:
        super().__init__(shape)
        self.first, self.second = Linear(shape.inputs, shape.hidden), Linear(shape.hidden, shape.outputs)
        self.message_width = shape.hidden

    def messages(self, x: Rows, project: bool) -> Messages:
        return projected_or_plain(x, project, self.first.weight)

    def combine(self, block: Block, x: Rows, messages: Messages) -> Tensor:
        ratios = block.unsampled_ratios()
        scales = Scales(row=ratios, own=torch.ones_like(ratios))
        return self.second(activate_(projected_sum(block, messages, scales, self.first.weight, self.first.bias)))
