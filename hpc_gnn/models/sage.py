"""GraphSAGE (Hamilton et al., 2017), with three aggregators."""

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence

from hpc_gnn.kernels.aggregate import aggregate, aggregate_beside, aggregate_max, all_sources
from hpc_gnn.kernels.block import Block
from hpc_gnn.kernels.linear import as_tensor, linear
from hpc_gnn.kernels.primitives import Scales
from hpc_gnn.kernels.rows import DenseRows, Rows, SparseRows, expand
from hpc_gnn.models.layer import Layer, Messages, Shape, glorot, projected_or_plain


class Sage(Layer):
    """out[i] = x[i] W_own + mean(x[j] for neighbours j) W_neighbours + bias"""

    only_sums = True

    def __init__(self, shape: Shape) -> None:
        super().__init__(shape)
        self.own, self.neighbours = (glorot(shape.inputs, shape.outputs, gain=2**0.5) for _ in range(2))
        self.bias = nn.Parameter(torch.zeros(shape.outputs))

    def messages(self, x: Rows, project: bool) -> Messages:
        return projected_or_plain(x, project, self.neighbours)

    def combine(self, block: Block, x: Rows, messages: Messages) -> Tensor:
        mean = Scales(row=1 / block.lengths)
        if messages.projected:
            return aggregate(block, messages.rows, mean, base=linear(block.destination_rows(x), self.own, self.bias))
        return linear(aggregate_beside(block, messages.rows, mean), torch.cat([self.own, self.neighbours]), self.bias)


class _PoolingSage(Sage):
    """Its aggregator is not linear, so it cannot project first, and sparse features become dense."""

    needs_dense_inputs, only_sums = True, False

    def messages(self, x: Rows, project: bool) -> Messages:
        return Messages(x.to_dense() if isinstance(x, SparseRows) else x, False)

    def pool(self, block: Block, rows: Tensor | DenseRows) -> Tensor:
        raise NotImplementedError

    def combine(self, block: Block, x: Rows, messages: Messages) -> Tensor:
        own = linear(block.destination_rows(x), self.own, self.bias)
        return own + linear(self.pool(block, messages.rows), self.neighbours)


class SageMax(_PoolingSage):
    """The column-wise maximum in place of the mean."""

    def pool(self, block: Block, rows: Tensor | DenseRows) -> Tensor:
        return aggregate_max(block, rows)


class SageLstm(_PoolingSage):
    """An LSTM's last state over the neighbours in place of the mean."""

    holds_a_row_per_edge = True

    def __init__(self, shape: Shape) -> None:
        super().__init__(shape)
        self.lstm = nn.LSTM(shape.inputs, shape.inputs)

    def pool(self, block: Block, rows: Tensor | DenseRows) -> Tensor:
        lists, sources = block.adjacency, as_tensor(all_sources(block, rows)).float()
        out = sources.new_zeros(lists.destinations, sources.shape[1])
        if not len(lists.indices):
            return out + sources[:0].sum()  # the backward pass must reach the exchange on every rank
        counts, longest_first = lists.counts.sort(descending=True, stable=True)
        running = len(counts) - counts.bincount().cumsum(0)[:-1]  # how many lists reach each step
        steps, places = expand(torch.zeros_like(running), running)
        sequence = sources.index_select(0, lists.indices[lists.indptr[longest_first[places]] + steps])
        states = self.lstm(PackedSequence(sequence, running.cpu()))[1][0][0]
        return out.index_copy(0, longest_first[: len(states)], states)
