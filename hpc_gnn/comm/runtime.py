"""Starting MPI."""

import os
import warnings

from hpc_gnn.errors import UserError

# MPICH's waiting ranks spin, which starves the working ones where there are more ranks than cores.
if int(os.environ.get("MPI_LOCALNRANKS", "1")) > len(os.sched_getaffinity(0)):
    os.environ.setdefault("MPIR_CVAR_ENABLE_HEAVY_YIELD", "1")

try:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "suspicious MPI execution")  # `World` refuses it, and names the fix
        from mpi4py import MPI
except (ImportError, RuntimeError):
    raise UserError("no MPI library was found. Load your site's MPI module, or run: pip install mpich") from None

__all__ = ["MPI"]
