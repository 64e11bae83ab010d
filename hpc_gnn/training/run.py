"""The run folder."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from hpc_gnn import scratch
from hpc_gnn.config import Options, read_config, resolve
from hpc_gnn.errors import UserError
from hpc_gnn.files import VERSIONS, check_version, link_or_copy, write_text, writing
from hpc_gnn.graph.reading import RELEASE_OPTIONS, Reading
from hpc_gnn.graph.store import read_report
from hpc_gnn.hdf5 import verify
from hpc_gnn.overwriting import Input
from hpc_gnn.run_folder import FILES, FORMAT, MARKER, is_run


@dataclass(frozen=True)
class Run:
    """Only rank 0 writes it. `run.json` marks the folder as a run, and `config.toml` says that it is set up."""

    folder: Path

    @property
    def graph(self) -> Path:
        return self.folder / "graph.h5"

    @property
    def split(self) -> Path:
        return self.folder / "split.h5"

    @property
    def model(self) -> Path:
        return self.folder / "model.h5"

    @property
    def checkpoint(self) -> Path:
        return self.folder / "checkpoint.h5"

    @property
    def started(self) -> bool:
        return is_run(self.folder) and (self.folder / "config.toml").exists()

    def start(self, marker: Mapping[str, Any], options: Options, graph: Path, split: Path, *, anew: bool) -> None:
        """Set the folder up for a job that holds its lock."""
        if anew:
            self.clear()
        else:
            self._remove(["result.json"])
        self.mark(marker)
        if anew:
            link_or_copy(graph, self.graph)
            link_or_copy(split, self.split)
        write_text(self.folder / "config.toml", options.to_toml())

    def clear(self) -> None:
        self._remove(FILES)

    def _remove(self, names: Iterable[str]) -> None:
        """With the lock held, a half-written file of the run is a killed job's, whatever host that ran on."""
        for name in MARKER, *FILES:
            for path in self.folder.glob(f"{scratch.PREFIX}*-{name}"):
                path.unlink(missing_ok=True)
        for name in names:
            (self.folder / name).unlink(missing_ok=True)

    def mark(self, marker: Mapping[str, Any]) -> None:
        write_text(self.folder / MARKER, json.dumps({"format": FORMAT, "version": VERSIONS["run"], **marker}))

    def fold(self, number: int) -> Run:
        return Run(self.folder / f"fold-{number}")

    def append(self, name: str, record: Mapping[str, Any]) -> None:
        with writing(self.folder / name), open(self.folder / name, "a") as log:
            log.write(json.dumps(record) + "\n")

    def write_log(self, name: str, records: Iterable[Mapping[str, Any]]) -> None:
        write_text(self.folder / name, "".join(json.dumps(record) + "\n" for record in records))

    def read_log(self, name: str) -> list[dict[str, Any]]:
        """Without a last line that is still being written."""
        path = self.folder / name
        return [_parsed(line, path) for line in path.read_bytes().split(b"\n")[:-1]] if path.exists() else []

    def write_result(self, result: Mapping[str, Any]) -> None:
        write_text(self.folder / "result.json", json.dumps(result, indent=2) + "\n")

    def result(self) -> dict[str, Any] | None:
        path = self.folder / "result.json"
        return _parsed(path.read_bytes(), path) if path.exists() else None

    def marker(self) -> dict[str, Any]:
        path = self.folder / MARKER
        if not path.is_file():
            raise UserError(f"{self.folder} is not a run: it has no run.json. Give the --out folder of `train`.")
        marker = _parsed(path.read_bytes(), path)
        if marker.get("format") != FORMAT:
            raise UserError(f"{self.folder} is not a run: its run.json is another program's.")
        if not isinstance(marker.get("version"), int) or "task" not in marker:
            raise UserError(f"{path} is damaged: it lacks the version or the task.")
        check_version(path, "run", marker["version"])
        return marker

    def options(self, overrides: Mapping[str, Any]) -> Options:
        return resolve(self.marker()["task"], read_config(self.folder / "config.toml") | dict(overrides))

    def describe(self, overrides: Mapping[str, Any]) -> tuple[str, Options]:
        """The task and the options of a run that has a model."""
        task = self.marker()["task"]
        if not self.model.exists():
            raise UserError(f"{self.folder} has no model: its training did not reach a validation.")
        return task, self.options(overrides)

    def verify(self) -> None:
        """That its graph and split are as they were written."""
        verify(self.graph, "collection" if self.marker()["task"] == "graph" else "graph")
        verify(self.split, "split")

    def reading(self) -> Reading:
        """How its input was read."""
        marker = self.marker()
        if "reading" in marker:
            return Reading.from_json(marker["reading"])
        if marker["task"] == "graph":
            return Reading(options={"unlabelled": RELEASE_OPTIONS["unlabelled"]})
        sides = {name: marker[name] for name in ("directed", "two_sided")}
        return replace(Reading.of_report(read_report(self.graph)), options=RELEASE_OPTIONS | sides, unquestioned=True)

    def inputs(self) -> list[Input]:
        """The files that it was trained from. Release 0.1 kept only the graph's name."""
        marker = self.marker()
        return [Input(*given) for given in marker.get("inputs", [[Path(marker["graph"]).name, ""]])]


def _parsed(text: bytes, path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(text))
    except (ValueError, TypeError) as error:
        raise UserError(f"{path} is damaged: {error}") from None
