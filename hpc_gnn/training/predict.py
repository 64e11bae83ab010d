"""Writing a trained model's predictions. Each function is collective."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from hpc_gnn.comm.world import World
from hpc_gnn.errors import UserError
from hpc_gnn.graph.load import Source
from hpc_gnn.graph.outputs import array_writer, table_writer
from hpc_gnn.graph.tables import read_pairs
from hpc_gnn.inference.collect import in_original_order
from hpc_gnn.inference.pairs import NO_PAIRS
from hpc_gnn.kernels.tuning import explaining_device_memory
from hpc_gnn.tasks.link import LinkTask
from hpc_gnn.tasks.node import NodeTask
from hpc_gnn.tasks.task import Task
from hpc_gnn.training.jobs import reopen
from hpc_gnn.training.run import Run


@explaining_device_memory()
def predict(
    world: World, run: Run, out: Path, pairs_file: Path | None, embeddings: bool, other: Source | None,
    overrides: Mapping[str, Any],
) -> int:  # fmt: skip
    """Returns the number of rows written."""
    pairs = NO_PAIRS
    with world.together():
        if world.rank == 0:
            _check_request(run, out, pairs_file, embeddings, other)
            pairs = NO_PAIRS if pairs_file is None else read_pairs(pairs_file)
    task = reopen(world, run, other, overrides, scored=False)
    if embeddings:
        return _write_embeddings(task, out)
    if isinstance(task, NodeTask):
        return _write(world, table_writer(out), _classes(task))
    assert isinstance(task, LinkTask)
    nodes = task.job.part.nodes
    with world.together():
        for row, column in np.argwhere(pairs >= nodes)[:1]:
            raise UserError(
                f"{pairs_file} names node {pairs[row, column]} in data row {row + 1}, but the last is {nodes - 1}."
            )
    columns = {"source": pairs[:, 0], "target": pairs[:, 1], "score": task.score(pairs)}
    return _write(world, table_writer(out), iter([(len(pairs), columns)]))


def _check_request(run: Run, out: Path, pairs: Path | None, embeddings: bool, other: Source | None) -> None:
    task, _ = run.describe({})
    if task == "link" and (pairs is None) != embeddings:
        raise UserError("for a link run, give either --pairs FILE or --embeddings.")
    if task != "link" and pairs is not None:
        raise UserError(f"--pairs needs a link run, but {run.folder} classifies nodes.")
    if out.suffix.lower() == ".npy" and not embeddings:
        raise UserError("only --embeddings can be written as .npy. Name a .csv or .parquet file.")
    run.check_output(out)
    if out.is_dir():
        raise UserError(f"{out} is a folder. Name a file with --out.")
    if out.resolve() in [Path(file).resolve() for file in (pairs, *(other or ())) if file is not None]:
        raise UserError(f"{out} is one of the input files. Choose another --out.")


def _write_embeddings(task: Task, out: Path) -> int:
    part, rows = task.job.part, task.embeddings()
    chunks = in_original_order(part, rows)
    if out.suffix.lower() == ".npy":
        return _write(part.world, array_writer(out, (part.nodes, rows.shape[1])), ((len(x), x) for _, x in chunks))
    tables = ((len(ids), {"node": ids, **{f"x{i}": column for i, column in enumerate(x.T)}}) for ids, x in chunks)
    return _write(part.world, table_writer(out), tables)


def _classes(task: NodeTask) -> Iterator[tuple[int, dict[str, np.ndarray]]]:
    outline = task.job.files.outline
    names = np.array(outline.classes, object)
    for ids, rows in in_original_order(task.job.part, task.predictions()):
        if outline.several_labels:
            columns = ids.repeat(len(names)), np.tile(names, len(ids)), rows.ravel()
        else:
            columns = ids, names[rows[:, 0].astype(int)], rows[:, 1]
        yield len(columns[0]), dict(zip(("node", "label", "probability"), columns))


def _write(
    world: World, writer: AbstractContextManager[Callable[[Any], None]], chunks: Iterator[tuple[int, Any]]
) -> int:
    """Rank 0 writes the chunks, each given with its number of rows."""
    total = 0
    with ExitStack() as stack:
        with world.together():
            append = stack.enter_context(writer) if world.rank == 0 else None
        for count, chunk in chunks:
            with world.together():
                if append is not None:
                    append(chunk)
            total += count
        world.on_root(stack.close)
    return world.from_root(total)
