"""Graph classification."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from hpc_gnn.comm.packs import Pack, SharedGraphs
from hpc_gnn.comm.staging import upload
from hpc_gnn.config import Options
from hpc_gnn.errors import UserError
from hpc_gnn.graph.collection import KIND
from hpc_gnn.graph.label_split import Shares, labelled_roles
from hpc_gnn.graph.split import HELD_OUT, TRAIN, Split
from hpc_gnn.hdf5 import open_hdf5
from hpc_gnn.inference.collect import Items
from hpc_gnn.kernels.block import Block
from hpc_gnn.kernels.hashing import derive_key
from hpc_gnn.models.norm import measuring
from hpc_gnn.models.readout import Readout
from hpc_gnn.sampling.graphs import Dealer, blocks_of
from hpc_gnn.sampling.hops import Picks
from hpc_gnn.sampling.sampler import Sample
from hpc_gnn.tasks.metrics import class_auc, class_counts, class_loss, class_metrics
from hpc_gnn.tasks.task import Batch, Batches, Job, Metrics, Task

_WORK_AT_ONCE = 1 << 15  # nodes and entries, in inference
_MEASURED_NODES = 1 << 13


class GraphTask(Task):
    unit, usual_batch = "graphs", 128

    def __init__(self, job: Job) -> None:
        options, outline = job.options, job.files.outline
        self._graphs = SharedGraphs(job.world, job.files.graph, edge_features=options.model == "mpnn")
        super().__init__(job, outline, finished=True)
        self.readout = Readout(options, len(outline.classes))
        self.model = nn.ModuleDict({"encoder": self.encoder, "readout": self.readout}).to(job.device)
        by_auc = options.metric == "auc" or (options.metric == "auto" and outline.several_labels)
        self.selection = "auc" if by_auc else "accuracy", "log_likelihood"
        with job.world.together(), open_hdf5(job.files.graph, KIND) as file:
            self._labels: Any = file["labels"][:] if "labels" in file else None
            self._roles = Split.read(job.files.split).roles

    @staticmethod
    def split_settings(options: Options) -> tuple[Any, ...]:
        return options.split, options.valid_share, options.test_share, options.folds, options.fold, options.split_seed

    @staticmethod
    def split(graph: Any, options: Options, inherited: np.ndarray | None = None) -> Split:
        if graph.labels is None:
            raise UserError("the graphs have no labels to learn from.")
        shares = Shares(options.valid_share, options.test_share, options.folds, options.fold)
        given = None if options.split == "random" or options.folds else graph.roles
        return Split(labelled_roles(graph, "graphs", given, shares, options.split_seed, inherited))

    @property
    def _epoch_items(self) -> float:
        return int(np.count_nonzero(self._roles == TRAIN))

    @property
    def items(self) -> Items:
        return Items(self.job.world, self._graphs.own, len(self._graphs.sizes))

    def _sample(self, pack: Pack, step: int) -> Sample:
        """Its last block is the readout's."""
        options, device = self.job.options, self.job.device
        block, members = blocks_of(pack, self._graphs.starts[0], device)
        blocks = [
            replace(own, key=derive_key(options.seed, step, depth))
            for depth, own in enumerate([block] * options.layers + [members])
        ]
        return Sample(blocks, upload(pack.arrays["features"], device), Picks(members.ids), slice(None))

    def batches(self) -> Batches:
        options, world, training = self.job.options, self.job.world, np.flatnonzero(self._roles == TRAIN)
        self.dealer = Dealer(
            self._graphs, training, self.total_batch, options.seed, options.reshuffle_every, world.rank, world.size
        )

        def batch(step: int) -> Batch:
            with world.ledger.timing("fetching"):
                pack, total = self.dealer.batch(step)
            labels = upload(self._labels[pack.graphs], self.job.device)
            return Batch(step, [self._sample(pack, step)], total, len(labels), labels)

        return Batches(self.dealer.epochs.steps, batch)

    def _through(self, sample: Sample, last: Callable[[Block, Tensor], Tensor]) -> Tensor:
        return last(sample.blocks[-1], self.encoder(sample.blocks[:-1], sample.rows()))

    def loss(self, batch: Batch, piece: int) -> Tensor:
        assert batch.extras is not None
        return class_loss(self._through(batch.samples[piece], self.readout), batch.extras) / batch.total

    @torch.no_grad()
    def _rows(self, graphs: np.ndarray, last: Callable[[Block, Tensor], Tensor]) -> Tensor:
        cuts = np.flatnonzero(np.diff(self._graphs.sizes[graphs].sum(axis=1).cumsum() // _WORK_AT_ONCE)) + 1
        return torch.cat(
            [self._through(self._sample(self._graphs.take(own), 0), last) for own in np.split(graphs, cuts)]
        )

    @torch.no_grad()
    def before_validation(self) -> None:
        """Running statistics lag behind the weights, and a sum over a graph's nodes multiplies their error."""
        if self.job.options.norm == "batch":
            sample = np.random.default_rng(0).permutation(np.flatnonzero(self._roles == TRAIN))
            sample = sample[: max(2, np.searchsorted(self._graphs.sizes[sample, 0].cumsum(), _MEASURED_NODES))]
            with measuring(self.model):
                self._through(self._sample(self._graphs.take(sample), 0), self.readout.pool)

    def logits(self) -> Tensor:
        return self._rows(self._graphs.own, self.readout)

    def embeddings(self) -> Tensor:
        return self._rows(self._graphs.own, self.readout.pool)

    def evaluate(self, *roles: str) -> dict[str, Metrics]:
        return {role: self._metrics(np.flatnonzero(self._roles == HELD_OUT[role])) for role in roles}

    def _metrics(self, graphs: np.ndarray) -> Metrics:
        world, labels = self.job.world, self._labels[graphs]
        own = self._rows(np.array_split(graphs, world.size)[world.rank], self.readout)
        logits = world.to_root(own.cpu().numpy(), "activations")

        def metrics() -> Metrics:
            loss = class_loss(torch.from_numpy(logits), torch.from_numpy(labels)).item() / len(labels)
            counted = class_metrics(class_counts(logits, labels), several_labels=labels.ndim == 2)
            return counted | {"auc": class_auc(logits, labels), "log_likelihood": -loss}

        return world.on_root(metrics)

    def yardsticks(self) -> dict[str, Any]:
        if self._labels.ndim == 2:
            return {}
        commonest = np.bincount(self._labels[self._roles == TRAIN]).argmax()
        return {"majority_accuracy": float(np.mean(self._labels[self._roles == HELD_OUT["test"]] == commonest))}
