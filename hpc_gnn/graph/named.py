"""Public data sets by name, which PyTorch Geometric or the Open Graph Benchmark provides."""

import contextlib
import inspect
import io
import os
import warnings
from pathlib import Path
from typing import Any, NamedTuple

from hpc_gnn.errors import UserError
from hpc_gnn.files import private_scratch
from hpc_gnn.graph.graph import Graph
from hpc_gnn.graph.labels import LabelRules
from hpc_gnn.graph.objects import from_object
from hpc_gnn.graph.ogb import ARCHIVES, download, is_ogb, read_ogb
from hpc_gnn.scratch import scratch_folder


class _Source(NamedTuple):
    reader: str  # the class in `torch_geometric.datasets`
    folder: str  # where its `raw` folder lies under the data folder
    name: str | None = None  # its argument; a class without one takes `folder` as its root


NAMED = {
    "cora": _Source("Planetoid", "Cora", "Cora"),
    "citeseer": _Source("Planetoid", "CiteSeer", "CiteSeer"),
    "pubmed": _Source("Planetoid", "PubMed", "PubMed"),
    "actor": _Source("Actor", "Actor"),
    "chameleon": _Source("WikipediaNetwork", "chameleon/geom_gcn", "chameleon"),
    "coauthor-cs": _Source("Coauthor", "CS", "CS"),
    "coauthor-physics": _Source("Coauthor", "Physics", "Physics"),
    "reddit": _Source("Reddit", "Reddit"),
}
NAMES = [*NAMED, *ARCHIVES]
_ANY_PYG = "pyg:"


def is_name(name: str) -> bool:
    return name.lower() in NAMES or name.lower().startswith(_ANY_PYG)


def data_folder() -> Path:
    return Path(os.environ.get("HPC_GNN_DATA", "data")).absolute()


def named_folder(name: str) -> Path:
    """Where a data set's files lie, or will lie once they are downloaded."""
    root, key = data_folder(), name.lower()
    if key in NAMED:
        return root / NAMED[key].folder / "raw"
    return root / (key.replace("-", "_") if key in ARCHIVES else Path("pyg", name[len(_ANY_PYG) :].partition("/")[0]))


def read_named(name: str, directed: bool, rules: LabelRules) -> Graph:
    folder, key = named_folder(name), name.lower()
    if key in ARCHIVES:
        if not is_ogb(folder):
            download(key, folder)
        return read_ogb(folder, directed, rules)
    if key not in NAMED:
        reader, *arguments = name[len(_ANY_PYG) :].split("/")
        return from_object(pyg_data_set(name, reader, str(folder), *arguments), name, directed, rules)
    # PyG works in a scratch folder that links to the raw files, so the data folder may be read-only.
    with scratch_folder(private_scratch()) as scratch:
        source = NAMED[key]
        link = Path(scratch, source.folder, "raw")
        link.parent.mkdir(parents=True)
        folder.mkdir(parents=True, exist_ok=True)
        link.symlink_to(folder)
        arguments = [str(scratch), source.name] if source.name else [str(link.parent)]
        return from_object(pyg_data_set(key, source.reader, *arguments), key, directed, rules)


def pyg_data_set(name: str, reader: str, root: str, *arguments: str) -> Any:
    with warnings.catch_warnings(action="ignore"), contextlib.redirect_stderr(io.StringIO()):
        try:
            from hpc_gnn.pyg import torch_geometric
        except ImportError:
            raise UserError(f"reading {name} needs PyTorch Geometric: pip install torch_geometric") from None
        if not isinstance(kind := getattr(torch_geometric.datasets, reader, None), type):
            raise UserError(f"torch_geometric.datasets has no class {reader!r}. Write pyg:CLASS or pyg:CLASS/NAME.")
        try:
            return kind(*[root] * ("root" in inspect.signature(kind).parameters), *arguments)
        except Exception as error:  # PyG passes on whatever its downloaders and parsers raise
            raise UserError(
                f"cannot read or download {name} in {data_folder()} ({type(error).__name__}: {error}). "
                f"Run `hpc-gnn info {name}` where there is internet access, or point HPC_GNN_DATA at a copy."
            ) from None
