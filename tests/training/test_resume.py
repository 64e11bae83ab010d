"""A run that stops and goes on is the run that never stopped."""

import dataclasses
import json
import os
import signal

import numpy as np
import pytest
from support import SMALL_MODEL, assert_same_run, community_graph, stored, stored_arrays, toy_molecules

import hpc_gnn
from hpc_gnn import Interrupted, UserError
from hpc_gnn.comm.runtime import MPI
from hpc_gnn.graph.ids import NodeIds
from hpc_gnn.graph.split import TRAIN, Split
from hpc_gnn.training.run import Run
from hpc_gnn.training.stepper import Stepper


def train(task, graph, out, **options):
    return hpc_gnn.train(task, graph, out, quiet=True, **SMALL_MODEL | {"epochs": 2, "patience": 0} | options)


def signalling(monkeypatch, world, number, position):
    """The last rank alone gets the signal, just before that step."""

    def step(stepper, wishes, step=Stepper.step):
        if stepper.position == position and world.rank == world.size - 1:
            os.kill(os.getpid(), number)
        return step(stepper, wishes)

    monkeypatch.setattr(Stepper, "step", step)
    monkeypatch.delenv("SLURM_JOB_ID", raising=False)


CASES = {
    "link": ("link", {}),
    "learned rows": ("link", {"sync": "average", "sync_every": 3, "compress": "top-k"}),
    "stale ghosts": ("node", {"ghosts": "stale", "refresh_every": 4, "epochs": 9, "compress": "8-bit"}),
    "server": ("graph", {"sync": "server", "staleness": 2, "compress": "half", "reshuffle_every": 2}),
}


@pytest.mark.parametrize("case", CASES)
def test_a_signal_in_mid_epoch_changes_nothing(world, folder, monkeypatch, case):
    task, options = CASES[case]
    graph = dataclasses.replace(community_graph(), features=None) if case == "learned rows" else community_graph()
    graph = toy_molecules() if task == "graph" else graph
    whole = train(task, graph, folder / "whole", **options)
    with monkeypatch.context() as patch, pytest.raises(Interrupted, match="The same command resumes it"):
        signalling(patch, world, signal.SIGTERM if task == "link" else signal.SIGUSR1, 4)
        train(task, graph, folder / "run", **options)
    assert not (folder / "run/result.json").exists()
    resumed = train(task, graph, folder / "run", **options)
    assert_same_run(folder / "run", folder / "whole")
    assert (
        resumed["test"] == whole["test"]
        and 4 < Run(folder / "run").read_log("resumes.jsonl")[0]["step"] < whole["steps"]
    )


def test_four_epochs_equal_two_and_two(world, folder):
    graph = stored(world, folder, community_graph())
    train("node", graph, folder / "whole", epochs=4, precision="fp16")
    first = train("node", graph, folder / "run", precision="fp16")
    assert (
        train("node", graph, folder / "run", precision="fp16") == first and not (folder / "run/resumes.jsonl").exists()
    )
    train("node", graph, folder / "run", epochs=4, precision="fp16")
    assert_same_run(folder / "run", folder / "whole")


@pytest.mark.core
def test_another_number_of_ranks_carries_on_with_the_same_total_batch(world, folder):
    """Exact training does not depend on the ranks, so even the learned rows must end as in an unbroken run."""
    graph = dataclasses.replace(community_graph(), features=None)
    options = {"method": "exact", "lr": 1e-4, "embedding_lr": 1e-3, "epochs": 1}

    def alone(out, **given):
        return world.on_root(lambda: train("link", graph, folder / out, comm=MPI.COMM_SELF, **options, **given))

    train("link", graph, folder / "run", batch_size=40, max_steps=3, **options)
    resumed, whole = alone("run", batch_size=40), alone("whole", batch_size=40 * world.size)
    assert (resumed["total_batch"], resumed["steps"]) == (40 * world.size, whole["steps"])
    found, expected = (stored_arrays(folder / run / "checkpoint.h5") for run in ("run", "whole"))
    for name in "nodes/values", "shared/weights/encoder.layers.0.weight":
        assert found[name] == pytest.approx(expected[name], abs=2e-5)


