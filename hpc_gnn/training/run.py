"""The run folder."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hpc_gnn.config import Options, read_config, resolve
from hpc_gnn.errors import UserError
from hpc_gnn.files import VERSIONS, atomic, check_version, link_or_copy

_FILES = ("result.json", "model.h5", "metrics.jsonl", "validations.jsonl", "config.toml", "split.h5", "graph.h5")


@dataclass(frozen=True)
class Run:
    """Only rank 0 writes it. `run.json` marks the folder as a run."""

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
    def _marker(self) -> Path:
        return self.folder / "run.json"

    def check_free(self, overwrite: bool) -> None:
        """Refuse a folder in which a new run would destroy something."""
        if self._marker.exists():
            if not overwrite:
                raise self._taken()
        elif self.folder.exists() and (not self.folder.is_dir() or any(self.folder.iterdir())):
            raise UserError(f"{self.folder} exists, and is neither an empty folder nor a run. Choose another --out.")

    def _taken(self) -> UserError:
        return UserError(f"{self.folder} already holds a run. Choose another --out, or replace it with --overwrite.")

    def create(self, task: str, source: str, options: Options, graph: Path, split: Path, overwrite: bool) -> None:
        self.check_free(overwrite)
        self.folder.mkdir(parents=True, exist_ok=True)
        try:
            with open(self._marker, "w" if overwrite else "x") as marker:
                json.dump({"format": "hpc-gnn run", "version": VERSIONS["run"], "task": task, "graph": source}, marker)
        except FileExistsError:
            raise self._taken() from None
        for name in _FILES:
            (self.folder / name).unlink(missing_ok=True)
        link_or_copy(graph, self.graph)
        link_or_copy(split, self.split)
        (self.folder / "config.toml").write_text(options.to_toml())

    def append(self, name: str, record: Mapping[str, Any]) -> None:
        with open(self.folder / name, "a") as log:
            log.write(json.dumps(record) + "\n")

    def write_result(self, result: Mapping[str, Any]) -> None:
        with atomic(self.folder / "result.json") as scratch:
            scratch.write_text(json.dumps(result, indent=2) + "\n")

    def describe(self, overrides: Mapping[str, Any]) -> tuple[str, Options]:
        """The task and the options of a run that has a model."""
        if not self._marker.is_file():
            raise UserError(f"{self.folder} is not a run: it has no run.json. Give the --out folder of `train`.")
        try:
            marker = json.loads(self._marker.read_text())
            check_version(self._marker, "run", marker["version"])
            task = marker["task"]
        except (ValueError, KeyError, TypeError) as error:
            raise UserError(f"{self._marker} is damaged: {error}") from None
        if not self.model.exists():
            raise UserError(f"{self.folder} has no model: its training did not reach a validation.")
        return task, resolve(task, read_config(self.folder / "config.toml") | dict(overrides))

    def check_output(self, path: Path) -> None:
        if path.resolve() in [(self.folder / name).resolve() for name in (*_FILES, "run.json")]:
            raise UserError(f"{path} is part of the run. Choose another --out.")
