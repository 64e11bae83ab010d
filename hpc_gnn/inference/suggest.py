"""The likeliest new links of each source, without a score for every pair."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from hpc_gnn.graph.graph import arc_keys, distinct, offsets
from hpc_gnn.inference.nearby import nearby
from hpc_gnn.inference.nearest import Nearest, is_in, replace_least
from hpc_gnn.inference.pairs import CHUNK_PAIRS, PairScorer
from hpc_gnn.jit import Floats, Int32s, Int32Table, Int64s, Table, kernel
from hpc_gnn.kernels.overlaps import TARGET_DEGREE
from hpc_gnn.kernels.rows import DenseRows
from hpc_gnn.partition.shards import DEGREE
from hpc_gnn.sampling.overlap import IN, OUT, Lists, whole_lists

# From pairs and their overlaps to scores.
Ranking = Callable[[np.ndarray, np.ndarray], np.ndarray]

ALL_PAIRS_UP_TO = 1 << 22
CELLS_FROM = 1 << 30  # pairs of sources and targets
_ROUNDS = 2
_POPULAR = 4096


class Suggester:
    """Scores every target for a source, or a shortlist: nodes two hops away, popular nodes, those that link to the
    source, and then twice the targets that lie furthest along the decoder's gradient at the best found so far.

    With `cells`, that search is approximate. Creation is collective; the rest is not.
    """

    def __init__(self, scorer: PairScorer, first_target: int | None, *, cells: bool) -> None:
        self._scorer, self._part, self._two_sided = scorer, scorer.part, first_target is not None
        part, self.targets = scorer.part, scorer.part.nodes - (first_target or 0)
        own = (part.low + np.flatnonzero(part.original >= (first_target or 0))).astype(np.int32)
        self._nearest = Nearest(scorer, own, cells=cells)
        keys = np.sort(-part.full_heads(own)[:, DEGREE] << 32 | part.original[own - part.low])[:_POPULAR]
        self._popular = part.renumber(np.sort(np.concatenate(part.world.gather_all(keys)))[:_POPULAR] & 0xFFFFFFFF)

    def top(
        self, sources: np.ndarray, k: int, *, all_pairs: bool, also_known: np.ndarray | None = None,
        rivals: Sequence[Ranking] = (),
    ) -> tuple[np.ndarray, np.ndarray]:  # fmt: skip
        """[1 + rivals, sources, k] of targets, the best first and -1 where there are too few; and their logits.

        No target is the source itself or one that it links to, be that in the shards or `also_known`: [links, 2] of a
        place in `sources` and a target.
        """
        lists, k = whole_lists(self._part, sources), min(k, self.targets)
        places = np.arange(len(sources))
        rows, leaving = (
            places.repeat(np.diff(lists.indptr)),
            slice(None) if lists.arcs is None else lists.arcs & OUT > 0,
        )
        links: list[Any] = [
            (rows[leaving], lists.neighbours[leaving]),
            (places, sources),
            *([] if also_known is None else [also_known.T]),
        ]
        best = _Best(self._scorer, sources, k, rivals, distinct(np.concatenate([arc_keys(*link) for link in links])))
        if all_pairs:
            step = max(1, 8 * CHUNK_PAIRS // max(1, len(sources)))
            for first in range(0, self.targets, step):
                targets = self._nearest.members.take(np.arange(first, min(first + step, self.targets)), "structure")
                best.offer(places.repeat(len(targets)), np.tile(targets, len(sources)), remember=False)
            return best.sorted()
        count = 2 * k + 12
        found = [_first_unknown(self._popular, best.known.indptr, best.known.neighbours, len(sources), k + 6)]
        found += [] if self._two_sided else list(nearby(self._part, sources, best.known, count))
        best.offer_table(np.concatenate(found, axis=1))
        if lists.arcs is not None:
            best.offer(rows[lists.arcs == IN], lists.neighbours[lists.arcs == IN])
        for turn in range(_ROUNDS):
            best.offer_table(self._nearest.search(self._slopes(sources, best.sorted()[0][0], turn), best.known, count))
        return best.sorted()

    def _slopes(self, sources: np.ndarray, best: np.ndarray, turn: int) -> Tensor:
        """How the sources' scores grow with a target's vector: near the source itself at first, then near its best."""
        scorer, points = self._scorer, best[:, :4] if turn or self._two_sided else sources[:, None]
        points, slopes = np.where(points < 0, sources[:, None], points), []
        for rows in np.array_split(np.arange(len(sources)), len(sources) // 2048 + 1):
            pairs = np.stack([sources[rows].repeat(points.shape[1]), points[rows].ravel()], axis=1)
            table = torch.from_numpy(scorer.overlaps(pairs)).to(scorer.device)
            if not turn:
                table[:, :4] = 0  # as for a stranger
            targets, table = scorer.rows(pairs[:, 1]).requires_grad_(), table.requires_grad_()
            with torch.enable_grad():
                order, own = torch.arange(len(pairs), dtype=torch.int32, device=scorer.device), scorer.rows(pairs[:, 0])
                total = scorer.decoder(
                    DenseRows(scorer.decoder.as_sources(own).detach(), order), DenseRows(targets, order), table
                ).sum()
                by_row, by_column = torch.autograd.grad(total, [targets, table], materialize_grads=True)
            by_degree = by_column[:, TARGET_DEGREE, None] * 2 * (1 + table.detach()[:, TARGET_DEGREE, None])
            slopes.append(torch.cat([by_row, by_degree], dim=1).unflatten(0, (len(rows), points.shape[1])).sum(1))
        return torch.cat(slopes).cpu()


class _Best:
    """`known` lists, for each source, the targets that are not to be offered again."""

    def __init__(
        self, scorer: PairScorer, sources: np.ndarray, k: int, rivals: Sequence[Ranking], keys: np.ndarray
    ) -> None:
        self._scorer, self._sources, self._rankings = scorer, sources, [scorer.logits, *rivals]
        self._targets = np.full((len(self._rankings), len(sources), k), -1, np.int32)
        self._values = np.full(self._targets.shape, -np.inf, np.float32)
        self._know(keys)

    def _know(self, keys: np.ndarray) -> None:
        self._keys = keys
        self.known = Lists(offsets(np.bincount(keys >> 32, minlength=len(self._sources))), keys.astype(np.int32), None)

    def offer_table(self, targets: np.ndarray) -> None:
        keys = distinct(arc_keys(np.nonzero(targets >= 0)[0], targets[targets >= 0]))
        self.offer(keys >> 32, keys.astype(np.int32))

    def offer(self, rows: np.ndarray, targets: np.ndarray, *, remember: bool = True) -> None:
        fresh = _unknown(rows, targets, self.known.indptr, self.known.neighbours)
        rows, targets = rows[fresh], targets[fresh]
        for first in range(0, len(rows), CHUNK_PAIRS):
            piece = slice(first, first + CHUNK_PAIRS)
            pairs = np.stack([self._sources[rows[piece]], targets[piece]], axis=1)
            table = self._scorer.overlaps(pairs) if len(self._rankings) > 1 else None
            for ranking, best, values in zip(self._rankings, self._targets, self._values):
                _keep(rows[piece], targets[piece], np.ascontiguousarray(ranking(pairs, table)), best, values)  # type: ignore[arg-type]
        if remember:
            self._know(np.sort(np.concatenate([self._keys, arc_keys(rows, targets)])))

    def sorted(self) -> tuple[np.ndarray, np.ndarray]:
        order = np.argsort(-self._values, axis=2, kind="stable")
        return np.take_along_axis(self._targets, order, 2), np.take_along_axis(self._values, order, 2)


@kernel()
def _unknown(rows: Int64s, targets: Int32s, indptr: Int64s, known: Int32s) -> np.ndarray:
    fresh = np.empty(len(rows), np.bool_)
    for i, row in enumerate(rows):
        fresh[i] = not is_in(known[indptr[row] : indptr[row + 1]], targets[i])
    return fresh


@kernel()
def _first_unknown(targets: Int32s, indptr: Int64s, known: Int32s, sources: int, count: int) -> np.ndarray:
    found = np.full((sources, count), -1, np.int32)
    for row in range(sources):
        place = 0
        for target in targets:
            if place == count:
                break
            if not is_in(known[indptr[row] : indptr[row + 1]], target):
                found[row, place], place = target, place + 1
    return found


@kernel()
def _keep(rows: Int64s, targets: Int32s, scores: Floats, best: Int32Table, values: Table) -> None:
    for i, row in enumerate(rows):
        if scores[i] > values[row, 0]:
            replace_least(values[row], best[row], scores[i], targets[i])
