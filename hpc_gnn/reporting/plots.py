"""Plots of compared runs."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from hpc_gnn import overwriting
from hpc_gnn.comm.ledger import PHASES
from hpc_gnn.files import atomic

Row = Mapping[str, Any]
_BESIDE = ("sampling", "fetching")  # the prefetching thread's phases, which overlap the step's


@contextmanager
def figure(path: Path, size: tuple[float, float] = (8.5, 4.5), columns: int = 1) -> Iterator[Any]:
    """Yields the axes. A user's names stay text, also those with dollar signs."""
    with matplotlib.rc_context(
        {"text.parse_math": False, "axes.spines.top": False, "axes.spines.right": False, "font.size": 9}
    ):
        page = Figure(size, layout="constrained")
        yield page.subplots(1, columns)
        with atomic(path) as scratch:
            page.savefig(scratch, dpi=110, metadata={"Software": overwriting.PLOT_MAKER})


def _colour(number: int) -> Any:
    return matplotlib.colormaps["tab20"](2 * number % 20 + number // 10 % 2)


def _legend(axes: Any, handles: list[Any], names: Sequence[str]) -> None:
    axes.legend(handles, names, loc="upper left", bbox_to_anchor=(1, 1), frameon=False)


def _metrics(rows: Sequence[Row]) -> str:
    return " or ".join(dict.fromkeys(row["metric"] for row in rows))


def learning_curves(rows: Sequence[Row], path: Path) -> None:
    """The mean over seeds for as long as all ran, in a band from the worst to the best."""
    with figure(path) as axes:
        lines = []
        for number, row in enumerate(rows):
            curves = np.array([curve[: min(map(len, row["curves"]))] for curve in row["curves"]])
            epochs, scores = curves[0, :, 0], curves[:, :, 1]
            lines += axes.plot(epochs, scores.mean(0), color=_colour(number), marker="o" if len(epochs) < 5 else "")
            axes.fill_between(epochs, scores.min(0), scores.max(0), color=_colour(number), alpha=0.15, linewidth=0)
        axes.set(xlabel="epoch", ylabel=f"validation {_metrics(rows)}")
        _legend(axes, lines, [row["name"] for row in rows])


def accuracy_against_bytes(rows: Sequence[Row], path: Path) -> None:
    with figure(path, columns=2) as both:
        for axes, gradients in zip(both, (False, True)):
            points = []
            for number, row in enumerate(rows):
                moved = sum(count for kind, count in row["bytes_per_epoch"].items() if gradients or kind != "gradients")
                style = {"color": _colour(number), "marker": "osD^v"[number % 5], "linestyle": ""}
                points.append(axes.errorbar(moved / 1e6, row["test"], row["spread"], **style))
            axes.set(xlabel=f"MB per epoch, {'with' if gradients else 'without'} gradients")
        both[0].set(ylabel=f"test {_metrics(rows)}")
        _legend(both[1], points, [row["name"] for row in rows])


def phase_bars(axes: Any, names: Sequence[str], seconds: Sequence[Mapping[str, float]], unit: str) -> None:
    """Each row has a bar for the step, and a thin one for the prefetching that runs beside it."""
    places, ends, bars = np.arange(len(names)), np.zeros((2, len(names))), []
    for number, phase in enumerate(PHASES):
        widths, beside = [row[phase] for row in seconds], int(phase in _BESIDE)
        bars.append(
            axes.barh(places + 0.38 * beside, widths, (0.5, 0.2)[beside], ends[beside].copy(), color=_colour(number))
        )
        ends[beside] += widths
    axes.set_yticks(places, names)
    axes.invert_yaxis()
    axes.set(xlabel=f"seconds per {unit}, as the mean of the ranks", xlim=(0, 1.03 * ends.max(initial=1e-9)))
    _legend(axes, bars, PHASES)


def time_by_phase(rows: Sequence[Row], path: Path) -> None:
    with figure(path, (8.5, 1.6 + 0.32 * len(rows))) as axes:
        phase_bars(axes, [row["name"] for row in rows], [row["phase_seconds_per_epoch"] for row in rows], "epoch")


def draw_all(rows: Sequence[Row], folder: Path) -> list[Path]:
    plots = dict(zip(overwriting.PLOTS, (learning_curves, accuracy_against_bytes, time_by_phase)))
    for name in plots:
        overwriting.check_file(folder / name, overwriting.PLOT)
    for name, draw in plots.items():
        draw(rows, folder / name)
    return [folder / name for name in plots]
