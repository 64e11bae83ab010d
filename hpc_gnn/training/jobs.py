"""Setting up a task on the ranks, for training or from a run. Each function is collective."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import torch

from hpc_gnn.comm.world import World
from hpc_gnn.config import Options
from hpc_gnn.errors import SharedError
from hpc_gnn.graph.source import Source
from hpc_gnn.kernels import tuning
from hpc_gnn.models.custom import MakeLayer
from hpc_gnn.tasks.task import Job, Metrics, Prepared, Task
from hpc_gnn.training import memory, prepare
from hpc_gnn.training.checkpoint import load_model
from hpc_gnn.training.run import Run

_LOG = logging.getLogger("hpc_gnn")


def claim_hardware(world: World, options: Options) -> torch.device:
    """Take this rank's device and its share of the cores, and watch the other ranks, until the world closes."""
    world.watch(options.silence_limit)
    world.resources.enter_context(tuning.using_threads(options.threads or world.core_share()))
    with world.together():
        device = tuning.pick_device(options.device, world.host.rank)
    if len(set(kinds := world.gather_all(device.type))) > 1:
        raise SharedError(
            f"rank {kinds.index('cpu')} sees no GPU, but others do. Give each a GPU, or use --device cpu."
        )
    tuning.state.cuda_aware_mpi = options.cuda_aware_mpi
    return device


def open_task(
    world: World, task: str, files: Prepared, options: Options, device: torch.device, total_batch: int = 0,
    layer: MakeLayer | None = None,
) -> Task:  # fmt: skip
    tuning.release_freed_memory()
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(options.seed)
        return prepare.TASKS[task](Job(world, options, files, device, total_batch, layer))


@dataclass(frozen=True)
class Reopening:
    """A run that is to be used, on its own graph or on an `other`."""

    run: Run
    other: Source | None
    overrides: Mapping[str, Any]
    layer: MakeLayer | None = None

    def open(self, world: World, **how: Any) -> Task:
        """Its task with its best model. `how` is as for `Preparation.for_inference`."""
        task, options = world.on_root(lambda: self.run.describe(self.overrides))
        device, hosts = claim_hardware(world, options), memory.hosts_of(world, options)

        def prepared() -> Prepared:
            if options.device == "auto":
                _LOG.info("running on %s", tuning.describe_device(device, options.device))
            preparation = prepare.preparation(task, self.other, replace(options, device=device.type), self.run, hosts)
            files = preparation.for_inference(world.size, **how)
            for line in preparation.notes if self.other else ():
                _LOG.info("%s", line)
            return files

        work = open_task(world, task, world.on_root(prepared, patient=True), options, device, layer=self.layer)
        work.model.eval()
        load_model(work, self.run.model)
        return work

    @tuning.explaining_device_memory()
    def evaluate(self, world: World) -> dict[str, Metrics]:
        return self.open(world, held_out=True, scored=True).evaluate("valid", "test")
