"""Tests that take the `world` fixture run on one rank here, and on many when test_ranks.py starts them again."""

import os
import sys
from pathlib import Path

import pytest
import torch
from hypothesis import settings
from support import ROOT

from hpc_gnn.comm.runtime import MPI
from hpc_gnn.comm.world import World
from hpc_gnn.kernels import tuning

settings.register_profile("quick", max_examples=40, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")
os.environ.setdefault("HPC_GNN_DATA", str(ROOT / "data"))


def pytest_configure(config):
    config.addinivalue_line("markers", "ranks: runs on any number of ranks")
    config.addinivalue_line(
        "markers", "core: also runs between hosts and under Open MPI, if test_ranks.py lists its file"
    )
    config.addinivalue_line("markers", "quick: the cluster tests that CI runs")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "world" in item.fixturenames:
            item.add_marker("ranks")


def pytest_runtest_logreport(report):
    if report.failed and MPI.COMM_WORLD.size > 1:  # the other ranks would wait for this one
        print(f"\nrank {MPI.COMM_WORLD.rank}: {report.nodeid}\n{report.longreprtext}", file=sys.__stderr__, flush=True)
        MPI.COMM_WORLD.Abort(1)


@pytest.fixture
def world():
    with World() as world, tuning.using_threads(world.core_share()):
        yield world


@pytest.fixture
def alone():
    """This rank as a world of one: the oracle for results on many."""
    with World(MPI.COMM_SELF) as alone:
        yield alone


@pytest.fixture
def folder(world, tmp_path):
    """One scratch folder for all ranks."""
    return world.from_root(tmp_path)


@pytest.fixture(autouse=True)
def _private_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("HPC_GNN_CACHE", str(tmp_path / "cache"))


@pytest.fixture
def needs_data():
    def check(relative):
        path = Path(os.environ["HPC_GNN_DATA"], relative)
        if not path.exists():
            pytest.skip(f"the public data {relative} is not under $HPC_GNN_DATA")
        return path

    return check


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)
