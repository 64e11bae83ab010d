"""Graph convolution (Kipf and Welling, 2017)."""

import torch
from torch import Tensor, nn

from hpc_gnn.kernels.block import Block
from hpc_gnn.kernels.primitives import Scales
from hpc_gnn.kernels.rows import Rows
from hpc_gnn.models.layer import Layer, Messages, Shape, glorot, projected_or_plain, projected_sum


class Gcn(Layer):
    """out[i] = sum(x[j] / sqrt((d[i] + 1) (d[j] + 1)) for j in i and its neighbours) W + bias

    Degrees are the whole graph's.
    """

    needs_source_degrees = only_sums = reads_inputs_once = True

    def __init__(self, shape: Shape) -> None:
        super().__init__(shape)
        self.weight, self.bias = glorot(shape.inputs, shape.outputs), nn.Parameter(torch.zeros(shape.outputs))

    def messages(self, x: Rows, project: bool) -> Messages:
        return projected_or_plain(x, project, self.weight)

    def combine(self, block: Block, x: Rows, messages: Messages) -> Tensor:
        return projected_sum(block, messages, normalised(block), self.weight, self.bias)


def normalised(block: Block, own_weight: float = 0.0) -> Scales:
    norms = (block.degrees + 1).rsqrt()
    own = block.destination_rows(norms)
    return Scales(norms, own * block.unsampled_ratios(), own * own + own_weight)
