"""Results as plain text."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from hpc_gnn.reporting.units import duration, size
from hpc_gnn.words import counted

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


def metrics_table(result: Record, names: Iterable[str] = ("valid", "test"), title: str = "") -> str:
    columns = list(result[next(iter(names))])
    rows = [
        [name, *(f"{result[name][column]:.4f}" if column in result[name] else "" for column in columns)]
        for name in names
    ]
    return table([[title, *columns], *rows])


def comparison_table(rows: Sequence[Record]) -> str:
    kinds = list(rows[0]["bytes_per_epoch"])
    header = ["", "runs", "metric", "valid", "test", "deviation", "per epoch", *kinds]
    return table([header, *(
        [row["name"], str(row["runs"]), row["metric"], f"{row['valid']:.4f}", f"{row['test']:.4f}",
         "" if row["spread"] is None else f"{row['spread']:.4f}", duration(row["seconds_per_epoch"]),
         *(size(row["bytes_per_epoch"][kind]) for kind in kinds)]
        for row in rows
    )])  # fmt: skip


def forecast_table(rows: Sequence[Record]) -> str:
    header = ["ranks", "hosts", "steps", "per epoch", "of it network", "sent per host", "memory per host"]
    return table([header, *(
        [str(row["ranks"]), str(row["hosts"]), f"{row['steps_per_epoch']:,}", duration(row["seconds_per_epoch"]),
         f"{row['network_share']:.0%}", size(row["host_bytes_per_epoch"]), size(row["host_memory_bytes"])]
        for row in rows
    )]) + "\nThese are projections, not measurements."  # fmt: skip


def shards_line(summary: Record, path: Path) -> str:
    text = f"{counted(summary['nodes'], 'node')}, {counted(summary['edges'], 'training edge')}"
    if "graphs" in summary:
        return f"{counted(summary['graphs'], 'graph')} with {counted(summary['nodes'], 'node')} in all"
    if len(summary["parts"]) > 1:
        text += f", {summary['cut_edges'] / max(1, summary['edges']):.1%} cut, balance {summary['balance']:.2f}"
    if summary["kept_share"] is not None:
        text += f", {summary['kept_share']:.1%} kept by the sparsifier"
    return f"{text}\nshards: {path}"


def shards_table(summary: Record) -> str:
    if "graphs" in summary:
        return shards_line(summary, summary["path"])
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


def fold_line(result: Record) -> str:
    scores = "  ".join(f"{role} accuracy {result[role]['accuracy']:.4f}" for role in ("valid", "test"))
    return f"{scores}  best epoch {result['best_epoch']}  {duration(result['seconds']['total'])}"


def _beside(result: Record) -> list[str]:
    """What the test metrics are to be held against."""
    lines = []
    if "comparison" in result:
        lines += ["", metrics_table(result["comparison"], result["comparison"], "on the test set")]
    if "folds" in result:
        spread = result["test_spread"]["accuracy"]
        lines.append(
            f"These are means of {len(result['folds'])} folds; the test accuracy's standard deviation is {spread:.4f}."
        )
        lines.append(f"The run keeps the model of fold {result['best_fold']}, which did best in validation.")
    if "majority_accuracy" in result:
        lines.append(f"Always naming the commonest class has a test accuracy of {result['majority_accuracy']:.4f}.")
    return lines


def closing(result: Record, folder: Path) -> str:
    seconds, moved = result["seconds"], result["bytes_per_epoch"]
    guess = " (extrapolated)" if result["epoch_extrapolated"] else ""
    phases = ", ".join(f"{phase} {duration(seconds[phase])}" for phase in ("prepare", "train", "evaluate"))
    kinds = ", ".join(f"{kind} {size(count)}" for kind, count in moved.items() if count)
    return "\n".join([
        "",
        metrics_table(result),
        *_beside(result),
        "",
        f"best     epoch {result['best_epoch']} of {result['epochs']}, step {result['best_step']:,}"
        + _STOPS[result["stopped_by"]],
        f"time     {duration(seconds['total'])}: {phases}; {duration(result['seconds_per_epoch'])} per epoch{guess}",
        f"traffic  {size(sum(moved.values()))} per epoch{guess}: {kinds}" if kinds else "traffic  none",
        f"memory   {size(max(result['peak_memory_bytes']))} at the peak of the largest rank",
        f"run      {folder}",
    ])  # fmt: skip


def site_lines(report: Record) -> str:
    def step(error: float | str | None) -> str:
        return "-" if error is None else "failed" if isinstance(error, str) else f"{error:.0e}"

    rows = [
        [str(number), rank["host"], str(rank["cores"]), str(rank["threads"]), size(rank["shared_memory_bytes"]),
         rank["device"], step(rank["step_error"])]
        for number, rank in enumerate(report["ranks"])
    ]  # fmt: skip
    lines = [
        f"{report['mpi']}: {counted(len(rows), 'rank')} on {counted(report['hosts'], 'host')}",
        table([["rank", "host", "cores", "threads", "free /dev/shm", "device", "GPU step's error"], *rows]),
        f"windows    {'read correctly' if report['windows_work'] else 'read wrongly'}",
    ]
    if report.get("get_seconds") is not None:
        lines.append(f"RMA        {report['get_seconds'] * 1e6:,.0f} microseconds for a Get")
        latency, speed = report["allreduce_seconds"] * 1e6, size(report["allreduce_bytes_per_second"])
        lines.append(f"Allreduce  {latency:,.0f} microseconds for one number, {speed}/s for 1 MB")
    lines += [f"{kind}: {text}" for kind in ("warning", "problem") for text in report[f"{kind}s"]]
    return "\n".join(lines)


def graph_lines(description: Record) -> str:
    def shown(value: Any) -> str:
        return (
            "yes"
            if value is True
            else f"{value:,}"
            if isinstance(value, int)
            else f"{value:.4g}"
            if isinstance(value, float)
            else str(value)
        )

    rows = [
        [name.replace("_", " "), shown(value)]
        for name, value in description.items()
        if name != "notes" and value is not None and value is not False
    ]
    return "\n".join([*description["notes"], table(rows)])
