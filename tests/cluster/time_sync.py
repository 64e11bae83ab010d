"""Time each way of synchronising to one validation score, on four test hosts at 100 Mbit/s. Needs root.

PYTHONPATH=tests python tests/cluster/time_sync.py TASK GRAPH METRIC SCORE STEPS
"""

import json
import sys
import tempfile
from pathlib import Path

import testbed
from support import mpirun

import hpc_gnn
from hpc_gnn.training.run import Run

WAYS = [
    {}, {"compress": "8-bit"}, {"compress": "top-k"}, {"sync": "average", "sync_every": 8},
    {"sync": "average", "sync_every": 8, "compress": "8-bit"}, {"sync": "server"},
    {"sync": "server", "staleness": 2, "compress": "8-bit"},
]  # fmt: skip


def on_ranks(folder, task, graph, metric, score, steps):
    for number, way in enumerate(WAYS):
        run = Run(Path(folder, str(number)))
        result = hpc_gnn.train(
            task, graph, run.folder, max_steps=int(steps), eval_every=16, patience=0, quiet=True, **way
        )
        reached = [line for line in run.read_log("validations.jsonl") if line[metric] >= float(score)]
        line = way | {"step": reached[0]["step"], "s": round(reached[0]["seconds"], 1)} if reached else way
        per_step = {"ms per step": round(1000 * result["seconds"]["train"] / result["steps"])}
        yield (
            line
            | per_step
            | {
                "best": round(result["valid"][metric], 3),
                "MB per epoch": result["bytes_per_epoch"]["gradients"] // 10**5 / 10,
            }
        )


if __name__ == "__main__" and sys.argv[1] == "--on-ranks":
    from hpc_gnn.comm.world import print_once

    for found in on_ranks(*sys.argv[2:]):
        print_once(json.dumps(found), sys.stdout)
elif __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, testbed.hosts(scratch, rate="100mbit") as hosts:
        done = mpirun(
            4, __file__, "--on-ranks", scratch, *sys.argv[1:], env=testbed.SHARED_CORES, timeout=3000, **hosts.mpirun()
        )
    print(done.stdout, done.stderr)
