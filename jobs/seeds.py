"""Train with several seeds on one split, and print the means and standard errors as a line of JSON.

mpirun -n 8 python jobs/seeds.py link cora 3 recipe=paper batch_size=128
"""

import argparse
import json
import shutil
import statistics
import tempfile
from contextlib import suppress
from typing import Any

import hpc_gnn
from hpc_gnn.comm.world import World


def option(text: str) -> tuple[str, Any]:
    name, _, value = text.partition("=")
    with suppress(ValueError):
        return name, json.loads(value)
    return name, value


def summary(values: list[float]) -> str:
    error = statistics.stdev(values) / len(values) ** 0.5 if len(values) > 1 else 0
    return f"{statistics.mean(values):.4f} +- {error:.4f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task")
    parser.add_argument("graph")
    parser.add_argument("seeds", type=int)
    parser.add_argument("options", nargs="*", type=option, metavar="NAME=VALUE")
    arguments = parser.parse_args()
    task, graph, options = arguments.task, arguments.graph, dict(arguments.options)
    with World() as world:
        folder = world.on_root(tempfile.mkdtemp)
        runs = [
            hpc_gnn.train(task, graph, f"{folder}/{seed}", seed=seed, quiet=True, **options)
            for seed in range(arguments.seeds)
        ]
        metric = "hits@100" if task == "link" else "accuracy"
        line = {"graph": graph, "ranks": world.size, **options}
        line |= {f"{role} {metric}": summary([run[role][metric] for run in runs]) for role in ("valid", "test")}
        line["s per epoch"] = round(statistics.median(run["seconds_per_epoch"] for run in runs), 3)
        line["MB per epoch"] = {kind: round(count / 1e6, 2) for kind, count in runs[0]["bytes_per_epoch"].items()}
        if world.rank == 0:
            print(json.dumps(line), flush=True)
            shutil.rmtree(folder)


if __name__ == "__main__":
    main()
