"""Rerun the SpLPG study, and print its tables. Finished runs are kept, so the same command goes on where it stopped.

python jobs/study.py [PART ...] [--out runs/study] [--seeds 3] [--epochs 20] [--max-time 50]
"""

import argparse
import json
import os
import shlex
import subprocess
import sys
from pathlib import Path
from typing import Any

import hpc_gnn
from hpc_gnn.config import METHODS

NAMED = ("cora", "citeseer", "pubmed", "actor", "chameleon", "coauthor-cs", "coauthor-physics")
Case = tuple[str, int, dict[str, Any]]  # the graph, the ranks and the options


def parts(epochs: int, seconds: float) -> dict[str, list[Case]]:
    def paper(ranks: int = 8, total: int = 1024, **options: Any) -> Case:
        return "cora", ranks, {"recipe": "paper", "epochs": epochs, "batch_size": total // ranks, **options}

    factors = [paper(ranks=4), paper(ranks=16), paper(total=512), paper(total=2048)]
    factors += [paper(alpha=alpha) for alpha in (0.05, 0.1, 0.2, "auto")]
    factors += [paper(sparsifier_weights=True), paper(ends="owners"), paper(model="pinsage", hard_negatives=0.2)]
    factors += [paper(model="gcn", method=method) for method in ("splpg", "splpg-plus")]

    def default(graph: str, ranks: int, **options: Any) -> Case:
        return graph, ranks, {"max_time": seconds * (2 if graph == "pubmed" else 1), **options}  # it converges slowest

    seventy = {"test_share": 0.2, "eval_negatives": 1}
    return {
        "methods": [paper(method=method) for method in METHODS],
        "factors": [paper(), *factors],
        "graphs": [(graph, 8, {"recipe": "paper", "max_time": seconds}) for graph in NAMED[1:]],
        "default": [default(graph, 8) for graph in NAMED],
        "default-alone": [default(graph, 1) for graph in (*NAMED[:3], "coauthor-cs")],
        "default-70-10-20": [default(graph, 1, **seventy) for graph in NAMED[:3]],
    }


def folder(out: Path, case: Case, seed: int) -> Path:
    graph, ranks, options = case
    named = {name: value for name, value in options.items() if (name, value) != ("method", "splpg")}
    return out / "runs" / ",".join([graph, f"ranks={ranks}", *(f"{n}={v}" for n, v in named.items()), f"seed={seed}"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(parts(1, 1))} (default: all)")
    parser.add_argument("--out", type=Path, default=Path("runs/study"))
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--epochs", type=int, default=20, help="on Cora, for the paper's recipe")
    parser.add_argument("--max-time", type=float, default=50, help="seconds of training in each other run")
    parser.add_argument("--worker", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    for graph, out, options in json.loads(arguments.worker or "[]"):
        hpc_gnn.train("link", graph, out, quiet=True, **options)
    if arguments.worker:
        return
    study, out = parts(arguments.epochs, arguments.max_time), arguments.out
    for name in arguments.parts or study:
        once = NAMED if name == "graphs" else ["coauthor-physics"]
        runs = [(case, seed) for case in study[name] for seed in range(1 if case[0] in once else arguments.seeds)]
        waiting = [
            run for run in sorted(runs, key=lambda run: run[1]) if not (folder(out, *run) / "result.json").exists()
        ]
        for ranks in dict.fromkeys(case[1] for case, _ in waiting):  # one start serves all runs on that many ranks
            work = [
                (case[0], str(folder(out, case, seed)), case[2] | {"seed": seed})
                for case, seed in waiting
                if case[1] == ranks
            ]
            launcher = [*shlex.split(os.environ.get("LAUNCHER", "mpirun")), "-n", str(ranks)]
            subprocess.run([*launcher, sys.executable, __file__, "--worker", json.dumps(work)], check=True)
        report = [sys.executable, "-m", "hpc_gnn", "report", "--out", out / name, *(folder(out, *run) for run in runs)]
        print(f"\n{name}", flush=True)
        subprocess.run(report, check=True)


if __name__ == "__main__":
    main()
