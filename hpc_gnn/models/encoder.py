"""A stack of layers."""

from collections.abc import Sequence
from itertools import pairwise

from torch import Tensor, nn

from hpc_gnn.config import Options
from hpc_gnn.kernels.activate import activate_
from hpc_gnn.kernels.block import Block
from hpc_gnn.kernels.rows import Rows
from hpc_gnn.models.gcn import Gcn
from hpc_gnn.models.layer import Layer
from hpc_gnn.models.sage import Sage

LAYERS: dict[str, type[Layer]] = {"sage": Sage, "gcn": Gcn}


class Encoder(nn.Module):
    """Layers with a ReLU between them."""

    def __init__(self, options: Options, inputs: int, outputs: int) -> None:
        super().__init__()
        widths = [inputs, *[options.hidden] * (options.layers - 1), outputs]
        self.stack = [LAYERS[options.model](*pair) for pair in pairwise(widths)]
        self.layers = nn.ModuleList(self.stack)
        self.needs_source_degrees = self.stack[0].needs_source_degrees

    def finish(self, depth: int, out: Tensor) -> Tensor:
        """What follows layer `depth`."""
        return out if depth == len(self.stack) - 1 else activate_(out)

    def forward(self, blocks: Sequence[Block], x: Rows) -> Tensor:
        for depth, (layer, block) in enumerate(zip(self.stack, blocks, strict=True)):
            x = out = self.finish(depth, layer(block, x))
        return out
