import csv
import json

import numpy as np
import pytest
import torch
from support import SMALL_MODEL, open_task, toy_graphs, toy_molecules
from torch.testing import assert_close

import hpc_gnn
from hpc_gnn import UserError
from hpc_gnn.comm.packs import SharedGraphs
from hpc_gnn.config import MODELS
from hpc_gnn.graph.split import TEST, TRAIN, VALID, Split
from hpc_gnn.inference.collect import in_original_order
from hpc_gnn.pyg import torch_geometric
from hpc_gnn.sampling.graphs import Dealer
from hpc_gnn.training.stepper import Stepper

pyg = torch_geometric.nn
Batch = torch_geometric.data.Batch


def train(graphs, out, **options):
    return hpc_gnn.train("graph", graphs, out, quiet=True, **SMALL_MODEL | options)


@pytest.mark.parametrize("readout", ["sum", "mean", "max"])
def test_embeddings_are_pygs(world, readout):
    task, _ = open_task(world, toy_molecules(), "graph", model="gcn", norm="none", readout=readout)
    task.model.eval()
    found = world.from_root(np.concatenate([rows for _, rows in in_original_order(task.items, task.embeddings())]))
    batch = Batch.from_data_list(toy_graphs())
    x = batch.x
    for layer in task.encoder.stack:
        weights = {"lin.weight": layer.weight.T, "bias": layer.bias}
        x = torch.func.functional_call(pyg.GCNConv(*layer.weight.shape), weights, (x, batch.edge_index)).relu()
    pool = {"sum": pyg.global_add_pool, "mean": pyg.global_mean_pool, "max": pyg.global_max_pool}[readout]
    assert found == pytest.approx(pool(x, batch.batch).detach().numpy(), abs=1e-5)


@pytest.mark.parametrize(
    "model", [pytest.param(m, marks=[pytest.mark.core] * (m == "gin")) for m in MODELS if m != "pinsage"]
)
def test_many_ranks_take_one_ranks_step(world, alone, model):
    def gradient(world):
        work, options = open_task(world, toy_molecules(), "graph", model=model, dropout=0.2)
        stepper = Stepper(world, work, options)
        loss = stepper.step().loss
        stepper.settle()
        return loss, stepper.flat.gradient

    assert_close(gradient(world), gradient(alone), atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize("every", [1, 3])
def test_each_epoch_deals_every_graph_once_and_moves_them_only_at_a_deal(world, folder, every):
    world.on_root(lambda: toy_molecules().write(folder / "g.h5"))
    graphs, training = SharedGraphs(world, folder / "g.h5", edge_features=False), np.arange(5, 80)
    dealer, held = Dealer(graphs, training, 16, 0, every, world.rank, world.size), []
    for epoch in range(4):
        with world.ledger.tally() as moved:
            packs, totals = zip(*(dealer.batch(5 * epoch + turn) for turn in range(5)))
        held.append(np.concatenate([pack.graphs for pack in packs]))
        assert sorted(np.concatenate(world.gather_all(held[-1]))) == training.tolist()
        assert np.array_equal(np.sum(world.gather_all([len(pack.graphs) for pack in packs]), axis=0), totals)
        assert (moved["features"] > 0) == (epoch % every == 0 and world.size > 1)
    assert not np.array_equal(held[0], held[1]) and (every == 1 or set(held[0]) == set(held[2]))


def test_firstmm_is_balanced_on_four_ranks(alone, needs_data, tmp_path):
    needs_data("FIRSTMM_DB/raw")
    task, _ = open_task(alone, "FIRSTMM_DB", "graph")
    graphs, training = (
        SharedGraphs(alone, task.job.files.graph, edge_features=False),
        np.flatnonzero(Split.read(task.job.files.split).roles == TRAIN),
    )
    dealers = [Dealer(graphs, training, task.total_batch, 0, 1, rank, 4) for rank in range(4)]
    for epoch in range(10):
        steps = range(epoch * dealers[0].epochs.steps, (epoch + 1) * dealers[0].epochs.steps)
        work = [sum(dealer.work[dealer.batch(step)[0].graphs].sum() for step in steps) for dealer in dealers]
        assert max(work) <= 1.15 * np.mean(work)


def test_folds_are_stratified_and_new_graphs_are_classified(world, folder):
    result = train(toy_molecules(), folder / "run", folds=3, epochs=8, lr=0.02, readout="max", readout_dropout=0)
    roles = np.array([Split.read(folder / f"run/fold-{fold}/split.h5").roles for fold in (1, 2, 3)])
    assert ((roles == TEST).sum(axis=0) == 1).all() and ((roles == VALID).sum(axis=1) == 8).all()
    assert all(abs(toy_molecules().labels[own == TEST].mean() - 0.25) < 0.03 for own in roles)
    assert result["test"]["auc"] > 0.9 and result["majority_accuracy"] == pytest.approx(0.75, abs=0.01)
    assert result == json.loads((folder / "run/result.json").read_text())
    assert hpc_gnn.evaluate(folder / "run")["test"] == pytest.approx(result["test"])
    new = toy_graphs(40, seed=1)
    labels = [graph.pop("y").item() for graph in new]
    assert hpc_gnn.predict(folder / "run", folder / "new.csv", graph=new) == 40
    with open(folder / "new.csv") as file:
        assert np.mean([int(row["label"]) == labels[int(row["graph"])] for row in csv.DictReader(file)]) > 0.85
    with pytest.raises(UserError, match="was not trained with --folds 4"):
        train(toy_molecules(), folder / "run", folds=4)


def test_a_model_is_not_scored_on_graphs_that_it_trained_on(tmp_path):
    train(toy_molecules(), tmp_path / "run", epochs=1)
    trained = [graph for graph, role in zip(toy_graphs(), Split.read(tmp_path / "run/split.h5").roles) if role == TRAIN]
    with pytest.raises(UserError, match="nothing to score"):
        hpc_gnn.evaluate(tmp_path / "run", graph=trained)


def test_overwriting_folds_leaves_no_old_one_to_be_averaged_in(tmp_path):
    first = train(toy_molecules(), tmp_path / "run", folds=2, epochs=1)
    with pytest.raises(UserError, match="neither a folder"):
        train(tmp_path / "absent", tmp_path / "run", folds=2, overwrite=True)
    assert train(toy_molecules(), tmp_path / "run", folds=2, epochs=1) == first
    with pytest.raises(UserError, match="became"):
        train(toy_molecules(), tmp_path / "run", folds=2, lr=1e18, overwrite=True)
    assert not list(tmp_path.glob("run/**/result.json"))
