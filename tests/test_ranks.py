"""Runs the tests that take the `world` fixture again: all on two ranks, and the `core` ones in more ways."""

import pytest
from support import ROOT, mpirun, open_mpi, tcp_hosts

from hpc_gnn.comm.runtime import MPI

mpich_only = pytest.mark.skipif(MPI.get_vendor()[0] != "MPICH", reason="only MPICH can act as several hosts")


# Each rank imports the files that it is given, which for some takes longer than their tests.
CORE = ["comm/test_windows.py", *(f"training/test_{name}.py" for name in ("exact", "link_training", "resume"))]
MORE = [
    "inference/test_links.py",
    *(f"training/test_{name}.py" for name in ("node_training", "graph_training", "sync")),
]


def run_pytest(ranks, files, marks="ranks and core", **settings):
    done = mpirun(
        ranks,
        "-m",
        "pytest",
        *(ROOT / "tests" / name for name in files),
        "-m",
        marks,
        "-qx",
        "--tb=short",
        "-p",
        "no:cacheprovider",
        timeout=400,
        **settings,
    )
    assert done.returncode == 0, done.stderr[-6000:] + done.stdout[-2000:]
    assert done.stdout.count(" passed") == ranks


def test_on_two_ranks():
    run_pytest(2, [""], "ranks")


def test_on_eight_ranks():
    run_pytest(8, CORE)


@mpich_only
def test_on_two_hosts_over_tcp():
    run_pytest(3, CORE + MORE, env=tcp_hosts(2))


def test_on_open_mpi():
    run_pytest(3, CORE + MORE, **open_mpi())
