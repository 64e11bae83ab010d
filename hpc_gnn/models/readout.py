"""From the rows of a graph's nodes to its class."""

from torch import Tensor, nn

from hpc_gnn.config import Options
from hpc_gnn.kernels.activate import activate_
from hpc_gnn.kernels.aggregate import aggregate, aggregate_max
from hpc_gnn.kernels.block import Block
from hpc_gnn.kernels.hashing import Dropout
from hpc_gnn.kernels.primitives import Scales
from hpc_gnn.models.layer import Linear


class Readout(nn.Module):
    """A sum, mean or maximum over each graph, and then two layers."""

    def __init__(self, options: Options, classes: int) -> None:
        super().__init__()
        self._kind, self._dropout = options.readout, options.readout_dropout
        self.first, self.last = Linear(options.hidden, options.hidden), Linear(options.hidden, classes)

    def pool(self, members: Block, rows: Tensor) -> Tensor:
        if self._kind == "max":
            return aggregate_max(members, rows)
        return aggregate(members, rows, Scales(row=1 / members.degrees.clamp(min=1) if self._kind == "mean" else None))

    def forward(self, members: Block, rows: Tensor) -> Tensor:
        dropout = Dropout.at(self._dropout if self.training else 0, members.key, "readout")
        return self.last(activate_(self.first(self.pool(members, rows)), members.ids, dropout)).float()
