"""The Python API. Under `mpirun`, every rank makes the same call and gets the same result or `UserError`.

Imports wait until a call needs them, since torch and numba take seconds to load.
"""

import dataclasses
import signal
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hpc_gnn.config import FIELDS, Options, flag, read_config, resolve
from hpc_gnn.errors import UserError
from hpc_gnn.graph.source import Source
from hpc_gnn.training.signals import Signals

if TYPE_CHECKING:
    from hpc_gnn.comm.world import World
    from hpc_gnn.graph.collection import Collection
    from hpc_gnn.graph.graph import Graph
    from hpc_gnn.loaded import Model
    from hpc_gnn.training.jobs import Reopening

PathLike = str | Path
INPUTS = {option.name: option for option in dataclasses.fields(Source)[1:]}


def train(
    task: str, graph: Any, out: PathLike, *, config: PathLike | None = None, init_from: PathLike | None = None,
    overwrite: bool = False, quiet: bool = False, layer: Any = None, comm: Any = None, **options: Any,
) -> dict[str, Any]:  # fmt: skip
    """Train a "link", "node" or "graph" model into the run folder `out`, and return what its `result.json` holds.

    `graph` is a data set's name, a file, a folder or an object in memory. `options` are the fields of `Source`, which
    say how to read it, and those of `config.Options`, which outrank the TOML file `config`. `comm` is an mpi4py
    communicator; the default is all ranks. The same call again resumes the run, also after `Interrupted`.
    """
    signals = Signals()
    with signals.noting(signal.SIGUSR1), _world(comm) as world:
        source = _source(graph, options)
        options |= {} if layer is None else {"model": "custom"}
        settings, dense = world.on_root(lambda: _options(task, config, options, out, init_from))
        from hpc_gnn.reporting.progress import Progress
        from hpc_gnn.training.folds import cross_validate
        from hpc_gnn.training.run import Run
        from hpc_gnn.training.train import Training

        earlier, progress = (
            None if init_from is None else Run(Path(init_from)),
            Progress(silent=quiet or world.rank > 0),
        )
        training = Training(
            world, task, source, Run(Path(out)), settings, signals, progress, overwrite, earlier, layer, dense
        )
        return cross_validate(training) if settings.folds and not settings.fold else training.result()


def doctor(*, device: str = "auto", comm: Any = None) -> dict[str, Any]:
    """Check MPI, the hosts and their GPUs. The result lists `warnings` and `problems`."""
    with _world(comm) as world:
        options = world.on_root(lambda: resolve("link", {"device": device}))
        from hpc_gnn.training.doctor import examine

        return examine(world, options)


def evaluate(
    run: PathLike, *, graph: Any = None, layer: Any = None, comm: Any = None, **options: Any
) -> dict[str, dict[str, float]]:
    """The validation and test metrics of a run's model, on its own graph or another, without held-out edges."""
    with _world(comm) as world:
        reopening = _reopening(world, run, graph, layer, options, Path(run))
        if graph is not None or not (folds := world.on_root(reopening.run.marker).get("folds")):
            return reopening.evaluate(world)
    from hpc_gnn.training.folds import means

    return means([evaluate(reopening.run.fold(n + 1).folder, layer=layer, comm=comm, **options) for n in range(folds)])


def predict(
    run: PathLike, out: PathLike, *, pairs: Any = None, top_k: int | None = None, nodes: Any = None,
    embeddings: bool = False, edges: str = "all", skip_unknown: bool = False, all_pairs: bool = False,
    ghost_deadline: float | None = None, graph: Any = None, layer: Any = None, comm: Any = None, **options: Any,
) -> int:  # fmt: skip
    """Write the scores of `pairs`, the `top_k` new links of `nodes`, classes or embeddings. Returns the number of rows.

    It uses all known edges, or the "train" `edges`, of the run's own graph or of another.
    """
    of_pairs = ("source_column", "target_column", "header") if graph is None else ()
    columns = {name: options.pop(name) for name in of_pairs if name in options}
    with _world(comm) as world:
        reopening = _reopening(world, run, graph, layer, options, Path(out))
        from hpc_gnn.training.predict import Request

        request = Request(
            Path(out), pairs, top_k, nodes, embeddings, edges, skip_unknown, all_pairs, ghost_deadline, columns
        )
        return request.write(world, reopening)


