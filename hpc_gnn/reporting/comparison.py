"""Runs side by side. Those that differ only in their seed form one row."""

import dataclasses
import statistics
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from hpc_gnn.config import FIELDS, METHODS, RECIPES, shown
from hpc_gnn.errors import UserError
from hpc_gnn.training.run import Run

Row = dict[str, Any]


def compare(folders: Sequence[Path]) -> list[Row]:
    """A row's name gives the settings in which it differs from the first."""
    groups: dict[tuple[Any, ...], list[Row]] = {}
    for run in map(Run, folders):
        marker, result = run.marker(), run.result()
        if result is None:
            raise UserError(f"{run.folder} has no result.json: its training has not finished.")
        settings = {"graph": Path(marker["graph"]).name, "task": marker["task"], "ranks": result["ranks"]}
        settings |= _chosen(run, result) | {"key": marker.get("key")}
        groups.setdefault(tuple(settings.items()), []).append(result | {"curve": run.read_log("validations.jsonl")})
    settings_of = [dict(key) for key in groups]
    return [_row(_name(own, settings_of), results) for own, results in zip(settings_of, groups.values())]


def _chosen(run: Run, result: Row) -> dict[str, Any]:
    """The options that do not follow from the recipe and the method."""
    options, task = dataclasses.asdict(run.options({})), result["task"]
    method = METHODS[options["method"]]
    usual = {name: option.default for name, option in FIELDS.items()} | RECIPES[task][options["recipe"]]
    usual |= {"partitioner": method.partitioner, "sync": method.sync, "method": None, "recipe": None, "fanout": None}
    chosen = {name: value for name, value in options.items() if value != usual[name]}
    return {name: value for name, value in chosen.items() if name not in ("seed", "batch_size", "fold")} | {
        "total_batch": result["total_batch"]
    }


def _name(own: dict[str, Any], everyone: list[dict[str, Any]]) -> str:
    def varies(name: str) -> bool:
        return any(other.get(name) != own.get(name) for other in everyone)

    plain = [own[name] for name in ("graph", "task", "method", "recipe") if varies(name)]
    rest = [
        name
        for name, value in own.items()
        if name not in ("graph", "task", "method", "recipe", "key") and value != everyone[0].get(name)
    ]
    rest = [
        name
        for name in rest
        if name not in ("fanout", "total_batch")
        or not {"graph", "recipe", "model"} & {n for n in own if own[n] != everyone[0].get(n)}
    ]
    return ", ".join([*plain, *(f"{name.replace('_', ' ')} {shown(own[name])}" for name in rest)]) or own["method"]


def _row(name: str, results: list[Row]) -> Row:
    metric = results[0]["metric"]
    scores = [result["test"][metric] for result in results]

    def mean(group: str) -> dict[str, float]:
        return {key: statistics.mean(result[group][key] for result in results) for key in results[0][group]}

    return {
        "name": name, "runs": len(results), "metric": metric, "valid": mean("valid")[metric],
        "test": statistics.mean(scores), "spread": statistics.stdev(scores) if len(scores) > 1 else None,
        "seconds_per_epoch": statistics.median(result["seconds_per_epoch"] for result in results),
        "bytes_per_epoch": mean("bytes_per_epoch"), "phase_seconds_per_epoch": mean("phase_seconds_per_epoch"),
        "curves": [[(line["step"] / result["steps_per_epoch"], line[metric]) for line in result["curve"]] for result in results],
    }  # fmt: skip
