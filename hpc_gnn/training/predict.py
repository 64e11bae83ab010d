"""A trained model's predictions, in the user's ids. Each function is collective."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from hpc_gnn import overwriting
from hpc_gnn.comm.world import World
from hpc_gnn.errors import UserError
from hpc_gnn.graph.formulas import mark_for
from hpc_gnn.graph.id_tables import read_id_table
from hpc_gnn.graph.ids import NodeIds, read_ids
from hpc_gnn.graph.load import inputs_of
from hpc_gnn.graph.source import Source, flag, is_path, name_of
from hpc_gnn.graph.split import HELD_OUT
from hpc_gnn.graph.store import read_edges
from hpc_gnn.inference.collect import in_original_order
from hpc_gnn.inference.hurried import HurriedEmbedder
from hpc_gnn.inference.links import Columns, Links, find_nodes
from hpc_gnn.kernels.tuning import explaining_device_memory
from hpc_gnn.sampling.negatives import PAIRS
from hpc_gnn.tasks.link import LinkTask
from hpc_gnn.tasks.parted import PartedTask
from hpc_gnn.training.jobs import Reopening
from hpc_gnn.words import counted

_LOG = logging.getLogger("hpc_gnn")
NO_ROWS = np.empty((0, 2), np.int32)


class Predictor:
    """Answers come to rank 0 in chunks of columns. With a `deadline` for ghosts, they mark what is approximate."""

    def __init__(self, world: World, run: Reopening, edges: str = "all", deadline: float | None = None) -> None:
        self.world, self._training_edges, self._deadline = world, edges == "train", deadline
        view = "owners" if deadline is None else "one hop"
        task: Any = run.open(world, held_out=self._training_edges, scored=False, view=view)
        self.task, task.deadline, files = task, deadline, task.job.files
        with world.together():
            if deadline is not None and self.task.job.options.model == "pinsage":
                raise UserError("--ghost-deadline needs a rank's own copy of its halo, but PinSAGE's walks go further.")
            named = world.rank == 0 and isinstance(self.task, PartedTask)
            self.ids = read_ids(files.graph) if named else NodeIds(self.task.items.total)

    @cached_property
    def links(self) -> Links:
        files, held_out = self.task.job.files, NO_ROWS
        with self.world.together():
            if self._training_edges and self.world.rank == 0:
                held_out = np.concatenate([read_edges(files.graph, files.split, role) for role in HELD_OUT.values()])
        odds = len(PAIRS[self.task.job.options.negatives]) - 1
        return Links(self.task.scorer(), self.ids, odds, held_out, self._affected())

    def _affected(self) -> Tensor | None:
        """After embedding."""
        if self._deadline is None:
            return None
        embedder = self.task.embedder
        marks = embedder.affected if isinstance(embedder, HurriedEmbedder) else torch.zeros(len(self.task.part), 1)
        count = sum(self.world.gather_all(int(marks.sum())))
        if self.world.rank == 0:
            _LOG.info("rows that missed the deadline affect %s", counted(count, "node"))
        return marks

    def _by_item(self, rows: Tensor) -> Iterator[tuple[Columns, np.ndarray, Columns]]:
        """Chunks of rows in the user's order, between the columns that name them and those that mark them."""
        marks = self._affected()
        rows = rows if marks is None else torch.cat([rows, marks.to(rows.device)], dim=1)
        for numbers, values in in_original_order(self.task.items, rows):
            names = {"node" if isinstance(self.task, PartedTask) else "graph": self.ids.take(numbers)}
            if self.ids.first_target is not None:
                names["side"] = np.array(["source", "target"], object)[(numbers >= self.ids.first_target).astype(int)]
            yield (names, values, {}) if marks is None else (names, values[:, :-1], {"approximate": values[:, -1] > 0})

    def embeddings(self) -> Iterator[tuple[Columns, np.ndarray, Columns]]:
        return self._by_item(self.task.embeddings())

    def classes(self) -> Iterator[Columns]:
        outline, logits = self.task.job.files.outline, self.task.logits()
        labels = np.array(outline.classes, object)
        if outline.several_labels:
            for names, rows, marks in self._by_item(logits.sigmoid()):
                names, marks = (
                    {name: own.repeat(len(labels)) for name, own in side.items()} for side in (names, marks)
                )
                yield names | {"label": np.tile(labels, len(rows)), "probability": rows.ravel()} | marks
        else:
            probabilities, classes = logits.softmax(1).max(1)
            for names, rows, marks in self._by_item(torch.stack([classes.float(), probabilities], dim=1)):
                yield names | {"label": labels[rows[:, 0].astype(int)], "probability": rows[:, 1]} | marks


