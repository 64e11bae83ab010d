"""Link prediction."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from scipy.special import expit
from torch import Tensor, nn
from torch.nn import functional

from hpc_gnn.comm.sums import sum_over_ranks
from hpc_gnn.config import METHODS, Options
from hpc_gnn.graph.graph import Graph
from hpc_gnn.graph.split import HELD_OUT, TRAIN, Split, split_edges
from hpc_gnn.graph.store import read_edges
from hpc_gnn.inference.pairs import NO_PAIRS, PairScorer
from hpc_gnn.models.decoder import MlpDecoder
from hpc_gnn.models.encoder import Encoder
from hpc_gnn.sampling.edges import LocalEdges, SharedEdges
from hpc_gnn.tasks.metrics import ranking_metrics
from hpc_gnn.tasks.task import Batch, Batches, Job, Metrics, Task


class LinkTask(Task):
    unit = "edges"
    selection = ("hits@100", "auc")

    def __init__(self, job: Job) -> None:
        super().__init__(job)
        self.encoder = Encoder(job.options, job.files.outline, partial(sum_over_ranks, job.part.world))
        self.decoder = MlpDecoder(job.options.hidden)
        self.model = nn.ModuleDict({"encoder": self.encoder, "decoder": self.decoder}).to(job.device)
        self._pools: dict[str, tuple[PairScorer, int]] = {}

    @staticmethod
    def split_settings(options: Options) -> tuple[Any, ...]:
        return options.valid_share, options.test_share, options.eval_negatives, options.split_seed

    @staticmethod
    def split(graph: Graph, options: Options) -> Split:
        return split_edges(graph, *LinkTask.split_settings(options))

    @staticmethod
    def training_graph(graph: Graph, split: Split) -> Graph:
        kept = split.roles == TRAIN
        features = None if graph.edge_features is None else graph.edge_features[kept]
        return replace(graph, edges=graph.edges[kept], edge_features=features)

    def batches(self) -> Batches:
        part, options, method = self.job.part, self.job.options, METHODS[self.job.options.method]
        edges: LocalEdges | SharedEdges
        if together := method.view == "owners":
            edges = SharedEdges(
                part, self._edges(TRAIN, part.world.rank, part.world.size), options.batch_size, options.seed
            )
        else:
            edges = LocalEdges(part, options.batch_size, method.negatives, options.seed)
        hops = [self._hops(exchange=options.view == "owners")] * options.layers
        sampler = self._sampler(hops, exchange_ends=together)

        def batch(step: int) -> Batch:
            triples, hidden, total = edges.batch(step)
            return Batch(step, sampler.samples(triples, step, hidden), total)

        return Batches(edges.epochs.steps, batch)

    def _edges(self, role: int, piece: int, pieces: int) -> np.ndarray:
        """The edges with this role, in one of equal pieces of the graph's."""
        with self.job.part.world.together():
            edges = read_edges(self.job.files.graph, self.job.files.split, role, piece, pieces)
        return edges

    def loss(self, batch: Batch, piece: int) -> Tensor:
        sample = batch.samples[piece]
        ends = sample.picks.of(self.encoder(sample.blocks, sample.inputs))
        sources, targets = ends.view(3, len(ends) // 3, ends.shape[1]).split([1, 2])
        positives, negatives = self.decoder(sources, targets)
        return functional.softplus(torch.cat([-positives, negatives])).sum() / (2 * batch.total)

    def evaluate(self, *roles: str) -> dict[str, Metrics]:
        world, embeddings, results = self.job.part.world, self.embeddings(), {}
        for role in roles:
            if role not in self._pools:
                self._pools[role] = self._pool(role)
            scorer, positives = self._pools[role]
            scores = scorer.score(embeddings, self.decoder)
            results[role] = world.from_root(ranking_metrics(*np.split(scores, [positives])) if len(scores) else {})
        return results

    def _pool(self, role: str) -> tuple[PairScorer, int]:
        part, files = self.job.part, self.job.files
        positives = negatives = NO_PAIRS
        with part.world.together():
            if part.world.rank == 0:
                positives = read_edges(files.graph, files.split, HELD_OUT[role])
                negatives = Split.read(files.split).negatives[role]
        return PairScorer(part, np.concatenate([positives, negatives])), len(positives)

    def score(self, pairs: np.ndarray) -> np.ndarray:
        """On rank 0, the probability of a link for each of its pairs of original ids."""
        logits = PairScorer(self.job.part, pairs).score(self.embeddings(), self.decoder)
        return expit(logits.astype(np.float64))  # float32 would round all confident scores to 1
