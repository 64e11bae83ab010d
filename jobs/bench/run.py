"""Time hpc-gnn beside DGL and PyG, on the same work and the same two cores. `make bench` runs it."""

import argparse
import json
import os
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse
from workers import CORES, best_layout, in_turns

from hpc_gnn.config import resolve
from hpc_gnn.graph.generate import generate_graph
from hpc_gnn.graph.load import Source, load_graph
from hpc_gnn.graph.store import write_graph
from hpc_gnn.partition.cache import Cache
from hpc_gnn.tasks.link import LinkTask

BATCHES = {"pubmed": 512, "coauthor-cs": 512, "generated": 2048}


def make_case(name: str, folder: Path) -> dict[str, Any]:
    """Write the peers' input: the same training edges, and the features in the dense form that they take."""
    source = str(folder / "generated.h5") if name == "generated" else name
    if name == "generated" and not Path(source).exists():
        write_graph(generate_graph(236_000, 1_300_000, 128, 8, 0), Path(source))
    graph = load_graph(Source(source), Cache("").folder)
    edges = LinkTask.training_graph(graph, LinkTask.split(graph, resolve("link", {"recipe": "paper"}))).edges
    features: Any = graph.features
    np.savez(folder / "arrays.npz", edges=edges, x=features.toarray() if sparse.issparse(features) else features[:])
    return {"graph": source, "arrays": str(folder / "arrays.npz"), "batch": BATCHES[name]}


def link_steps(case: dict[str, Any], pythons: dict[str, str]) -> dict[str, Any]:
    workers = [best_layout(system, python, case) for system, python in pythons.items()]
    *steps, products = in_turns([*((worker, "step") for worker in workers), (workers[0], "products")], 6, 5)
    for worker in workers:
        worker.close()
    return {
        "ms": {f"{worker.system} ({worker.layout})": round(1000 * step, 1) for worker, step in zip(workers, steps)},
        "times the faster peer": round(min(steps[1:]) / steps[0], 2),
        "step over its dense products": round(steps[0] / products, 2),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dgl", required=True, help="the Python that has DGL")
    parser.add_argument("--pyg", required=True, help="the Python that has PyG and pyg-lib")
    parser.add_argument("--graphs", nargs="+", choices=BATCHES, default=list(BATCHES))
    parser.add_argument("--out", type=Path, default=Path("runs/bench"))
    arguments = parser.parse_args()
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:CORES])
    folder = arguments.out.absolute()
    folder.mkdir(parents=True, exist_ok=True)
    pythons = {"hpc-gnn": "", "DGL": arguments.dgl, "PyG": arguments.pyg}
    for name in arguments.graphs:
        line = json.dumps({"work": "link step", "graph": name} | link_steps(make_case(name, folder), pythons))
        print(line, flush=True)
        with open(folder / "results.jsonl", "a") as results:
            results.write(line + "\n")


if __name__ == "__main__":
    main()
