"""PinSAGE's convolution (Ying et al., 2018)."""

from torch import Tensor
from torch.nn import functional

from hpc_gnn.kernels.activate import activate_
from hpc_gnn.kernels.aggregate import aggregate
from hpc_gnn.kernels.block import Block
from hpc_gnn.kernels.primitives import Scales
from hpc_gnn.kernels.rows import Rows
from hpc_gnn.models.layer import Layer, Linear, Messages, Shape


class PinSage(Layer):
    """out[i] = x[i] W_own + mean(relu(x[j] Q) for neighbours j) W_neighbours + bias, scaled to a mean square of 1

    Its blocks list the nodes that short random walks visit most, and weigh them by their visits.
    """

    def __init__(self, shape: Shape) -> None:
        super().__init__(shape)
        self.message, self.own = Linear(shape.inputs, shape.hidden), Linear(shape.inputs, shape.outputs)
        self.neighbours = Linear(shape.hidden, shape.outputs)

    def messages(self, x: Rows, project: bool) -> Messages:
        return Messages(activate_(self.message(x)), True)

    def combine(self, block: Block, x: Rows, messages: Messages) -> Tensor:
        means = aggregate(block, messages.rows, Scales(row=1 / block.lengths))
        out = self.own(block.destination_rows(x)) + self.neighbours(means)
        return functional.normalize(out.float()) * self.shape.outputs**0.5
