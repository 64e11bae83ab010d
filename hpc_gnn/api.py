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

TASKS = ("link",)
PathLike = str | Path


def train(
    task: str, graph: PathLike, out: PathLike, *, features: PathLike | None = None, config: PathLike | None = None,
    overwrite: bool = False, quiet: bool = False, comm: Any = None, **options: Any,
) -> dict[str, Any]:  # fmt: skip
    """Train a model into the run folder `out`, and return what its `result.json` holds.

    `graph` is a data set's name, an HDF5 graph or an edge list. `options` are the fields of `config.Options`, and
    outrank those in the TOML file `config`. `comm` is an mpi4py communicator; the default is all ranks.
    """
    with _world(comm) as world:
        settings = world.on_root(lambda: _options(task, config, options))
        from hpc_gnn.training import jobs
        from hpc_gnn.training.run import Run

        return jobs.train(world, task, graph, _path(features), Run(Path(out)), settings, overwrite=overwrite, quiet=quiet)


def evaluate(run: PathLike, *, comm: Any = None, **options: Any) -> dict[str, dict[str, float]]:
    """The validation and test metrics of a run's model, with messages passed over the training edges."""
    with _world(comm) as world:
        world.on_root(lambda: _check_job_options(options))
        from hpc_gnn.training import jobs
        from hpc_gnn.training.run import Run

        return jobs.evaluate(world, Run(Path(run)), options)


def predict(run: PathLike, out: PathLike, *, pairs: PathLike, comm: Any = None, **options: Any) -> int:
    """Write `source,target,score` for a table of pairs, using all known edges. Returns the number of rows."""
    with _world(comm) as world:
        world.on_root(lambda: _check_job_options(options))
        from hpc_gnn.training import jobs
        from hpc_gnn.training.run import Run

        return jobs.predict(world, Run(Path(run)), Path(pairs), Path(out), options)


def prepare(
    graph: PathLike, ranks: int, *, task: str = "link", features: PathLike | None = None,
    config: PathLike | None = None, comm: Any = None, **options: Any,
) -> dict[str, Any]:  # fmt: skip
    """Make the shards that `train` on `ranks` ranks would, and return their cut, balance and sizes."""

    def work() -> dict[str, Any]:
        settings = _options(task, config, options)
        if ranks < 1:
            raise UserError(f"--ranks must be at least 1, not {ranks}.")
        from hpc_gnn.partition.shards import read_summary
        from hpc_gnn.training.prepare import for_training

        shards = for_training(task, graph, _path(features), settings, ranks).shards
        return read_summary(shards) | {"path": str(shards)}

    with _world(comm) as world:
        return world.on_root(work)


def info(graph: PathLike, *, features: PathLike | None = None, cache_dir: PathLike = "", comm: Any = None) -> dict[str, Any]:
    """Describe a graph. `edges` counts distinct undirected edges without self-loops."""
    from hpc_gnn.graph.describe import describe
    from hpc_gnn.graph.load import load_graph
    from hpc_gnn.partition.cache import Cache

    with _world(comm) as world:
        return world.on_root(lambda: describe(load_graph(graph, _path(features), Cache(str(cache_dir)).folder)))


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


def _path(path: PathLike | None) -> Path | None:
    return None if path is None else Path(path)


def _options(task: str, config: PathLike | None, options: Mapping[str, Any]) -> Options:
    if task not in TASKS:
        raise UserError(f"the task must be one of {', '.join(TASKS)}, not {task!r}.")
    return resolve(({} if config is None else read_config(Path(config))) | dict(options))


def _check_job_options(options: Mapping[str, Any]) -> None:
    for name in options:
        if name in FIELDS and not FIELDS[name].metadata["job"]:
            raise UserError(f"{flag(name)} was fixed when the run was trained.")