@dataclass(frozen=True)
class Request:
    """What `hpc_gnn.predict` was asked for."""

    out: Path
    pairs: Any
    top_k: int | None
    nodes: Any
    embeddings: bool
    edges: str
    skip_unknown: bool
    all_pairs: bool
    ghost_deadline: float | None
    columns: dict[str, Any]  # options that say how to read `pairs` or `nodes`

    def check(self, run: Reopening) -> None:
        task, out = run.run.describe({})[0], self.out
        asked = (self.pairs is not None) + (self.top_k is not None) + self.embeddings
        tables = [Path(item) for item in (self.pairs, self.nodes) if is_path(item)]
        for broken, message in [
            (task == "link" and asked != 1, "for a link run, give one of --pairs FILE, --top-k K and --embeddings."),
            (
                task != "link" and asked > self.embeddings,
                f"--pairs and --top-k need a link run, but {run.run.folder} classifies {task}s.",
            ),
            (self.top_k is not None and self.top_k < 1, f"--top-k must be at least 1, not {self.top_k}."),
            (
                self.top_k is None and (self.nodes is not None or self.all_pairs),
                "--nodes and --all-pairs need --top-k.",
            ),
            (self.edges not in ("all", "train"), f"--edges must be all or train, not {self.edges!r}."),
            (self.ghost_deadline is not None and not self.ghost_deadline >= 0, "--ghost-deadline must be 0 or more."),
            (self.ghost_deadline is not None and task == "graph", "--ghost-deadline is for links and nodes."),
            (
                self._as_array and not self.embeddings,
                "only --embeddings can be written as .npy. Name a .csv or .parquet file.",
            ),
            (
                self._as_array and self.ghost_deadline is not None,
                "a .npy file cannot mark what misses --ghost-deadline. Name a .csv or .parquet file.",
            ),
            (
                bool(self.columns) and self.pairs is None and self.nodes is None,
                f"{', '.join(map(flag, self.columns))} needs --pairs, --nodes or --graph.",
            ),
        ]:
            if broken:
                raise UserError(message)
        inputs = [given for source in (*map(Source, tables), run.other) if source for given in inputs_of(source)]
        overwriting.check_file(out, overwriting.PREDICTIONS, [*run.run.inputs(), *inputs])
        for item in [*tables, *(run.other.files() if run.other else [])]:
            if not item.exists():
                raise UserError(f"{item} does not exist.")

    @property
    def _as_array(self) -> bool:
        return self.out.suffix.lower() == ".npy"

    def _nodes(self, ids: NodeIds, run: Reopening) -> np.ndarray:
        table = self.nodes if self.pairs is None else self.pairs
        if table is None:
            return np.arange(ids.first_target or len(ids), dtype=np.int32)[:, None]
        columns = read_id_table(
            table, 1 if self.pairs is None else 2, ids, run.run.reading(), Source(table, **self.columns)
        )
        nodes, skipped = find_nodes(ids, columns, name_of(table), skip_unknown=self.skip_unknown)
        if skipped:
            _LOG.info("skipped %s with an unknown id", counted(skipped, "row"))
        return nodes

    @explaining_device_memory()
    def write(self, world: World, run: Reopening) -> int:
        """Returns the number of rows."""
        from hpc_gnn.graph.outputs import array_writer, table_writer

        world.on_root(lambda: self.check(run))
        predictor, lengths = Predictor(world, run, self.edges, self.ghost_deadline), []
        ids = predictor.ids
        writer = table_writer(self.out, mark_for(ids.take(np.arange(len(ids))) if ids.are_text else ()))
        chunks: Iterator[Any]
        if self._as_array:
            writer, chunks = array_writer(self.out), (rows for _, rows, _ in predictor.embeddings())  # type: ignore[assignment]
        elif self.embeddings:
            chunks = (
                names | {f"x{i}": x for i, x in enumerate(rows.T)} | marks
                for names, rows, marks in predictor.embeddings()
            )
        elif not isinstance(predictor.task, LinkTask):
            chunks = predictor.classes()
        else:
            with world.together():
                nodes = self._nodes(predictor.ids, run) if world.rank == 0 else NO_ROWS
            links = predictor.links
            chunks = (
                links.scores(nodes)
                if self.top_k is None
                else links.top(nodes[:, 0].copy(), self.top_k, all_pairs=self.all_pairs)
            )

        def counting() -> Iterator[Any]:
            for chunk in chunks:
                lengths.append(len(chunk if self._as_array else next(iter(chunk.values()))))
                yield chunk

        world.write_on_root(writer, counting())
        if self.pairs is not None and world.rank == 0:
            _LOG.info("%s of the %s are known edges", f"{predictor.links.known_pairs:,}", counted(sum(lengths), "pair"))
        return world.from_root(sum(lengths))
