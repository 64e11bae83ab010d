"""Runs side by side. Those that differ only in their seed form one row."""

import dataclasses
import statistics
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from hpc_gnn.config import resolve, shown
from hpc_gnn.errors import UserError
from hpc_gnn.training.run import Run

Row = dict[str, Any]
_NAMING = ("graph", "task", "method", "recipe")  # whose values speak for themselves


def compare(folders: Sequence[Path]) -> list[Row]:
    """A row's name gives the settings in which the rows differ, leaving out defaults."""
    groups: dict[tuple[Any, ...], list[Row]] = {}
    for run in map(Run, folders):
        marker, result = run.marker(), run.result()
        if result is None:
            raise UserError(f"{run.folder} has no result.json: its training has not finished.")
        settings = {"graph": Path(marker["graph"]).name, "task": marker["task"], "ranks": result["ranks"]}
        settings |= {name: marker.get(name) or None for name in ("key", "directed", "two_sided", "init_from")}
        settings |= _chosen(run) | {"total_batch": result["total_batch"]}
        groups.setdefault(tuple(settings.items()), []).append(result | {"curve": run.read_log("validations.jsonl")})
    settings_of = [dict(key) for key in groups]
    names = [_name(own, settings_of) for own in settings_of]
    names = [f"{name} ({number + 1})" if names.count(name) > 1 else name for number, name in enumerate(names)]
    return list(map(_row, names, groups.values()))


def _chosen(run: Run) -> dict[str, Any]:
    """The options, with None for those that follow from the recipe, the method and the model."""
    options, task = dataclasses.asdict(run.options({})), run.marker()["task"]
    usual = dataclasses.asdict(resolve(task, {name: options[name] for name in ("recipe", "method", "model")}))
    usual |= {"recipe": None, "method": None, "model": resolve(task, {"recipe": options["recipe"]}).model}
    ignored = ("seed", "batch_size", "fold")
    return {name: None if value == usual[name] else value for name, value in options.items() if name not in ignored}


def _name(own: dict[str, Any], everyone: list[dict[str, Any]]) -> str:
    varying = [name for name in own if name != "key" and any(other[name] != own[name] for other in everyone)]
    words = [own[name] for name in _NAMING if name in varying]
    for name in varying:
        follows = name == "total_batch" and {"graph", "recipe"} & set(varying)
        usual = name in ("ranks", "total_batch") and 2 * sum(other[name] == own[name] for other in everyone) > len(
            everyone
        )
        if name not in _NAMING and own[name] is not None and not (follows or usual):
            words.append(name.replace("_", " ") + ("" if own[name] is True else f" {shown(own[name])}"))
    return ", ".join(words) or own["method"]


def _row(name: str, results: list[Row]) -> Row:
    metric = results[0]["metric"]
    scores = [result["test"][metric] for result in results]

    def mean(group: str) -> dict[str, float]:
        return {key: statistics.mean(result[group][key] for result in results) for key in results[0][group]}

    return {
        "name": name,
        "runs": len(results),
        "metric": metric,
        "valid": mean("valid")[metric],
        "test": statistics.mean(scores),
        "spread": statistics.stdev(scores) if len(scores) > 1 else None,
        "seconds_per_epoch": statistics.median(result["seconds_per_epoch"] for result in results),
        "bytes_per_epoch": mean("bytes_per_epoch"),
        "phase_seconds_per_epoch": mean("phase_seconds_per_epoch"),
        "curves": [
            [(line["step"] / result["steps_per_epoch"], line[metric]) for line in result["curve"]] for result in results
        ],
    }
