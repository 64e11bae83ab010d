"""What a job will take of a host's memory. The estimates leave out what is hard to foresee, and so err low."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from scipy import sparse

from hpc_gnn.comm.world import World
from hpc_gnn.config import Options
from hpc_gnn.errors import UserError
from hpc_gnn.limits import memory_limit
from hpc_gnn.reporting.units import size as shown

_LIBRARIES = 200e6  # private to each rank
_HEAD, _ENTRY, _VALUE = 32, 4, 4  # bytes
_CUTTING = 18  # bytes per list entry, while rank 0 holds the edges, the adjacency and a part's lists
_KEPT = 0.25  # of the edges, by the sparsifier


class Host(NamedTuple):
    ranks: int
    limit: float


@dataclass(frozen=True)
class Size:
    nodes: int
    edges: int  # that pass messages
    row_bytes: float  # of a node's features; 0 without any
    cut_share: float = 0.0  # of the edges; 0 until it is known

    @staticmethod
    def of(nodes: int, edges: int, features: Any) -> Size:
        if sparse.issparse(features):
            return Size(nodes, edges, 16 + 8 * features.nnz / nodes)
        return Size(nodes, edges, 0 if features is None else _VALUE * features.shape[1])

    def cut(self, summary: dict[str, Any]) -> Size:
        return replace(self, cut_share=summary["cut_edges"] / max(1, self.edges))

    def halo(self, parts: float) -> float:
        """The nodes that border on one of so many parts, if cut edges end at random."""
        others = self.nodes * (1 - 1 / parts)
        return others and others * -math.expm1(-2 * self.edges * self.cut_share / parts / others)


def limit_of(options: Options) -> float:
    return 1e9 * options.memory_gb or memory_limit()


def hosts_of(world: World, options: Options) -> list[Host]:
    """Collective."""
    return sorted(set(world.gather_all(Host(world.host.size, limit_of(options)))))


def estimate(task: str, size: Size, options: Options, ranks: int, on_host: int, *, training: bool) -> dict[str, float]:
    """Bytes on a host that has `on_host` of the ranks, by what they hold."""
    nodes, entries = (count * on_host / ranks for count in (size.nodes, 2 * size.edges))
    rows = size.row_bytes or _VALUE * options.embedding_width * (1 + training)  # the best rows are kept too
    parts = {"libraries": on_host * _LIBRARIES, "graph": nodes * (rows + _HEAD + _ENTRY) + entries * _ENTRY}
    if task == "graph":
        return parts
    if training and ranks > 1 and options.view not in ("nothing", "owners"):
        halo, thinned = on_host * size.halo(ranks), options.view == "sparsified"
        parts["graph"] += size.halo(ranks / on_host) * size.row_bytes + entries * size.cut_share * _ENTRY
        parts["graph"] += thinned * (nodes + halo) * (_HEAD + _KEPT * _ENTRY * entries / nodes)
    if options.device == "cpu":
        layer = nodes * options.hidden * _VALUE
        held = min(2, options.layers - 1) + (task == "link") * (1.5 if options.decoder == "structural" else 1)
        parts["layer outputs"] = 0 if options.spill_dir else held * layer
        if training and not options.batch_size:
            ghosts = on_host * size.halo(ranks) * options.hidden * _VALUE
            parts["activations"] = (options.layers - 1) * layer + ghosts
    return parts


def check_job(task: str, size: Size, options: Options, ranks: int, hosts: Sequence[Host], *, training: bool) -> None:
    for on_host, limit in hosts:
        parts = estimate(task, size, options, ranks, on_host, training=training)
        if (total := sum(parts.values())) > limit:
            spill = ", or --spill-dir" if total - parts.get("layer outputs", 0) < limit else ""
            terms = ", ".join(f"{name} {shown(count)}" for name, count in parts.items() if count)
            raise _refusal(f"this job needs at least {shown(total)} on a host ({terms})", limit, f"more hosts{spill}")


def check_cutting(size: Size, options: Options) -> None:
    if (total := _LIBRARIES + 2 * size.edges * _CUTTING) > (limit := limit_of(options)):
        way_out = "`hpc-gnn partition` on a larger host first"
        raise _refusal(f"partitioning needs at least {shown(total)} on rank 0", limit, way_out)


def _refusal(need: str, limit: float, way_out: str) -> UserError:
    advice = f"Ask for more memory, or use {way_out}. --memory-gb sets another limit."
    return UserError(f"{need}, but the limit is {shown(limit)}. {advice}")
