"""Exact embeddings, layer by layer: each node is computed once, by its owner, from its whole list."""

from dataclasses import replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from hpc_gnn.comm.staging import upload
from hpc_gnn.kernels.block import Block
from hpc_gnn.kernels.rows import Rows, pick
from hpc_gnn.models.encoder import Encoder
from hpc_gnn.models.layer import Layer, Messages
from hpc_gnn.partition.shards import DEGREE
from hpc_gnn.sampling.hops import Hops, to_owners
from hpc_gnn.sampling.learned import LearnedRows

CHUNK_BYTES = 512 << 20  # the most that the source rows of a chunk may take


class _Chunk(NamedTuple):
    first: int  # its first destination among the rank's nodes
    block: Block
    sources: np.ndarray  # its local ones


class Embedder:
    """Holds a layer's input and output for the rank's own nodes, and one chunk's ghosts. All methods are collective."""

    def __init__(self, hops: Hops, encoder: Encoder, learned: LearnedRows | None) -> None:
        self._draw, self._part, self._encoder, self._learned = hops.draw, hops.draw.part, encoder, learned
        self._hops = replace(hops, connect=to_owners(hops.draw, self._part.world))
        first = encoder.stack[0]
        # Features that do not fit the device, or that would all become dense, are read a chunk at a time.
        fit = all(self._part.world.gather_all(hops.draw.holds_all_inputs))
        self._streams = learned is None and (first.needs_dense_inputs or not fit)
        width = max(first.shape.hidden, first.shape.inputs if self._streams else 0)
        self._chunks = self._cut(max(1, CHUNK_BYTES // (4 * width)), first)

    def _cut(self, most_rows: int, layer: Layer) -> list[_Chunk]:
        part = self._part
        nodes = np.arange(part.low, part.high, dtype=np.int32)
        # A chunk has no more sources than the graph has nodes, nor than it has destinations and edges.
        costs = (part.full_heads(nodes)[:, DEGREE] + 1).cumsum()
        total = int(costs[-1]) if len(costs) else 0
        small = part.nodes <= most_rows and not layer.holds_a_row_per_edge
        count = 1 if small else max(part.world.gather_all(-(-total // most_rows)))
        bounds = np.searchsorted(costs, np.arange(count + 1) * total // count, "right").tolist()
        made = [(first, *self._hops.hop(nodes[first:last])) for first, last in pairwise(bounds)]
        return [_Chunk(first, block, sources.local) for first, block, sources in made]

    @torch.no_grad()
    def embed(self, layers: int | None = None) -> Tensor:
        """[the rank's nodes, width], after all layers or that many."""
        x: Any = None if self._learned is None else self._learned.values
        if x is None and not (self._streams and len(self._chunks) > 1):
            x = self._draw.all_inputs()
        stack = self._encoder.stack[:layers]
        for depth, layer in enumerate(stack):
            x = self._layer(depth, layer, x, last=depth == len(stack) - 1)
        return x

    def _layer(self, depth: int, layer: Layer, x: Rows | None, *, last: bool) -> Any:
        project, device = layer.projects_first(None, self._part.world.size > 1), self._draw.device

        def compute(block: Block, x: Rows, messages: Messages, defer: bool = False) -> Any:
            return self._encoder.finish(depth, block, x, layer.combine(block, x, messages), defer=defer)

        messages = None if x is None else layer.messages(x, project)
        if x is not None and messages is not None and len(self._chunks) == 1:
            return compute(self._chunks[0].block, x, messages, defer=not last)
        out = torch.empty(len(self._part), layer.shape.outputs, device=device)
        for first, block, sources in self._chunks:
            if x is None or messages is None:
                inputs = self._draw.inputs(sources)
                rows = compute(block, inputs, layer.messages(inputs, project))
            else:
                places = upload(sources - self._part.low, device)
                rows = compute(block, pick(x, places), Messages(pick(messages.rows, places), messages.projected))
            out[first : first + len(rows)] = rows
        return out
