"""Rank 0's work before a job: reading, splitting and cutting the graph."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from hpc_gnn.config import Options
from hpc_gnn.errors import UserError
from hpc_gnn.graph.features import are_counts, unit_rows
from hpc_gnn.graph.graph import Graph, Outline, contains, fingerprint, pair_keys
from hpc_gnn.graph.labels import UNLABELLED
from hpc_gnn.graph.load import Source, load_graph
from hpc_gnn.graph.split import HELD_OUT, TRAIN, Split
from hpc_gnn.graph.store import content_key, read_graph, read_outline, write_graph
from hpc_gnn.partition.cache import Cache, cut_for
from hpc_gnn.partition.shards import Cut
from hpc_gnn.tasks.link import LinkTask
from hpc_gnn.tasks.node import NodeTask
from hpc_gnn.tasks.task import Prepared, Task
from hpc_gnn.training.run import Run

TASKS: dict[str, type[Task]] = {"link": LinkTask, "node": NodeTask}


def for_training(task: str, source: Source, options: Options, parts: int) -> Prepared:
    cache = Cache(options.cache_dir)
    graph = _load(source, cache)
    key = content_key(graph)
    split = _split(cache, task, graph, key, options)
    cut = cut_for(options, parts, options.view, training=True)
    shards = _shards(cache, task, graph, key, split, cut, options.scale_counts and are_counts(graph.features))
    stored = cache.file("graph", key, lambda path: write_graph(graph, path))
    return Prepared(stored, split, shards, read_outline(stored))


def for_inference(task: str, run: Run, other: Source | None, options: Options, parts: int, *, scored: bool) -> Prepared:
    """Shards of a run's graph or of another. Unless the model is to be `scored`, they have all known edges."""
    cache, outline, stored, split = Cache(options.cache_dir), read_outline(run.graph), run.graph, run.split
    graph = read_graph(stored) if other is None else _fitted(_load(other, cache), other, outline, options)
    if other is not None and scored and task == "node":
        graph = _with_classes(graph, other, outline)
    key = content_key(graph)
    if other is not None and scored:
        fresh = _split(cache, task, graph, key, options)
        known = Split.read(run.split).roles == TRAIN, read_graph(run.graph).edges
        split = cache.file(
            "split",
            (fresh.name, fingerprint(*known)),
            lambda path: _unseen(task, graph, Split.read(fresh), *known).write(path),
        )
        stored = cache.file("graph", key, lambda path: write_graph(graph, path))
    cut = cut_for(options, parts, "owners", training=False)
    shards = _shards(cache, task, graph, key, split if scored else None, cut, options.scale_counts and outline.counts)
    return Prepared(stored, split, shards, outline)


def _load(source: Source, cache: Cache) -> Graph:
    graph = load_graph(source, cache.folder)
    if graph.features is None:
        raise UserError(f"{source.graph} has no node features. Give them with --features X.npy, row i for node i.")
    return graph


def _split(cache: Cache, task: str, graph: Graph, key: str, options: Options) -> Path:
    kind = TASKS[task]
    return cache.file(
        "split", (task, key, kind.split_settings(options)), lambda path: kind.split(graph, options).write(path)
    )


def _shards(cache: Cache, task: str, graph: Graph, key: str, split: Path | None, cut: Cut, scale: bool) -> Path:
    seen = graph if split is None else TASKS[task].training_graph(graph, Split.read(split))
    seen = replace(seen, features=unit_rows(seen.features)) if scale else seen
    return cache.shards(seen, fingerprint(key, seen.edges, scale), cut)


def _unseen(task: str, graph: Graph, split: Split, trained: np.ndarray, old_edges: np.ndarray) -> Split:
    """A graph with most of the run's edges is a later state of the same one. What the model trained on is no test."""
    keys, old_keys = pair_keys(*graph.edges.T), pair_keys(*old_edges.T)
    if 2 * contains(keys, old_keys).sum() < len(old_keys):
        return split
    seen = (
        contains(old_keys[trained], keys)
        if task == "link"
        else contains(np.flatnonzero(trained), np.arange(graph.nodes))
    )
    roles = np.where(seen, TRAIN, split.roles).astype(np.int8)
    for name, role in HELD_OUT.items():
        if role not in roles:
            raise UserError(f"the model was trained on all of the graph's {name} set, so there is nothing to score.")
    return replace(split, roles=roles)


def _fitted(graph: Graph, source: Source, outline: Outline, options: Options) -> Graph:
    """Refuse a graph whose inputs are not the ones that the model was trained on."""
    tables = {"node": (graph.features, outline.features)}
    if options.model == "mpnn":
        tables["edge"] = graph.edge_features, outline.edge_features
    for name, (table, wanted) in tables.items():
        if (width := 0 if table is None else table.shape[1]) != wanted:
            raise UserError(f"{source.graph} has {width} {name} features, but the model was trained on {wanted}.")
    return graph


def _with_classes(graph: Graph, source: Source, outline: Outline) -> Graph:
    """Number the graph's classes as the model does."""
    if graph.labels is None or graph.classes is None:
        return graph
    places = {name: place for place, name in enumerate(outline.classes)}
    if (graph.labels.ndim == 2) != outline.several_labels or (
        outline.several_labels and len(graph.classes) != len(places)
    ):
        raise UserError(f"{source.graph} has another kind or number of labels than the model was trained on.")
    for name in set(graph.classes.tolist()) - places.keys():
        raise UserError(f"{source.graph} has the class {name!r}, which the model does not know.")
    if outline.several_labels:
        return graph
    table = np.array([*(places[name] for name in graph.classes), UNLABELLED], np.int32)
    return replace(graph, labels=table[graph.labels], classes=np.array(outline.classes))
