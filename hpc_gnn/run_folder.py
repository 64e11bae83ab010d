"""How a run's folder is known from outside, and the names of its files."""

import json
from pathlib import Path

from hpc_gnn.hdf5 import kind_of

MARKER, FORMAT, LOCK = "run.json", "hpc-gnn run", ".lock"
# A run's files beside its marker. They are removed in this order, so that what a kill leaves is never taken for more
# than it is.
FILES = (
    "result.json",
    "checkpoint.h5",
    "model.h5",
    "config.toml",
    "metrics.jsonl",
    "validations.jsonl",
    "resumes.jsonl",
    "split.h5",
    "graph.h5",
)


def is_run(folder: Path) -> bool:
    """Other programs write a run.json too. Where ours is damaged, the split beside it shows whose it was."""
    try:
        marker = json.loads((folder / MARKER).read_bytes())
    except OSError:
        return False
    except ValueError:
        return kind_of(folder / "split.h5") == "split"
    return isinstance(marker, dict) and marker.get("format") == FORMAT
