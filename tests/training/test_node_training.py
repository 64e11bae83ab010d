import csv
import dataclasses

import duckdb
import numpy as np
import pytest
import torch
from support import SMALL_MODEL, community_graph, edge_index, open_task, original_ids, stored

import hpc_gnn
from hpc_gnn import UserError
from hpc_gnn.comm.runtime import MPI
from hpc_gnn.graph.split import TRAIN, Split
from hpc_gnn.hdf5 import open_hdf5
from hpc_gnn.inference import collect
from hpc_gnn.pyg import torch_geometric
from hpc_gnn.sampling.nodes import ClusteredNodes, RandomNodes

GCNConv = torch_geometric.nn.GCNConv

NAMES = np.array(["EU", "007", 'a "b", c'])


def train(graph, out, **options):
    return hpc_gnn.train("node", graph, out, quiet=True, **SMALL_MODEL | {"lr": 0.05, "epochs": 12} | options)


def saved(world, path, array):
    world.on_root(lambda: np.save(path, array))
    return path


def table(path):
    with open(path, newline="") as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize(
    "options",
    [
        {"ghosts": "stale", "refresh_every": 2},
        {"ghosts": "none", "model": "gat"},
        {"batch_size": 16, "epochs": 2, "ghosts": "stale"},
        {"batch_size": 16, "epochs": 2, "batches": "clusters", "model": "sage"},
    ],
    ids=str,
)
def test_each_way_of_training_learns(world, folder, options):
    assert (
        train(stored(world, folder, community_graph(600, 3000, 48)), folder / "run", **options)["test"]["accuracy"]
        > 0.8
    )


def test_predictions_are_pygs_with_the_users_class_names(world, folder, monkeypatch):
    monkeypatch.setattr(collect, "CHUNK_BYTES", 1000)
    graph = community_graph()
    labels = saved(world, folder / "y.npy", np.where(np.arange(300) % 4, NAMES[graph.labels], ""))
    result = train(stored(world, folder, graph), folder / "run", labels=labels)
    assert hpc_gnn.predict(folder / "run", folder / "classes.csv") == 300
    hpc_gnn.predict(folder / "run", folder / "x.npy", embeddings=True)
    hpc_gnn.predict(folder / "run", folder / "x.parquet", embeddings=True)

    def layer(depth, x):
        with open_hdf5(folder / "run/model.h5", "model") as file:
            weight, bias = (
                torch.from_numpy(file[f"weights/encoder.layers.{depth}.{n}"][:]) for n in ("weight", "bias")
            )
        return torch.func.functional_call(
            GCNConv(*weight.shape), {"lin.weight": weight.T, "bias": bias}, (x, edge_index(graph))
        )

    hidden = layer(0, torch.from_numpy(graph.features)).relu()
    probabilities, classes = layer(1, hidden).softmax(1).max(1)
    rows = table(folder / "classes.csv")
    assert [row["node"] for row in rows] == [str(node) for node in range(300)]
    assert [row["label"] for row in rows] == np.sort(NAMES)[classes].tolist()
    assert [float(row["probability"]) for row in rows] == pytest.approx(probabilities.tolist(), abs=1e-5)
    assert np.load(folder / "x.npy") == pytest.approx(hidden.numpy(), abs=1e-5)
    assert np.array_equal(
        np.array(duckdb.read_parquet(str(folder / "x.parquet")).fetchall())[:, 1:], np.load(folder / "x.npy")
    )

    roles = Split.read(folder / "run/split.h5").roles
    assert np.array_equal(roles < 0, np.arange(300) % 4 == 0)
    assert result["test"]["accuracy"] == np.mean((np.sort(NAMES)[classes] == NAMES[graph.labels])[roles == 2])
    assert world.on_root(lambda: hpc_gnn.evaluate(folder / "run", comm=MPI.COMM_SELF))["test"] == result["test"]


def test_several_labels(world, folder):
    graph = community_graph(width=48)
    labels = np.stack([graph.labels == 0, graph.labels != 1, graph.labels != 0], axis=1).astype(float)
    labels[::5], labels[1::7, 0] = np.nan, -1
    result = train(
        stored(world, folder, graph), folder / "run", labels=saved(world, folder / "y.npy", labels), epochs=25
    )
    assert result["test"]["micro_f1"] > 0.85
    assert hpc_gnn.predict(folder / "run", folder / "out.csv") == 900
    predicted = np.array([float(row["probability"]) > 0.5 for row in table(folder / "out.csv")]).reshape(300, 3)
    assert np.mean((predicted == labels)[labels >= 0]) > 0.85


