"""Time hpc-gnn beside PyG on one GPU, on a generated graph. Each result is a line of JSON.

PyG's sampler is seldom at hand, so sampled training is compared on the model's step alone, with the same batch.
"""

import argparse
import json
import statistics
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import hpc_gnn.pyg  # noqa: F401

# isort: split
import torch
from protocol import HEADS, HIDDEN, timed
from pyg_models import link_forms, node_forms

from hpc_gnn.comm.world import World
from hpc_gnn.config import resolve
from hpc_gnn.graph.generate import generate_graph
from hpc_gnn.graph.graph import Graph
from hpc_gnn.graph.load import Source
from hpc_gnn.graph.store import write_graph
from hpc_gnn.kernels import tuning
from hpc_gnn.kernels.aggregate import aggregate
from hpc_gnn.kernels.primitives import Scales
from hpc_gnn.training import jobs, prepare
from hpc_gnn.training.stepper import Stepper

Work = Callable[[], Any]
Result = dict[str, Any]


class Bench:
    def __init__(self, folder: Path, graph: Graph, repeats: int, seconds: float) -> None:
        self.folder, self.graph, self.repeats = folder, graph, repeats
        self.device, self.deadline = tuning.pick_device("auto", 0), time.monotonic() + seconds
        self.on_gpu = self.device.type == "cuda"
        write_graph(graph, folder / "graph.h5")

    def stepper(self, world: World, task: str, **given: Any) -> tuple[Any, Stepper]:
        options = resolve(task, given | {"cache_dir": self.folder})
        files = prepare.for_training(task, Source(self.folder / "graph.h5"), options, 1)
        work = jobs.open_task(world, task, files, options, jobs.claim_hardware(world, options))
        return work, Stepper(world, work, options)

    def measure(self, work: Work) -> Result:
        """The median time, and the memory that the work takes beyond what is already held."""

        def whole() -> None:
            work()
            if self.on_gpu:
                torch.cuda.synchronize()

        timed(whole, 2)
        if self.on_gpu:
            torch.cuda.reset_peak_memory_stats()
        held = torch.cuda.memory_allocated()
        seconds = statistics.median(timed(whole, self.repeats))
        return {"ms": round(1000 * seconds, 3), "MB": (torch.cuda.max_memory_allocated() - held) // 10**6}

    def against(self, ours: Work, forms: dict[str, Callable[[], Work]]) -> Result:
        """Compiling takes long, so those forms are left out, and marked so, once time runs short."""
        own, theirs, left_out = self.measure(ours), {}, {}
        for name, build in forms.items():
            try:
                if "compiled" in name and time.monotonic() > self.deadline:
                    raise TimeoutError("no time to compile it")
                theirs[name] = self.measure(build())
            except (RuntimeError, NotImplementedError, TimeoutError) as error:  # not every form takes every precision
                left_out[name] = str(error).splitlines()[0][:80]
        best = min(theirs.values(), key=lambda result: result["ms"])
        ratios = {"times PyG's best": round(best["ms"] / own["ms"], 2), "of its memory": own["MB"] / max(1, best["MB"])}
        return {"hpc-gnn": own, "PyG": theirs, "left out": left_out} | ratios | self.profile(ours, own["ms"])

    def profile(self, work: Work, ms: float) -> Result:
        kinds = torch.profiler.ProfilerActivity
        with torch.profiler.profile(activities=[kinds.CUDA if self.on_gpu else kinds.CPU]) as profiler:
            timed(work, 3)
        times = {event.key[:40]: event.self_device_time_total / 3000 for event in profiler.key_averages()}
        longest = sorted(times.items(), key=lambda item: -item[1])[:8]
        busy = sum(event.self_device_time_total for event in profiler.key_averages()) / 3000
        return {"GPU utilisation": round(busy / ms, 2), "ms by operation": {name: round(t, 3) for name, t in longest}}

    def whole_graph(self, model: str, precision: str) -> Iterator[Result]:
        plain = {"dropout": 0, "input_dropout": 0, "attention_dropout": 0, "weight_decay": 0}
        with World() as world:
            task, stepper = self.stepper(
                world, "node", model=model, hidden=HIDDEN, heads=HEADS, precision=precision, **plain
            )
            forms = node_forms(self.graph, model, precision, self.device)
            yield {"work": f"{model} epoch", "precision": precision} | self.against(stepper.step, forms)
            if (model, precision) == ("gcn", "fp32"):
                yield self.bandwidth(task.batches().batch(0).samples[0].blocks[0])

    def bandwidth(self, block: Any) -> Result:
        """Aggregation reads a row per edge and writes one per node. A copy reads and writes one per node."""
        x, edges = torch.randn(self.graph.nodes, HIDDEN, device=self.device), len(block.adjacency.indices)
        summed = (edges + len(x)) / self.measure(lambda: aggregate(block, x, Scales()))["ms"]
        copied = 2 * len(x) / self.measure(x.clone)["ms"]
        return {
            "work": "aggregation",
            "GB/s": round(summed * 4 * HIDDEN / 1e6),
            "of a copy's": round(summed / copied, 2),
        }

    def sampled(self, batch_size: int, precision: str, compare: bool) -> Iterator[Result]:
        head = {"batch": batch_size, "precision": precision}
        with World() as world:
            task, stepper = self.stepper(world, "link", recipe="paper", batch_size=batch_size, precision=precision)
            batch, whole = task.batches().batch(0), self.measure(stepper.step)
            pace = {"edges/s": round(1000 * batch.total / whole["ms"])}
            yield {"work": "link step with sampling"} | head | whole | pace | self.profile(stepper.step, whole["ms"])

            def model_step() -> None:
                for block in batch.samples[0].blocks:
                    vars(block.adjacency).pop("transposed", None)  # a real step has new blocks
                stepper.learn(batch)

            if compare:
                forms = link_forms(batch.samples[0], precision, self.device)
                yield {"work": "link model step"} | head | self.against(model_step, forms)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=236_000)
    parser.add_argument("--repeats", type=int, default=20)
    parser.add_argument("--compile-seconds", type=float, default=150, help="start no compilation after this long")
    parser.add_argument("--out", type=Path, default=Path("runs/bench/gpu.jsonl"))
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    graph = generate_graph(arguments.nodes, arguments.nodes * 1300 // 236, 128, 8, 0)
    arguments.out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as folder, open(arguments.out, "a") as results:
        bench = Bench(Path(folder), graph, arguments.repeats, arguments.compile_seconds)
        parts = [bench.whole_graph(model, precision) for precision in ("fp32", "bf16") for model in ("gcn", "gat")]
        parts.insert(2, bench.sampled(2048, "fp32", compare=True))
        parts += [bench.sampled(size, "bf16", compare=size == 2048) for size in (256, 2048, 16384)]
        for part in parts:
            for result in part:
                print(line := json.dumps({"device": tuning.describe_device(bench.device, "cpu")} | result), flush=True)
                print(line, file=results, flush=True)


if __name__ == "__main__":
    main()
