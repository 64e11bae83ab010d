import dataclasses
import json

import numpy as np
import pytest
import torch
from support import SMALL_MODEL, community_graph, open_task, random_graph, stored

import hpc_gnn
from hpc_gnn import UserError
from hpc_gnn.comm.runtime import MPI
from hpc_gnn.config import METHODS
from hpc_gnn.graph.graph import Graph
from hpc_gnn.graph.load import Source
from hpc_gnn.graph.split import TEST, TRAIN, VALID, Split
from hpc_gnn.kernels import tuning
from hpc_gnn.training import prepare
from hpc_gnn.training.run import Run
from hpc_gnn.training.stepper import Stepper


def train(graph, out, **options):
    return hpc_gnn.train("link", graph, out, quiet=True, **SMALL_MODEL | {"lr": 0.02} | options)


def lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


@pytest.mark.parametrize(
    ("method", "recipe"),
    [
        *((method, "paper") for method in METHODS if not method.endswith(("a-plus", "g-plus"))),
        ("super-tma-plus", "paper"),
        pytest.param("splpg", "default", marks=pytest.mark.core),
        ("llcg", "default"),
    ],
)
def test_every_method_learns_and_evaluates_alike_on_one_rank(world, folder, method, recipe):
    graph = stored(world, folder, community_graph(800, 4000, 48, sparse_features=recipe == "default"))
    result = train(graph, folder / "run", method=method, recipe=recipe, epochs=3, batch_size=640 // world.size)
    assert result["test"]["auc"] > (0.55 if METHODS[method].negatives == "local" else 0.7)
    assert result == json.loads((folder / "run/result.json").read_text())
    assert [line["epoch"] for line in lines(folder / "run/metrics.jsonl")] == [1, 2, 3]
    fetches = world.size > 1 and METHODS[method].view in ("sparsified", "everything")
    assert (result["bytes_per_epoch"]["features"] > 0) == fetches
    again = world.on_root(lambda: hpc_gnn.evaluate(folder / "run", comm=MPI.COMM_SELF))
    assert again["test"] == pytest.approx(result["test"], abs=1e-4)


def test_nothing_leaks_on_a_random_graph(world, folder):
    graph = stored(world, folder, random_graph(1000, 8000, 16))
    assert train(graph, folder / "run", epochs=3, batch_size=1000 // world.size)["test"]["auc"] == pytest.approx(
        0.5, abs=0.045
    )


def test_the_summed_gradient_is_that_of_the_mean_loss(world, folder):
    task, options = open_task(world, stored(world, folder, community_graph()), recipe="paper", batch_size=50)
    own = task.loss(task.batches().batch(0), 0)
    losses, grads = zip(*world.gather_all((own.item(), torch.autograd.grad(own, task.decoder.last.bias)[0].item())))
    stepper = Stepper(world, task, options)
    assert stepper.step().loss == pytest.approx(sum(losses)) == pytest.approx(np.log(2), abs=0.1)
    assert stepper.flat.gradient[-16].item() == pytest.approx(sum(grads), abs=1e-6)


@pytest.mark.core
@pytest.mark.parametrize("method", ["splpg", "splpg-minus", "splpg-minus-minus", "exact", "llcg"])
def test_parts_with_uneven_or_no_edges_end_with_equal_weights(world, folder, method):
    """A few small cliques among isolated nodes: most parts have no edges, ghosts or test pairs."""
    edges = [
        (u, v) for base, size in ((0, 5), (10, 4)) for u in range(base, base + size) for v in range(u + 1, base + size)
    ]
    graph = Graph(200, np.array(edges, np.int32), random_graph(200).features)
    task, options = open_task(world, stored(world, folder, graph), method=method, batch_size=1)
    stepper = Stepper(world, task, options)
    before = stepper.flat.weights.clone()
    assert all(np.isfinite(stepper.step().loss) for _ in range(stepper.steps_per_epoch + 1))
    stepper.catch_up(agree=True)
    stepper.settle()
    assert len(set(world.gather_all(stepper.flat.weights.numpy().tobytes()))) == 1
    assert not torch.equal(stepper.flat.weights, before) and 0 <= task.evaluate("test")["test"]["auc"] <= 1


def test_limits_stop_all_ranks_and_keep_the_best_model(world, folder):
    graph = stored(world, folder, community_graph())
    result = train(graph, folder / "steps", max_steps=7, eval_every=3, batch_size=4)
    validations = lines(folder / "steps/validations.jsonl")
    assert [line["step"] for line in validations] == [3, 6, 7]
    assert (result["stopped_by"], result["epoch_extrapolated"]) == ("max-steps", True)
    best = max(validations, key=lambda line: line["auc"])
    assert (result["best_step"], result["valid"]["auc"]) == (best["step"], best["auc"])
    assert train(graph, folder / "time", max_time=0.2, epochs=10**6, patience=0)["stopped_by"] == "max-time"
    result = train(graph, folder / "patience", lr=1e-30, eval_every=1, patience=2)
    assert (result["stopped_by"], result["steps"], result["best_step"]) == ("patience", 3, 1)


def test_a_diverging_loss_is_every_ranks_error(world, folder):
    with pytest.raises(UserError, match=r"the loss became (nan|inf) at step 2.*best model so far is kept"):
        train(stored(world, folder, community_graph()), folder / "run", lr=1e18, eval_every=1)


def test_a_run_folder_is_never_overwritten_by_accident(world, folder):
    graph = stored(world, folder, community_graph())
    first = train(graph, folder / "run", max_steps=1)
    with pytest.raises(UserError, match="replace the run with --overwrite"):
        train(graph, folder / "run", max_steps=2, seed=1)
    with pytest.raises(UserError, match="neither a file nor"):
        train(folder / "absent.h5", folder / "run", overwrite=True)
    with pytest.raises(UserError, match="neither an empty folder nor a run"):
        train(graph, folder, overwrite=True)
    assert json.loads((folder / "run/result.json").read_text()) == first
    assert train(folder / "run/graph.h5", folder / "run", max_steps=2, overwrite=True)["steps"] == 2


def test_the_paper_recipe_learns_cora(needs_data, tmp_path):
    needs_data("Cora/raw")
    result = hpc_gnn.train("link", "cora", tmp_path / "run", recipe="paper", batch_size=1024, epochs=8, quiet=True)
    assert result["test"]["hits@100"] > 0.7


def test_fp16_skips_steps_that_overflow_until_its_scale_fits(world, folder):
    task, options = open_task(world, stored(world, folder, community_graph()), precision="fp16")
    stepper = Stepper(world, task, options)
    before = stepper.flat.weights.clone()
    stepper.optimiser.loss_scale.fill_(2.0**32)
    stepper.step()
    assert torch.equal(stepper.flat.weights, before) and stepper.optimiser.loss_scale == 2.0**31
    assert all(np.isfinite(stepper.step().loss) for _ in range(20))
    assert stepper.flat.weights.isfinite().all() and not torch.equal(stepper.flat.weights, before)


def test_running_out_of_gpu_memory_names_the_options_that_help(tmp_path, monkeypatch):
    def loss(*_):
        raise torch.OutOfMemoryError("CUDA out of memory")

    monkeypatch.setattr("hpc_gnn.tasks.link.LinkTask.loss", loss)
    hpc_gnn.generate(tmp_path / "g.h5", nodes=50, edges=100, features=4)
    with pytest.raises(UserError, match=r"out of memory.*--batch-size.*--edge-budget"):
        train(tmp_path / "g.h5", tmp_path / "run")


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU")
def test_cuda_without_a_gpu_is_a_clear_error(world, folder):
    with pytest.raises(UserError, match="sees no GPU"):
        train("cora", folder / "run", device="cuda")


@pytest.mark.parametrize(("visible", "expected"), [(4, [0, 1, 2, 3]), (2, [0, 1, 0, 1]), (1, [0, 0, 0, 0])])
def test_a_rank_takes_its_gpu_from_its_place_on_the_host(monkeypatch, visible, expected):
    for name, function in {"is_available": lambda: True, "device_count": lambda: visible, "set_device": id}.items():
        monkeypatch.setattr(torch.cuda, name, function)
    assert [tuning.pick_device("auto", rank).index for rank in range(4)] == expected


@pytest.mark.parametrize("task", ["link", "node"])
def test_a_grown_graph_is_not_scored_on_what_the_model_trained_on(alone, tmp_path, task):
    grown = community_graph()
    old = dataclasses.replace(grown, edges=grown.edges[100:], labels=np.where(np.arange(300) < 250, grown.labels, -1))
    hpc_gnn.train(task, stored(alone, tmp_path, old), tmp_path / "run", max_steps=1, quiet=True, **SMALL_MODEL)
    run = Run(tmp_path / "run")
    files = prepare.Preparation(task, Source(stored(alone, tmp_path, grown)), run.describe({})[1], run).for_inference(
        1, held_out=True, scored=True
    )
    before, after = Split.read(run.split).roles, Split.read(files.split).roles
    assert (after[-len(before) :][before == TRAIN] == TRAIN).all() and {VALID, TEST} < set(after.tolist())
