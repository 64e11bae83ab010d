"""Graph attention: GAT (Velickovic et al., 2018) and GATv2 (Brody et al., 2022). Heads are concatenated."""

from dataclasses import replace

import torch
from torch import Tensor, nn

from hpc_gnn.kernels.aggregate import all_sources
from hpc_gnn.kernels.attend import attend, attend_jointly
from hpc_gnn.kernels.block import Block
from hpc_gnn.kernels.hashing import Dropout
from hpc_gnn.kernels.linear import linear
from hpc_gnn.kernels.rows import DenseRows, Rows
from hpc_gnn.models.layer import Layer, Messages, Shape, glorot, projected_or_plain


class _Attention(Layer):
    def __init__(self, shape: Shape) -> None:
        super().__init__(shape)
        self.bias = nn.Parameter(torch.zeros(shape.outputs))

    def _projection(self) -> tuple[Tensor, Tensor | None]:
        raise NotImplementedError

    def projects_first(self, block: Block | None, ranks_exchange: bool = False) -> bool:
        """Every source is projected in any case. The only choice is the side on which rows travel."""
        travel = ranks_exchange if block is None else block.exchange is not None
        return not travel or self.shape.outputs <= self.shape.inputs

    def messages(self, x: Rows, project: bool) -> Messages:
        return projected_or_plain(x, project, *self._projection())

    def _projected(self, block: Block, messages: Messages) -> tuple[Block, Tensor | DenseRows]:
        if messages.projected:
            return block, messages.rows
        return replace(block, exchange=None), linear(all_sources(block, messages.rows), *self._projection())

    def _dropout(self, block: Block) -> Dropout:
        return Dropout.at(self.shape.attention_dropout if self.training else 0, block.key, "attention")


class Gat(_Attention):
    """out[i] = sum(softmax(leaky_relu(z[j] . a_source + z[i] . a_target)) z[j]) + bias, with z = x W.

    The softmax and the sum run over i and its neighbours j, for each head.
    """

    reads_inputs_once = True

    def __init__(self, shape: Shape) -> None:
        super().__init__(shape)
        self.weight = glorot(shape.inputs, shape.outputs)
        self.vectors = glorot(2, shape.heads, shape.outputs // shape.heads)  # for sources, for targets

    def _projection(self) -> tuple[Tensor, None]:
        """[W | W a_source | W a_target | padding], so that one product gives values and scores in aligned rows."""
        heads = self.shape.heads
        scores = (self.weight.view(-1, 1, *self.vectors.shape[1:]) * self.vectors).sum(-1).flatten(1)
        padding = scores.new_zeros(
            len(scores), -(self.shape.outputs + 2 * heads) % 16 if self.shape.outputs > 32 else 0
        )
        return torch.cat([self.weight, scores, padding], dim=1), None

    def combine(self, block: Block, x: Rows, messages: Messages) -> Tensor:
        return attend(*self._projected(block, messages), self.shape.heads, self.bias, self._dropout(block))


class GatV2(_Attention):
    """out[i] = sum(softmax(a . leaky_relu(z[j] + x[i] W_target + b_target)) z[j]) + bias, with z = x W + b."""

    def __init__(self, shape: Shape) -> None:
        super().__init__(shape)
        self.weight, self.source_bias = glorot(shape.inputs, shape.outputs), nn.Parameter(torch.zeros(shape.outputs))
        self.target, self.target_bias = glorot(shape.inputs, shape.outputs), nn.Parameter(torch.zeros(shape.outputs))
        self.vector = glorot(shape.heads, shape.outputs // shape.heads)

    def _projection(self) -> tuple[Tensor, Tensor]:
        return self.weight, self.source_bias

    def combine(self, block: Block, x: Rows, messages: Messages) -> Tensor:
        queries = linear(block.destination_rows(x), self.target, self.target_bias)
        return attend_jointly(*self._projected(block, messages), queries, self.vector, self.bias, self._dropout(block))
