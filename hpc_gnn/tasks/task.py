"""What the training loop needs of a task."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from hpc_gnn.comm.part import Part
from hpc_gnn.comm.sums import sum_over_ranks
from hpc_gnn.comm.world import World
from hpc_gnn.config import Options, total_batch
from hpc_gnn.graph.graph import Graph, Outline
from hpc_gnn.graph.split import Split
from hpc_gnn.inference.collect import Items
from hpc_gnn.models.custom import MakeLayer
from hpc_gnn.models.encoder import Encoder
from hpc_gnn.sampling.sampler import Sample

Metrics = dict[str, float]


@dataclass(frozen=True)
class Prepared:
    """The files that rank 0 has made ready, and the outline of the graph that the model is for."""

    graph: Path
    split: Path
    shards: Path
    outline: Outline
    summary: dict[str, Any]  # of the shards
    size: dict[str, Any]  # of the graph, for forecasts
    matches: Path | None = None  # where a stored model knows another graph: each node's number in that one


@dataclass
class Job:
    """What a task works with on one rank."""

    world: World
    options: Options
    files: Prepared
    device: torch.device
    total_batch: int = 0  # of a resumed run, which keeps it on any number of ranks
    layer: MakeLayer | None = None

    @cached_property
    def part(self) -> Part:
        """Its first use is collective."""
        return Part(self.world, self.files.shards, self.options.row_cache, self.options.row_cache_mb)


class Batch(NamedTuple):
    step: int
    samples: list[Sample]  # this rank's share, in one piece or more
    total: int  # items in all ranks' shares
    own: int  # items in this rank's
    extras: Tensor | None = None  # what the loss needs besides, such as labels


class Batches(NamedTuple):
    steps: int  # per epoch, the same on all ranks
    batch: Callable[[int], Batch]  # depends on the step alone, and runs in the prefetching thread
    correction: Callable[[int], Batch] | None = None  # for a step that all ranks take together after each average


class Task:
    """Rank 0 calls the static methods to prepare a job. All others are collective."""

    unit: str  # what an item is, in the plural
    selection: tuple[str, ...]  # the metrics that pick the best model; later ones break ties
    model: nn.Module
    usual_batch = 4096

    def __init__(self, job: Job, outline: Outline, classes: int = 0, *, finished: bool = False) -> None:
        self.job, options = job, job.options
        # Batch statistics span the ranks unless those are free to drift apart.
        loose = options.sync == "average" or options.staleness > 0
        statistics = (lambda values: values) if loose else partial(sum_over_ranks, job.world)
        with job.world.together():
            self.encoder = Encoder(options, outline, statistics, classes, job.layer, finished=finished)

    @staticmethod
    def split_settings(options: Options) -> tuple[Any, ...]:
        """The options that decide the split."""
        raise NotImplementedError

    @staticmethod
    def split(graph: Graph, options: Options, inherited: np.ndarray | None = None) -> Split:
        """`inherited` has the roles that an earlier run gave the items, and UNUSED for new ones."""
        raise NotImplementedError

    @staticmethod
    def training_graph(graph: Graph, split: Split) -> Graph:
        """What training and evaluation pass messages over."""
        return graph

    @property
    def total_batch(self) -> int:
        return self.job.total_batch or total_batch(
            self.job.options, self.job.world.size, self._epoch_items, self.usual_batch
        )

    @property
    def _epoch_items(self) -> float:
        return math.inf

    @property
    def items(self) -> Items:
        raise NotImplementedError

    def embeddings(self) -> Tensor:
        """A row for each of `items`."""
        raise NotImplementedError

    def batches(self) -> Batches:
        raise NotImplementedError

    def loss(self, batch: Batch, piece: int) -> Tensor:
        """A sample's sum over the global count, so that all samples' losses add up to the mean."""
        raise NotImplementedError

    def after_backward(self, loss_scale: Tensor | None) -> None:
        """Update what is learned outside `model`."""

    def before_validation(self) -> None:
        """Fit what else belongs to the model to the weights that it now has."""

    def evaluate(self, *roles: str) -> dict[str, Metrics]:
        """The metrics on "valid" or "test", the same on all ranks."""
        raise NotImplementedError

    def evaluate_again(self, *roles: str) -> dict[str, Metrics]:
        """For a model that is as it was in the last `evaluate`."""
        return self.evaluate(*roles)

    def yardsticks(self) -> dict[str, Any]:
        """For `result.json`: what the model is to be held against."""
        return {}

    def node_state(self) -> dict[str, Tensor]:
        """Live tensors with a row for each of the rank's nodes. "values" is part of the model."""
        return {}

    def own_state(self) -> dict[str, Tensor]:
        """What else this rank carries from step to step."""
        return {}

    def restore_own_state(self, state: dict[str, Tensor]) -> None:
        """It is empty if the graph was cut another way."""