@pytest.mark.core
@pytest.mark.parametrize("batch_size", [0, 1])
def test_most_parts_have_no_labels(world, alone, folder, batch_size):
    graph, roles = community_graph(), np.full(300, "", "U8")
    roles[:4] = "Train", "train", "VAL", "test"
    given = {"node_split": saved(world, folder / "s.npy", roles), "epochs": 2}
    result = train(stored(world, folder, graph), folder / "run", batch_size=batch_size, **given)
    one = train(
        folder / "run/graph.h5",
        folder / f"{world.rank}",
        comm=MPI.COMM_SELF,
        batch_size=batch_size * world.size,
        **given,
    )
    assert (result["valid"], result["test"], result["steps"]) == (one["valid"], one["test"], one["steps"])


def test_another_graph_with_new_nodes(world, folder):
    graph = community_graph(600, 3000, 48)
    old = {name: getattr(graph, name)[:400] for name in ("features", "labels")}
    smaller = dataclasses.replace(graph, nodes=400, edges=graph.edges[(graph.edges < 400).all(axis=1)], **old)
    train(stored(world, folder, smaller), folder / "run")
    whole = stored(world, folder, graph)
    hpc_gnn.predict(folder / "run", folder / "out.csv", graph=whole)
    assert np.mean([int(row["label"]) for row in table(folder / "out.csv")[400:]] == graph.labels[400:]) > 0.85
    lacking = saved(world, folder / "y.npy", np.where(graph.labels == 0, -1, graph.labels))
    assert hpc_gnn.evaluate(folder / "run", graph=whole, labels=lacking)["test"]["accuracy"] > 0.85
    with pytest.raises(UserError, match="has 12 node features, but the model was trained on 48"):
        hpc_gnn.predict(folder / "run", folder / "out.csv", graph=stored(world, folder, community_graph()))


def test_batches_cover_the_training_nodes_and_clusters_share_neighbours(world, folder):
    graph = community_graph(1600, 6000)
    task, _ = open_task(world, stored(world, folder, graph), "node")
    part, roles = task.job.part, Split.read(task.job.files.split).roles
    own, ids, inside = (
        (part.low + np.flatnonzero(roles[part.original] == TRAIN)).astype(np.int32),
        original_ids(part),
        [],
    )
    for kind in RandomNodes, ClusteredNodes:
        nodes = kind(part, own, 40 * world.size, 0)
        batches = [ids[nodes.batch(step)] for step in range(nodes.epochs.steps, 2 * nodes.epochs.steps)]
        assert sorted(np.concatenate(batches)) == sorted(ids[own])
        inside.append(sum(world.gather_all(sum(np.isin(graph.edges, batch).all(axis=1).sum() for batch in batches))))
    assert inside[1] > 1.2 * inside[0]


@pytest.mark.parametrize(("model", "least"), [("gcn", 0.79), ("gat", 0.8)])
def test_cora_on_its_public_split(needs_data, tmp_path, model, least):
    needs_data("Cora/raw")
    assert hpc_gnn.train("node", "cora", tmp_path / "run", model=model, quiet=True)["test"]["accuracy"] > least
    assert np.bincount(Split.read(tmp_path / "run/split.h5").roles + 1).tolist() == [1068, 140, 500, 1000]


def test_counts_are_scaled_alike_in_training_and_on_another_graph(alone, tmp_path):
    graph = community_graph(sparse_features=True)
    train(stored(alone, tmp_path, graph), tmp_path / "run", epochs=1)
    longer = dataclasses.replace(graph, features=(graph.features * np.arange(1, 301)[:, None]).tocsr())
    hpc_gnn.predict(tmp_path / "run", tmp_path / "a.npy", embeddings=True)
    hpc_gnn.predict(tmp_path / "run", tmp_path / "b.npy", embeddings=True, graph=stored(alone, tmp_path, longer))
    assert np.load(tmp_path / "a.npy") == pytest.approx(np.load(tmp_path / "b.npy"), abs=1e-6)
    inputs = open_task(alone, tmp_path / "run/graph.h5", "node")[0].job.part.features.owned().to_dense()
    assert set(inputs.sum(1).round(decimals=4).tolist()) <= {0, 1}
