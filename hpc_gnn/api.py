"""The Python API. Under `mpirun`, every rank makes the same call and gets the same result or `UserError`.

Imports wait until a call needs them, since torch and numba take seconds to load.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hpc_gnn.config import FIELDS, Options, flag, read_config, resolve
from hpc_gnn.errors import UserError

if TYPE_CHECKING:
    from hpc_gnn.comm.world import World
    from hpc_gnn.graph.load import Source

PathLike = str | Path
INPUTS = {
    "features": "node features; row i belongs to node i",
    "labels": "a class per node, or a 0/1 row of labels; -1 where unknown",
    "node_split": "0, 1 or 2 per node for training, validation or test; -1 for none",
    "edge_features": "a row per row of the edge list, for --model mpnn",
}


def train(
    task: str, graph: PathLike, out: PathLike, *, config: PathLike | None = None, overwrite: bool = False,
    quiet: bool = False, comm: Any = None, **options: Any,
) -> dict[str, Any]:  # fmt: skip
    """Train a "link" or "node" model into the run folder `out`, and return what its `result.json` holds.

    `graph` is a data set's name, an HDF5 graph or an edge list. `options` are the `.npy` files of `INPUTS` and the
    fields of `config.Options`, which outrank those in the TOML file `config`. `comm` is an mpi4py communicator; the
    default is all ranks.
    """
    with _world(comm) as world:
        source = _source(graph, options)
        settings = world.on_root(lambda: _options(task, config, options))
        from hpc_gnn.training import jobs
        from hpc_gnn.training.run import Run

        return jobs.train(world, task, source, Run(Path(out)), settings, overwrite=overwrite, quiet=quiet)


def evaluate(
    run: PathLike, *, graph: PathLike | None = None, comm: Any = None, **options: Any
) -> dict[str, dict[str, float]]:
    """The validation and test metrics of a run's model, on its own graph or another, without held-out edges."""
    with _world(comm) as world:
        other = _other_source(world, graph, options)
        from hpc_gnn.training import jobs
        from hpc_gnn.training.run import Run

        return jobs.evaluate(world, Run(Path(run)), other, options)


def predict(
    run: PathLike, out: PathLike, *, pairs: PathLike | None = None, embeddings: bool = False,
    graph: PathLike | None = None, comm: Any = None, **options: Any,
) -> int:  # fmt: skip
    """Write the scores of `pairs`, the nodes' classes or their embeddings. Returns the number of rows.

    It uses all known edges, of the run's own graph or of another.
    """
    with _world(comm) as world:
        other = _other_source(world, graph, options)
        from hpc_gnn.training.predict import predict
        from hpc_gnn.training.run import Run

        return predict(
            world, Run(Path(run)), Path(out), None if pairs is None else Path(pairs), embeddings, other, options
        )


def prepare(
    graph: PathLike, ranks: int, *, task: str = "link", config: PathLike | None = None, comm: Any = None, **options: Any
) -> dict[str, Any]:
    """Make the shards that `train` on `ranks` ranks would, and return their cut, balance and sizes."""

    def work() -> dict[str, Any]:
        source, settings = _source(graph, options), _options(task, config, options)
        if ranks < 1:
            raise UserError(f"--ranks must be at least 1, not {ranks}.")
        from hpc_gnn.partition.shards import read_summary
        from hpc_gnn.training.prepare import for_training

        shards = for_training(task, source, settings, ranks).shards
        return read_summary(shards) | {"path": str(shards)}

    with _world(comm) as world:
        return world.on_root(work)


def info(graph: PathLike, *, cache_dir: PathLike = "", comm: Any = None, **inputs: PathLike) -> dict[str, Any]:
    """Describe a graph. `edges` counts distinct undirected edges without self-loops."""
    from hpc_gnn.graph.describe import describe
    from hpc_gnn.graph.load import Source, load_graph
    from hpc_gnn.partition.cache import Cache

    with _world(comm) as world:
        return world.on_root(lambda: describe(load_graph(Source(graph, **inputs), Cache(str(cache_dir)).folder)))


def generate(
    out: PathLike, *, nodes: int, edges: int, features: int, classes: int = 8, seed: int = 0, overwrite: bool = False,
    comm: Any = None,
) -> None:  # fmt: skip
    """Write a graph with power-law degrees, communities, and features and labels that tell of them."""
    from hpc_gnn.graph.generate import generate_graph
    from hpc_gnn.graph.store import write_graph

    def work() -> None:
        if Path(out).exists() and not overwrite:
            raise UserError(f"{out} exists. Choose another --out, or replace it with --overwrite.")
        write_graph(generate_graph(nodes, edges, features, classes, seed), Path(out))

    with _world(comm) as world:
        world.on_root(work)


def _world(comm: Any) -> "World":
    from hpc_gnn.comm.world import World

    return World(comm)


def _source(graph: PathLike, options: dict[str, Any]) -> "Source":
    """Takes the input files out of `options`."""
    from hpc_gnn.graph.load import Source

    return Source(graph, **{name: options.pop(name, None) for name in INPUTS})


def _other_source(world: "World", graph: PathLike | None, options: dict[str, Any]) -> "Source | None":
    """The graph that replaces a run's own, if any. Refuses the options that training has fixed."""
    other = None if graph is None else _source(graph, options)
    with world.together():
        for name in options:
            if name in INPUTS:
                raise UserError(f"{flag(name)} belongs to another graph. Name that with --graph.")
            if name in FIELDS and not FIELDS[name].metadata["job"]:
                raise UserError(f"{flag(name)} was fixed when the run was trained.")
    return other


def _options(task: str, config: PathLike | None, options: Mapping[str, Any]) -> Options:
    return resolve(task, ({} if config is None else read_config(Path(config))) | dict(options))
