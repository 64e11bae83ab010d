"""Scoring pairs of nodes."""

from torch import Tensor, nn

from hpc_gnn.kernels.activate import activate_
from hpc_gnn.models.layer import Linear


class MlpDecoder(nn.Module):
    """Three layers on the element-wise product of two embeddings, giving a logit."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.first, self.second, self.last = Linear(width, width), Linear(width, width), Linear(width, 1)

    def forward(self, sources: Tensor, targets: Tensor) -> Tensor:
        """[..., width] twice, broadcast together, to [...]."""
        products = sources * targets
        hidden = activate_(self.second(activate_(self.first(products.flatten(0, -2)))))
        return self.last(hidden).view(products.shape[:-1]).float()
