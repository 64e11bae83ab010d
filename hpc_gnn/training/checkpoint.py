"""Models and checkpoints as plain HDF5 arrays and JSON, so that loading runs no code."""

import functools
import itertools
import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np
import torch
from torch import Tensor

from hpc_gnn.errors import UserError
from hpc_gnn.graph.graph import fingerprint
from hpc_gnn.graph.store import read_rows
from hpc_gnn.hdf5 import READ_ERRORS, create_hdf5, datasets, fixed_text, open_hdf5, text_of, verify
from hpc_gnn.inference.collect import in_original_order
from hpc_gnn.tasks.task import Task

State = dict[str, Tensor]
_Write = Callable[[h5py.File], object]


class Checkpoint(NamedTuple):
    record: dict[str, Any]
    shared: State  # what any number of ranks can go on from
    nodes: State  # rows of the rank's nodes, which are stored by original number
    own: State  # what one rank holds besides; empty once the graph is cut another way


def prefixed(prefix: str, state: Mapping[str, Tensor]) -> State:
    return {f"{prefix}/{name}": value for name, value in state.items()}


def under(prefix: str, state: Mapping[str, Tensor]) -> State:
    return {name.removeprefix(f"{prefix}/"): value for name, value in state.items() if name.startswith(f"{prefix}/")}


def save_model(task: Task, path: Path, weights: State, nodes: State, step: int) -> None:
    """Collective, as are all that follow."""
    _save(task, path, "model", {"step": step}, prefixed("weights", weights), nodes)


def load_model(task: Task, path: Path) -> None:
    """A node that the model has not seen gets a learned row of zeros, and so takes after its neighbours."""
    task.job.world.on_root(lambda: verify(path, "model"), patient=True)
    with task.job.world.together(), _reading(path, "model") as file:
        task.model.load_state_dict(_tensors(file["weights"]))
        if "values" in (live := task.node_state()):
            numbers, matches = task.items.original, task.job.files.matches
            numbers = numbers if matches is None else read_rows(matches, "matches", "nodes", numbers)
            rows = read_rows(path, "model", "nodes/values", numbers)
            rows[numbers < 0] = 0
            live["values"].copy_(torch.from_numpy(rows))


def save_checkpoint(task: Task, path: Path, checkpoint: Checkpoint, layout: str) -> None:
    """`layout` names the cut that the ranks' own state belongs to."""
    world = task.job.world

    def one_rank_at_a_time() -> Iterator[_Write]:
        yield lambda file: file.create_dataset("record", data=fixed_text(json.dumps(checkpoint.record)))
        own = {name: value.detach().cpu().numpy() for name, value in checkpoint.own.items()}
        for rank, layouts in enumerate(world.gather_all({name: (a.shape, a.dtype) for name, a in own.items()})):
            arrays = {}
            for name, (shape, dtype) in layouts.items():
                values = world.to_root(own[name].ravel() if rank == world.rank else np.empty(0, dtype), "gradients")
                arrays[f"ranks/{rank}/{name}"] = values.reshape(shape) if world.rank == 0 else values
            if arrays:
                yield lambda file, arrays=arrays: file.update(arrays)  # type: ignore[misc]

    shared = prefixed("shared", checkpoint.shared)
    attributes = {"layout": fixed_text(layout), "assignment": fixed_text(_assignment(task))}
    _save(task, path, "checkpoint", attributes, shared, checkpoint.nodes, one_rank_at_a_time())


def load_checkpoint(task: Task, path: Path, layout: str) -> Checkpoint:
    task.job.world.on_root(lambda: verify(path, "checkpoint"), patient=True)
    assignment = _assignment(task)
    with task.job.world.together(), _reading(path, "checkpoint") as file:
        stored = text_of(file.attrs["layout"]), text_of(file.attrs.get("assignment", assignment))
        same_cut = stored == (layout, assignment)
        own = file.get(f"ranks/{task.job.world.rank}") if same_cut else None
        nodes = {
            name: torch.from_numpy(read_rows(path, "checkpoint", f"nodes/{name}", task.items.original))
            for name in datasets(file.get("nodes"))
        }
        checkpoint = Checkpoint(json.loads(file["record"][()]), _tensors(file["shared"]), nodes, _tensors(own))
    return checkpoint


def _save(task: Task, path: Path, kind: str, attributes: Any, shared: State, nodes: State, more: Any = ()) -> None:
    @contextmanager
    def writer() -> Iterator[Callable[[_Write], Any]]:
        with create_hdf5(path, kind) as file:
            file.attrs.update(attributes)
            file.update({name: value.cpu().numpy() for name, value in shared.items()})
            for name, rows in nodes.items():
                file.create_dataset(f"nodes/{name}", (task.items.total, rows.shape[1]), np.float32)
            yield lambda write: write(file)

    def node_chunks() -> Iterator[_Write]:
        for name, rows in nodes.items():
            for numbers, chunk in in_original_order(task.items, rows):
                yield functools.partial(_write_rows, f"nodes/{name}", numbers, chunk)

    task.job.world.write_on_root(writer(), itertools.chain(node_chunks(), more))


def _write_rows(name: str, numbers: np.ndarray, rows: np.ndarray, file: h5py.File) -> None:
    file[name][numbers[0] : numbers[-1] + 1] = rows


@contextmanager
def _reading(path: Path, kind: str) -> Iterator[h5py.File]:
    with open_hdf5(path, kind) as file:
        try:
            yield file
        except READ_ERRORS as error:
            cause = " ".join(str(error).split())[:200]
            raise UserError(f"{path} is damaged, or does not fit the run's config.toml: {cause}") from None


def _tensors(group: Any) -> State:
    return {name: torch.as_tensor(dataset[()]) for name, dataset in datasets(group).items()}


def _assignment(task: Task) -> str:
    """A name for which rank has which items, and in what order. Other code may cut the same graph another way."""
    return fingerprint(*task.job.world.gather_all(fingerprint(task.items.original)))
