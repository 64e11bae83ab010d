"""A user's own layer, or a stock convolution of PyG's."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from hpc_gnn.errors import UserError
from hpc_gnn.kernels.aggregate import all_sources
from hpc_gnn.kernels.block import Block
from hpc_gnn.kernels.linear import as_tensor
from hpc_gnn.kernels.rows import Rows, SparseRows, list_of_entries
from hpc_gnn.models.layer import Layer, Messages, Shape

MakeLayer = Callable[[int, int], nn.Module]


class Custom(Layer):
    """Calls `make(inputs, outputs)` as PyG calls a bipartite layer: `layer((x_source, x_target), edge_index)`."""

    needs_dense_inputs = holds_a_row_per_edge = True

    def __init__(self, make: MakeLayer, shape: Shape) -> None:
        super().__init__(shape)
        self.module, x = make(shape.inputs, shape.outputs), torch.ones(3, shape.inputs)
        try:  # this also gives lazy parameters their size
            found = tuple(self.module.eval()((x, x[:2]), torch.tensor([[1, 2], [0, 1]])).shape)
        except (TypeError, ValueError, AttributeError, RuntimeError, AssertionError) as error:
            raise UserError(f"the layer cannot be called as layer((x_source, x_target), edge_index): {error}") from None
        if found != (2, shape.outputs):
            raise UserError(f"the layer made {list(found)} values for 2 targets, but {shape.outputs} each were asked.")

    def messages(self, x: Rows, project: bool) -> Messages:
        return Messages(x.to_dense() if isinstance(x, SparseRows) else x, False)

    def combine(self, block: Block, x: Rows, messages: Messages) -> Tensor:
        lists, sources = block.adjacency, as_tensor(all_sources(block, messages.rows)).float()
        reached = sources[:0].sum()  # the backward pass must reach the exchange on every rank
        if not lists.destinations:
            return sources.new_zeros(0, self.shape.outputs) + reached
        edges = torch.stack([lists.indices.long(), list_of_entries(lists.indptr, len(lists.indices))])
        return self.module((sources, sources[: lists.destinations]), edges).contiguous() + reached
