"""Scoring pairs of nodes."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from hpc_gnn.graph.graph import Outline
from hpc_gnn.kernels import overlaps as columns
from hpc_gnn.kernels.activate import activate_
from hpc_gnn.kernels.linear import linear
from hpc_gnn.models.layer import Linear, fan_in_uniform

_WIDTH = 64  # of the structural decoder's hidden layers


class MlpDecoder(nn.Module):
    """Three layers on the element-wise product of two embeddings, giving a logit.

    In a directed graph the source's is projected first, so that the order matters.
    """

    reads_overlaps = False

    def __init__(self, width: int, outline: Outline, hidden: int = 0) -> None:
        super().__init__()
        hidden = hidden or width
        self.first, self.second, self.last = Linear(width, hidden), Linear(hidden, hidden), Linear(hidden, 1)
        self.turn = nn.Parameter(torch.eye(width)) if outline.directed else None

    def ends(self, rows: Tensor, degrees: Tensor) -> Tensor:
        """From the encoder's rows to the embeddings that pairs are scored by."""
        return rows

    def as_sources(self, embeddings: Tensor) -> Tensor:
        return embeddings if self.turn is None else linear(embeddings, self.turn)

    def forward(self, products: Tensor, overlaps: Tensor | None) -> Tensor:
        """[pairs] from the products of `as_sources(...)` and the targets' embeddings."""
        return self._rest(self.first(products))

    def _rest(self, hidden: Tensor) -> Tensor:
        return self.last(activate_(self.second(activate_(hidden))))[:, 0].float()


class StructuralDecoder(MlpDecoder):
    """It also sees the pair's common neighbours, as NCN does (Wang et al., 2024), but as counts; and its degrees.

    Embeddings have unit length, and their cosine is added to the logit, so that training starts from a useful score.
    """

    reads_overlaps = True

    def __init__(self, width: int, outline: Outline) -> None:
        super().__init__(width, outline, _WIDTH)
        self._ordered, self._directed, self._scale = outline.directed or outline.two_sided, outline.directed, width**0.5
        self.structure = fan_in_uniform(16, 16 if outline.directed else 10, _WIDTH)
        self.refine, self.refined = Linear(width + 2, width), Linear(width, width)

    def ends(self, rows: Tensor, degrees: Tensor) -> Tensor:
        """A node's degree says how far its row is to be trusted."""
        rows = functional.normalize(rows.float())
        inputs = torch.cat([rows * (0.3 * self._scale), degrees.log1p()[:, None], (degrees == 0)[:, None]], dim=1)
        return functional.normalize(rows.add(self.refined(activate_(self.refine(inputs))), alpha=0.2))

    def forward(self, products: Tensor, overlaps: Tensor | None) -> Tensor:
        assert overlaps is not None
        cosines, table = products.sum(1).float(), overlaps.T.contiguous()
        common, degrees = table[columns.COMMON], (table[columns.SOURCE_DEGREE], table[columns.TARGET_DEGREE])
        first, second = degrees if self._ordered else (torch.minimum(*degrees), torch.maximum(*degrees))
        features = [
            3 * cosines, common.clamp(max=1), common.log1p() / 2, table[columns.ADAMIC_ADAR].log1p(),
            (10 * table[columns.RESOURCE]).log1p(), first.log1p() / 2, second.log1p() / 2, 2 * common / (first + 1),
            2 * common / (second + 1), torch.minimum(*degrees) == 0,
        ]  # fmt: skip
        if self._directed:
            outs = table[columns.SOURCE_OUT], table[columns.TARGET_OUT]
            counts = table[columns.THROUGH], *outs, first - outs[0], second - outs[1]
            features += [2 * table[columns.BACKWARD], *(count.clamp(min=0).log1p() / 2 for count in counts)]
        hidden = linear(products, self.first.weight * self._scale, self.first.bias)
        return self._rest(hidden.add_(linear(torch.stack(features, dim=1), self.structure))) + cosines


DECODERS = {"mlp": MlpDecoder, "structural": StructuralDecoder}
