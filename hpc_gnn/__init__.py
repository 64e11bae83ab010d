"""Graph neural networks trained and run across MPI ranks."""

from hpc_gnn.api import (
    doctor,
    evaluate,
    forecast,
    generate,
    import_graph,
    info,
    load,
    load_graph,
    predict,
    prepare,
    report,
    train,
)
from hpc_gnn.errors import Interrupted, UserError

__version__ = "0.1.0"
__all__ = [
    "Interrupted",
    "UserError",
    "doctor",
    "evaluate",
    "forecast",
    "generate",
    "import_graph",
    "info",
    "load",
    "load_graph",
    "predict",
    "prepare",
    "report",
    "train",
]
