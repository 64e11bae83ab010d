"""Time hpc-gnn beside DGL and PyG, on the same work and the same two cores. `make bench` runs it."""

import argparse
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from accuracy import STEPS, time_to_accuracy
from scipy import sparse
from workers import CORES, Worker, best_layout, in_turns

from hpc_gnn.config import resolve
from hpc_gnn.graph.generate import generate_graph
from hpc_gnn.graph.load import Source, load_graph
from hpc_gnn.graph.small_graphs import load_collection
from hpc_gnn.graph.split import TRAIN
from hpc_gnn.graph.store import write_graph
from hpc_gnn.partition.cache import Cache
from hpc_gnn.reporting import plots
from hpc_gnn.training.prepare import TASKS, for_training

BATCHES = {"pubmed": 512, "coauthor-cs": 512, "generated": 2048}


def make_case(task: str, name: str, folder: Path) -> dict[str, Any]:
    """Write the peers' input: the same training edges or nodes, and the features in the dense form that they take."""
    if task == "graph":
        return small_graphs_case(name, folder)
    task = task if task == "node" else "link"
    source = str(folder / "generated.h5") if name == "generated" else name
    if name == "generated" and not Path(source).exists():
        write_graph(generate_graph(236_000, 1_300_000, 128, 8, 0), Path(source))
    graph = load_graph(Source(source), Cache("").folder)
    split = TASKS[task].split(graph, resolve(task, {"split": "random"}))
    features: Any = graph.features
    np.savez(
        folder / "arrays.npz",
        edges=TASKS[task].training_graph(graph, split).edges,
        x=features.toarray() if sparse.issparse(features) else features[:],
        y=graph.labels,
        **({"pairs": np.concatenate([split.positives["valid"], split.negatives["valid"]])} if task == "link" else {}),
        training=np.flatnonzero(split.roles == TRAIN),
    )
    for ranks in 1, CORES:  # so that preparing is not in the workers' peak memory
        for_training(task, Source(source), resolve(task, {"split": "random"}), ranks)
    case = {"task": task, "graph": source, "arrays": str(folder / "arrays.npz"), "batch": BATCHES[name]}
    return case | {"positives": len(split.positives.get("valid", ()))}


def small_graphs_case(name: str, folder: Path) -> dict[str, Any]:
    graphs = load_collection(Source(name))
    training = np.flatnonzero(TASKS["graph"].split(graphs, resolve("graph", {})).roles == TRAIN)
    arrays = {"x": graphs.features, "sizes": graphs.sizes, "y": graphs.labels, "training": training}
    nodes = np.concatenate([np.arange(count) for count in graphs.sizes[:, 0]]).repeat(graphs.degrees)
    np.savez(folder / "arrays.npz", edges=np.stack([graphs.lists, nodes], axis=1), **arrays)
    return {
        "task": "graph",
        "graph": name,
        "arrays": str(folder / "arrays.npz"),
        "batch": 128 if len(training) > 1000 else 32,
    }


def compare(ours: Worker, peers: list[Worker], work: str, products: str, rounds: int, repeats: int) -> dict[str, Any]:
    floor, own, *theirs = in_turns([(ours, products), *((worker, work) for worker in (ours, *peers))], rounds, repeats)
    return {
        "ms": {str(worker): round(1000 * time, 1) for worker, time in zip([ours, *peers], [own, *theirs])},
        "times the faster peer": round(min(theirs) / own, 2),
        "our dense products alone, ms": round(1000 * floor, 1),
    }


def link_steps(case: dict[str, Any], pythons: dict[str, str]) -> Iterator[dict[str, Any]]:
    workers = [best_layout(system, python, case) for system, python in pythons.items()]
    yield {"work": "link step"} | compare(workers[0], workers[1:], "step", "products", 6, 5)
    for worker in workers:
        worker.close()


def beside_distdgl(case: dict[str, Any], pythons: dict[str, str]) -> Iterator[dict[str, Any]]:
    ours, peer = Worker("hpc-gnn", "", case, CORES), Worker("DistDGL", pythons["DGL"], case, CORES)
    in_turns([(ours, "step"), (peer, "step")], 1, 2)
    yield {"work": "link step on two ranks"} | compare(ours, [peer], "step", "products", 3, 4)
    ours.close()
    peer.close()


