"""The ways of keeping one model, against Allreduce and against sums worked out by hand."""

import numpy as np
import pytest
import torch
from hypothesis import given, strategies
from support import community_graph, open_task, seeds, toy_molecules
from torch.testing import assert_close

from hpc_gnn.comm.compress import Codec, CompressedSum
from hpc_gnn.training.stepper import Stepper

LOSSY = ["half", "8-bit", "top-k"]


def trained(world, task, steps=4, **given):
    work, options = open_task(world, toy_molecules() if task == "graph" else community_graph(), task, **given)
    stepper = Stepper(world, work, options)
    reports = [stepper.step() for _ in range(steps)] + [stepper.catch_up(agree=True)]
    stepper.settle()
    assert len(set(world.gather_all(stepper.flat.weights.numpy().tobytes()))) == 1
    moved = sum(world.gather_all(sum(report.costs["gradients"] for report in reports)))
    return stepper.flat.weights, sum(report.loss * report.items for report in reports), moved


@pytest.mark.core
@pytest.mark.parametrize("task", ["link", "node", "graph"])
def test_a_server_in_step_gives_allreduces_weights_and_bytes(world, task):
    # Without batch statistics, whose biases have no gradient but rounding, which Adam would blow up.
    summed, served = (trained(world, task, sync=sync, lr=1e-3, norm="none") for sync in ("allreduce", "server"))
    assert_close(served[0], summed[0], atol=2e-5, rtol=0)
    assert served[1:] == pytest.approx(summed[1:], rel=0.1)


def test_a_stale_worker_computes_with_old_weights(world):
    work, options = open_task(world, community_graph(), "node", sync="server", staleness=2)
    stepper = Stepper(world, work, options)
    first, changed = stepper.flat.weights.clone(), []
    for _ in range(4):
        stepper.step()
        changed.append(not torch.equal(stepper.flat.weights, first))
    stepper.catch_up()
    stepper.settle()
    assert changed == [False, False, True, True]


@pytest.mark.core
def test_the_average_weighs_each_rank_by_its_items(world):
    work, options = open_task(world, community_graph(), "node", sync="average", sync_every=5, ghosts="none")
    stepper = Stepper(world, work, options)
    for _ in range(3):
        stepper.step()
    items, weights = zip(*world.gather_all((work.batches().batch(0).own, stepper.flat.weights.numpy().copy())))
    stepper.catch_up(agree=True)
    stepper.settle()
    assert stepper.flat.weights.numpy() == pytest.approx(np.average(weights, axis=0, weights=items), abs=1e-6)
    assert world.size == 1 or not np.allclose(weights[0], weights[1])


@pytest.mark.parametrize(("sync", "kind"), [("allreduce", "8-bit"), ("server", "top-k"), ("average", "half")])
def test_compression_saves_bytes_and_keeps_the_ranks_equal(world, sync, kind):
    plain, small = (trained(world, "link", sync=sync, compress=own) for own in ("none", kind))
    assert small[2] == pytest.approx({"half": 0.5, "8-bit": 0.255, "top-k": 0.1}[kind] * plain[2], rel=0.03)
    assert small[1] == pytest.approx(plain[1], rel=0.2) and (plain[2] > 0) == (world.size > 1)


@given(seeds, strategies.integers(0, 700), strategies.sampled_from(["none", *LOSSY]))
def test_a_message_and_its_error_add_up(seed, length, kind):
    rng, codec = np.random.default_rng(seed), Codec(kind, 0.1)
    values = torch.from_numpy((rng.standard_normal(length) * 10.0 ** rng.integers(-9, 9)).astype(np.float32))
    error, message, arrived = values.clone(), torch.zeros(codec.words(length)), torch.zeros(length)
    codec.take(error, message)
    codec.add(message, arrived)
    assert_close(arrived + error, values, rtol=1e-5, atol=0)
    assert error.norm() <= {"none": 0, "half": 0.004, "8-bit": 0.02, "top-k": 0.95}[kind] * values.norm()


@pytest.mark.core
@pytest.mark.parametrize("kind", LOSSY)
def test_error_feedback_makes_repeated_sums_converge(world, kind):
    own = torch.from_numpy(np.random.default_rng(world.rank).standard_normal(1001, np.float32))
    compressed = CompressedSum(world, 1001, Codec(kind, 0.4))
    mean, exact = sum(compressed(own.clone()) for _ in range(40)) / 40, sum(world.gather_all(own))
    assert (mean - exact).norm() < (0.06 if kind == "top-k" else 1e-3) * exact.norm()
