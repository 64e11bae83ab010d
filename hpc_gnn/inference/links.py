"""A link model's answers, in the user's ids."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from hpc_gnn.comm.windows import SharedArray
from hpc_gnn.errors import UserError
from hpc_gnn.graph.graph import arc_keys, contains, key_pairs
from hpc_gnn.graph.ids import NodeIds
from hpc_gnn.inference.pairs import CHUNK_PAIRS, PairScorer
from hpc_gnn.inference.suggest import ALL_PAIRS_UP_TO, CELLS_FROM, Suggester
from hpc_gnn.kernels.overlaps import LINKED
from hpc_gnn.kernels.rows import expand
from hpc_gnn.partition.shards import ORIGINAL

Columns = dict[str, np.ndarray]
_SUGGESTIONS = 1 << 18  # that a rank works on at once


def find_nodes(ids: NodeIds, columns: list[Any], name: str, *, skip_unknown: bool = False) -> tuple[np.ndarray, int]:
    """[rows, columns] of nodes for the ids of sources, and perhaps of targets; and how many rows were skipped."""
    nodes = np.stack([ids.find(column, bool(side)) for side, column in enumerate(columns)], axis=1)
    unknown = (nodes < 0).any(axis=1)
    if unknown.any() and not skip_unknown:
        row, side = np.argwhere(nodes < 0)[0]
        kind = "node" if ids.first_target is None else ("source", "target")[side]
        raise UserError(
            f"{name} names the {kind} {columns[side][row]} in data row {row + 1}, which the graph does not have. "
            f"{unknown.sum():,} of the {len(nodes):,} rows have such ids; `predict --skip-unknown` leaves them out."
        )
    return nodes[~unknown], int(unknown.sum())


class Links:
    """Rank 0 asks, with original node numbers, and gets the answers; the others pass no rows. All is collective.

    `held_out` are rank 0's known edges that the shards lack. `affected` marks the rank's nodes whose embeddings are
    approximate, if any may be. `odds` is how many negatives training drew for each edge.
    """

    def __init__(
        self, scorer: PairScorer, ids: NodeIds, odds: int, held_out: np.ndarray, affected: Tensor | None
    ) -> None:
        self._scorer, self._part, self._world, self._ids, self._odds = scorer, scorer.part, scorer.part.world, ids, odds
        both_ways = [] if self._part.directed else [arc_keys(*held_out.T[::-1])]
        self._held_out = np.sort(np.concatenate([arc_keys(*held_out.T), *both_ways]))
        self._affected: SharedArray | None = None if affected is None else self._part.share(affected.cpu().numpy())
        self._suggesters: dict[bool, Suggester] = {}
        self.known_pairs = 0  # among those scored

    def _dealt(self, rows: np.ndarray, step: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Chunks of rank 0's rows, each with this rank's share of it."""
        world = self._world
        for first in range(0, max(1, world.from_root(len(rows))), step * world.size):
            chunk = rows[first : first + step * world.size]
            yield (
                chunk,
                world.swap(chunk, np.diff(np.arange(world.size + 1) * len(chunk) // world.size), "structure")[0],
            )

    def _columns(self, pairs: np.ndarray, logits: np.ndarray) -> Columns:
        """From each rank's pairs, in the shards' numbers. float32 would round all confident scores to 1."""
        gather = self._world.to_root
        original = gather(self._part.full_heads(pairs.ravel())[:, ORIGINAL].reshape(-1, 2), "structure")
        scores = torch.from_numpy(gather(logits, "activations")).double().add(np.log(self._odds)).sigmoid().numpy()
        columns = {"source": self._ids.take(original[:, 0]), "target": self._ids.take(original[:, 1]), "score": scores}
        if self._affected is not None:
            marks = self._affected.take(pairs.ravel(), "structure").reshape(-1, 2).sum(axis=1) > 0
            columns["approximate"] = gather(marks, "structure")
        return columns

    def scores(self, pairs: np.ndarray) -> Iterator[Columns]:
        for chunk, own in self._dealt(pairs, CHUNK_PAIRS):
            known = self._scorer.overlaps(own := self._part.renumber(own))
            self.known_pairs += sum(self._world.gather_all(int(known[:, LINKED].sum())))
            self.known_pairs += int(contains(self._held_out, arc_keys(*chunk.T)).sum())
            yield self._columns(own, self._scorer.logits(own, known))

    def top(self, sources: np.ndarray, k: int, *, all_pairs: bool = False) -> Iterator[Columns]:
        world, count = self._world, self._world.from_root(len(sources))
        first_target = world.from_root(self._ids.first_target)
        possible = self._part.nodes - (first_target or 0)
        all_pairs = all_pairs or count * possible <= ALL_PAIRS_UP_TO or 8 * k > possible
        if (cells := not all_pairs and count * possible > CELLS_FROM) not in self._suggesters:
            self._suggesters[cells] = Suggester(self._scorer, first_target, cells=cells)
        for chunk, own in self._dealt(sources, max(1, _SUGGESTIONS // (min(k, possible) + 6))):
            nodes = self._part.renumber(own)
            (targets,), (logits,) = self._suggesters[cells].top(
                nodes, k, all_pairs=all_pairs, also_known=self._also_known(chunk, own)
            )
            found = targets >= 0
            yield self._columns(np.stack([nodes[found.nonzero()[0]], targets[found]], axis=1), logits[found])

    def _also_known(self, chunk: np.ndarray, own: np.ndarray) -> np.ndarray:
        keys = self._world.from_root(self._held_out[_runs(self._held_out, chunk)[1]])
        rows, places = _runs(np.unique(keys), own)
        return np.stack([rows, self._part.renumber(key_pairs(np.unique(keys)[places])[:, 1])], axis=1)


def _runs(keys: np.ndarray, sources: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of the sorted arcs that leave `sources`: which of those each one leaves, and its place in `keys`."""
    starts, ends = (torch.from_numpy(np.searchsorted(keys, sources.astype(np.int64) + last << 32)) for last in (0, 1))
    rows, places = expand(starts, ends)
    return rows.numpy(), places.numpy()
