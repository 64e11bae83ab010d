"""Whole jobs, from files to files. Each function is collective."""

import logging
import re
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch

from hpc_gnn.comm.part import Part
from hpc_gnn.comm.world import World
from hpc_gnn.config import Options
from hpc_gnn.errors import SharedError
from hpc_gnn.graph.load import Source
from hpc_gnn.kernels import tuning
from hpc_gnn.partition.shards import read_summary
from hpc_gnn.reporting import summaries
from hpc_gnn.reporting.progress import Progress
from hpc_gnn.reporting.units import counted
from hpc_gnn.tasks.task import Job, Metrics, Prepared, Task
from hpc_gnn.training import prepare
from hpc_gnn.training.checkpoint import load_model
from hpc_gnn.training.loop import Loop
from hpc_gnn.training.run import Run

_LOG = logging.getLogger("hpc_gnn")


def claim_hardware(world: World, options: Options) -> torch.device:
    """Take this rank's device and its share of the cores, until the world closes."""
    world.resources.enter_context(tuning.using_threads(options.threads or world.core_share()))
    with world.together():
        device = tuning.pick_device(options.device, world.host.rank)
    if len(set(kinds := world.gather_all(device.type))) > 1:
        raise SharedError(
            f"rank {kinds.index('cpu')} sees no GPU, but others do. Give each a GPU, or use --device cpu."
        )
    tuning.state.cuda_aware_mpi = options.cuda_aware_mpi
    return device


def open_task(world: World, task: str, files: Prepared, options: Options, device: torch.device) -> Task:
    part = Part(world, files.shards, options.row_cache, options.row_cache_mb)
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(options.seed)
        return prepare.TASKS[task](Job(part, options, files, device))


@tuning.explaining_device_memory()
def train(
    world: World, task: str, source: Source, run: Run, options: Options, *,
    overwrite: bool, quiet: bool,
) -> dict[str, Any]:  # fmt: skip
    start, progress = time.monotonic(), Progress(silent=quiet or world.rank > 0)
    device = claim_hardware(world, options)
    world.on_root(lambda: run.check_free(overwrite))
    progress.say(f"preparing {source.graph} for {counted(world.size, 'rank')}")
    files = world.on_root(lambda: prepare.for_training(task, source, options, world.size))
    progress.say(summaries.shards_line(world.on_root(lambda: read_summary(files.shards)), files.shards))
    work = open_task(world, task, files, options, device)
    world.on_root(lambda: run.create(task, str(source.graph), options, files.graph, files.split, overwrite))
    loop = Loop(world, work, options, run, progress)
    prepared = time.monotonic() - start
    setup = {
        "task": task, "method": options.method, "model": options.model, "ranks": world.size, "hosts": world.hosts,
        "threads": torch.get_num_threads(), "device": device.type, "precision": loop.stepper.precision,
    }  # fmt: skip
    progress.say(
        summaries.setup_line(setup, tuning.describe_device(device, options.device), loop.stepper.steps_per_epoch)
    )

    result: dict[str, Any] = setup | loop.train()
    result["seconds"] = {"prepare": prepared, **result["seconds"], "total": time.monotonic() - start}
    result["peak_memory_bytes"] = world.gather_all(_peak_memory())
    result = world.from_root(result)
    world.on_root(lambda: run.write_result(result))
    progress.say(summaries.closing(result, run.folder))
    return result


@tuning.explaining_device_memory()
def evaluate(world: World, run: Run, other: Source | None, overrides: Mapping[str, Any]) -> dict[str, Metrics]:
    return reopen(world, run, other, overrides, scored=True).evaluate("valid", "test")


def reopen(world: World, run: Run, other: Source | None, overrides: Mapping[str, Any], *, scored: bool) -> Task:
    """A run's task with its best model, on the run's graph or another."""
    task, options = world.on_root(lambda: run.describe(overrides))
    device = claim_hardware(world, options)
    if world.rank == 0 and options.device == "auto":
        _LOG.info("running on %s", tuning.describe_device(device, options.device))
    files = world.on_root(lambda: prepare.for_inference(task, run, other, options, world.size, scored=scored))
    work = open_task(world, task, files, options, device)
    with world.together():
        load_model(work.model.eval(), run.model)
    return work


def _peak_memory() -> int:
    """Resident bytes at their highest, the shared pages that this rank touched included."""
    return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])
