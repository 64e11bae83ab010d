"""Graphs with weights, direction or no features, and users' own layers."""

import dataclasses
import runpy

import numpy as np
import pytest
import torch
from support import ROOT, SMALL_MODEL, community_graph, open_task, random_graph
from torch.testing import assert_close

import hpc_gnn
from hpc_gnn import UserError
from hpc_gnn.graph.edge_split import split_edges
from hpc_gnn.graph.graph import canonical_edges
from hpc_gnn.graph.split import TEST, TRAIN, VALID
from hpc_gnn.inference.collect import in_original_order
from hpc_gnn.pyg import torch_geometric
from hpc_gnn.training.run import Run
from hpc_gnn.training.stepper import Stepper

pyg = torch_geometric.nn


def weighted(directed):
    graph = community_graph()
    edges = canonical_edges(*np.concatenate([graph.edges, graph.edges[::3, ::-1]]).T, directed)
    weights = np.random.default_rng(0).random(len(edges), np.float32) * 1000
    return dataclasses.replace(graph, edges=edges, directed=directed, weights=weights)


@pytest.mark.parametrize("directed", [False, True])
def test_weights_and_direction_give_weighted_means(world, directed):
    graph = weighted(directed)
    task, _ = open_task(world, graph, "node", model="sage", layers=1)
    task.model.eval()
    found = world.from_root(np.concatenate([rows for _, rows in in_original_order(task.items, task.logits())]))
    matrix, x, layer = torch.zeros(300, 300), torch.from_numpy(graph.features), task.encoder.stack[0]
    matrix[tuple(graph.edges.T)] = torch.from_numpy(graph.weights)
    sides = [(layer.outwards, matrix), (layer.inwards, matrix.T)] if directed else [(layer, matrix + matrix.T)]
    expected = sum(
        x @ own.own + torch.nn.functional.normalize(a, p=1) @ x @ own.neighbours + own.bias for own, a in sides
    )
    assert found == pytest.approx(expected.detach().numpy(), abs=1e-4)


CASES = {
    "weights": (weighted(False), {"model": "gcn"}),
    "direction": (weighted(True), {"model": "gat"}),
    "learned rows": (dataclasses.replace(weighted(True), features=None), {"edge_budget": 2000}),
    "a stock layer": (community_graph(), {"model": "custom", "layer": pyg.GraphConv}),
    "hard negatives": (community_graph(), {"model": "pinsage", "hard_negatives": 0.5}),
}


@pytest.mark.parametrize("case", CASES)
def test_many_ranks_take_one_ranks_steps(world, alone, case):
    def outcome(world):
        work, options = open_task(world, CASES[case][0], method="exact", lr=1e-30, embedding_lr=0.001, **CASES[case][1])
        stepper = Stepper(world, work, options)
        losses = [stepper.step().loss for _ in range(2)]
        stepper.settle()
        return losses, stepper.flat.gradient

    assert_close(outcome(world), outcome(alone), atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize("task", ["link", "node"])
def test_a_graph_without_features_needs_no_flag(world, folder, task):
    graph = dataclasses.replace(community_graph(800, 6000), features=None)
    result = hpc_gnn.train(task, graph, folder / "run", quiet=True, epochs=2 if task == "link" else 30, **SMALL_MODEL)
    assert result["test"]["auc" if task == "link" else "accuracy"] > 0.75
    assert hpc_gnn.evaluate(folder / "run")["test"] == pytest.approx(result["test"])


def test_learned_rows_leak_nothing_on_a_random_graph(world, folder):
    graph = dataclasses.replace(random_graph(1000, 8000), features=None)
    result = hpc_gnn.train("link", graph, folder / "run", quiet=True, epochs=3, **SMALL_MODEL)
    assert result["test"]["auc"] == pytest.approx(0.5, abs=0.045)


def test_a_split_by_time_holds_out_the_latest_and_caps_what_is_scored():
    graph = dataclasses.replace(community_graph(), times=np.random.default_rng(0).integers(50, size=1200).astype(float))
    split = split_edges(graph, "time", 0.1, 0.1, 3, 20, 0)
    train, valid, test = (graph.times[split.roles == role] for role in (TRAIN, VALID, TEST))
    assert train.max() < valid.min() <= valid.max() < test.min() and abs(len(test) - 120) < 20
    assert [len(pairs[role]) for role in ("valid", "test") for pairs in (split.positives, split.negatives)] == [
        20,
        60,
        100,
        300,
    ]


def test_a_run_with_its_own_layer_needs_that_layer(tmp_path):
    hpc_gnn.train("node", community_graph(), tmp_path / "run", layer=pyg.SAGEConv, epochs=1, quiet=True)
    assert hpc_gnn.load(tmp_path / "run", layer=pyg.SAGEConv).classes()["node"].tolist() == list(range(300))
    with pytest.raises(UserError, match="the same `layer=`"):
        hpc_gnn.evaluate(tmp_path / "run")
    with pytest.raises(UserError, match="cannot be called as layer"):
        hpc_gnn.train("node", community_graph(), tmp_path / "other", layer=pyg.GCNConv)


@pytest.mark.parametrize("example", ["own_layer", "pyg_layer"])
def test_the_examples_run(world, folder, monkeypatch, example):
    monkeypatch.chdir(folder)
    assert runpy.run_path(ROOT / "examples" / f"{example}.py")["result"]["test"]["accuracy"] > 0.7


@pytest.mark.parametrize(("path", "least"), [("files/facebook_combined.txt.gz", 0.97), ("ogbl_ddi", 0.85)])
def test_public_graphs_without_features(needs_data, tmp_path, path, least):
    assert hpc_gnn.train("link", needs_data(path), tmp_path / "run", max_steps=20, quiet=True)["test"]["auc"] > least


def test_a_dense_graph_without_features_picks_its_recipe_and_resumes_with_it(world, folder):
    edges, given = community_graph(200, 11_000).edges, {"quiet": True, "eval_negatives": 1, **SMALL_MODEL}
    for steps in 1, 2:
        assert hpc_gnn.train("link", edges, folder / "run", max_steps=steps, **given)["steps"] == steps
    hpc_gnn.train("link", edges, folder / "told", max_steps=1, recipe="default", **given)
    hpc_gnn.train("link", edges[::2], folder / "sparser", max_steps=1, **given)
    recipes = [Run(folder / name).options({}).recipe for name in ("run", "told", "sparser")]
    assert recipes == ["dense", "default", "default"]
