"""Runs every test that takes the `world` fixture again, on many ranks."""

import pytest
from support import ROOT, mpirun, open_mpi, tcp_hosts

from hpc_gnn.comm.runtime import MPI

mpich_only = pytest.mark.skipif(MPI.get_vendor()[0] != "MPICH", reason="only MPICH can act as several hosts")


def run_pytest(ranks, **settings):
    done = mpirun(
        ranks,
        "-m",
        "pytest",
        ROOT / "tests",
        "-m",
        "ranks",
        "-qx",
        "--tb=short",
        "-p",
        "no:cacheprovider",
        timeout=400,
        **settings,
    )
    assert done.returncode == 0, done.stderr[-6000:] + done.stdout[-2000:]
    assert done.stdout.count(" passed") == ranks


@pytest.mark.parametrize("ranks", [2, 8])
def test_on_one_host(ranks):
    run_pytest(ranks)


@mpich_only
def test_on_two_hosts_over_tcp():
    run_pytest(3, env=tcp_hosts(2))


def test_on_open_mpi():
    run_pytest(3, **open_mpi())
