"""The cost model: an epoch's time and a host's memory on a planned allocation, from runs on a few ranks."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.optimize import nnls

from hpc_gnn.config import flag, total_batch
from hpc_gnn.errors import UserError
from hpc_gnn.training import memory
from hpc_gnn.training.prepare import TASKS
from hpc_gnn.training.run import Run


@dataclass(frozen=True)
class Site:
    ranks_per_host: int
    gbit_per_s: float  # that a host's link carries each way
    latency_us: float
    cores: int | None  # of all hosts together, if the ranks have to share them
    measured_gbit_per_s: float | None  # of the link under the runs, if that was another


class CostModel:
    """A rank's work in a step is a fixed part plus a part per item, fitted to the runs' busiest ranks.

    Bytes come from the run with the most ranks. As in a random cut, the share of them that leaves a group of ranks is
    the share of all ranks that lie outside it. What a run on several hosts took beyond its work and its link is the
    cost of handling those bytes.
    """

    def __init__(self, runs: Sequence[Run], site: Site) -> None:
        self._site = site
        results = [_measured(run) for run in runs]
        self._largest, run = max(zip(results, runs), key=lambda pair: pair[0]["ranks"])
        self._options, self._task = replace(run.options({}), device=self._largest["device"]), self._largest["task"]
        if self._largest["ranks"] == 1:
            raise UserError("a run on one rank moves no bytes. Give at least one run on two or more ranks.")
        if (self._options.sync, self._options.compress) != ("allreduce", "none"):
            raise UserError("forecasts are for --sync allreduce without --compress.")
        for other in runs:
            if _work_of(other) != _work_of(run):
                raise UserError(f"{other.folder} and {run.folder} differ in graph, model, method or threads.")
        own = np.array([result["items_per_epoch"] / result["steps_per_epoch"] / result["ranks"] for result in results])
        work = np.array([result["work_seconds_per_epoch"]["busiest"] / result["steps_per_epoch"] for result in results])
        self._fixed, self._per_item = 0.0, (work / own).mean()
        if own.max() > 1.2 * own.min():
            self._fixed, self._per_item = nnls(np.stack([1 / work, own / work], axis=1), np.ones(len(work)))[0]
        self._per_byte, spread = 0.0, max(results, key=lambda result: result["hosts"])
        if spread["hosts"] > 1:
            ranks, steps, speed = (
                spread["ranks"],
                spread["steps_per_epoch"],
                site.measured_gbit_per_s or site.gbit_per_s,
            )
            on_host = math.ceil(ranks / spread["hosts"])
            step, _, sent = self._step(ranks, on_host, spread["items_per_epoch"] / steps / ranks, speed)
            self._per_byte = max(0, spread["seconds_per_epoch"] / steps - step) * on_host / sent / self._crowding(ranks)

    def _crowding(self, ranks: int) -> float:
        return max(1, ranks * self._largest["threads"] / (self._site.cores or math.inf))

    def _step(self, ranks: int, on_host: int, own: float, gbit_per_s: float) -> tuple[float, float, float]:
        """With `own` items per rank: its seconds, those of its work, and the bytes that a host sends."""
        run, moved = self._largest, self._largest["bytes_per_epoch"]
        work = (self._fixed + self._per_item * own) * self._crowding(ranks)
        leaving = (1 - on_host / ranks) / (1 - 1 / run["ranks"])
        sent = {kind: leaving * on_host * own * count / run["items_per_epoch"] for kind, count in moved.items()}
        sent["gradients"] = leaving * moved["gradients"] / run["steps_per_epoch"] / run["ranks"]  # summed per host
        wire = {kind: 8 * count / (1e9 * gbit_per_s) for kind, count in sent.items()}
        handling = self._per_byte * sum(sent.values()) / on_host * self._crowding(ranks)
        rounds = run["rounds_per_epoch"] / run["steps_per_epoch"] + math.log2(ranks / on_host) if leaving else 0
        waiting = wire["gradients"] + wire["activations"] + 2 * rounds * self._site.latency_us / 1e6
        return max(work + handling + waiting, sum(wire.values())), work, sum(sent.values())  # the rest is prefetched

    def predict(self, ranks: int, nodes: int | None, edges: int | None) -> dict[str, Any]:
        """For the runs' graph, or one like it with so many nodes and training edges."""
        run, options, on_host = self._largest, self._options, min(ranks, self._site.ranks_per_host)
        was, outside = memory.Size(**run["size"]), 1 - 1 / run["ranks"]
        size = memory.Size(
            nodes or was.nodes, edges or was.edges, was.row_bytes, min(1, was.cut_share * (1 - 1 / ranks) / outside)
        )
        by_edges = self._task == "link" or not options.batch_size
        items = run["items_per_epoch"] * (size.edges / max(1, was.edges) if by_edges else size.nodes / was.nodes)
        steps = math.ceil(items / (total_batch(options, ranks, items, TASKS[self._task].usual_batch) or items))
        step, work, sent = self._step(ranks, on_host, items / steps / ranks, self._site.gbit_per_s)
        needs = memory.estimate(self._task, size, options, ranks, on_host, training=True)
        return {
            "ranks": ranks, "hosts": math.ceil(ranks / on_host), "steps_per_epoch": steps,
            "seconds_per_epoch": steps * step, "network_share": 1 - work / step,
            "host_bytes_per_epoch": round(steps * sent), "host_memory_bytes": round(sum(needs.values())),
        }  # fmt: skip


def _measured(run: Run) -> dict[str, Any]:
    run.marker()
    if "work_seconds_per_epoch" not in (result := run.result() or {}):
        raise UserError(f"{run.folder} is unfinished, or holds several folds. Give a finished run or one fold.")
    return result


def _work_of(run: Run) -> tuple[Any, ...]:
    options = run.options({})
    settings = options.method, options.model, options.hidden, options.fanout, options.decoder, not options.batch_size
    return run.marker()["task"], run.marker()["key"], _measured(run)["threads"], *settings


def forecast(
    runs: Sequence[Run], ranks: Sequence[int], site: Site, nodes: int | None, edges: int | None
) -> list[dict[str, Any]]:
    given = {"ranks": min(ranks, default=0), "nodes": nodes, "edges": edges, **vars(site)}
    for name, value in given.items():
        if value is not None and not 0 < value < math.inf:
            raise UserError(f"{flag(name)} must be a number above 0, not {value}.")
    if not runs:
        raise UserError("a forecast needs at least one run.")
    model = CostModel(runs, site)
    return [model.predict(count, nodes, edges) for count in ranks]
