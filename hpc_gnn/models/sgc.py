"""Simplified graph convolution (Wu et al., 2019)."""

from torch import Tensor

from hpc_gnn.kernels.aggregate import aggregate
from hpc_gnn.kernels.block import Block
from hpc_gnn.kernels.linear import linear
from hpc_gnn.kernels.rows import Rows, SparseRows
from hpc_gnn.models.gcn import normalised
from hpc_gnn.models.layer import Layer, Messages, Shape, glorot, projected_or_plain


class Sgc(Layer):
    """GCN's sum plus `own_weight` times the node's own row, with no activation after it.

    Only the first layer, and one that must change the width, has weights.
    """

    needs_source_degrees = only_sums = is_linear = True

    def __init__(self, shape: Shape) -> None:
        super().__init__(shape)
        self.weight = glorot(shape.inputs, shape.outputs) if shape.projects or shape.inputs != shape.outputs else None

    def messages(self, x: Rows, project: bool) -> Messages:
        if self.weight is None:
            assert not isinstance(x, SparseRows)
            return Messages(x, True)
        return projected_or_plain(x, project, self.weight)

    def combine(self, block: Block, x: Rows, messages: Messages) -> Tensor:
        sums = aggregate(block, messages.rows, normalised(block, self.shape.own_weight))
        return sums if messages.projected or self.weight is None else linear(sums, self.weight)
