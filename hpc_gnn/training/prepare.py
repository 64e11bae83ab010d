"""Rank 0's work before a job: reading, splitting and cutting the graph."""

from pathlib import Path

from hpc_gnn.config import Options
from hpc_gnn.errors import UserError
from hpc_gnn.graph.graph import Graph, fingerprint
from hpc_gnn.graph.load import load_graph
from hpc_gnn.graph.split import Split
from hpc_gnn.graph.store import content_key, read_graph, write_graph
from hpc_gnn.partition.cache import Cache, training_cut
from hpc_gnn.partition.shards import Cut
from hpc_gnn.tasks.link import LinkTask
from hpc_gnn.tasks.task import Prepared
from hpc_gnn.training.run import Run

TASKS = {"link": LinkTask}


def for_training(task: str, source: str | Path, features: Path | None, options: Options, parts: int) -> Prepared:
    cache, kind = Cache(options.cache_dir), TASKS[task]
    graph = load_graph(source, features, cache.folder)
    if graph.features is None:
        raise UserError(f"{source} has no node features. Give them with --features X.npy, row i for node i.")
    key = content_key(graph)
    split = cache.file("split", (task, key, kind.split_settings(options)), lambda p: kind.split(graph, options).write(p))
    shards = _shards(cache, task, graph, key, split, training_cut(options, parts))
    return Prepared(cache.file("graph", key, lambda path: write_graph(graph, path)), split, shards)


def for_inference(task: str, run: Run, options: Options, parts: int, *, all_edges: bool) -> Prepared:
    """Shards of a run's graph: with all known edges, or with those that training saw."""
    cache, graph = Cache(options.cache_dir), read_graph(run.graph)
    shards = _shards(cache, task, graph, content_key(graph), None if all_edges else run.split, Cut(parts, "owners"))
    return Prepared(run.graph, run.split, shards)


def _shards(cache: Cache, task: str, graph: Graph, key: str, split: Path | None, cut: Cut) -> Path:
    seen = graph if split is None else TASKS[task].training_graph(graph, Split.read(split))
    return cache.shards(seen, fingerprint(key, seen.edges), cut)
