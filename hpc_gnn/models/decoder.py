"""Scoring pairs of nodes."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from hpc_gnn.graph.graph import Outline
from hpc_gnn.kernels import overlaps as columns
from hpc_gnn.kernels.activate import activate_
from hpc_gnn.kernels.dots import split_dots
from hpc_gnn.kernels.linear import linear
from hpc_gnn.kernels.rows import DenseRows
from hpc_gnn.models.layer import Linear, fan_in_uniform

_HEAD, _HIDDEN = 64, 32  # the structural decoder's second embedding, and its MLP
_SHARPNESS = 15.0  # by which cosines become the logits of the contrastive loss


class Decoder(nn.Module):
    """Ends in three layers that give a logit. In a directed graph a source is projected, so that order matters."""

    reads_overlaps = False

    def __init__(self, width: int, outline: Outline, inputs: int, hidden: int) -> None:
        super().__init__()
        self.width = width  # of an embedding
        self.first, self.second, self.last = Linear(inputs, hidden), Linear(hidden, hidden), Linear(hidden, 1)
        self.turn = nn.Parameter(torch.eye(width)) if outline.directed else None

    def ends(self, rows: Tensor, degrees: Tensor) -> Tensor:
        """From the encoder's rows to the embeddings that pairs are scored by."""
        return rows

    def as_sources(self, embeddings: Tensor) -> Tensor:
        return embeddings if self.turn is None else linear(embeddings, self.turn).float()

    def forward(self, sources: DenseRows, targets: DenseRows, overlaps: Tensor | None) -> Tensor:
        """A logit for each row of `as_sources(...)` and of the targets' embeddings."""
        return self._layers(sources.to_dense() * targets.to_dense())

    def _layers(self, inputs: Tensor) -> Tensor:
        return self.last(activate_(self.second(activate_(self.first(inputs)))))[:, 0].float()

    def contrast(self, sources: DenseRows, targets: DenseRows, others: DenseRows) -> Tensor | float:
        """A loss for ranking the `others` before the sources' targets, if the embeddings allow for one."""
        return 0.0


class MlpDecoder(Decoder):
    """Its layers take the element-wise product of the two embeddings."""

    def __init__(self, width: int, outline: Outline) -> None:
        super().__init__(width, outline, width, width)


class StructuralDecoder(Decoder):
    """Its layers take two cosines, the pair's degrees and its common neighbours: as NCN does (Wang et al., 2024), but
    as counts.

    An embedding has two parts of unit length: the encoder's row, and a small network's view of that row and the degree.
    """

    reads_overlaps = True

    def __init__(self, width: int, outline: Outline) -> None:
        super().__init__(width + _HEAD, outline, 17 if outline.directed else 11, _HIDDEN)
        self._ordered, self._directed, self._own = outline.directed or outline.two_sided, outline.directed, width
        self.head, self.by_degree, self.refine = (
            Linear(width, _HEAD),
            fan_in_uniform(width, 2, _HEAD),
            Linear(_HEAD, _HEAD),
        )

    def ends(self, rows: Tensor, degrees: Tensor) -> Tensor:
        rows, counts = _Unit.apply(rows.float()), torch.stack([degrees.log1p(), degrees == 0], dim=1)
        hidden = (
            linear(rows, self.head.weight * (0.3 * self._own**0.5), self.head.bias)
            .float()
            .addmm_(counts, self.by_degree)
        )
        return torch.cat([rows, _Unit.apply(self.refine(activate_(hidden)).float())], dim=1)

    def forward(self, sources: DenseRows, targets: DenseRows, overlaps: Tensor | None) -> Tensor:
        assert overlaps is not None
        cosines, table = split_dots(sources, targets, self._own).unbind(1), overlaps.T.contiguous()
        common, degrees = table[columns.COMMON], (table[columns.SOURCE_DEGREE], table[columns.TARGET_DEGREE])
        first, second = degrees if self._ordered else (torch.minimum(*degrees), torch.maximum(*degrees))
        features = [
            3 * cosines[0], 3 * cosines[1], common.clamp(max=1), common.log1p() / 2, table[columns.ADAMIC_ADAR].log1p(),
            (10 * table[columns.RESOURCE]).log1p(), first.log1p() / 2, second.log1p() / 2, 2 * common / (first + 1),
            2 * common / (second + 1), torch.minimum(*degrees) == 0,
        ]  # fmt: skip
        if self._directed:
            outs = table[columns.SOURCE_OUT], table[columns.TARGET_OUT]
            counts = table[columns.THROUGH], *outs, first - outs[0], second - outs[1]
            features += [2 * table[columns.BACKWARD], *(count.clamp(min=0).log1p() / 2 for count in counts)]
        return self._layers(torch.stack(features, dim=1)) + cosines[0]

    def contrast(self, sources: DenseRows, targets: DenseRows, others: DenseRows) -> Tensor:
        """The cross-entropy of picking each target among the others, summed."""
        rows, right, wrong = (own.to_dense()[:, : self._own] for own in (sources, targets, others))
        logits = linear(rows, (_SHARPNESS * wrong).T.contiguous()).float()
        return functional.softplus(logits.logsumexp(1) - _SHARPNESS * (rows * right).sum(1)).sum()


class _Unit(torch.autograd.Function):
    """Rows of length 1, in half the passes that autograd would take."""

    @staticmethod
    def forward(ctx: Any, rows: Tensor) -> Tensor:
        scales = torch.linalg.vector_norm(rows, dim=1, keepdim=True).square_().add_(1e-12).rsqrt_()
        ctx.save_for_backward(out := rows * scales, scales)
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Tensor:
        out, scales = ctx.saved_tensors
        along = grad * out
        return torch.addcmul(grad, out, along.sum(1, keepdim=True), value=-1, out=along).mul_(scales)


DECODERS: dict[str, Callable[[int, Outline], Decoder]] = {"mlp": MlpDecoder, "structural": StructuralDecoder}
