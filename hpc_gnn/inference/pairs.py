"""Scoring any pairs on any rank."""

from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor

from hpc_gnn.comm.part import Part
from hpc_gnn.comm.staging import upload
from hpc_gnn.comm.windows import SharedArray
from hpc_gnn.kernels.rows import DenseRows
from hpc_gnn.models.decoder import Decoder
from hpc_gnn.partition.shards import DEGREE
from hpc_gnn.sampling.draw import NO_NODES, relabel
from hpc_gnn.sampling.overlap import overlaps

CHUNK_PAIRS = 1 << 18  # whose rows and lists are fetched together
_ROWS_AT_ONCE = 1 << 13
_PIECE_VALUES = 1 << 19  # hidden values that the decoder makes at once on a CPU, so that they stay in its cache


class PairScorer:
    """Holds the embeddings in a window, each with its owner. Creation and `publish` are collective; the rest is not."""

    def __init__(self, part: Part, decoder: Decoder, device: torch.device, spill: str) -> None:
        self.part, self.decoder, self.device = part, decoder, device
        self.table = SharedArray(part.world, (len(part), decoder.width), np.float32, spill=spill).publish()

    @torch.no_grad()
    def publish(self, pieces: Iterable[Tensor]) -> None:
        """From the encoder's rows for the rank's nodes, in consecutive runs."""
        nodes = np.arange(self.part.low, self.part.high, dtype=np.int32)
        degrees = upload(self.part.full_heads(nodes)[:, DEGREE].astype(np.float32), self.device)
        with self.table.rewriting():
            done = 0
            for rows in (rows for piece in pieces for rows in piece.split(_ROWS_AT_ONCE)):
                place = slice(done, done := done + len(rows))
                self.embeddings[place] = self.decoder.ends(rows, degrees[place])

    @property
    def embeddings(self) -> Tensor:
        return torch.from_numpy(self.table.local)

    def rows(self, nodes: np.ndarray) -> Tensor:
        return upload(self.table.take(nodes, "activations"), self.device)

    def overlaps(self, pairs: np.ndarray) -> np.ndarray:
        return np.concatenate([overlaps(self.part, chunk) for chunk in _chunks(pairs)])

    def logits(self, pairs: np.ndarray, known: np.ndarray | None = None) -> np.ndarray:
        """For [pairs, 2] of nodes, whose overlaps may be `known` already."""
        if self.decoder.reads_overlaps and known is None:
            return np.concatenate([self._logits(chunk, overlaps(self.part, chunk)) for chunk in _chunks(pairs)])
        tables = [None] * len(_chunks(pairs)) if known is None else _chunks(known)
        return np.concatenate([self._logits(chunk, table) for chunk, table in zip(_chunks(pairs), tables)])

    @torch.no_grad()
    def _logits(self, pairs: np.ndarray, known: np.ndarray | None) -> np.ndarray:
        sources, targets = (self._distinct_rows(ends) for ends in pairs.T)
        sources = DenseRows(self.decoder.as_sources(sources.table), sources.index)
        table, out = None if known is None else upload(known, self.device), torch.empty(len(pairs), device=self.device)
        step = (
            CHUNK_PAIRS if self.device.type == "cuda" else max(1024, _PIECE_VALUES // self.decoder.last.weight.numel())
        )
        for first in range(0, len(pairs), step):
            piece = slice(first, first + step)
            out[piece] = self.decoder(sources[piece], targets[piece], None if table is None else table[piece])
        return out.cpu().numpy()

    def _distinct_rows(self, nodes: np.ndarray) -> DenseRows:
        distinct, labels = relabel(NO_NODES, np.ascontiguousarray(nodes, np.int32), self.part.nodes)
        return DenseRows(self.rows(distinct), upload(labels, self.device))


def _chunks(rows: np.ndarray) -> list[np.ndarray]:
    return np.array_split(rows, max(1, -(-len(rows) // CHUNK_PAIRS)))
