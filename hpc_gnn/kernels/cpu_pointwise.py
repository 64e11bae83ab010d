"""Activations and dropout on the CPU, in place."""

import numpy as np
from numba import prange

from hpc_gnn.jit import Floats, kernel


@kernel(parallel=True)
def relu_gradient(activations: Floats, grad: Floats, scale: float) -> None:
    """Overwrite the outputs of a ReLU with the gradient of its inputs."""
    for i in prange(len(grad)):
        activations[i] = grad[i] * scale if activations[i] > 0 else np.float32(0)