def whole_graph(case: dict[str, Any], pythons: dict[str, str]) -> Iterator[dict[str, Any]]:
    """One peer at a time, since PyG's GAT alone takes most of a small machine's memory."""
    repeats = 1 if case["graph"].endswith(".h5") else 5
    for model in "gcn", "gat":
        for system in "DGL", "PyG":
            ours, peer = (Worker(name, pythons[name], case | {"model": model}, 1) for name in ("hpc-gnn", system))
            in_turns([(worker, work) for worker in (ours, peer) for work in ("infer", "step")], 2, 1)
            memory = {str(worker): worker.ask("memory") // 10**6 for worker in (ours, peer)}
            yield {"work": f"{model} epoch", "peak MB": memory} | compare(ours, [peer], "step", "products", 3, repeats)
            yield {"work": f"{model} inference"} | compare(ours, [peer], "infer", "inference products", 7, repeats)
            ours.close()
            peer.close()
        workers = [Worker("hpc-gnn", "", case | {"model": model}, ranks, threads=1) for ranks in (1, CORES)]
        in_turns([(worker, "infer") for worker in workers], 1, 3)
        times = in_turns([(worker, "infer") for worker in workers], 7, repeats)
        yield {"work": f"{model} inference", "ms": {str(w): round(1000 * t, 1) for w, t in zip(workers, times)}}
        for worker in workers:
            worker.close()


def graph_epochs(case: dict[str, Any], pythons: dict[str, str]) -> Iterator[dict[str, Any]]:
    workers = [best_layout(system, pythons[system], case) for system in ("hpc-gnn", "PyG")]
    yield {"work": "gin epoch"} | compare(workers[0], workers[1:], "step", "products", 5, 2)
    cases = {"one rank": (1, 1), "two ranks, the same batch in all": (2, 1), "two ranks, the same batch each": (2, 2)}
    ours = [Worker("hpc-gnn", "", case | {"batch": case["batch"] * times}, ranks, 1) for ranks, times in cases.values()]
    times = in_turns([(worker, "step") for worker in ours], 7, 2)
    yield {"work": "gin epoch at one thread", "ms": {name: round(1000 * time, 1) for name, time in zip(cases, times)}}
    for worker in *workers, *ours:
        worker.close()


WORKS = {
    "link": (link_steps, list(BATCHES)),
    "distdgl": (beside_distdgl, list(BATCHES)),
    "node": (whole_graph, ["pubmed", "generated"]),
    "graph": (graph_epochs, ["NCI1", "Peking_1"]),
    "accuracy": (time_to_accuracy, list(STEPS)),
}
GRAPHS = [*BATCHES, *WORKS["graph"][1]]


def plot_link_steps(folder: Path) -> None:
    """The latest result for each graph."""
    results = map(json.loads, (folder / "results.jsonl").read_text().splitlines())
    if not (steps := {result["graph"]: result["ms"] for result in results if result["work"] == "link step"}):
        return
    with plots.figure(folder / "speed.png", (8.5, 1.7), len(steps)) as panels:
        for axes, (graph, times) in zip(np.atleast_1d(panels), steps.items()):
            names = [name.split()[0] for name in times]
            axes.bar_label(axes.barh(names, list(times.values()), color=["C0", "0.7", "0.7"]), fmt="%.0f", padding=2)
            axes.set(title=graph, xlabel="ms per link training step", xlim=(0, 1.2 * max(times.values())))
            axes.invert_yaxis()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dgl", required=True, help="the Python that has DGL")
    parser.add_argument("--pyg", required=True, help="the Python that has PyG and pyg-lib")
    parser.add_argument("--tasks", nargs="+", choices=WORKS, default=["link", "node", "graph"])
    parser.add_argument("--graphs", nargs="+", choices=GRAPHS, default=GRAPHS)
    parser.add_argument("--out", type=Path, default=Path("runs/bench"))
    arguments = parser.parse_args()
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:CORES])
    folder = arguments.out.absolute()
    folder.mkdir(parents=True, exist_ok=True)
    pythons = {"hpc-gnn": "", "DGL": arguments.dgl, "PyG": arguments.pyg}
    for task in arguments.tasks:
        measure, graphs = WORKS[task]
        for name in filter(arguments.graphs.__contains__, graphs):
            for result in measure(make_case(task, name, folder), pythons):
                print(line := json.dumps({"graph": name} | result), flush=True)
                with open(folder / "results.jsonl", "a") as results:
                    results.write(line + "\n")
            plot_link_steps(folder)


if __name__ == "__main__":
    main()
