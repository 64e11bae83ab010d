"""The GPU path against the CPU's: on a GPU where there is one, else in Triton's interpreter."""

import os
import threading
from contextlib import contextmanager

import pytest
import torch

from hpc_gnn.kernels import tuning

_INTERPRETER = threading.Lock()
if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"


@pytest.fixture
def device():
    from hpc_gnn.comm.runtime import MPI

    return tuning.pick_device("auto", MPI.COMM_WORLD.rank)


@pytest.fixture
def gpu_path(device):
    """A context in which tensors on `device` take the GPU's route."""

    @contextmanager
    def context():
        tuning.state.interpreted = device.type == "cpu"
        try:
            yield
        finally:
            tuning.state.interpreted = False

    return context


@pytest.fixture(autouse=True)
def _short_pieces(monkeypatch):
    """Small graphs then have hubs."""
    monkeypatch.setattr("hpc_gnn.kernels.gpu.reduce.PIECE", 8)


@pytest.fixture(autouse=True)
def _one_interpreter_at_a_time(monkeypatch):
    """It patches Triton's language while it runs, so the prefetching thread must take turns with the main one."""
    from triton.runtime.interpreter import GridExecutor

    def call(*arguments, run=GridExecutor.__call__, **named):
        with _INTERPRETER:
            return run(*arguments, **named)

    monkeypatch.setattr(GridExecutor, "__call__", call)
