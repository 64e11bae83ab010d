"""Calibrate the cost model on four test hosts, and hold it against five epochs on slower links. Needs root.

PYTHONPATH=tests python tests/cluster/check_forecast.py MBIT_PER_S ...
"""

import os
import sys
import tempfile

import testbed
from support import cli

import hpc_gnn

PAYLOAD = 1448 / 1514  # TCP's share of an Ethernet frame


def train(ranks, run, **settings):
    options = "--epochs", 5, "--batch-size", 4096 // ranks, "--threads", 1, "--out", run
    done = cli(ranks, "train", "link", "g.h5", *options, env=testbed.SHARED_CORES, timeout=900, **settings)
    assert done.returncode == 0, done.stderr
    return hpc_gnn.report(run, None)[0]["seconds_per_epoch"]


with tempfile.TemporaryDirectory() as folder:
    os.chdir(folder)
    hpc_gnn.generate("g.h5", nodes=20_000, edges=40_000, features=128)
    train(2, "on-2")
    with testbed.hosts(folder, rate="10gbit") as hosts:
        train(4, "on-4", **hosts.mpirun())
    for rate in map(int, sys.argv[1:]):
        site = {"ranks_per_host": 1, "gbit_per_s": PAYLOAD * rate / 1000, "cores": len(os.sched_getaffinity(0))}
        (row,) = hpc_gnn.forecast(["on-2", "on-4"], [4], latency_us=50, measured_gbit_per_s=10, **site)
        with testbed.hosts(folder, rate=f"{rate}mbit") as hosts:
            measured = train(4, f"at-{rate}", **hosts.mpirun())
        print(f"{rate} Mbit/s: predicted {row['seconds_per_epoch']:.2f} s, measured {measured:.2f} s", flush=True)
