"""Checking that a site can run a job."""

import os
import shutil
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any

import torch

from hpc_gnn.comm import probes
from hpc_gnn.comm.runtime import MPI
from hpc_gnn.comm.world import World
from hpc_gnn.config import Options, resolve
from hpc_gnn.kernels import tuning

_SUMMED_BYTES = 1 << 20
_LEAST_SHARED_MEMORY = 1 << 30
_MOST_STEP_ERROR = 1e-3


def examine(world: World, options: Options) -> dict[str, Any]:
    """`problems` lists what would break a job, and `warnings` what would slow it. Collective."""
    cores, threads = os.sched_getaffinity(0), options.threads or world.core_share()
    host_cores = len(set().union(*world.host.gather_all(cores)))
    with world.together():
        device = tuning.pick_device(options.device, world.host.rank)
    on_gpu = device.type == "cuda"
    own = {
        "host": probes.host_name(), "cores": len(cores), "threads": threads, "crowded": world.host.size > host_cores,
        "device": tuning.describe_device(device, "cpu"), "shared_memory_bytes": shutil.disk_usage("/dev/shm").free,
        "gpu": str(torch.cuda.get_device_properties(device).uuid) if on_gpu else None,
    }  # fmt: skip
    report: dict[str, Any] = {"mpi": probes.library(), "hosts": world.hosts, "windows_work": probes.windows_work(world)}
    if world.size > 1:
        report["get_seconds"] = probes.get_latency(world)
        report["allreduce_seconds"] = probes.allreduce_seconds(world, 4)
        report["allreduce_bytes_per_second"] = _SUMMED_BYTES / probes.allreduce_seconds(world, _SUMMED_BYTES)
    own["step_error"] = step_error(device) if on_gpu else None
    report["ranks"] = world.gather_all(own)
    return report | findings(report, options.device)


def step_error(device: torch.device) -> float | str:
    """How far a training step's gradient on `device` is from the CPU's, relative to its size; or why it failed."""
    with tempfile.TemporaryDirectory() as folder:
        try:
            expected, found = (_gradient(Path(folder), place) for place in (torch.device("cpu"), device))
        except Exception as error:  # Triton passes on whatever its compilers raise
            return f"{type(error).__name__}: {' '.join(str(error).split())[:200]}"
    return float((found - expected).norm() / expected.norm())


def _gradient(folder: Path, device: torch.device) -> torch.Tensor:
    from hpc_gnn.graph.generate import generate_graph
    from hpc_gnn.graph.source import Source
    from hpc_gnn.training import jobs, prepare
    from hpc_gnn.training.stepper import Stepper

    given = {"recipe": "paper", "hidden": 16, "fanout": (3, 3), "batch_size": 16, "precision": "fp32"}
    options = resolve("link", given | {"cache_dir": str(folder)})
    with World(MPI.COMM_SELF) as alone:
        files = prepare.for_training("link", Source(generate_graph(200, 800, 8, 2, 0)), options, 1)
        stepper = Stepper(alone, jobs.open_task(alone, "link", files, options, device), options)
        stepper.step()
        stepper.settle()
        return stepper.flat.gradient.cpu()


def findings(report: dict[str, Any], device_choice: str) -> dict[str, list[str]]:
    ranks, problems, warnings = report["ranks"], [], []

    def where(test: Any) -> str:
        return ", ".join(dict.fromkeys(rank["host"] for rank in ranks if test(rank)))

    if not report["windows_work"] or report.get("get_seconds", 0) is None:
        problems.append("one-sided reads return wrong data. Try another MPI library or network provider.")
    for number, rank in enumerate(ranks):
        if isinstance(error := rank["step_error"], str):
            problems.append(f"a step failed on rank {number}'s GPU: {error}")
        elif error is not None and not error <= _MOST_STEP_ERROR:
            problems.append(f"a step on rank {number}'s GPU differs from the CPU's by {error:.1e} of its size.")
    users = Counter(rank["gpu"] for rank in ranks)
    if hosts := where(lambda rank: rank["gpu"] is None):
        if len(users) > 1:
            problems.append(f"ranks on {hosts} see no GPU, but others do. Give each one, or use --device cpu.")
        elif device_choice == "auto":
            warnings.append("no GPU was found, so jobs fall back to the CPU. Use --device cuda to make that an error.")
    if hosts := where(lambda rank: rank["gpu"] and users[rank["gpu"]] > 1):
        warnings.append(f"ranks share a GPU on {hosts}. Start one rank per GPU.")
    if hosts := where(lambda rank: rank["crowded"]):
        warnings.append(f"there are more ranks than cores on {hosts}, so ranks will wait for each other.")
    if hosts := where(lambda rank: rank["shared_memory_bytes"] < _LEAST_SHARED_MEMORY):
        warnings.append(f"/dev/shm has under 1 GB free on {hosts}, and must hold a host's shards.")
    return {"warnings": warnings, "problems": problems}
