"""Graph convolution (Kipf and Welling, 2017)."""

import torch
from torch import Tensor, nn

from hpc_gnn.kernels.aggregate import aggregate
from hpc_gnn.kernels.block import Block
from hpc_gnn.kernels.linear import linear
from hpc_gnn.kernels.primitives import Scales
from hpc_gnn.kernels.rows import Rows
from hpc_gnn.models.layer import Layer, Messages, glorot, projected_or_plain


class Gcn(Layer):
    """out[i] = sum(x[j] / sqrt((d[i] + 1) (d[j] + 1)) for j in i and its neighbours) W + bias

    Degrees are the whole graph's. A sampled or thinned list's sum is scaled up to the whole list's length.
    """

    needs_source_degrees = True

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs)
        self.weight, self.bias = glorot(inputs, outputs), nn.Parameter(torch.zeros(outputs))

    def messages(self, x: Rows, project: bool) -> Messages:
        return projected_or_plain(x, self.weight, project)

    def combine(self, block: Block, x: Rows, messages: Messages) -> Tensor:
        norms = (block.degrees + 1).rsqrt()
        own, degrees = block.destination_rows(norms), block.destination_rows(block.degrees)
        scales = Scales(norms, own * degrees / block.adjacency.counts.clamp(min=1), own * own)
        if messages.projected:
            return aggregate(block, messages.rows, scales, bias=self.bias)
        return linear(aggregate(block, messages.rows, scales), self.weight, self.bias)
