"""Folders in the Open Graph Benchmark's raw layout, with their official splits."""

import glob
import http.client
import io
import shutil
import urllib.request
import warnings
import zipfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from hpc_gnn.errors import UserError
from hpc_gnn.graph.assemble import assemble, with_held_out
from hpc_gnn.graph.features import checked, npz_arrays, to_numpy
from hpc_gnn.graph.graph import Graph
from hpc_gnn.graph.ids import NodeIds
from hpc_gnn.graph.labels import LabelRules
from hpc_gnn.graph.objects import with_labels
from hpc_gnn.graph.report import reported
from hpc_gnn.graph.split import HELD_OUT, TRAIN, UNUSED
from hpc_gnn.graph.text import open_bytes
from hpc_gnn.graph.torch_files import load_arrays
from hpc_gnn.scratch import scratch_folder

URL = "https://snap.stanford.edu/ogb/data/linkproppred/{}.zip"
ARCHIVES = {"ogbl-collab": "collab", "ogbl-ppa": "ppassoc", "ogbl-ddi": "ddi"}
_BINARY_FILES = ("data.npz", "edge_index_dict.npz")  # of one type of node, and of several
# What the binary layout calls the tables of the text layout.
_BINARY_NAMES = {"edge": "edge_index", "num-node-list": "num_nodes_list", "num-edge-list": "num_edges_list"}


def is_ogb(path: Path) -> bool:
    return any(path.glob("raw/num-node-*")) or any((path / "raw" / name).is_file() for name in _BINARY_FILES)


def download(name: str, folder: Path) -> None:
    url = URL.format(ARCHIVES[name])
    try:
        with scratch_folder(folder.parent) as scratch:
            with urllib.request.urlopen(url, timeout=60) as response, open(Path(scratch, "data.zip"), "w+b") as file:
                shutil.copyfileobj(response, file)
                zipfile.ZipFile(file).extractall(scratch)
            if not is_ogb(folder):  # another job may have been faster
                Path(scratch, ARCHIVES[name]).rename(folder)
    except (OSError, zipfile.BadZipFile, http.client.HTTPException) as error:
        raise UserError(
            f"cannot download {name} from {url} to {folder} ({error}). "
            f"Run `hpc-gnn info {name}` where there is internet access, or point HPC_GNN_DATA at a copy."
        ) from None


def read_ogb(folder: Path, directed: bool, rules: LabelRules) -> Graph:
    raw = folder / "raw"
    if not any(raw.glob("num-node-list.csv*")) and not (raw / "data.npz").is_file():
        raise UserError(f"{folder} has several types of node, which cannot be read. Give one type of edge as a table.")
    counts = required_table(raw, "num-node-list", np.int64)
    if len(counts) != 1:
        raise UserError(f"{folder} holds {len(counts):,} graphs, not one.")
    nodes, listed = int(counts[0, 0]), number_table(raw, "num-edge-list", np.int64)
    edges = _pairs(
        required_table(raw, "edge", np.int64 if (raw / "data.npz").exists() else np.int32),
        nodes,
        f"the edges of {folder}",
    )
    if listed is not None and listed[0, 0] != len(edges):
        raise UserError(f"{folder} has {len(edges):,} edges, not the {listed[0, 0]:,} that num-edge-list gives.")
    weights, times = (number_table(raw, name, float, len(edges)) for name in ("edge_weight", "edge_year"))
    graph = assemble(
        NodeIds(nodes), edges[:, 0], edges[:, 1], directed, weights=None if weights is None else weights[:, 0],
        times=None if times is None else times[:, 0],
        edge_features=number_table(raw, "edge-feat", np.float32, len(edges)),
    )  # fmt: skip
    if (features := number_table(raw, "node-feat", np.float32, nodes)) is not None:
        graph = replace(graph, features=checked(features, f"the features of {folder}"))
    if (values := number_table(raw, "node-label", float, nodes)) is not None:
        graph = with_labels(graph, values, f"the labels of {folder}", rules)
    split = next((path for path in sorted(folder.glob("split/*")) if path.is_dir()), None)
    if split is None:
        return graph
    graph = (
        _with_edge_split(graph, split) if any(split.glob("*.pt")) else replace(graph, roles=split_roles(split, nodes))
    )
    return reported(graph, [f"Took the official split {split.name}."])


