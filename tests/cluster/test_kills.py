"""SIGKILL at any moment loses nothing but time, and so does going on with fewer ranks."""

import os
import random
import shutil
import signal
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
from support import (
    SMALL_MODEL,
    assert_same_run,
    community_graph,
    descendants,
    finish,
    flags,
    mpirun,
    rank_processes,
    start,
    wait_for,
)

import hpc_gnn
from hpc_gnn.graph.store import write_graph

KILLS = 30


def test_thirty_kills(tmp_path, monkeypatch):
    """Two kills per run: at a random moment, while the shards are written, or while a checkpoint is."""
    monkeypatch.chdir(tmp_path)
    write_graph(community_graph(4000, 16000, 64), tmp_path / "g.h5")
    options = [*flags(SMALL_MODEL), "--max-steps", 150, "--checkpoint-every", 0.02, "--eval-every", 20, "--patience", 0]
    rng, shared, half_written = random.Random(0), set(os.listdir("/dev/shm")), set()

    def train(run):
        return start(2, "-m", "hpc_gnn", "train", "link", "g.h5", "--out", run, "--cache-dir", f"{run}.cache", *options)

    assert finish(train("warm")).returncode == 0  # compiles the kernels
    job = train("whole")
    wait_for(Path("whole").exists, 60, "run folder")
    began = time.monotonic()
    assert finish(job).returncode == 0
    seconds = time.monotonic() - began
    for number in range(KILLS // 2):
        for moment in ("random", "shards")[number % 2], ("checkpoint", "random")[number // 2 % 2]:
            job = train("run")
            job.stdout.readline()
            everyone, ranks = descendants(job.pid)[::-1], rank_processes(job.pid)
            old = set(Path().glob("run*/.partial-*"))
            if moment == "random":
                time.sleep(rng.uniform(0, 0.6 * seconds))
            else:
                time.sleep(rng.uniform(0, 0.3 * seconds) * (moment == "checkpoint"))
                while job.poll() is None and not set(Path().glob(f"run*/.partial-*{moment}*")) - old:
                    pass
            for victim in rng.choice([everyone, ranks[:1], ranks]):
                with suppress(ProcessLookupError):
                    os.kill(victim, signal.SIGKILL)
            assert finish(job).returncode != 124
            half_written |= {kind for kind in ("shards", "checkpoint") if any(Path().glob(f"run*/.partial-*{kind}*"))}
        done = finish(train("run"))
        assert done.returncode == 0, done.stderr
        assert_same_run("run", "whole")
        assert not list(Path("run").glob(".*"))
        for folder in "run", "run.cache":
            shutil.rmtree(folder)
    assert half_written == {"shards", "checkpoint"}
    assert set(os.listdir("/dev/shm")) <= shared


def test_a_run_begun_on_eight_ranks_and_finished_on_three_is_within_seed_noise(tmp_path, monkeypatch, needs_data):
    needs_data("Cora")
    monkeypatch.chdir(tmp_path)
    script = "import hpc_gnn\nfor s in range(5): hpc_gnn.train('link', 'cora', f'{}-{{s}}', epochs={}, seed=s)"
    for ranks, name, epochs in (8, "whole", 10), (8, "moved", 4), (3, "moved", 10):
        assert mpirun(ranks, "-c", script.format(name, epochs), timeout=600).returncode == 0
    whole, moved = hpc_gnn.report([f"{name}-{seed}" for name in ("whole", "moved") for seed in range(5)], None)
    print(*(f"{row['test']:.3f} +- {row['spread']:.3f}" for row in (whole, moved)))
    assert abs(whole["test"] - moved["test"]) < 2 * np.hypot(whole["spread"], moved["spread"]) / 5**0.5