def load(run: PathLike, *, edges: str = "all", graph: Any = None, layer: Any = None, **options: Any) -> "Model":
    """A run's model in this process alone, ready to answer in milliseconds."""
    from hpc_gnn.comm.runtime import MPI
    from hpc_gnn.loaded import Model

    if edges not in ("all", "train"):
        raise UserError(f"edges must be all or train, not {edges!r}.")
    with _world(MPI.COMM_SELF) as world:
        reopening = _reopening(world, run, graph, layer, options, Path(run))
    return Model(reopening, edges)


def load_graph(graph: Any, *, cache_dir: PathLike = "", **inputs: Any) -> "Graph | Collection":
    """Read or convert a graph in this process alone. All functions take the result in place of a file."""
    from hpc_gnn.files import cache_folder
    from hpc_gnn.graph import load as reader
    from hpc_gnn.graph.small_graphs import is_collection, load_collection

    source = _source(graph, inputs)
    for name in inputs:
        raise UserError(f"there is no option {name!r} for reading a graph.")
    return load_collection(source) if is_collection(graph) else reader.load_graph(source, cache_folder(cache_dir))


def import_graph(
    graph: Any, out: PathLike, *, overwrite: bool = False, comm: Any = None, **inputs: Any
) -> dict[str, Any]:
    """Store a graph as HDF5, and return what `info` would."""
    from hpc_gnn import overwriting
    from hpc_gnn.files import cache_folder
    from hpc_gnn.graph.collection import Collection
    from hpc_gnn.graph.load import inputs_of
    from hpc_gnn.graph.report import reported
    from hpc_gnn.graph.store import write_graph

    def work() -> dict[str, Any]:
        files = inputs_of(_source(graph, dict(inputs)))
        overwriting.check_file(Path(out), overwriting.GRAPH, files, overwrite=overwrite)
        loaded = load_graph(graph, **{"cache_dir": cache_folder("", out)} | inputs)
        if isinstance(loaded, Collection):
            loaded.write(Path(out).resolve())
        else:
            write_graph(reported(loaded, imported_from=files), Path(out).resolve())
        return _described(loaded)

    with _world(comm) as world:
        return world.on_root(work)


def prepare(
    graph: Any,
    ranks: int,
    *,
    task: str = "link",
    config: PathLike | None = None,
    init_from: PathLike | None = None,
    comm: Any = None,
    **options: Any,
) -> dict[str, Any]:
    """Make the shards that `train` on `ranks` ranks would, and return their cut, balance and sizes."""

    def work() -> dict[str, Any]:
        source, (settings, dense) = _source(graph, options), _options(task, config, options, None, init_from)
        if ranks < 1:
            raise UserError(f"--ranks must be at least 1, not {ranks}.")
        from hpc_gnn.training.prepare import for_training
        from hpc_gnn.training.run import Run

        files = for_training(task, source, settings, ranks, None if init_from is None else Run(Path(init_from)), dense)
        return files.summary | {"path": str(files.shards)}

    with _world(comm) as world:
        return world.on_root(work)


def report(runs: Sequence[PathLike], out: PathLike | None = "report", *, comm: Any = None) -> list[dict[str, Any]]:
    """Compare finished runs, with a row for those that differ only in their seed. Plots go into the folder `out`."""

    def work() -> list[dict[str, Any]]:
        from hpc_gnn.reporting.comparison import compare

        rows = compare(_paths(runs))
        if out is not None:
            from hpc_gnn.reporting.plots import draw_all

            draw_all(rows, Path(out))
        return rows

    with _world(comm) as world:
        return world.on_root(work)


def forecast(
    runs: Sequence[PathLike], ranks: Sequence[int], *, ranks_per_host: int, gbit_per_s: float, latency_us: float = 5.0,
    measured_gbit_per_s: float | None = None, cores: int | None = None, nodes: int | None = None,
    edges: int | None = None, comm: Any = None,
) -> list[dict[str, Any]]:  # fmt: skip
    """Project an epoch's time and a host's memory for each number of `ranks`, from short runs of the same job."""

    def work() -> list[dict[str, Any]]:
        from hpc_gnn.training import forecast as costs
        from hpc_gnn.training.run import Run

        site = costs.Site(ranks_per_host, gbit_per_s, latency_us, cores, measured_gbit_per_s)
        return costs.forecast(list(map(Run, _paths(runs))), ranks, site, nodes, edges)

    with _world(comm) as world:
        return world.on_root(work)


