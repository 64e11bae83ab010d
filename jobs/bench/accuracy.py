"""The default recipe's time to the validation Hits@100 that DGL reaches with the paper's recipe at batch 1,024."""

import json
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from workers import Worker, best_layout, in_turns

import hpc_gnn
from hpc_gnn.tasks.metrics import ranking_metrics
from hpc_gnn.training.run import Run

STEPS = {"pubmed": 25 * 69, "coauthor-cs": 500}  # the first is 25 epochs
_TRIAL_STEPS, _CHECKS = 3, 5  # a worker tries each of its layers for the first


def dgl_accuracy(case: dict[str, Any], python: str) -> float:
    """The best of five checks. It takes DGL long, so this untimed run is in bf16, and its result is kept."""
    kept = Path(case["arrays"]).with_name(f"dgl-accuracy-{case['graph']}.json")
    if not kept.exists():
        worker, found = Worker("DGL", python, case | {"bf16": True}, 1), []
        for steps in np.diff([_TRIAL_STEPS, *(STEPS[case["graph"]] * (n + 1) // _CHECKS for n in range(_CHECKS))]):
            worker.ask("step", steps)
            found.append(ranking_metrics(*np.split(np.array(worker.ask("scores")), [case["positives"]]))["hits@100"])
        worker.close()
        kept.write_text(json.dumps(found))
    return max(json.loads(kept.read_text()))


def time_to_accuracy(case: dict[str, Any], pythons: dict[str, str]) -> Iterator[dict[str, Any]]:
    """DGL's time is its median step in its faster layout, times its steps. Neither time includes validation."""
    case = case | {"batch": 1024}
    target, peer = dgl_accuracy(case, pythons["DGL"]), best_layout("DGL", pythons["DGL"], case)
    theirs = in_turns([(peer, "step")], 2, 3)[0] * STEPS[case["graph"]]
    peer.close()
    with tempfile.TemporaryDirectory() as folder:
        hpc_gnn.train("link", case["graph"], folder, epochs=3, eval_every=5, quiet=True, device="cpu", precision="fp32")
        reached = [line for line in Run(Path(folder)).read_log("validations.jsonl") if line["hits@100"] >= target]
    yield {
        "work": f"training to a validation hits@100 of {target:.3f}",
        "s": {"hpc-gnn": round(reached[0]["seconds"], 1) if reached else None, str(peer): round(theirs)},
    }
