"""Whether a command starts a run, goes on with one or finds it finished. Rank 0 decides, holding the folder's lock."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from hpc_gnn import launcher
from hpc_gnn.config import FIELDS, Options, flag, shown
from hpc_gnn.errors import UserError
from hpc_gnn.run_folder import is_run
from hpc_gnn.training.run import Run

_LIMITS = {"epochs", "max_steps", "max_time", "patience"}
_WAY_OUT = "Choose another --out, or replace the run with --overwrite."


@dataclass(frozen=True)
class Plan:
    anew: bool
    total_batch: int  # 0 unless it is to be kept
    settings: dict[str, Any]  # all that may differ between the jobs of one run
    changes: dict[str, tuple[Any, Any]] = field(default_factory=dict)  # since the last job
    result: dict[str, Any] | None = None  # if there is nothing left to do


def plan(run: Run, task: str, options: Options, ranks: int, *, overwrite: bool) -> Plan:
    """Refuses options that would make it another model."""
    free = [name for name, option in FIELDS.items() if option.metadata["scope"] != "run"]
    settings = {"ranks": ranks} | {name: getattr(options, name) for name in free}
    if starts_anew(run, overwrite):
        return Plan(True, 0, settings)
    marker = run.marker()
    if marker["task"] != task:
        raise UserError(f"{run.folder} holds a {marker['task']} run, not a {task} run. {_WAY_OUT}")
    if differences := differing(run.options({}), options, [name for name in FIELDS if name not in free]):
        raise UserError(f"{run.folder} was trained with {differences}. {_WAY_OUT}")
    before: Mapping[str, Any] = settings | marker["settings"]
    changes = {name: (before[name], value) for name, value in settings.items() if before[name] != value}
    total_batch = 0 if "batch_size" in changes else marker["total_batch"]
    return Plan(False, total_batch, settings, changes, None if changes.keys() & _LIMITS else run.result())


def starts_anew(run: Run, overwrite: bool) -> bool:
    return not run.started or (overwrite and not is_own_requeued(run))


def differing(old: Options, new: Options, names: list[str]) -> str:
    pairs = [(name, getattr(old, name), getattr(new, name)) for name in names]
    return "; ".join(f"{flag(name)} {shown(was)}, not {shown(now)}" for name, was, now in pairs if was != now)


def is_own_requeued(run: Run) -> bool:
    """A job that overwrote the run when it first started must not do so again."""
    return launcher.was_requeued() and is_run(run.folder) and run.marker().get("slurm_job") == launcher.slurm_job()


def check_graph(run: Run, preparation: Any) -> None:
    if run.marker()["key"] != preparation.key and (difference := preparation.difference()):
        raise UserError(
            f"{run.folder} was trained on another graph ({difference}). To go on with that one, give {run.graph} as "
            f"GRAPH. Else choose another --out, with --init-from {run.folder} "
            "to start from its model; or replace the run with --overwrite."
        )
