"""What the training loop needs of a task."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from hpc_gnn.comm.part import Part
from hpc_gnn.comm.resident import default_room
from hpc_gnn.config import Options
from hpc_gnn.graph.graph import Graph, Outline
from hpc_gnn.graph.split import Split
from hpc_gnn.inference.embed import Embedder
from hpc_gnn.kernels.tuning import on_cpu
from hpc_gnn.models.encoder import Encoder
from hpc_gnn.sampling.device_draw import DeviceDraw
from hpc_gnn.sampling.draw import HostDraw
from hpc_gnn.sampling.hops import Hops, to_owners
from hpc_gnn.sampling.sampler import Sample, Sampler

Metrics = dict[str, float]


@dataclass(frozen=True)
class Prepared:
    """The files that rank 0 has made ready, and the outline of the graph that the model is for."""

    graph: Path
    split: Path
    shards: Path
    outline: Outline


@dataclass(frozen=True)
class Job:
    """What a task works with on one rank."""

    part: Part
    options: Options
    files: Prepared
    device: torch.device


class Batch(NamedTuple):
    step: int
    samples: list[Sample]  # this rank's share, in one piece or more
    total: int  # items in all ranks' shares
    labels: Tensor | None = None


class Batches(NamedTuple):
    steps: int  # per epoch, the same on all ranks
    batch: Callable[[int], Batch]  # depends on the step alone, and runs in the prefetching thread


class Task:
    """Rank 0 calls the static methods to prepare a job. All others are collective."""

    unit: str  # what an item is, in the plural
    selection: tuple[str, ...]  # the metrics that pick the best model; later ones break ties
    model: nn.Module
    encoder: Encoder

    def __init__(self, job: Job) -> None:
        self.job = job

    @staticmethod
    def split_settings(options: Options) -> tuple[Any, ...]:
        """The options that decide the split."""
        raise NotImplementedError

    @staticmethod
    def split(graph: Graph, options: Options) -> Split:
        raise NotImplementedError

    @staticmethod
    def training_graph(graph: Graph, split: Split) -> Graph:
        """What training and evaluation pass messages over."""
        return graph

    def batches(self) -> Batches:
        raise NotImplementedError

    def loss(self, batch: Batch, piece: int) -> Tensor:
        """A sample's sum over the global count, so that all samples' losses add up to the mean."""
        raise NotImplementedError

    def evaluate(self, *roles: str) -> dict[str, Metrics]:
        """The metrics on "valid" or "test", the same on all ranks."""
        raise NotImplementedError

    def embeddings(self) -> Tensor:
        """A row for each of the rank's nodes."""
        return self.embedder.embed()

    @cached_property
    def embedder(self) -> Embedder:
        return Embedder(self._draw, self.encoder)

    @cached_property
    def _draw(self) -> HostDraw:
        part, options, device = self.job.part, self.job.options, self.job.device
        if on_cpu(torch.empty(0, device=device)):
            return HostDraw(part, device)
        room = default_room(part, device)
        return DeviceDraw(part, device, room if options.device_cache_mb < 0 else 1e6 * options.device_cache_mb)

    def _hops(self, *, exchange: bool) -> Hops:
        connect = to_owners(self._draw, self.job.part.world.prefetch) if exchange else None
        return Hops(self._draw, connect, self.encoder.describe_sources)

    def _sampler(self, hops: list[Hops], *, exchange_ends: bool) -> Sampler:
        options = self.job.options
        return Sampler(self._hops(exchange=exchange_ends), hops, options.fanout, options.seed, options.edge_budget)
