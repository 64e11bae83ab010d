"""Held-out edges with their negatives, and how a model and two plain rules rank them. All is collective."""

from pathlib import Path

import numpy as np

from hpc_gnn.graph.graph import arc_keys, contains, distinct
from hpc_gnn.graph.split import TEST, VALID, Split
from hpc_gnn.graph.store import read_edges
from hpc_gnn.hdf5 import open_hdf5
from hpc_gnn.inference.pairs import PairScorer
from hpc_gnn.inference.suggest import Ranking, Suggester
from hpc_gnn.kernels.overlaps import ADAMIC_ADAR, SOURCE_DEGREE, TARGET_DEGREE
from hpc_gnn.kernels.tuning import release_freed_memory
from hpc_gnn.tasks.metrics import ranking_metrics
from hpc_gnn.tasks.task import Metrics, Prepared

RECALL_AT, RECALL_SOURCES = 10, 500
RULES: dict[str, Ranking] = {
    "popularity": lambda _, table: (1 + table[:, SOURCE_DEGREE]) * (1 + table[:, TARGET_DEGREE]),
    "adamic-adar": lambda _, table: table[:, ADAMIC_ADAR],
}


class Pool:
    """Each rank holds an equal share of the pairs."""

    def __init__(self, scorer: PairScorer, split: Path, role: str) -> None:
        self._scorer, world = scorer, scorer.part.world
        with world.together(), open_hdf5(split, "split") as file:
            kinds = [file[kind][role] for kind in ("positives", "negatives")]
            own = [
                rows[len(rows) * world.rank // world.size : len(rows) * (world.rank + 1) // world.size]
                for rows in kinds
            ]
            self.negatives = len(kinds[1])
        self._pairs, self._positives = scorer.part.renumber(np.concatenate(own)), len(own[0])
        self._overlaps: np.ndarray | None = None

    def metrics(self, ranking: Ranking | None = None) -> Metrics:
        """The model's, or a rule's."""
        scorer, world = self._scorer, self._scorer.part.world
        if self._overlaps is None and (ranking or scorer.decoder.reads_overlaps):
            self._overlaps = scorer.overlaps(self._pairs)
        scores = np.ascontiguousarray((ranking or scorer.logits)(self._pairs, self._overlaps))  # type: ignore[arg-type]
        gathered = [world.to_root(own, "activations") for own in np.split(scores, [self._positives])]
        return world.on_root(lambda: ranking_metrics(*gathered))


def yardsticks(scorer: PairScorer, test: Pool, files: Prepared, first_target: int | None) -> dict[str, Metrics]:
    """Test metrics of the model and the rules. Recall is the share of a source's test edges among its suggestions."""
    part, world = scorer.part, scorer.part.world
    release_freed_memory()
    rules = {name: rule for name, rule in RULES.items() if first_target is None or name != "adamic-adar"}
    both_ways = first_target is None and not part.directed
    sources, links = world.on_root(lambda: _sampled_links(files, both_ways=both_ways), patient=True)
    sources = np.array_split(sources, world.size)[world.rank]
    tests, known = (
        np.stack([np.searchsorted(sources, own[:, 0]), part.renumber(own[:, 1])], axis=1)
        for own in (pairs[contains(sources, pairs[:, 0])] for pairs in links)
    )
    wanted, suggester = distinct(arc_keys(*tests.T)), Suggester(scorer, first_target, cells=False)
    found, _ = suggester.top(
        part.renumber(sources), RECALL_AT, all_pairs=False, also_known=known, rivals=list(rules.values())
    )
    hits = contains(wanted, (np.arange(len(sources))[:, None] << 32 | found).ravel()).reshape(found.shape).sum(2)
    recalls = np.concatenate(world.gather_all(hits / np.bincount(wanted >> 32, minlength=len(sources))), 1).mean(1)
    return {
        name: test.metrics(rule) | {f"recall@{RECALL_AT}": float(recall)}
        for (name, rule), recall in zip({"model": None, **rules}.items(), recalls)
    }


def _sampled_links(files: Prepared, *, both_ways: bool) -> tuple[np.ndarray, list[np.ndarray]]:
    """Some sources, with all their test edges and all their validation edges."""
    tests, valid = (read_edges(files.graph, files.split, role) for role in (TEST, VALID))
    tests, ways = tests if len(tests) else Split.read(files.split).positives["test"], (1, -1)[: 1 + both_ways]
    sources = np.sort(np.random.default_rng(0).permutation(distinct(tests[:, : len(ways)].ravel()))[:RECALL_SOURCES])
    turned = ([pairs[:, ::way] for way in ways] for pairs in (tests, valid))
    return sources, [np.concatenate([pairs[np.isin(pairs[:, 0], sources)] for pairs in both]) for both in turned]
