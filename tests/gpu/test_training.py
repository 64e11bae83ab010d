import dataclasses

import numpy as np
import pytest
import torch
from support import CPU, community_graph, edge_items, load_part, open_task, stored, toy_molecules
from torch.testing import assert_close

import hpc_gnn
from hpc_gnn.comm import gradients
from hpc_gnn.inference import embed
from hpc_gnn.kernels import tuning
from hpc_gnn.kernels.rows import SparseRows
from hpc_gnn.sampling.device_draw import DeviceDraw
from hpc_gnn.sampling.draw import HostDraw
from hpc_gnn.sampling.hops import Hops, to_owners
from hpc_gnn.sampling.sampler import Sampler
from hpc_gnn.training import doctor
from hpc_gnn.training.stepper import Stepper


def small_graph(sparse_features=False):
    graph = community_graph(60, 200, 6, sparse_features)
    return dataclasses.replace(graph, edge_features=np.random.default_rng(0).random((200, 2), np.float32))


@pytest.mark.parametrize("room", [1e9, 2500, 0], ids=["all fits", "some fits", "nothing fits"])
@pytest.mark.parametrize(("view", "sparse_features"), [("sparsified", True), ("everything", False), ("owners", False)])
def test_the_device_draws_the_same_samples(world, folder, device, view, sparse_features, room):
    part = load_part(world, folder, small_graph(sparse_features), view, row_cache=0.2)
    (batch, triples), found = edge_items(part, 12 * world.size, 1), []
    for draw in HostDraw(part, CPU), DeviceDraw(part, device, room):
        hops = Hops(draw, to_owners(draw, world) if view == "owners" else None)
        with world.ledger.tally() as moved:
            (sample,) = Sampler(hops, [hops] * 3, (2, 5, -1), 3, 0, draw.inputs).samples(triples, 1, batch.hidden)
        inputs = sample.inputs if isinstance(sample.inputs, torch.Tensor) else sample.inputs.to_dense()
        assert not isinstance(sample.inputs, SparseRows) or sample.inputs.entries == inputs.count_nonzero()
        blocks = [(b.adjacency.indptr, b.adjacency.indices, b.ids, b.degrees) for b in sample.blocks]
        found.append((blocks, inputs, sample.picks.labels, moved["features"]))
    assert_close(*found, atol=0, rtol=0, check_device=False)


def two_steps(world, graph, task, **given):
    work, options = open_task(world, graph, task, lr=1e-7, hidden=8, **given)
    stepper = Stepper(world, work, options)
    losses = [stepper.step().loss for _ in range(2)]
    stepper.settle()
    return torch.tensor(losses), stepper.flat.gradient.cpu(), work.embeddings().cpu()


@pytest.mark.parametrize(
    ("task", "given", "tolerance"),
    [
        ("link", {"batch_size": 8}, 1e-4),
        ("link", {"batch_size": 8, "method": "exact", "model": "gatv2", "edge_budget": 400}, 1e-4),
        ("link", {"batch_size": 8, "model": "mpnn", "precision": "bf16"}, 0.05),
        ("graph", {"batch_size": 3}, 1e-3),
        ("node", {"model": "gat", "norm": "batch"}, 1e-4),
        ("node", {"model": "gcn"}, 1e-4),
        ("node", {"model": "gcn", "precision": "fp16", "ghosts": "stale"}, 0.01),
        ("node", {"model": "sage-max", "batch_size": 8, "cuda_aware_mpi": True}, 1e-4),
        ("node", {"model": "sage-lstm", "batch_size": 8, "checkpoint_layers": True}, 1e-3),
    ],
    ids=lambda value: "-".join(map(str, value.values())) if isinstance(value, dict) else "",
)
def test_steps_equal_the_cpus(world, folder, device, gpu_path, monkeypatch, task, given, tolerance):
    monkeypatch.setattr(gradients, "BUCKET_BYTES", 200)
    # Any MPI library takes CPU tensors, but few take a GPU's.
    monkeypatch.setattr(tuning.state, "cuda_aware_mpi", given.get("cuda_aware_mpi", False) and device.type == "cpu")
    graph = toy_molecules() if task == "graph" else stored(world, folder, small_graph(sparse_features=task == "link"))
    expected = two_steps(world, graph, task, **given)
    with gpu_path():
        found = two_steps(world, graph, task, device=device.type, **given)
    for ours, theirs in zip(found, expected):
        assert (ours - theirs).norm() <= 5 * tolerance * theirs.norm()


@pytest.mark.parametrize("sparse_features", [False, True])
def test_inference_reads_features_that_do_not_fit_in_chunks(
    world, folder, device, gpu_path, monkeypatch, sparse_features
):
    graph = stored(world, folder, small_graph(sparse_features))
    task, _ = open_task(world, graph, "node")
    task.model.eval()
    expected = task.embeddings()
    monkeypatch.setattr(embed, "CHUNK_BYTES", 3500)
    with gpu_path():
        task, _ = open_task(world, graph, "node", device=device.type, device_cache_mb=0.0001)
        task.model.eval()
        assert_close(task.embeddings().cpu(), expected, atol=1e-5, rtol=1e-4)
    assert task.embedder._streams and len(task.embedder.runs) > 1


def test_the_doctors_step_agrees_with_the_cpus(device, gpu_path):
    with gpu_path():
        assert doctor.step_error(device) < 1e-3


def test_a_whole_job(world, folder, device, gpu_path):
    graph, options = stored(world, folder, small_graph()), {"device": device.type}
    world.on_root(lambda: (folder / "pairs.csv").write_text("0,1\n5,9\n"))
    with gpu_path():
        result = hpc_gnn.train("link", graph, folder / "run", hidden=8, layers=1, max_steps=2, quiet=True, **options)
        hpc_gnn.predict(folder / "run", folder / "gpu.csv", pairs=folder / "pairs.csv", **options)
    hpc_gnn.predict(folder / "run", folder / "cpu.csv", pairs=folder / "pairs.csv", device="cpu")
    assert result["device"] == device.type and result["steps"] == 2
    assert_close(
        *(np.loadtxt(folder / name, delimiter=",", skiprows=1) for name in ("gpu.csv", "cpu.csv")), atol=1e-4, rtol=0
    )


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize(("task", "model"), [("link", "sage"), ("node", "gat")])
def test_the_forward_and_backward_pass_never_wait_for_the_device(alone, tmp_path, device, task, model):
    work, _ = open_task(alone, stored(alone, tmp_path, small_graph(True)), task, model=model, device="cuda")
    batch = work.batches().batch(0)
    work.loss(batch, 0).backward()  # compiles the kernels
    torch.cuda.set_sync_debug_mode("error")
    try:
        (loss := work.loss(batch, 0)).backward()
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert loss.isfinite()
