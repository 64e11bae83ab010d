"""Node classification: one class per node, or any number of labels."""

from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from hpc_gnn.comm.staging import upload
from hpc_gnn.config import Options
from hpc_gnn.errors import UserError
from hpc_gnn.graph.graph import Graph
from hpc_gnn.graph.label_split import Shares, labelled_roles
from hpc_gnn.graph.report import report_lines
from hpc_gnn.graph.split import HELD_OUT, TRAIN, Split
from hpc_gnn.graph.store import read_rows
from hpc_gnn.sampling.draw import NO_NODES
from hpc_gnn.sampling.hops import Hops
from hpc_gnn.sampling.nodes import AllNodes, ClusteredNodes, RandomNodes
from hpc_gnn.sampling.sampler import Sampler, WholePart
from hpc_gnn.sampling.stale import StaleLayers
from hpc_gnn.tasks.metrics import class_counts, class_loss, class_metrics
from hpc_gnn.tasks.parted import PartedTask
from hpc_gnn.tasks.task import Batch, Batches, Job, Metrics


class NodeTask(PartedTask):
    unit = "nodes"

    def __init__(self, job: Job) -> None:
        outline = job.files.outline
        super().__init__(job, len(outline.classes))
        self.model = nn.ModuleDict({"encoder": self.encoder}).to(job.device)
        self.selection = ("micro_f1" if outline.several_labels else "accuracy", "macro_f1")
        self._stale: StaleLayers | None = None

    @staticmethod
    def split_settings(options: Options) -> tuple[Any, ...]:
        return options.split, options.valid_share, options.test_share, options.split_seed

    @staticmethod
    def split(graph: Graph, options: Options, inherited: np.ndarray | None = None) -> Split:
        """Unlabelled nodes get no role; they still pass messages."""
        if graph.labels is None or graph.classes is None:
            raise UserError(
                "the graph has no node labels. Give them with --node-table FILE --label COLUMN, or --labels Y.npy."
                + "".join(f" {note}" for note in report_lines(graph.report) if note.startswith("Left out the labels"))
            )
        given = None if options.split == "random" else graph.roles
        shares = Shares(options.valid_share, options.test_share)
        return Split(labelled_roles(graph, "nodes", given, shares, options.split_seed, inherited))

    @cached_property
    def _labels_and_roles(self) -> tuple[np.ndarray, np.ndarray]:
        part, files = self.job.part, self.job.files
        with part.world.together():
            labels = read_rows(files.graph, "graph", "labels", part.original)
            roles = read_rows(files.split, "split", "roles", part.original)
        return labels, roles

    def batches(self) -> Batches:
        part, options, device = self.job.part, self.job.options, self.job.device
        labels, roles = self._labels_and_roles
        training = (part.low + np.flatnonzero(roles == TRAIN)).astype(np.int32)
        hops = [self._hops(exchange=options.ghosts != "none")] * options.layers
        stale = options.ghosts == "stale" and part.world.size > 1
        if stale or not options.batch_size:
            inputs = self._draw.all_inputs() if self.learned is None else self.learned.plan(self.own_nodes)
            whole = self._whole_hops(hops[0], part.world.prefetch) if options.ghosts == "exact" else hops[0]
            self._whole = WholePart(whole, options.layers, options.seed, inputs)
        if stale:
            self._stale = StaleLayers(part.world, self._whole)
            hops = [Hops(hop.draw, self._stale.connect(layer), hop.describe_sources) for layer, hop in enumerate(hops)][
                ::-1
            ]
        nodes: AllNodes | RandomNodes | ClusteredNodes
        sampler: WholePart | Sampler
        if options.batch_size:
            order = RandomNodes if options.batches == "random" else ClusteredNodes
            nodes = order(part, training, self.total_batch, options.seed)
            sampler = self._sampler(hops, exchange_ends=False)
        else:
            nodes, sampler = AllNodes(part, training), self._whole

        def batch(step: int) -> Batch:
            seeds = nodes.batch(step)
            targets = upload(labels[seeds - part.low], device)
            return Batch(step, sampler.samples(seeds[None], step), nodes.epochs.total(step), len(seeds), targets)

        return Batches(nodes.epochs.steps, batch)

    def loss(self, batch: Batch, piece: int) -> Tensor:
        if piece == 0:
            self._refresh_stale_ghosts(batch.step)
        assert batch.extras is not None
        sample = batch.samples[piece]
        return (
            class_loss(sample.picks.of(self.encoder(sample.blocks, sample.rows())), batch.extras[sample.items])
            / batch.total
        )

    def _refresh_stale_ghosts(self, step: int) -> None:
        """A whole-graph step refreshes them as it goes. Sampled steps need a pass of their own for it."""
        if self._stale is not None:
            due = step % self.job.options.refresh_every == 0 or self._stale.copies[0].empty
            self._stale.next_step(due)
            if due and self.job.options.batch_size:
                (whole,) = self._whole.samples(NO_NODES, -1 - step)
                with torch.no_grad():
                    self.encoder(whole.blocks, whole.rows())

    def own_state(self) -> dict[str, Tensor]:
        return {} if self._stale is None else self._stale.state()

    def restore_own_state(self, state: dict[str, Tensor]) -> None:
        if self._stale is not None:
            self._stale.restore(state)

    def evaluate(self, *roles: str) -> dict[str, Metrics]:
        logits, (labels, own_roles), results = self.logits().cpu().numpy(), self._labels_and_roles, {}
        for role in roles:
            chosen = own_roles == HELD_OUT[role]
            counts = class_counts(logits[chosen], labels[chosen])
            self.job.part.world.sum_(counts, "activations")
            results[role] = class_metrics(counts, several_labels=labels.ndim == 2)
        return results

    def yardsticks(self) -> dict[str, Any]:
        labels, roles = self._labels_and_roles
        if labels.ndim == 2:
            return {}
        classes = len(self.job.files.outline.classes)
        own = [np.bincount(labels[roles == role], minlength=classes) for role in (TRAIN, HELD_OUT["test"])]
        trained, tested = np.sum(self.job.world.gather_all(own), axis=0)
        return {"majority_accuracy": float(tested[trained.argmax()] / tested.sum())}

    def embeddings(self) -> Tensor:
        """The last hidden layer, or the logits of a model with only one layer."""
        return self.embedder.embed(max(1, len(self.encoder.stack) - 1))

    def logits(self) -> Tensor:
        return self.embedder.embed()
