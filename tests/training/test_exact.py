"""Exact message passing gives one rank's outputs and gradients on any number."""

import dataclasses
from pathlib import Path

import numpy as np
import pytest
import torch
from support import community_graph, open_task, stored
from torch.testing import assert_close

from hpc_gnn.config import MODELS
from hpc_gnn.inference import embed
from hpc_gnn.inference.collect import in_original_order
from hpc_gnn.models.norm import BatchNorm
from hpc_gnn.training.stepper import Stepper

NO_DROPOUT = {"dropout": 0, "input_dropout": 0, "attention_dropout": 0}
TOTAL_BATCH = 48  # a multiple of every number of ranks tried


def graph_file(world, folder, **settings):
    graph = community_graph(**settings)
    edge_features = np.random.default_rng(0).standard_normal((len(graph.edges), 3), np.float32)
    return stored(world, folder, dataclasses.replace(graph, edge_features=edge_features))


def all_embeddings(task):
    rows = [rows for _, rows in in_original_order(task.items, task.embedder.embed())]
    return task.job.part.world.from_root(np.concatenate(rows))


def outcome(world, graph, task, sampled, steps=1, **given):
    """The embeddings, then the last step's loss and gradient, and the buffers. The weights all but stay."""
    work, options = open_task(world, graph, task, lr=1e-30, batch_size=sampled * TOTAL_BATCH // world.size, **given)
    work.model.eval()
    embeddings, stepper = all_embeddings(work), Stepper(world, work, options)
    loss = [stepper.step().loss for _ in range(steps)][-1]
    stepper.settle()
    return embeddings, loss, stepper.flat.gradient, list(work.model.buffers())


def assert_same(world, alone, graph, *arguments, **given):
    found = outcome(world, graph, *arguments, **given)
    assert found[2].abs().max() > 1e-3
    with world.together():
        if world.rank == 0:
            assert_close(found, outcome(alone, graph, *arguments, **given), atol=2e-5, rtol=1e-4)


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize(("task", "sampled"), [("node", False), ("link", True)])
def test_every_layer(world, alone, folder, model, task, sampled):
    graph = graph_file(world, folder, sparse_features=sampled)
    fanout = (3, 2) if sampled else (-1, -1)
    assert_same(world, alone, graph, task, sampled, method="exact", model=model, fanout=fanout, **NO_DROPOUT)


@pytest.mark.core
@pytest.mark.parametrize("partitioner", ["metis", "louvain", "random"])
@pytest.mark.parametrize(("model", "sampled"), [("gcn", True), ("gat", False)])
def test_every_partitioner(world, alone, folder, partitioner, model, sampled):
    assert_same(
        world, alone, graph_file(world, folder), "node", sampled, partitioner=partitioner, model=model, **NO_DROPOUT
    )


@pytest.mark.parametrize(("model", "norm", "sampled"), [("gat", "batch", True), ("sage", "layer", False)])
def test_dropout_residuals_and_normalisation(world, alone, folder, model, norm, sampled):
    graph = graph_file(world, folder, sparse_features=sampled)
    assert_same(world, alone, graph, "node", sampled, 2, model=model, norm=norm, residual=True, layers=3)


@pytest.mark.parametrize("ghosts", ["exact", "stale"])
def test_checkpointed_layers_change_nothing(world, folder, ghosts):
    graph, given = graph_file(world, folder), {"norm": "batch", "residual": True, "layers": 3, "ghosts": ghosts}
    plain, checkpointed = (
        outcome(world, graph, "node", False, 2, checkpoint_layers=on, **given) for on in (False, True)
    )
    assert_close(checkpointed, plain, atol=1e-6, rtol=1e-5)


@pytest.mark.parametrize("sampled", [False, True])
def test_stale_ghosts_of_unchanged_weights_give_the_exact_loss(world, folder, sampled):
    """After as many refreshes as layers. Sampled blocks take all neighbours, as the refresh does."""
    graph, given = graph_file(world, folder), NO_DROPOUT | {"fanout": (-1, -1), "refresh_every": 2}
    exact, stale = (
        outcome(world, graph, "node", sampled, 5, ghosts=ghosts, **given)[1] for ghosts in ("exact", "stale")
    )
    assert stale == pytest.approx(exact, rel=1e-5)


def test_stale_ghosts_are_sent_every_few_steps_and_none_never(world, folder):
    graph, sent = graph_file(world, folder), {}
    for ghosts in "exact", "stale", "none":
        task, options = open_task(world, graph, "node", ghosts=ghosts, refresh_every=3)
        stepper = Stepper(world, task, options)
        sent[ghosts] = np.sum(
            world.gather_all([stepper.step().costs["activations"] for _ in range(4)]), axis=0
        ).tolist()
    # The 12 inputs are narrower than the 16 hidden values, and the 3 logits narrower still. Only those go back.
    rows, ghosts = sent["exact"][0] // (4 * (12 + 3 + 3)), sent["stale"][0] // (4 * (12 + 3))
    assert sent == {"exact": [72 * rows] * 4, "stale": [60 * ghosts, 0, 0, 60 * ghosts], "none": [0] * 4}
    assert 0 < rows < ghosts or world.size == 1  # fresh ghosts may be partial sums


@pytest.mark.parametrize("model", MODELS)
def test_inference_in_small_chunks_on_a_dense_graph(world, folder, model, monkeypatch):
    """Some of the models also spill."""
    graph = graph_file(world, folder, nodes=120, edges=1500, sparse_features=model in ("gcn", "sage-max"))
    spill = str(folder / "spill") * (model in ("gcn", "gat", "sage", "sage-max"))
    task, _ = open_task(world, graph, "node", model=model, layers=3, residual=True, spill_dir=spill)
    task.model.eval()
    expected = all_embeddings(task)
    monkeypatch.setattr(embed, "CHUNK_BYTES", 64 * 110)
    monkeypatch.setattr(embed, "_PROJECTED_ROWS", 7)
    del task.embedder
    assert len(task.embedder.runs) > 2
    assert_close(all_embeddings(task), expected, atol=1e-4, rtol=1e-4)


@pytest.mark.core
def test_spilled_embeddings_give_the_same_scores_and_leave_no_file(world, folder):
    graph, spill = graph_file(world, folder), folder / "spill"
    plain, spilled = (open_task(world, graph, spill_dir=place)[0] for place in ("", str(spill)))
    assert spilled.evaluate("test") == plain.evaluate("test")
    world.barrier()
    assert str(spill) in Path("/proc/self/maps").read_text() and not any(spill.iterdir())


def test_batch_norm_is_torchs():
    ours, theirs, x = BatchNorm(5, lambda sums: sums), torch.nn.BatchNorm1d(5), torch.randn(40, 5, requires_grad=True)
    grad, outs = torch.randn(40, 5), (ours(3 * x + 9, key=0), theirs(3 * x + 9))
    assert_close(*((out, torch.autograd.grad(out, x, grad)) for out in outs))
    assert_close(ours.eval()(x, key=0), theirs.eval()(x))


@pytest.mark.parametrize(("task", "method"), [("link", "splpg"), ("link", "exact"), ("node", "exact")])
def test_an_edge_budget_bounds_each_piece_and_keeps_the_gradient(world, folder, task, method):
    graph, given = graph_file(world, folder), {"method": method, "fanout": (3, 3), "shared_negatives": 0}
    given["ends"] = "local"
    whole = outcome(world, graph, task, True, **given)
    assert_close(outcome(world, graph, task, True, edge_budget=70, **given), whole, atol=1e-5, rtol=1e-5)
    work, _ = open_task(world, graph, task, batch_size=48, edge_budget=70, **given)
    samples = work.batches().batch(0).samples
    edges = [sum(len(block.adjacency.indices) for block in sample.blocks) for sample in samples]
    assert len(edges) > 1 and (max(edges) <= 70 or (method == "exact" and world.size > 1))
