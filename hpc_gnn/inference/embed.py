"""Exact embeddings, layer by layer: each node is computed once, by its owner, from its whole list."""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from hpc_gnn.comm.part import Part
from hpc_gnn.kernels.block import Block
from hpc_gnn.kernels.rows import Rows, pick
from hpc_gnn.models.encoder import Encoder
from hpc_gnn.models.layer import Layer, Messages
from hpc_gnn.partition.shards import DEGREE
from hpc_gnn.sampling.draw import HostDraw
from hpc_gnn.sampling.hops import Hops, to_owners

CHUNK_BYTES = 512 << 20  # the most that the source rows of a chunk may take


class _Chunk(NamedTuple):
    first: int  # its first destination among the rank's nodes
    block: Block
    sources: Tensor | None  # its local sources among the rank's nodes, unless it has them all


class Embedder:
    """Holds a layer's input and output for the rank's own nodes, and one chunk's ghosts. All methods are collective."""

    def __init__(self, part: Part, encoder: Encoder, device: torch.device) -> None:
        self._part, self._encoder, self._device, draw = part, encoder, device, HostDraw(part, device)
        self._hops = Hops(draw, to_owners(draw, part.world), encoder.stack[0].needs_source_degrees)
        self._chunks = self._cut(max(1, CHUNK_BYTES // (4 * max(layer.shape.hidden for layer in encoder.stack))))

    def _cut(self, most_rows: int) -> list[_Chunk]:
        part = self._part
        nodes = np.arange(part.low, part.high, dtype=np.int32)
        # A chunk has no more sources than the graph has nodes, nor than it has destinations and edges.
        costs = (part.full_heads(nodes)[:, DEGREE] + 1).cumsum()
        total = int(costs[-1]) if len(costs) else 0
        count = 1 if part.nodes <= most_rows else max(part.world.gather_all(-(-total // most_rows)))
        bounds = np.searchsorted(costs, np.arange(count + 1) * total // count, "right").tolist()
        chunks = []
        for first, last in pairwise(bounds):
            block, sources = self._hops.hop(nodes[first:last])
            places = None if count == 1 else torch.from_numpy(sources.local - part.low).to(self._device)
            chunks.append(_Chunk(first, block, places))
        return chunks

    @torch.no_grad()
    def embed(self, layers: int | None = None) -> Tensor:
        """[the rank's nodes, width], after all layers or that many."""
        x: Any = self._hops.draw.all_inputs()
        stack = self._encoder.stack[:layers]
        for depth, layer in enumerate(stack):
            x = self._layer(depth, layer, x, last=depth == len(stack) - 1)
        return x

    def _layer(self, depth: int, layer: Layer, x: Rows, *, last: bool) -> Any:
        messages = layer.messages(x, layer.projects_first(None, self._part.world.size > 1))

        def compute(block: Block, x: Rows, messages: Messages, defer: bool = False) -> Any:
            return self._encoder.finish(depth, block, x, layer.combine(block, x, messages), defer=defer)

        if len(self._chunks) == 1:
            return compute(self._chunks[0].block, x, messages, defer=not last)
        out = torch.empty(len(x), layer.shape.outputs, device=self._device)
        for first, block, sources in self._chunks:
            assert sources is not None
            rows = compute(block, pick(x, sources), Messages(pick(messages.rows, sources), messages.projected))
            out[first : first + len(rows)] = rows
        return out
