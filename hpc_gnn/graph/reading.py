"""How a graph's input was read. A run keeps this, so that the tables which it is given later are read alike."""

import re
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from hpc_gnn.graph.graph import Graph
from hpc_gnn.graph.source import Source, is_path

# The options that carry over as they are. Columns carry over too, but only to tables that have them.
_CARRIED = ("directed", "two_sided", "time_format", "layout", "negative_entries", "unlabelled")
# What release 0.1 did, before these options were there.
RELEASE_OPTIONS = {"negative_entries": "keep", "unlabelled": ["-1"]}


class Place(NamedTuple):
    """Where a table had a column."""

    name: str  # "" without a header
    position: int  # from 0; -1 if it is not known
    width: int  # of that table
    told: str  # how an option gave it: "name" or "position"; else ""


@dataclass(frozen=True)
class Reading:
    columns: dict[str, Place] = field(default_factory=dict)  # by the option that would name each
    ignored: tuple[str, ...] = ()  # the edge table's columns that were held back
    options: dict[str, Any] = field(default_factory=dict)
    unquestioned: bool = False  # release 0.1 gave no meaning to an edge table's other columns, and doubted none
    encoding: str | None = None  # these two are a trained model's
    classes: tuple[str, ...] = ()

    def names(self, *options: str) -> list[str]:
        return [self.columns[option].name for option in options if option in self.columns and self.columns[option].name]

    def fill(self, source: Source) -> Source:
        """The source, with these options for those that it leaves open."""
        left_open = {name: value for name, value in self.options.items() if getattr(source, name) is None}
        if not is_path(source.graph):
            left_open.pop("layout", None)  # that was a file's
        return replace(source, **left_open)

    def to_json(self) -> dict[str, Any]:
        columns = {option: list(place) for option, place in self.columns.items()}
        return {
            "columns": columns,
            "ignored": list(self.ignored),
            "options": self.options,
            "unquestioned": self.unquestioned,
        }

    @staticmethod
    def from_json(record: dict[str, Any]) -> Reading:
        columns = {option: Place(*place) for option, place in record["columns"].items()}
        return Reading(columns, tuple(record["ignored"]), record["options"], record["unquestioned"])

    @staticmethod
    def of_report(report: dict[str, Any] | None) -> Reading:
        report = report or {}
        return Reading.from_json(report["reading"]) if "reading" in report else _from_notes(report.get("notes", []))


def _from_notes(notes: list[str]) -> Reading:
    """Release 0.1 kept the edge table's columns only in the sentences of its report."""
    titles: dict[str, str] = {}
    left_out: list[str] = []
    for note in notes:
        if note.startswith("Took sources from "):
            titles = dict(re.findall(r"(source|target|weight|time)s from (.*?)(?=, \w+s from |\.$)", note))
        elif note.startswith("Left out of the edges: "):
            left_out = note.removeprefix("Left out of the edges: ").removesuffix(".").split(", ")
    columns = {}
    for role, title in titles.items():
        numbered = re.fullmatch(r"column (\d+)", title)
        name, position = ("", int(numbered[1]) - 1) if numbered else (title, -1)
        columns[f"{role}_column"] = Place(name, position, len(titles) + len(left_out), "")
    return Reading(columns, tuple(left_out))


def with_columns(graph: Graph, columns: dict[str, Place], ignored: tuple[str, ...] = ()) -> Graph:
    reading = Reading.of_report(graph.report)
    return _with(graph, replace(reading, columns=reading.columns | columns, ignored=reading.ignored + ignored))


def with_options(graph: Graph, source: Source) -> Graph:
    reading = Reading.of_report(graph.report)
    given = {name: getattr(source, name) for name in _CARRIED if getattr(source, name) is not None}
    if "unlabelled" in given:
        given["unlabelled"] = [str(value) for value in given["unlabelled"]]
    found = {"directed": graph.directed, "two_sided": graph.sides is not None}
    return _with(graph, replace(reading, options=reading.options | given | found))


def _with(graph: Graph, reading: Reading) -> Graph:
    return replace(graph, report=(graph.report or {}) | {"reading": reading.to_json()})
