"""Results as plain text."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from hpc_gnn.reporting.units import counted, duration, size

Record = Mapping[str, Any]

_STOPS = {
    "epochs": "",
    "max-steps": ", stopped by --max-steps",
    "max-time": ", stopped by --max-time",
    "patience": ", stopped when validation no longer improved",
}


def table(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows)]
    return "\n".join("  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in rows)


def metrics_table(result: Record) -> str:
    rows = [[role, *(f"{value:.4f}" for value in result[role].values())] for role in ("valid", "test")]
    return table([["", *result["test"]], *rows])


def shards_line(summary: Record, path: Path) -> str:
    text = f"{counted(summary['nodes'], 'node')}, {counted(summary['edges'], 'training edge')}"
    if len(summary["parts"]) > 1:
        text += f", {summary['cut_edges'] / max(1, summary['edges']):.1%} cut, balance {summary['balance']:.2f}"
    if summary["kept_share"] is not None:
        text += f", {summary['kept_share']:.1%} kept by the sparsifier"
    return f"{text}\nshards: {path}"


def shards_table(summary: Record) -> str:
    rows = [
        [
            str(rank),
            *(f"{part[name]:,}" for name in ("nodes", "list_entries", "cut_edges", "halo")),
            size(part["bytes"]),
        ]
        for rank, part in enumerate(summary["parts"])
    ]
    header = ["rank", "nodes", "edge ends", "cut edges", "halo nodes", "memory"]
    return f"{table([header, *rows])}\n{shards_line(summary, summary['path'])}"


def setup_line(setup: Record, device: str, steps: int) -> str:
    return (
        f"training {setup['model']} by {setup['method']} on {device} in {setup['precision']}: "
        f"{counted(setup['ranks'], 'rank')} on {counted(setup['hosts'], 'host')}, "
        f"{counted(setup['threads'], 'thread')} each, {counted(steps, 'step')} per epoch"
    )


def closing(result: Record, folder: Path) -> str:
    seconds, moved = result["seconds"], result["bytes_per_epoch"]
    guess = " (extrapolated)" if result["epoch_extrapolated"] else ""
    phases = ", ".join(f"{phase} {duration(seconds[phase])}" for phase in ("prepare", "train", "evaluate"))
    kinds = ", ".join(f"{kind} {size(count)}" for kind, count in moved.items() if count)
    return "\n".join([
        "",
        metrics_table(result),
        "",
        f"best     epoch {result['best_epoch']} of {result['epochs']}, step {result['best_step']:,}"
        + _STOPS[result["stopped_by"]],
        f"time     {duration(seconds['total'])}: {phases}; {duration(result['seconds_per_epoch'])} per epoch{guess}",
        f"traffic  {size(sum(moved.values()))} per epoch{guess}: {kinds}" if kinds else "traffic  none",
        f"memory   {size(max(result['peak_memory_bytes']))} at the peak of the largest rank",
        f"run      {folder}",
    ])  # fmt: skip


def graph_lines(description: Record) -> str:
    def shown(value: Any) -> str:
        return f"{value:,}" if isinstance(value, int) else f"{value:.4g}" if isinstance(value, float) else str(value)

    return table([[name.replace("_", " "), shown(value)] for name, value in description.items() if value is not None])
