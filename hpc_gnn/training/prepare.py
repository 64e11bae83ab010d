"""Rank 0's work before a job: reading, splitting and cutting the graph."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from hpc_gnn.config import Options, View, suits_dense_recipe
from hpc_gnn.errors import UserError
from hpc_gnn.graph.describe import describe
from hpc_gnn.graph.features import are_counts, unit_rows
from hpc_gnn.graph.graph import Graph, fingerprint
from hpc_gnn.graph.ids import match_nodes
from hpc_gnn.graph.load import load_graph
from hpc_gnn.graph.reading import Reading
from hpc_gnn.graph.report import report_lines, reported
from hpc_gnn.graph.small_graphs import is_collection
from hpc_gnn.graph.source import Source
from hpc_gnn.graph.split import TRAIN, Split
from hpc_gnn.graph.store import content_key, read_graph, read_outline, write_graph
from hpc_gnn.hdf5 import create_hdf5
from hpc_gnn.overwriting import Input
from hpc_gnn.partition.cache import Cache, cut_for
from hpc_gnn.partition.shards import Cut, read_summary
from hpc_gnn.tasks.graph import GraphTask
from hpc_gnn.tasks.link import LinkTask
from hpc_gnn.tasks.node import NodeTask
from hpc_gnn.tasks.task import Prepared
from hpc_gnn.training import ancestry, inheritance, memory
from hpc_gnn.training.fitting import check_inputs, differences, with_classes
from hpc_gnn.training.prepare_graphs import GraphsPreparation
from hpc_gnn.training.run import Run

TASKS: dict[str, type[LinkTask | NodeTask | GraphTask]] = {"link": LinkTask, "node": NodeTask, "graph": GraphTask}


class Preparation:
    """A graph that has been read: `source`, or without one the `earlier` run's own.

    With an `earlier` run, it is encoded as that run's was, and keeps what it can of that run's split. A job
    that cannot fit the `hosts` is refused before the graph is cut, or else as soon as the cut shows it.
    """

    def __init__(
        self, task: str, source: Source | None, options: Options, earlier: Run | None, hosts: Sequence[memory.Host] = ()
    ) -> None:
        self._task, self._source, self._options, self._earlier, self._hosts = task, source, options, earlier, hosts
        self._cache, self._outline, reading = Cache(options.cache_dir), None, None
        if earlier is not None:
            earlier.verify()
            self._outline = outline = read_outline(earlier.graph)
            reading = replace(earlier.reading(), encoding=outline.encoding, classes=outline.classes)
            if str(source) != earlier.marker()["graph"]:  # release 0.1's way of reading is only for the run's own file
                reading = replace(reading, unquestioned=False)
        if source is None:
            assert earlier is not None
            self.graph, self.key = read_graph(earlier.graph), earlier.marker()["key"]
        else:
            self.graph = load_graph(source, self._cache.folder, reading)
            self.key = content_key(self.graph)
        self.imported_from = [Input(*given) for given in (self.graph.report or {}).get("imported_from", ())]
        self.reading = replace(
            Reading.of_report(self.graph.report), unquestioned=bool(reading and reading.unquestioned)
        )
        if self.graph.directed and options.model == "pinsage":
            raise UserError("--model pinsage walks edges in both directions, so it cannot be --directed.")

    @property
    def notes(self) -> list[str]:
        return report_lines(self.graph.report)

    def adopts(self, dense: Options | None) -> bool:
        """Go on with the `dense` recipe's options, if there are such and they suit a new run's graph."""
        graph = self.graph
        if dense is None or not suits_dense_recipe(graph.nodes, len(graph.edges), graph.features is not None):
            return False
        self._options = replace(dense, device=self._options.device)
        return True

    @cached_property
    def _old(self) -> Graph:
        assert self._earlier is not None
        return read_graph(self._earlier.graph)

    def difference(self) -> str:
        """From the earlier run's graph, which may have been stored by a release that named content otherwise."""
        with suppress(UserError):
            self._fit(labels=True)  # a warm start stored its graph with the earlier model's classes
        if content_key(self._old) == self.key:
            return ""
        unnamed = (
            "other features, labels or ids" if np.array_equal(self._old.edges, self.graph.edges) else "other edges"
        )
        return differences(describe(self._old), describe(self.graph)) or unnamed

    def for_training(self, parts: int, split: Path | None = None) -> Prepared:
        if split is None and self._earlier is not None:
            self._fit(labels=True)
        cut = cut_for(self._options, parts, self._options.view, training=True)
        counts = are_counts(self.graph.features) if self._outline is None else self._outline.counts
        return self._prepared(split or self._split(training=True), cut, counts, held_out=True, training=True)

    def for_inference(self, parts: int, *, held_out: bool, scored: bool, view: View = "owners") -> Prepared:
        """The shards lack the `held_out` edges. Unless the model is to be `scored`, another graph needs no labels."""
        assert self._earlier is not None and self._outline is not None
        if self._source is not None:
            self._fit(labels=scored)
            self._drop_new_weights()
        if self._source is not None and held_out and not scored:
            raise UserError("--edges train is for the run's own graph. Leave it out with --graph.")
        split = self._split(training=False) if self._source is not None and scored else self._earlier.split
        cut = cut_for(self._options, parts, view, training=False)
        return replace(self._prepared(split, cut, self._outline.counts, held_out, False), outline=self._outline)

    def _fit(self, *, labels: bool) -> None:
        assert self._outline is not None
        check_inputs(self.graph, str(self._source), self._outline, self._options)
        self._check_times()
        if labels and self._task == "node":
            self.graph = with_classes(self.graph, str(self._source), self._outline)
            self.key = content_key(self.graph)

    def _check_times(self) -> None:
        """Times that were merely there, in a column with a usual name, played no part in training."""
        assert self._earlier is not None and self._outline is not None
        column = self._earlier.reading().columns.get("time_column")
        used = self._options.split == "time" or (column is not None and column.told)
        if used and self._outline.times and self.graph.times is None:
            raise UserError(
                f"the model was trained with times, but {self._source} has none. Name their column with --time-column."
            )

    def _drop_new_weights(self) -> None:
        """The layers would scale neighbours by them, which the model has not learned."""
        assert self._outline is not None
        if self.graph.weights is not None and not self._outline.weights:
            note = "Left out the weights, since the model was trained without any."
            self.graph = reported(replace(self.graph, weights=None), [note])
            self.key = content_key(self.graph)

    def _prepared(self, split: Path, cut: Cut, counts: bool, held_out: bool, training: bool) -> Prepared:
        cache, graph, scale = self._cache, self.graph, self._options.scale_counts and counts
        held_out = held_out and self._task == "link"
        roles = Split.read(split).roles if held_out else None
        edges = len(graph.edges) if roles is None else int(np.count_nonzero(roles == TRAIN))
        size = memory.Size.of(graph.nodes, edges, graph.features)
        memory.check_job(self._task, size, self._options, cut.parts, self._hosts, training=training)

        def seen() -> Graph:
            memory.check_cutting(size, self._options)
            kept = graph if roles is None else TASKS[self._task].training_graph(graph, Split(roles))
            return replace(kept, features=unit_rows(kept.features)) if scale else kept

        shards = cache.shards(seen, fingerprint(self.key, roles, scale), cut)
        size = size.cut(summary := read_summary(shards))
        memory.check_job(self._task, size, self._options, cut.parts, self._hosts, training=training)
        if self._source is None:
            stored = self._earlier.graph  # type: ignore[union-attr]
        else:
            stored = cache.file("graph", (self.key, graph.report), lambda path: write_graph(graph, path))
        return Prepared(stored, split, shards, read_outline(stored), summary, asdict(size), self._matches())

    def _matches(self) -> Path | None:
        """Where learned rows must find their nodes again."""
        if self._earlier is None or self.graph.features is not None or self._earlier.marker()["key"] == self.key:
            return None

        def write(path: Path) -> None:
            with create_hdf5(path, "matches") as file:
                file["nodes"] = match_nodes(self.graph, self._old)

        return self._cache.file("matches", (self.key, self._earlier.marker()["key"]), write)

    def _split(self, *, training: bool) -> Path:
        kind, earlier = TASKS[self._task], self._earlier
        old = None if earlier is None else Split.read(earlier.split)
        lineage = earlier and old and fingerprint(earlier.marker()["key"], old.roles, old.ancestors, training)

        def write(path: Path) -> None:
            split = kind.split(self.graph, self._options) if old is None else self._inheriting(old, training)
            split.write(path)

        return self._cache.file("split", (self._task, self.key, kind.split_settings(self._options), lineage), write)

    def _inheriting(self, old: Split, training: bool) -> Split:
        graph, of_nodes = self.graph, self._task == "node"
        if of_nodes:
            roles = inheritance.node_roles(graph, self._old, old.roles)
        else:
            roles = inheritance.edge_roles(graph, self._old, old.roles, with_reverses=self._options.split != "time")
        if not training and not len(old.ancestors):
            return TASKS[self._task].split(graph, self._options, roles)
        keys, old_keys = map(ancestry.node_keys if of_nodes else ancestry.edge_keys, (graph, self._old))
        if of_nodes and not inheritance.ids_mean_the_same(graph, self._old, match_nodes(graph, self._old)):
            old_keys = old_keys[1:]
        split = TASKS[self._task].split(graph, self._options, ancestry.with_ancestors(roles, keys, old))
        return ancestry.handed_down(split, keys, old, old_keys)


def preparation(
    task: str, source: Source | None, options: Options, earlier: Run | None = None, hosts: Sequence[memory.Host] = ()
) -> Preparation | GraphsPreparation:
    if task == "graph":
        return GraphsPreparation(source, options, earlier, hosts)
    if source is not None and is_collection(source.graph):
        raise UserError(f"{source} holds many small graphs, but a {task} model takes one. Use `train graph`.")
    return Preparation(task, source, options, earlier, hosts)


def for_training(
    task: str, source: Source, options: Options, parts: int, earlier: Run | None = None, dense: Options | None = None
) -> Prepared:
    if isinstance(work := preparation(task, source, options, earlier), Preparation):
        work.adopts(dense)
    return work.for_training(parts)
