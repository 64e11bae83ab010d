"""A message-passing layer (Gilmer et al., 2017) with linear messages that take in edge features."""

import torch
from torch import Tensor

from hpc_gnn.kernels import primitives
from hpc_gnn.kernels.block import Block
from hpc_gnn.kernels.linear import linear
from hpc_gnn.kernels.rows import Rows
from hpc_gnn.models.layer import Messages, Shape, glorot
from hpc_gnn.models.sage import Sage


class Mpnn(Sage):
    """out[i] = x[i] W_own + mean(x[j] W_neighbours + e[i, j] W_edges for neighbours j) + bias"""

    only_sums = False

    def __init__(self, shape: Shape) -> None:
        super().__init__(shape)
        self.edges = glorot(shape.edge_inputs, shape.outputs) if shape.edge_inputs else None

    def combine(self, block: Block, x: Rows, messages: Messages) -> Tensor:
        out, lists, features = super().combine(block, x, messages), block.adjacency, block.edge_features
        if self.edges is None or features is None:
            return out
        entries = torch.arange(len(features), dtype=torch.int32, device=features.device)
        means, mean = (
            features.new_empty(len(out), features.shape[1]),
            primitives.Scales(row=1 / lists.counts.clamp(min=1)),
        )
        primitives.gather_sum(lists.indptr[:-1], lists.indptr[1:], entries, features, means, scales=mean)
        return out + linear(means, self.edges)
