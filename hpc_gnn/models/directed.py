"""Keeping in- and out-neighbours apart, as Dir-GNN does (Rossi et al., 2023)."""

from collections.abc import Callable

import torch
from torch import Tensor

from hpc_gnn.kernels.aggregate import all_sources
from hpc_gnn.kernels.block import Block
from hpc_gnn.kernels.linear import as_tensor
from hpc_gnn.kernels.rows import Rows
from hpc_gnn.models.layer import Layer, Messages, Shape


class Directed(Layer):
    """The sum of two layers of one kind: one over a node's out-neighbours, one over its in-neighbours."""

    def __init__(self, kind: Callable[[Shape], Layer], shape: Shape) -> None:
        super().__init__(shape)
        self.outwards, self.inwards = (kind(shape._replace(projects=True)) for _ in range(2))
        for trait in "needs_source_degrees", "needs_dense_inputs", "holds_a_row_per_edge", "is_linear":
            setattr(self, trait, getattr(self.outwards, trait))
        self.message_width = 2 * self.outwards.message_width

    def messages(self, x: Rows, project: bool) -> Messages:
        """Both layers' side by side, so that one exchange serves them."""
        first = self.outwards.messages(x, project)
        if not first.projected:
            return first
        return Messages(torch.cat([as_tensor(first.rows), as_tensor(self.inwards.messages(x, project).rows)], 1), True)

    def combine(self, block: Block, x: Rows, messages: Messages) -> Tensor:
        rows = all_sources(block, messages.rows)
        halves = as_tensor(rows).chunk(2, dim=1) if messages.projected else (rows, rows)
        outwards, inwards = (
            layer.combine(side, x, Messages(half, messages.projected))
            for layer, side, half in zip((self.outwards, self.inwards), block.by_direction(), halves)
        )
        return outwards + inwards
