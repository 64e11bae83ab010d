"""Starting MPI."""

import os
import re
import warnings
from contextlib import suppress
from pathlib import Path

from hpc_gnn.errors import UserError

# MPICH's waiting ranks spin, which starves the working ones where there are more ranks than cores.
if int(os.environ.get("MPI_LOCALNRANKS", "1")) > len(os.sched_getaffinity(0)):
    os.environ.setdefault("MPIR_CVAR_ENABLE_HEAVY_YIELD", "1")

try:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "suspicious MPI execution")  # `World` refuses it, and names the fix
        from mpi4py import MPI
except ImportError, RuntimeError:
    raise UserError("no MPI library was found. Load your site's MPI module, or run: pip install mpich") from None

__all__ = ["MPI"]


def unlink_library_segments() -> None:
    """Once all ranks have started. MPICH names its shared memory after the job's id, and a killed job leaves it behind.

    A requeued job has the same id, would find that memory, and would hang or fail in MPI_Init.
    """
    with suppress(OSError):
        for name in set(re.findall(r"/dev/shm/mpich_(?:shm|vci)_\w+$", Path("/proc/self/maps").read_text(), re.M)):
            Path(name).unlink()