def test_what_may_change_is_logged_and_the_rest_is_refused(tmp_path):
    graph, run = community_graph(), tmp_path / "run"
    first = train("link", graph, run, batch_size=240, max_steps=12)
    smaller = dataclasses.replace(graph, edges=graph.edges[1:])
    for other, options, message in [
        (graph, {"hidden": 8}, "--hidden 16, not 8"),
        (graph, {"seed": 1, "fanout": (2, 2)}, "--fanout .*, not 2 2; --seed 0, not 1"),
        (smaller, {}, "another graph .edges 1200, not 1199"),
        (dataclasses.replace(graph, features=-graph.features), {}, "other features, labels or ids"),
    ]:
        with pytest.raises(UserError, match=message):
            train("link", other, run, batch_size=240, **options)
    with pytest.raises(UserError, match="holds a link run"):
        train("node", graph, run)
    assert json.loads((run / "result.json").read_text()) == first
    result = train("link", graph, run, batch_size=120, lr=0.005, row_cache=0.5)
    (resume,) = Run(run).read_log("resumes.jsonl")
    assert resume["changed"] == {
        "batch_size": [240, 120],
        "lr": [0.01, 0.005],
        "max_steps": [12, 0],
        "row_cache": [0.1, 0.5],
    }
    assert (result["epochs"], result["steps"]) == (2, 12 + 8)  # half an epoch was left, of 16 steps now
    assert [line["step"] for line in Run(run).read_log("metrics.jsonl")] == [8, 20]


def test_a_nan_keeps_the_last_good_checkpoint(world, folder):
    graph, run = stored(world, folder, community_graph()), folder / "run"
    train("link", graph, run, recipe="paper", max_steps=3)
    before = (run / "checkpoint.h5").read_bytes()
    with pytest.raises(UserError, match=r"became .* at step \d.*resumes from step 3"):
        train("link", graph, run, recipe="paper", max_steps=9, epochs=9, lr=1e18, checkpoint_every=1e9)
    assert (run / "checkpoint.h5").read_bytes() == before
    assert train("link", graph, run, recipe="paper", max_steps=4, epochs=9)["steps"] == 4


def test_purged_shards_are_rebuilt(tmp_path):
    graph = community_graph()
    train("link", graph, tmp_path / "whole")
    train("link", graph, tmp_path / "run", epochs=1)
    for path in (tmp_path / "cache").iterdir():
        path.unlink()
    train("link", graph, tmp_path / "run")
    assert_same_run(tmp_path / "run", tmp_path / "whole")


def test_a_warm_start_finds_its_rows_and_split_again_among_new_nodes(world, folder):
    graph = dataclasses.replace(
        community_graph(), features=None, labels=None, classes=None, ids=NodeIds(np.arange(300) * 7)
    )
    edges = graph.edges[(graph.edges >= 20).all(axis=1)] - 20
    old = dataclasses.replace(graph, nodes=280, edges=edges, ids=NodeIds(np.arange(20, 300) * 7))
    train("link", old, folder / "old", embedding_width=5)
    hpc_gnn.train(
        "link", graph, folder / "new", init_from=folder / "old", max_steps=1, lr=1e-30, embedding_lr=0, quiet=True
    )
    before, after = (stored_arrays(folder / run / "model.h5") for run in ("old", "new"))
    assert not after["nodes/values"][:20].any()
    after["nodes/values"] = after["nodes/values"][20:]
    assert all(after[name] == pytest.approx(before[name], abs=1e-7) for name in before)
    old_roles, roles = (Split.read(folder / run / "split.h5").roles for run in ("old", "new"))
    assert np.array_equal(roles[(graph.edges >= 20).all(axis=1)], old_roles) and 0.7 < np.mean(roles == TRAIN) < 0.9
    with pytest.raises(UserError, match=r"needs the same model.*--hidden 16, not 8"):
        train("link", graph, folder / "other", init_from=folder / "old", hidden=8)
