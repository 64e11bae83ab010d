"""GraphSAGE (Hamilton et al., 2017)."""

import torch
from torch import Tensor, nn

from hpc_gnn.kernels.aggregate import aggregate, aggregate_beside
from hpc_gnn.kernels.block import Block
from hpc_gnn.kernels.linear import linear
from hpc_gnn.kernels.primitives import Scales
from hpc_gnn.kernels.rows import Rows
from hpc_gnn.models.layer import Layer, Messages, glorot, projected_or_plain


class Sage(Layer):
    """out[i] = x[i] W_own + mean(x[j] for neighbours j) W_neighbours + bias"""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs)
        self.own, self.neighbours = glorot(inputs, outputs, gain=2**0.5), glorot(inputs, outputs, gain=2**0.5)
        self.bias = nn.Parameter(torch.zeros(outputs))

    def messages(self, x: Rows, project: bool) -> Messages:
        return projected_or_plain(x, self.neighbours, project)

    def combine(self, block: Block, x: Rows, messages: Messages) -> Tensor:
        mean = Scales(row=1 / block.adjacency.counts.clamp(min=1))
        if messages.projected:
            return aggregate(block, messages.rows, mean, base=linear(block.destination_rows(x), self.own, self.bias))
        return linear(aggregate_beside(block, messages.rows, mean), torch.cat([self.own, self.neighbours]), self.bias)
