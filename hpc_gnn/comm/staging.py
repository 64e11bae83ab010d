"""The one place where data passes between a device and the host: through pinned memory, or not at all."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from hpc_gnn.kernels.tuning import on_cpu, state


def upload(values: np.ndarray | Tensor, device: torch.device) -> Tensor:
    """Copy to the device on the current stream, without waiting."""
    tensor = torch.as_tensor(values)
    if device.type == "cpu" or not tensor.is_cpu:
        return tensor
    return tensor.pin_memory().to(device, non_blocking=True)


class Staged:
    """A contiguous tensor as MPI can reach it. Unless MPI will only write, its values begin to travel at once."""

    def __init__(self, tensor: Tensor, *, write_only: bool = False) -> None:
        self._tensor = self._host = tensor.detach()
        self._event = None
        if not (on_cpu(tensor) or state.cuda_aware_mpi):
            self._host = torch.empty(tensor.shape, dtype=tensor.dtype, pin_memory=tensor.is_cuda)
            if write_only:
                return
            self._host.copy_(self._tensor, non_blocking=True)
        if tensor.is_cuda:  # MPI knows nothing of streams
            self._event = torch.cuda.Event()
            self._event.record(torch.cuda.current_stream(tensor.device))

    def buffer(self) -> Any:
        """Waits for the device's work on the tensor, and for no later work."""
        if self._event is not None:
            self._event.synchronize()
        plain = self._host.view(torch.int16) if self._host.itemsize == 2 else self._host  # MPI has no half types
        return plain if state.cuda_aware_mpi and not on_cpu(plain) else plain.numpy()

    def write_back(self) -> None:
        if self._host is not self._tensor:
            self._tensor.copy_(self._host, non_blocking=True)