def split_roles(split: Path, items: int) -> np.ndarray:
    roles = np.full(items, UNUSED, np.int8)
    for name, role in {"train": TRAIN, **HELD_OUT}.items():
        roles[_nodes(required_table(split, name, np.int64), items, split / f"{name}.csv.gz")] = role
    return roles


def _with_edge_split(graph: Graph, split: Path) -> Graph:
    """`raw/edge.csv.gz` holds the training edges, so `train.pt` is not needed."""
    positives, negatives = {}, {}
    for role in HELD_OUT:
        content = load_arrays(path := split / f"{role}.pt")
        if not isinstance(content, dict) or "edge" not in content:
            raise UserError(f"{path} has no `edge` entry. Splits with negatives for each source cannot be read.")
        positives[role] = _pairs(to_numpy(content["edge"]), graph.nodes, path)
        if "edge_neg" in content:
            negatives[role] = _pairs(to_numpy(content["edge_neg"]), graph.nodes, path)
    return with_held_out(graph, positives, negatives)


def number_table(folder: Path, name: str, dtype: Any, rows: int | None = None) -> np.ndarray | None:
    """A table of the text layout or the binary one, by its name in the first."""
    paths = sorted(path for end in ("csv*", "txt", "npz") for path in folder.glob(f"{glob.escape(name)}.{end}"))
    path = next(iter(paths), folder / "data.npz")
    values = _binary_table(path, name, dtype) if path.suffix == ".npz" else _text_table(path, name, dtype)
    if values is not None and (not len(values) or rows not in (None, len(values))):
        place = f"{name} in {path}" if path.name == "data.npz" else path
        raise UserError(f"{place} has {len(values):,} rows, not {rows or 'one or more'}.")
    return values


def _text_table(path: Path, name: str, dtype: Any) -> np.ndarray:
    converters = _number_or_nan if name in ("graph-label", "node-label") else None
    with open_bytes(path) as file, warnings.catch_warnings(action="ignore"):  # it warns of empty rows
        try:
            text = io.TextIOWrapper(file, "utf-8-sig")
            rows = text if converters else filter(str.strip, text)
            return np.loadtxt(rows, dtype, delimiter=",", converters=converters, ndmin=2, quotechar='"')
        except ValueError as error:
            raise UserError(f"{path} is not a table of numbers with commas between them: {error}") from None


def _binary_table(path: Path, name: str, dtype: Any) -> np.ndarray | None:
    key = _BINARY_NAMES.get(name, name.replace("-", "_"))
    if not path.is_file():
        return None
    with npz_arrays(path) as arrays:
        if key not in arrays:
            return None
        values = arrays[key].T if name == "edge" else arrays[key]
        return (values[:, None] if values.ndim == 1 else values).astype(dtype, copy=False)


def _number_or_nan(cell: str) -> float:
    return float(cell.strip() or "nan")


def required_table(folder: Path, name: str, dtype: Any, rows: int | None = None) -> np.ndarray:
    if (values := number_table(folder, name, dtype, rows)) is None:
        raise UserError(f"{folder} has no file {name}.csv.gz or {name}.txt.")
    return values


def _nodes(values: np.ndarray, nodes: int, path: Path | str) -> np.ndarray:
    for row in np.flatnonzero(((values < 0) | (values >= nodes)).any(axis=1))[:1]:
        raise UserError(f"{path}, row {row + 1} names a node outside 0 to {nodes - 1}.")
    return values.astype(np.int32)


def _pairs(values: np.ndarray, nodes: int, path: Path | str) -> np.ndarray:
    if values.ndim != 2 or values.shape[1] != 2:
        raise UserError(f"{path} holds an array of shape {values.shape}, not pairs of nodes.")
    return _nodes(values, nodes, path)
