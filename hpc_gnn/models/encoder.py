"""A stack of layers."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from hpc_gnn.config import Options
from hpc_gnn.errors import UserError
from hpc_gnn.graph.graph import Outline
from hpc_gnn.kernels.activate import Unactivated, activate_, drop_inputs
from hpc_gnn.kernels.block import Block
from hpc_gnn.kernels.hashing import Dropout
from hpc_gnn.kernels.linear import as_tensor
from hpc_gnn.kernels.rows import Rows, SparseRows
from hpc_gnn.models.custom import Custom, MakeLayer
from hpc_gnn.models.directed import Directed
from hpc_gnn.models.gat import Gat, GatV2
from hpc_gnn.models.gcn import Gcn
from hpc_gnn.models.gin import Gin
from hpc_gnn.models.layer import Layer, Shape
from hpc_gnn.models.mpnn import Mpnn
from hpc_gnn.models.norm import BatchNorm, LayerNorm, SumOverRanks
from hpc_gnn.models.pinsage import PinSage
from hpc_gnn.models.sage import Sage, SageLstm, SageMax
from hpc_gnn.models.sgc import Sgc

LAYERS: dict[str, type[Layer]] = {
    "sage": Sage, "sage-max": SageMax, "sage-lstm": SageLstm, "gcn": Gcn, "gat": Gat, "gatv2": GatV2, "gin": Gin,
    "mpnn": Mpnn, "sgc": Sgc, "pinsage": PinSage,
}  # fmt: skip


class Encoder(nn.Module):
    """Each layer but the last is followed by normalisation, ReLU, dropout and a residual, as the options say.

    The last gives a logit per class, from one attention head, if there are `classes`, and else an embedding.
    If the stack is to be `finished`, the last is treated like the others.
    """

    def __init__(
        self,
        options: Options,
        outline: Outline,
        sum_over_ranks: SumOverRanks,
        classes: int = 0,
        custom: MakeLayer | None = None,
        *,
        finished: bool = False,
    ) -> None:
        super().__init__()
        self._options, hidden, self._finished = options, options.hidden, options.layers - (not finished)
        shape = Shape(
            hidden, hidden, hidden, options.heads, outline.edge_features, options.attention_dropout, options.own_weight
        )
        shapes = [shape] * options.layers
        shapes[0] = shapes[0]._replace(inputs=outline.features, projects=True)
        if classes:
            shapes[-1] = shapes[-1]._replace(outputs=classes, heads=1)
        if (custom is None) == (options.model == "custom"):
            raise UserError("a run with a layer of your own is used from Python, with the same `layer=` each time.")
        kind: Callable[[Shape], Layer] = LAYERS[options.model] if custom is None else partial(Custom, custom)
        self.stack = [Directed(kind, shape) if outline.directed else kind(shape) for shape in shapes]
        self.layers = nn.ModuleList(self.stack)
        self.norms = nn.ModuleList(
            BatchNorm(hidden, sum_over_ranks) if options.norm == "batch" else LayerNorm(hidden)
            for _ in range(self._finished)
            if options.norm != "none"
        )
        drops_by_source = options.input_dropout or (options.attention_dropout and options.model.startswith("gat"))
        self.describe_sources = bool(self.stack[0].needs_source_degrees or drops_by_source)

    def finish(self, depth: int, block: Block, x: Rows, out: Tensor, *, defer: bool = False) -> Any:
        """What follows layer `depth`, which made `out` of `x`. With `defer`, it may be left `Unactivated`."""
        options = self._options
        if depth == self._finished:
            return out
        if self.norms:
            out = self.norms[depth](out, block.key)
        due = Unactivated(out, block.ids, Dropout.at(options.dropout if self.training else 0, block.key, "hidden"))
        linear = self.stack[depth].is_linear
        if options.residual and depth:
            assert not isinstance(x, SparseRows)
            return (drop_inputs if linear else activate_)(*due) + as_tensor(block.destination_rows(x))
        if linear:
            return drop_inputs(*due)
        # A residual and a checkpoint each read the next layer's input a second time.
        defer = defer and depth < len(self.stack) - 1 and not (options.residual or options.checkpoint_layers)
        return due if defer and self.stack[depth + 1].reads_inputs_once else activate_(*due)

    def _layer(self, depth: int, block: Block, x: Rows) -> Any:
        if self.training and depth == 0:
            x = drop_inputs(x, block.ids, Dropout.at(self._options.input_dropout, block.key, "inputs"))
        return self.finish(depth, block, x, self.stack[depth](block, x), defer=True)

    def forward(self, blocks: Sequence[Block], x: Rows) -> Tensor:
        for depth, block in enumerate(blocks):
            if self._options.checkpoint_layers and torch.is_grad_enabled():
                from torch.utils import checkpoint

                with checkpoint.set_checkpoint_early_stop(False):  # all ranks must repeat all of an exchange
                    out = checkpoint.checkpoint(
                        self._layer, depth, block, x, use_reentrant=False, preserve_rng_state=False
                    )
            else:
                out = self._layer(depth, block, x)
            x = out
        return out
