"""Graph neural networks trained and run across MPI ranks."""

from hpc_gnn.api import evaluate, generate, info, predict, prepare, train
from hpc_gnn.errors import UserError

__version__ = "0.1.0"
__all__ = ["UserError", "evaluate", "generate", "info", "predict", "prepare", "train"]
