"""Strong and weak scaling of training and inference, on generated graphs. It writes scaling.json and a plot per work.

Strong scaling keeps the graph and the total batch; weak scaling grows both with the ranks. $LAUNCHER starts the ranks.
"""

import argparse
import functools
import json
import os
import shlex
import statistics
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np

WORKS = ("link", "node", "graph", "inference")
MODES = ("strong", "weak")
BATCHES = {"link": 4096, "node": 0, "inference": 0, "graph": 512}
_WARM_UP = 3
Row = dict[str, Any]


def small_graphs(nodes: int, edges: int, features: int) -> Any:
    """Rings of 10 to 50 nodes, each linked to its nearest few."""
    from hpc_gnn.graph.collection import Collection

    rng, reach = np.random.default_rng(0), min(4, max(1, edges // nodes))
    counts = rng.integers(10, 51, nodes // 30)
    places = np.concatenate([np.arange(count) for count in counts])
    lists = (places[:, None] + np.r_[-reach:0, 1 : reach + 1]) % counts.repeat(counts)[:, None]
    return Collection(
        np.stack([counts, 2 * reach * counts], axis=1), np.full(len(places), 2 * reach, np.int32),
        lists.astype(np.int32).ravel(), rng.standard_normal((len(places), features), np.float32), "{}",
        labels=(counts % 2).astype(np.int32), classes=np.array(["even", "odd"]),
    )  # fmt: skip


def measure(case: Row) -> None:
    """Runs on the ranks. A tiny graph goes first: it loads the kernels, and shows what memory the libraries take."""
    from hpc_gnn.comm.world import World

    libraries = _measured(case | {"nodes": 2000, "edges": 6000, "steps": 1})["private_memory_bytes"]
    row = _measured(case)
    row["private_memory_bytes"] = [max(0, own - base) for own, base in zip(row["private_memory_bytes"], libraries)]
    with World() as world:
        world.on_root(lambda: Path(case["file"]).write_text(json.dumps(row)))


def _measured(case: Row) -> Row:
    from hpc_gnn.comm.ledger import KINDS, PHASES
    from hpc_gnn.comm.world import World
    from hpc_gnn.config import resolve
    from hpc_gnn.graph.generate import generate_graph
    from hpc_gnn.graph.source import Source
    from hpc_gnn.kernels.tuning import release_freed_memory
    from hpc_gnn.limits import peak_memory
    from hpc_gnn.training import jobs, prepare
    from hpc_gnn.training.stepper import Stepper

    work, size = case["work"], (case["nodes"], case["edges"], case["features"])
    task = "node" if work == "inference" else work
    with World() as world:
        cores = sorted(os.sched_getaffinity(0))
        if len(cores) >= world.host.size * case["threads"]:  # else prefetching would have spare cores on few ranks
            os.sched_setaffinity(0, cores[world.host.rank * case["threads"] :][: case["threads"]])
        options = resolve(task, {"batch_size": case["batch"] // world.size, "threads": case["threads"]})
        device = jobs.claim_hardware(world, options)
        make = small_graphs if task == "graph" else functools.partial(generate_graph, classes=8, seed=0)
        files = world.on_root(lambda: prepare.for_training(task, Source(make(*size)), options, world.size))
        release_freed_memory()
        Path("/proc/self/clear_refs").write_text("5")  # the peak starts anew, without rank 0's preparation
        opened: Any = jobs.open_task(world, task, files, options, device)
        stepper: Any = None if work == "inference" else Stepper(world, opened, options)
        times, costs = [], Counter[str]()
        opened.model.eval()
        for turn in range(_WARM_UP + case["steps"]):
            start = time.perf_counter()
            if stepper:
                own = stepper.step().costs
            else:
                with world.ledger.tally() as own, world.ledger.timing("computing"):
                    opened.logits().cpu()
                world.barrier()
            if turn >= _WARM_UP:
                times.append(time.perf_counter() - start)
                costs.update(own)
        if stepper:
            stepper.settle()
        ranks, cores = world.gather_all(costs), world.host.gather_all(os.sched_getaffinity(0))
        busy = [own["work"] for own in ranks]
        return case | {
            "seconds": statistics.median(times), "imbalance": max(busy) / statistics.mean(busy),
            "phase_seconds": {phase: statistics.mean(own[phase] for own in ranks) / len(times) for phase in PHASES},
            "bytes": {kind: sum(own[kind] for own in ranks) // len(times) for kind in KINDS},
            "private_memory_bytes": world.gather_all(peak_memory(private=True)),
            "crowded": any(world.gather_all(world.host.size * case["threads"] > len(set().union(*cores)))),
        }  # fmt: skip


def with_efficiency(rows: list[Row]) -> list[Row]:
    """Ranks that share cores get none: their times say nothing about scaling."""
    for row in rows:
        first = next(other for other in rows if (other["work"], other["mode"]) == (row["work"], row["mode"]))
        ideal = first["seconds"] / (row["ranks"] if row["mode"] == "strong" else 1)
        row["efficiency"] = None if row["crowded"] else ideal / row["seconds"]
    return rows


def show(rows: list[Row], out: Path) -> None:
    from hpc_gnn.reporting import plots
    from hpc_gnn.reporting.summaries import table
    from hpc_gnn.reporting.units import duration, size

    lines = [["work", "scaling", "ranks", "per step", "efficiency", "imbalance", "bytes per step", "a rank's memory"]]
    for row in rows:
        efficiency = "more ranks than cores" if row["crowded"] else f"{row['efficiency']:.0%}"
        figures = duration(row["seconds"]), efficiency, f"{row['imbalance']:.2f}", size(sum(row["bytes"].values()))
        lines.append([row["work"], row["mode"], str(row["ranks"]), *figures, size(max(row["private_memory_bytes"]))])
    print(table(lines))
    for work in dict.fromkeys(row["work"] for row in rows):
        own = [row for row in rows if row["work"] == work and not row["crowded"]]
        with plots.figure(out / f"{work}.png", columns=2) as (left, right):
            for mode in dict.fromkeys(row["mode"] for row in own):
                points = [(row["ranks"], 100 * row["efficiency"]) for row in own if row["mode"] == mode]
                left.plot(*zip(*points), marker="o", label=mode)
            left.set(xscale="log", xlabel="ranks", ylabel="efficiency in %", ylim=(0, None), title=work)
            left.set_xticks(ranks := sorted({row["ranks"] for row in own}), map(str, ranks))
            left.minorticks_off()
            left.legend(frameon=False)
            plots.phase_bars(
                right, [f"{row['mode']}, {row['ranks']}" for row in own], [row["phase_seconds"] for row in own], "step"
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("--modes", nargs="+", choices=MODES, default=MODES)
    parser.add_argument("--works", nargs="+", choices=WORKS, default=WORKS)
    for name, default, text in [
        ("ranks", len(os.sched_getaffinity(0)), "the most ranks"), ("threads", 1, "per rank"), ("steps", 20, "timed"),
        ("nodes", 100_000, "on one rank"), ("edges", 600_000, "on one rank"), ("features", 128, "per node"),
    ]:  # fmt: skip
        parser.add_argument(f"--{name}", type=int, default=default, help=text)
    parser.add_argument("--out", type=Path, default=Path("runs/scaling"), help="measurements there are kept")
    parser.add_argument("--case", help=argparse.SUPPRESS)
    given, rows = parser.parse_args(), []
    if given.case:
        return measure(json.loads(given.case))
    given.out.mkdir(parents=True, exist_ok=True)
    counts = sorted({min(1 << power, given.ranks) for power in range(given.ranks.bit_length() + 1)})
    for work, mode, ranks in ((work, mode, ranks) for work in given.works for mode in given.modes for ranks in counts):
        scale = ranks if mode == "weak" else 1
        case = {
            "work": work,
            "ranks": ranks,
            "threads": given.threads,
            "steps": given.steps,
            "features": given.features,
        }
        case |= {"nodes": scale * given.nodes, "edges": scale * given.edges, "batch": scale * BATCHES[work]}
        file = given.out / f"{'-'.join(map(str, case.values()))}.json"
        if not file.exists():
            launcher = [*shlex.split(os.environ.get("LAUNCHER") or "mpirun"), "-n", str(ranks)]
            subprocess.run(
                [*launcher, sys.executable, __file__, "--case", json.dumps(case | {"file": str(file)})], check=True
            )
        rows.append(json.loads(file.read_text()) | {"mode": mode})
    (given.out / "scaling.json").write_text(json.dumps(with_efficiency(rows), indent=1))
    show(rows, given.out)


if __name__ == "__main__":
    main()
