"""What all message-passing layers share."""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn

from hpc_gnn.kernels.activate import Unactivated, activate_
from hpc_gnn.kernels.aggregate import aggregate
from hpc_gnn.kernels.block import Block
from hpc_gnn.kernels.linear import linear
from hpc_gnn.kernels.primitives import Scales
from hpc_gnn.kernels.rows import DenseRows, Rows, SparseRows

# A row gathered from memory costs about as much as this many rows of a matrix product.
_GATHER_COST = 16


class Messages(NamedTuple):
    """What sources send, a row each."""

    rows: Tensor | DenseRows
    projected: bool


class Shape(NamedTuple):
    """All that a layer is built from. Each kind takes what it needs."""

    inputs: int
    outputs: int
    hidden: int  # of any stage inside the layer
    heads: int = 1
    edge_inputs: int = 0
    attention_dropout: float = 0.0
    own_weight: float = 0.0
    projects: bool = False  # whether it needs weights even if it could do without


class Layer(nn.Module):
    """A layer has two stages, so that a node's owner computes its message once, however many blocks use it."""

    needs_source_degrees = needs_dense_inputs = holds_a_row_per_edge = False
    only_sums = False  # over its neighbours, so that their owners may send partial sums
    is_linear = False  # no activation follows it
    reads_inputs_once = False  # in `projected_or_plain` and nowhere else, so that they may come `Unactivated`

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.shape = shape
        self.message_width = shape.outputs  # once projected

    def messages(self, x: Rows, project: bool) -> Messages:
        """Work that needs no edges. `project` says that projecting before aggregating is the cheaper order."""
        raise NotImplementedError

    def combine(self, block: Block, x: Rows, messages: Messages) -> Tensor:
        """[destinations, outputs], from the local sources' messages. The destinations' inputs lead `x`."""
        raise NotImplementedError

    def forward(self, block: Block, x: Rows) -> Tensor:
        return self.combine(block, x, self.messages(x, self.projects_first(block)))

    def projects_first(self, block: Block | None, ranks_exchange: bool = False) -> bool:
        """For one block, or for all of a part's. Ranks that exchange rows must agree, so they go by the widths."""
        inputs, outputs = self.shape.inputs, self.message_width
        if block is None or block.exchange is not None:
            return outputs < inputs
        lists = block.adjacency
        more_products = (lists.sources - lists.destinations) * inputs * outputs
        return more_products < _GATHER_COST * len(lists.indices) * (inputs - outputs)


def projected_or_plain(x: Rows | Unactivated, project: bool, weight: Tensor, bias: Tensor | None = None) -> Messages:
    """For layers that may swap a linear map with their aggregation. Sparse rows are always projected first."""
    if isinstance(x, Unactivated):
        return Messages(x.linear(weight, bias) if project else activate_(*x), project)
    if project or isinstance(x, SparseRows):
        return Messages(linear(x, weight, bias), True)
    return Messages(x, False)


def projected_sum(block: Block, messages: Messages, scales: Scales, weight: Tensor, bias: Tensor) -> Tensor:
    """sum(x) @ weight + bias, whichever of the two steps is still to come."""
    if messages.projected:
        return aggregate(block, messages.rows, scales, bias=bias)
    return linear(aggregate(block, messages.rows, scales), weight, bias)


def glorot(*shape: int, gain: float = 1.0) -> nn.Parameter:
    bound = gain * math.sqrt(6 / (shape[-2] + shape[-1]))
    return nn.Parameter(torch.empty(shape).uniform_(-bound, bound))


def fan_in_uniform(inputs: int, *shape: int) -> nn.Parameter:
    """The initial values that `torch.nn.Linear` takes."""
    return nn.Parameter(torch.empty(shape).uniform_(-(inputs**-0.5), inputs**-0.5))


class Linear(nn.Module):
    """`torch.nn.Linear` on the tuned product, with the weight stored as [inputs, outputs]."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.weight, self.bias = fan_in_uniform(inputs, inputs, outputs), fan_in_uniform(inputs, outputs)

    def forward(self, x: Rows) -> Tensor:
        return linear(x, self.weight, self.bias)
