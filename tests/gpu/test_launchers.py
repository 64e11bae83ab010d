"""What needs processes of its own: several ranks, and Triton's compiler in place of its interpreter."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from support import mpirun

HERE = Path(__file__).parent


def test_on_two_ranks():
    done = mpirun(2, "-m", "pytest", HERE, "-m", "ranks", "-qx", "-p", "no:cacheprovider", timeout=400)
    assert done.returncode == 0 and done.stdout.count(" passed") == 2, done.stderr[-6000:] + done.stdout[-2000:]


@pytest.mark.skipif(torch.cuda.is_available(), reason="the other tests compile them for this GPU")
def test_every_kernel_compiles_for_ampere_and_hopper(tmp_path):
    settings = os.environ | {"PYTHONPATH": str(HERE.parent), "TRITON_CACHE_DIR": str(tmp_path), "TRITON_INTERPRET": "0"}
    command = [sys.executable, str(HERE / "compile_kernels.py")]
    jobs = [
        subprocess.Popen([*command, target], env=settings, stdout=subprocess.PIPE, text=True) for target in ("80", "90")
    ]
    launched = {"_reduce", "_score_edges", "_normalise", "_activate", "_activation_gradient", "_drop_entries"}
    for job in jobs:
        assert set(job.communicate(timeout=600)[0].split()) == launched | {"_scatter_sum", "_floyd"}
        assert job.returncode == 0