def _paths(runs: Sequence[PathLike]) -> list[Path]:
    return [Path(run) for run in ([runs] if isinstance(runs, PathLike) else runs)]


def info(graph: Any, *, comm: Any = None, **inputs: Any) -> dict[str, Any]:
    """Describe a graph. `edges` counts distinct undirected edges without self-loops; `notes` say what reading did."""
    with _world(comm) as world:
        return world.on_root(lambda: _described(load_graph(graph, **inputs)))


def _described(graph: "Graph | Collection") -> dict[str, Any]:
    from hpc_gnn.graph.collection import Collection
    from hpc_gnn.graph.describe import describe
    from hpc_gnn.graph.report import report_lines

    if isinstance(graph, Collection):
        return graph.describe() | {"notes": []}
    return describe(graph) | {"notes": report_lines(graph.report)}


def generate(
    out: PathLike, *, nodes: int, edges: int, features: int, classes: int = 8, seed: int = 0, overwrite: bool = False,
    comm: Any = None,
) -> None:  # fmt: skip
    """Write a graph with power-law degrees, communities, and features and labels that tell of them."""
    from hpc_gnn import overwriting
    from hpc_gnn.graph.generate import generate_graph
    from hpc_gnn.graph.store import write_graph

    def work() -> None:
        overwriting.check_file(Path(out), overwriting.GRAPH, overwrite=overwrite)
        write_graph(generate_graph(nodes, edges, features, classes, seed), Path(out).resolve())

    with _world(comm) as world:
        world.on_root(work)


def _world(comm: Any) -> "World":
    from hpc_gnn.comm.world import World

    return World(comm)


def _source(graph: PathLike, options: dict[str, Any]) -> "Source":
    """Takes the input files out of `options`."""
    return Source(graph, **{name: options.pop(name) for name in INPUTS if name in options})


def _reopening(
    world: "World", run: PathLike, graph: Any, layer: Any, options: dict[str, Any], near: Path
) -> "Reopening":
    """Refuses the options that training has fixed."""
    other = None if graph is None else _source(graph, options)
    with world.together():
        for name in options:
            if name in INPUTS:
                raise UserError(f"{flag(name)} belongs to another graph. Name that with --graph.")
            if name in FIELDS and FIELDS[name].metadata["scope"] != "job":
                raise UserError(f"{flag(name)} was fixed when the run was trained.")
    from hpc_gnn.files import cache_folder
    from hpc_gnn.training.jobs import Reopening
    from hpc_gnn.training.run import Run

    return Reopening(
        Run(Path(run)), other, options | {"cache_dir": cache_folder(options.get("cache_dir", ""), near)}, layer
    )


def _options(
    task: str, config: PathLike | None, options: Mapping[str, Any], out: PathLike | None = None,
    init_from: PathLike | None = None,
) -> tuple[Options, Options | None]:  # fmt: skip
    """The options, and those for a dense graph if the recipe is left open. A warm start keeps the model's shape."""
    from hpc_gnn.files import cache_folder
    from hpc_gnn.training.run import Run

    given = ({} if config is None else read_config(Path(config))) | dict(options)
    if init_from is not None:
        earlier = Run(Path(init_from))
        stored = (earlier if earlier.started or out is None or not Run(Path(out)).started else Run(Path(out))).options(
            {}
        )
        given = {name: getattr(stored, name) for name, option in FIELDS.items() if option.metadata["shape"]} | given
        given = ({"recipe": "dense"} if stored.recipe == "dense" and task == "link" else {}) | given
    given["cache_dir"] = cache_folder(resolve(task, given).cache_dir, out)
    left_open = task == "link" and init_from is None and "recipe" not in given
    return resolve(task, given), resolve(task, given | {"recipe": "dense"}) if left_open else None
