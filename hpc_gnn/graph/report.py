"""What reading a graph did, as counts and in plain sentences."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from hpc_gnn.graph.graph import Graph
from hpc_gnn.words import counted

_COUNTS = {
    "rows": ("Read {} of edges.", "row"),
    "skipped_rows": ("Passed over {} with a comment, a repeated header or no content.", "row"),
    "no_links": ("Left out {} marked as no link.", "row"),
    "self_loops": ("Dropped {}.", "self-loop"),
    "duplicates": ("Merged {}.", "duplicate row"),
    "held_out_dropped": (
        "Dropped {}: repeats, self-loops, or validation pairs that are also test pairs.",
        "held-out row",
    ),
    "held_out_in_training": ("Took {} out of training for being held out too.", "edge"),
    "negatives_dropped": ("Dropped {}: known edges and self-loops.", "negative pair"),
    "nodes_without_attributes": ("Found no attributes for {}.", "node"),
    "isolated_nodes": ("Kept {} without edges.", "node"),
}


def reported(graph: Graph, notes: Sequence[str] = (), **figures: Any) -> Graph:
    """The graph with more in its report."""
    report = graph.report or {}
    return replace(graph, report=report | figures | {"notes": [*report.get("notes", ()), *notes]})


def report_lines(report: dict[str, Any] | None) -> list[str]:
    report = report or {}
    lines = [text.format(counted(report[key], noun)) for key, (text, noun) in _COUNTS.items() if report.get(key)]
    if report.get("direction_ignored"):
        lines.append("Ignored direction, so (b, a) is a duplicate of (a, b). --directed keeps it.")
    return lines + report.get("notes", [])
