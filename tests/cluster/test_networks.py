"""Four hosts on bad networks. With `-s`, the tests print their times."""

import time
from pathlib import Path

import numpy as np
import pytest
import testbed
from support import SMALL_MODEL, assert_same_run, cli, community_graph, flags

from hpc_gnn.graph.store import write_graph

NETWORKS = {
    "clean": {}, "50 ms": {"delay": 50}, "5% loss": {"loss": 5}, "1 Mbit/s": {"rate": "1mbit"},
    "20% loss": {"loss": 20}, "50 kbit/s": {"rate": "50kbit"},
}  # fmt: skip
pytestmark = pytest.mark.skipif(bool(reason := testbed.missing("nft", "tc")), reason=reason)


def run(folder, network, *arguments):
    with testbed.hosts(folder, **NETWORKS[network]) as hosts:
        start = time.monotonic()
        done = cli(
            4, *arguments, "--cache-dir", folder / "cache", timeout=900, env=testbed.SHARED_CORES, **hosts.mpirun()
        )
        print(f"\n{arguments[0]}, {network}: {time.monotonic() - start:.0f} s")
    assert done.returncode == 0, done.stderr
    return done.stdout


def train(folder, network, out):
    options = ["--batch-size", 64, "--epochs", 1, *flags(SMALL_MODEL)]
    assert "4 ranks on 4 hosts" in run(folder, network, "train", "link", folder / "g.h5", "--out", out, *options)


def predict(folder, network, out, *options):
    run(folder, network, "predict", folder / "clean", "--embeddings", "--out", out, *options)
    return np.genfromtxt(out, delimiter=",", skip_header=1, dtype=str)


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    folder = tmp_path_factory.mktemp("networks")
    write_graph(community_graph(), folder / "g.h5")
    train(folder, "clean", folder / "clean")
    predict(folder, "clean", folder / "clean.csv")
    return folder


@pytest.mark.parametrize("network", ["50 ms", "5% loss", "1 Mbit/s"])
def test_training_is_unchanged(clean, tmp_path, network):
    train(clean, network, tmp_path / "run")
    assert_same_run(tmp_path / "run", clean / "clean")


@pytest.mark.parametrize("network", list(NETWORKS)[1:])
def test_inference_is_unchanged(clean, tmp_path, network):
    predict(clean, network, tmp_path / "x.csv")
    assert (tmp_path / "x.csv").read_bytes() == (clean / "clean.csv").read_bytes()


def test_rows_that_miss_a_deadline_are_marked(clean, tmp_path):
    found = predict(clean, "50 ms", tmp_path / "x.csv", "--ghost-deadline", 0.005)
    exact, marked = np.loadtxt(Path(clean, "clean.csv"), delimiter=",", skiprows=1), found[:, -1] == "true"
    changed = np.abs(found[:, :-1].astype(float) - exact).max(axis=1) > 1e-5
    assert changed.any() and not (changed & ~marked).any() and not marked.all()
