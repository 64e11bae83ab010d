"""Public data sets by name, read and downloaded by PyTorch Geometric."""

import contextlib
import io
import os
import tempfile
import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hpc_gnn.errors import UserError
from hpc_gnn.files import VERSIONS
from hpc_gnn.graph.features import checked
from hpc_gnn.graph.graph import Graph, canonical_edges, fingerprint
from hpc_gnn.graph.labels import checked_labels
from hpc_gnn.graph.split import TEST, TRAIN, UNUSED, VALID
from hpc_gnn.graph.store import read_graph, write_graph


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


def read_named(name: str, cache: Path) -> Graph:
    """The converted graph is kept in `cache`, since importing PyG alone takes seconds."""
    raw = Path(os.environ.get("HPC_GNN_DATA", "data")).absolute() / NAMED[name].folder / "raw"

    def converted() -> Path:
        files = [(file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in sorted(raw.glob("*"))]
        return cache / f"{name}-{fingerprint(VERSIONS['graph'], files)}.h5"

    if not converted().exists():
        graph = _convert(name, raw)
        write_graph(graph, converted())
    return read_graph(converted())


def _convert(name: str, raw: Path) -> Graph:
    source = NAMED[name]
    # PyG works in a scratch folder that links to the raw files, so the data folder may be read-only.
    with tempfile.TemporaryDirectory() as scratch, warnings.catch_warnings(action="ignore"):
        try:
            from torch_geometric import datasets
        except ImportError:
            raise UserError(f"reading {name} needs PyTorch Geometric: pip install torch_geometric") from None
        folder = Path(scratch, source.folder)
        folder.mkdir(parents=True)
        raw.mkdir(parents=True, exist_ok=True)
        (folder / "raw").symlink_to(raw)
        arguments = (scratch, source.name) if source.name else (str(folder),)
        try:
            with contextlib.redirect_stderr(io.StringIO()):
                data = getattr(datasets, source.reader)(*arguments)[0]
        except Exception as error:  # PyG passes on whatever its downloaders and parsers raise
            raise UserError(
                f"cannot read or download {name} in {raw} ({type(error).__name__}: {error}). "
                f"Run `hpc-gnn info {name}` where there is internet access, or point HPC_GNN_DATA at a copy."
            ) from None
    edges = canonical_edges(*data.edge_index.numpy())
    roles = None
    if "train_mask" in data:  # of several given splits, the first
        masks = [
            data[f"{role}_mask"].numpy().reshape(data.num_nodes, -1)[:, 0] != 0 for role in ("train", "val", "test")
        ]
        roles = np.select(masks, [TRAIN, VALID, TEST], UNUSED).astype(np.int8)
    return Graph(data.num_nodes, edges, checked(data.x.numpy(), name), *checked_labels(data.y.numpy(), name), roles)
