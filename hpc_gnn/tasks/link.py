"""Link prediction."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from hpc_gnn.comm.staging import upload
from hpc_gnn.config import METHODS, Options
from hpc_gnn.graph.edge_split import split_edges
from hpc_gnn.graph.graph import Graph
from hpc_gnn.graph.split import TRAIN, Split, reverses_held_out
from hpc_gnn.graph.store import read_edges
from hpc_gnn.inference.pairs import PairScorer
from hpc_gnn.kernels.overlaps import LINKED
from hpc_gnn.kernels.rows import DenseRows
from hpc_gnn.models.decoder import DECODERS
from hpc_gnn.sampling.edges import LocalEdges, SharedEdges
from hpc_gnn.sampling.negatives import PAIRS, WEIGHTS, Negatives
from hpc_gnn.sampling.overlap import hide_reverses, overlaps
from hpc_gnn.tasks.parted import PartedTask
from hpc_gnn.tasks.pools import Pool, yardsticks
from hpc_gnn.tasks.task import Batch, Batches, Job, Metrics

# Among fewer negatives nearly every edge beats the hundredth best, and among more so few that Hits@100 is mostly noise.
_FEW_NEGATIVES, _MANY_NEGATIVES = 400, 100_000


class LinkTask(PartedTask):
    unit = "edges"

    def __init__(self, job: Job) -> None:
        super().__init__(job)
        self.decoder = DECODERS[job.options.decoder](job.options.hidden, job.files.outline)
        self.model = nn.ModuleDict({"encoder": self.encoder, "decoder": self.decoder}).to(job.device)
        self._pools: dict[str, Pool] = {}

    @staticmethod
    def split_settings(options: Options) -> tuple[Any, ...]:
        shares = options.valid_share, options.test_share
        return options.split, *shares, options.eval_negatives, options.eval_edges, options.split_seed

    @staticmethod
    def split(graph: Graph, options: Options, inherited: np.ndarray | None = None) -> Split:
        return split_edges(graph, *LinkTask.split_settings(options), inherited=inherited)

    @staticmethod
    def training_graph(graph: Graph, split: Split) -> Graph:
        kept = split.roles == TRAIN
        arrays = {name: getattr(graph, name) for name in ("edges", "edge_features", "weights")}
        return replace(graph, **{name: array[kept] for name, array in arrays.items() if array is not None})

    @property
    def selection(self) -> tuple[str, ...]:  # type: ignore[override]
        metric = self.job.options.metric
        if metric == "auto":
            negatives = self._pool("valid").negatives
            metric = "auc" if negatives < _FEW_NEGATIVES else "hits@100" if negatives <= _MANY_NEGATIVES else "hits@1%"
        return metric, "auc"

    def batches(self) -> Batches:
        method, options = METHODS[self.job.options.method], self.job.options
        if method.view == "owners":
            return self._batches_of_one_machine(0, exchange=options.ghosts != "none")
        by_owners = options.ends == "owners" and method.negatives == "global"
        edges = LocalEdges(self.part, self.total_batch, options.seed, tell_owners=by_owners)
        batches = self._batches(edges, Negatives(self.part, options, self.first_target), False, by_owners)
        return batches._replace(
            correction=self._batches_of_one_machine(1, exchange=True).batch if method.corrects else None
        )

    def _batches_of_one_machine(self, stream: int, *, exchange: bool) -> Batches:
        files, world, options = self.job.files, self.job.world, replace(self.job.options, method="exact")
        with world.together():
            own = read_edges(files.graph, files.split, TRAIN, world.rank, world.size)
        edges = SharedEdges(self.part, own, self.total_batch, options.seed + stream)
        return self._batches(edges, Negatives(self.part, options, self.first_target), exchange, True)

    @property
    def _epoch_items(self) -> float:
        return self.job.files.summary["edges"] * (1 if self.part.directed else 2)

    def _batches(
        self, edges: LocalEdges | SharedEdges, negatives: Negatives, exchange: bool, by_owners: bool
    ) -> Batches:
        options = self.job.options
        sampler = self._sampler([self._hops(exchange=exchange)] * options.layers, exchange_ends=by_owners)
        # A held-out arc has no reverse in training, though a suggested one may have. So the decoder learns both cases.
        halves = self.job.world.on_root(lambda: reverses_held_out(self.job.files.split))

        def batch(step: int) -> Batch:
            drawn = edges.batch(step)
            (items, shared), known = negatives.items(drawn, step), None
            if self.decoder.reads_overlaps or options.hard_negatives or options.negatives == "both":
                pairs = items[negatives.pairs].transpose(0, 2, 1)
                table = overlaps(self.part, pairs.reshape(-1, 2))
                table[pairs[:, :, 0].ravel() == pairs[:, :, 1].ravel(), LINKED] = 1
                if halves:
                    hide_reverses(table, np.flatnonzero((drawn.names + step) % 2))  # the edges' rows come first
                known = upload(table.reshape(*pairs.shape[:2], table.shape[1]), self.job.device)
            return Batch(step, sampler.samples(items, step, drawn.hidden, shared), drawn.total, items.shape[1], known)

        return Batches(edges.epochs.steps, batch)

    def loss(self, batch: Batch, piece: int) -> Tensor:
        """A negative does not count if its overlaps show it to be a training edge or a self-loop."""
        sample, pairs = batch.samples[piece], PAIRS[self.job.options.negatives]
        rows = self.encoder(sample.blocks, sample.rows())
        ends = sample.picks.rows(self.decoder.ends(rows, sample.blocks[-1].degrees[: len(rows)]))
        count = sample.items.stop - sample.items.start
        *nodes, shared = ends.index.split([count] * (pairs.max() + 1) + [self.job.options.shared_negatives])
        sources, targets = (
            DenseRows(table, torch.cat([nodes[place] for place in places]))
            for table, places in zip((self.decoder.as_sources(ends.table), ends.table), pairs.T)
        )
        known = None if batch.extras is None else batch.extras[:, sample.items].flatten(0, 1)
        logits = self.decoder(sources, targets, known)
        losses, weights = functional.softplus(logits[count:]), WEIGHTS[self.job.options.negatives]
        losses = losses if known is None else losses * (1 - known[count:, LINKED])
        weighted = (weight * own.sum() for weight, own in zip(weights, losses.split([count] * len(weights))))
        loss = sum(weighted, functional.softplus(-logits[:count]).sum()) / len(pairs)
        if len(shared):
            loss = loss + self.job.options.contrast * self.decoder.contrast(
                sources[:count], targets[:count], DenseRows(ends.table, shared)
            )
        return loss / batch.total

    @property
    def first_target(self) -> int | None:
        return self.job.files.summary.get("first_target")

    def embeddings(self) -> Tensor:
        return self.scorer().embeddings

    @cached_property
    def _scorer(self) -> PairScorer:
        return PairScorer(self.part, self.decoder, self.job.device, self.job.options.spill_dir)

    def scorer(self) -> PairScorer:
        """With the embeddings of the present weights."""
        self._scorer.publish(self.embedder.pieces())
        return self._scorer

    def _pool(self, role: str) -> Pool:
        if role not in self._pools:
            self._pools[role] = Pool(self._scorer, self.job.files.split, role)
        return self._pools[role]

    def evaluate(self, *roles: str) -> dict[str, Metrics]:
        self.scorer()
        return self.evaluate_again(*roles)

    def evaluate_again(self, *roles: str) -> dict[str, Metrics]:
        return {role: self._pool(role).metrics() for role in roles}

    def yardsticks(self) -> dict[str, Any]:
        """After `evaluate`."""
        return {"comparison": yardsticks(self._scorer, self._pool("test"), self.job.files, self.first_target)}
