"""Link prediction."""

from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from scipy.special import expit
from torch import Tensor
from torch.nn import functional

from hpc_gnn.config import METHODS, Options
from hpc_gnn.errors import UserError
from hpc_gnn.graph.graph import Graph
from hpc_gnn.graph.split import HELD_OUT, TRAIN, Split, split_edges
from hpc_gnn.graph.store import read_edges
from hpc_gnn.inference.embed import Embedder
from hpc_gnn.inference.pairs import NO_PAIRS, PairScorer
from hpc_gnn.models.link import LinkModel
from hpc_gnn.sampling.edges import LocalEdges
from hpc_gnn.sampling.hops import Hops
from hpc_gnn.sampling.sampler import Sample, Sampler
from hpc_gnn.tasks.metrics import ranking_metrics
from hpc_gnn.tasks.task import Job, Metrics


class LinkBatch(NamedTuple):
    sample: Sample  # of the sources, then the targets, then the negatives' targets
    total: int


class LinkTask:
    unit = "edges"
    selection: tuple[str, ...] = ("hits@100", "auc")

    def __init__(self, job: Job) -> None:
        self._job, options = job, job.options
        self.model = LinkModel(options, job.part.features.width).to(job.device)
        self._edges = LocalEdges(job.part, options.batch_size, METHODS[options.method].negatives, options.seed)
        self.steps = self._edges.steps
        hops = Hops(job.part, None, self.model.encoder.needs_source_degrees)
        self._sampler = Sampler(hops, options.fanout, options.seed, job.device)
        self._pools: dict[str, tuple[PairScorer, int]] = {}

    @staticmethod
    def split_settings(options: Options) -> tuple[float, float, int, int]:
        return options.valid_share, options.test_share, options.eval_negatives, options.split_seed

    @classmethod
    def split(cls, graph: Graph, options: Options) -> Split:
        return split_edges(graph, *cls.split_settings(options))

    @staticmethod
    def training_graph(graph: Graph, split: Split) -> Graph:
        """What training and evaluation may see."""
        return Graph(graph.nodes, graph.edges[split.roles == TRAIN], graph.features)

    def batch(self, step: int) -> LinkBatch:
        triples, hidden, total = self._edges.batch(step)
        return LinkBatch(self._sampler.sample(triples.ravel(), step, hidden), total)

    def loss(self, batch: LinkBatch) -> Tensor:
        sample = batch.sample
        ends = sample.picks.of(self.model.encoder(sample.blocks, sample.inputs))
        sources, targets = ends.view(3, len(ends) // 3, ends.shape[1]).split([1, 2])
        positives, negatives = self.model.decoder(sources, targets)
        return functional.softplus(torch.cat([-positives, negatives])).sum() / (2 * batch.total)

    @cached_property
    def _embedder(self) -> Embedder:
        return Embedder(self._job.part, self.model.encoder, self._job.device)

    def evaluate(self, *roles: str) -> dict[str, Metrics]:
        world, embeddings, results = self._job.part.world, self._embedder.embed(), {}
        for role in roles:
            if role not in self._pools:
                self._pools[role] = self._pool(role)
            scorer, positives = self._pools[role]
            scores = scorer.score(embeddings, self.model.decoder)
            results[role] = world.from_root(ranking_metrics(*np.split(scores, [positives])) if len(scores) else {})
        return results

    def _pool(self, role: str) -> tuple[PairScorer, int]:
        part, files = self._job.part, self._job.files
        positives = negatives = NO_PAIRS
        with part.world.together():
            if part.world.rank == 0:
                split = Split.read(files.split)
                positives, negatives = read_edges(files.graph)[split.roles == HELD_OUT[role]], split.negatives[role]
        return PairScorer(part, np.concatenate([positives, negatives])), len(positives)

    def score(self, pairs: np.ndarray) -> np.ndarray:
        """On rank 0, the probability of a link for each of its pairs of original ids."""
        logits = PairScorer(self._job.part, pairs).score(self._embedder.embed(), self.model.decoder)
        return expit(logits.astype(np.float64))  # float32 would round all confident scores to 1


def checked_pairs(path: Path, nodes: int) -> np.ndarray:
    from hpc_gnn.graph.tables import read_pairs

    pairs = read_pairs(path)
    for row, column in np.argwhere(pairs >= nodes)[:1]:
        raise UserError(
            f"{path} names node {pairs[row, column]} in data row {row + 1}, but the graph's nodes are 0 to {nodes - 1}."
        )
    return pairs
