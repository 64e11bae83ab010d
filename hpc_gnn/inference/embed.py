"""Exact embeddings, layer by layer: each node is computed once, by its owner, from its whole list."""

from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from hpc_gnn.comm.staging import upload
from hpc_gnn.files import spill_file
from hpc_gnn.kernels.block import Block
from hpc_gnn.kernels.rows import Rows, pick
from hpc_gnn.kernels.tuning import release_freed_memory
from hpc_gnn.models.encoder import Encoder
from hpc_gnn.models.layer import Layer, Messages
from hpc_gnn.partition.shards import DEGREE
from hpc_gnn.sampling.cover import SummingHops
from hpc_gnn.sampling.hops import Hops
from hpc_gnn.sampling.learned import LearnedRows

CHUNK_BYTES = 512 << 20  # the most that the source rows of a chunk may take on a GPU, or those of all chunks on a host
_KEPT_CHUNKS = 32  # more are planned anew for each layer, since their blocks would take twice the room of the lists
_PROJECTED_ROWS = 1 << 16  # at once, on their way to a spill file


class _Chunk(NamedTuple):
    block: Block
    sources: np.ndarray  # its local ones


class Embedder:
    """Holds a layer's input and output for the rank's own nodes, and one chunk's ghosts. All methods are collective.

    With a `spill` folder, a CPU rank holds those inputs and outputs in files there.
    """

    def __init__(self, hops: Hops | SummingHops, encoder: Encoder, learned: LearnedRows | None, spill: str) -> None:
        self._draw, self._part, self._encoder, self._learned = hops.draw, hops.draw.part, encoder, learned
        first, in_host = encoder.stack[0], hops.draw.device.type == "cpu"
        self._hops, self._spill = hops, spill * in_host
        # Features that do not fit the device, or that would all become dense, are read a chunk at a time.
        fit = all(self._part.world.gather_all(hops.draw.holds_all_inputs))
        self._streams = learned is None and (first.needs_dense_inputs or not fit)
        width = max(first.shape.hidden, first.shape.inputs if self._streams else 0)
        sharing = max(self._part.world.gather_all(self._part.world.host.size)) if in_host else 1
        self.runs = self._cut(max(1, CHUNK_BYTES // (4 * width * sharing)), first)
        self._kept = list(self._chunks()) if len(self.runs) <= _KEPT_CHUNKS else []

    def _cut(self, most_rows: int, layer: Layer) -> list[np.ndarray]:
        """The chunks' destinations."""
        part = self._part
        nodes = np.arange(part.low, part.high, dtype=np.int32)
        # A chunk has no more sources than the graph has nodes, nor than it has destinations and edges.
        costs = (part.full_heads(nodes)[:, DEGREE] + 1).cumsum()
        total = int(costs[-1]) if len(costs) else 0
        small = part.nodes <= most_rows and not layer.holds_a_row_per_edge
        count = 1 if small else max(part.world.gather_all(-(-total // most_rows)))
        bounds = np.searchsorted(costs, np.arange(count + 1) * total // count, "right").tolist()
        return [nodes[first:last] for first, last in pairwise(bounds)]

    def _chunks(self) -> Iterator[_Chunk]:
        return (_Chunk(block, sources.local) for block, sources in map(self._hops.hop, self.runs))

    def embed(self, layers: int | None = None) -> Tensor:
        """[the rank's nodes, width], after all layers or that many."""
        return self._joined(self.pieces(layers))

    @torch.no_grad()
    def pieces(self, layers: int | None = None) -> Iterator[Tensor]:
        """The same in consecutive runs of rows, for a reader that need not hold them all."""
        if len(self.runs) > 1:
            release_freed_memory()
        x: Any = None if self._learned is None else self._learned.values
        if x is None and not (self._streams and len(self.runs) > 1):
            x = self._draw.all_inputs()
        last = len(self._encoder.stack[:layers]) - 1
        for depth in range(last):
            x = self._joined(self._layer(depth, x, defer=True))
        yield from self._layer(last, x, defer=False)

    def _layer(self, depth: int, x: Rows | None, *, defer: bool) -> Iterator[Any]:
        layer = self._encoder.stack[depth]
        project = layer.projects_first(None, self._part.world.size > 1)

        def compute(block: Block, x: Rows, messages: Messages, defer: bool = False) -> Any:
            return self._encoder.finish(depth, block, x, layer.combine(block, x, messages), defer=defer)

        messages = None if x is None else self._messages(layer, x, project)
        for block, sources in self._kept or self._chunks():
            if x is None or messages is None:
                inputs = self._draw.inputs(sources)
                yield compute(block, inputs, layer.messages(inputs, project))
            elif len(self.runs) == 1:
                yield compute(block, x, messages, defer)
            else:
                places = upload(sources - self._part.low, self._draw.device)
                yield compute(block, pick(x, places), Messages(pick(messages.rows, places), messages.projected))

    def _messages(self, layer: Layer, x: Any, project: bool) -> Messages:
        if not (self._spill and len(self.runs) > 1 and layer.messages(x[:1], project).projected):
            return layer.messages(x, project)
        starts = range(0, len(x), _PROJECTED_ROWS)
        return Messages(self._joined(layer.messages(x[at : at + _PROJECTED_ROWS], project).rows for at in starts), True)

    def _joined(self, pieces: Iterable[Any]) -> Any:
        if len(self.runs) == 1:
            (whole,) = pieces
            return whole
        out, filled = None, 0
        for rows in pieces:
            out = self._table(rows.shape[1]) if out is None else out
            out[filled : (filled := filled + len(rows))] = rows
        return out

    def _table(self, width: int) -> Tensor:
        shape = len(self._part), width
        if not self._spill:
            return torch.empty(shape, device=self._draw.device)
        with self._part.world.together(), spill_file(self._spill, 4 * shape[0] * width) as name:
            return torch.from_numpy(np.memmap(name, np.float32, "r+", shape=shape))
