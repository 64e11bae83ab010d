"""What the training loop needs of a task."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import torch
from torch import Tensor, nn

from hpc_gnn.comm.part import Part
from hpc_gnn.config import Options

Metrics = dict[str, float]


@dataclass(frozen=True)
class Prepared:
    """The files that rank 0 has made ready."""

    graph: Path
    split: Path
    shards: Path


@dataclass(frozen=True)
class Job:
    """What a task works with on one rank."""

    part: Part
    options: Options
    files: Prepared
    device: torch.device


class Batch(Protocol):
    @property
    def total(self) -> int:
        """The number of items in all ranks' batches."""


class Task(Protocol):
    """All methods are collective."""

    unit: str  # what an item is, in the plural
    selection: tuple[str, ...]  # the metrics that pick the best model; later ones break ties

    @property
    def model(self) -> nn.Module: ...

    @property
    def steps(self) -> int:
        """Steps per epoch, the same on all ranks."""

    def batch(self, step: int) -> Batch:
        """Depends on the step alone, and runs in the prefetching thread."""

    def loss(self, batch: Any) -> Tensor:
        """This rank's sum over the global count, so that the ranks' losses add up to the mean."""

    def evaluate(self, *roles: str) -> dict[str, Metrics]:
        """The metrics on "valid" or "test", the same on all ranks."""
