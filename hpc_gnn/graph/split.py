"""The roles of nodes, graphs or edges: training, validation and test."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from hpc_gnn.errors import UserError
from hpc_gnn.hdf5 import create_hdf5, open_hdf5

TRAIN, VALID, TEST, UNUSED = 0, 1, 2, -1
HELD_OUT = {"valid": VALID, "test": TEST}


@dataclass(frozen=True)
class Split:
    """A role for each node, graph or edge. For edges, each held-out role has the pairs that are scored."""

    roles: np.ndarray
    negatives: dict[str, np.ndarray] = field(default_factory=dict)
    positives: dict[str, np.ndarray] = field(default_factory=dict)
    reverses_held_out: bool = False  # whether arcs were held out together with their reverses
    # Keys of what a run's ancestors by --init-from trained on, and it did not. They stay out of any later test.
    ancestors: np.ndarray = field(default_factory=lambda: np.empty(0, np.uint64))

    def write(self, path: Path) -> None:
        with create_hdf5(path, "split") as file:
            file["roles"], file["ancestors"] = self.roles, self.ancestors
            file.attrs["reverses_held_out"] = self.reverses_held_out
            file.create_group("negatives").update(self.negatives)
            file.create_group("positives").update(self.positives)

    @staticmethod
    def read(path: Path) -> Split:
        with open_hdf5(path, "split") as file:
            negatives, positives = (
                {name: pool[:] for name, pool in file[kind].items()} for kind in ("negatives", "positives")
            )
            ancestors = file["ancestors"][:] if "ancestors" in file else np.empty(0, np.uint64)
            return Split(file["roles"][:], negatives, positives, _reverses_held_out(file), ancestors)


def reverses_held_out(path: Path) -> bool:
    with open_hdf5(path, "split") as file:
        return _reverses_held_out(file)


def _reverses_held_out(file: Any) -> bool:
    return bool(file.attrs.get("reverses_held_out", False))


def inherit(roles: np.ndarray, inherited: np.ndarray | None, *, keep_held_out: bool) -> np.ndarray:
    """What an earlier model trained on is no test. A random split also keeps what that model held out."""
    if inherited is not None:
        kept = (inherited != UNUSED) if keep_held_out else (inherited == TRAIN)
        roles = np.where(kept & (roles != UNUSED), inherited, roles).astype(np.int8)
        for name, role in HELD_OUT.items():
            if role not in roles:
                raise UserError(
                    f"the model was trained on all of the graph's {name} set, so there is nothing to score."
                )
    return roles
