"""Prepared files, named by their content so that they are reused exactly while input and options are unchanged.

Each is written under a scratch name and then renamed, so jobs that prepare the same graph do not collide.
"""

import os
from collections.abc import Callable
from pathlib import Path

from hpc_gnn.config import Options
from hpc_gnn.errors import UserError
from hpc_gnn.files import VERSIONS, open_hdf5
from hpc_gnn.graph.graph import Graph, fingerprint
from hpc_gnn.partition.shards import Cut, write_shards


class Cache:
    def __init__(self, folder: str) -> None:
        self.folder = Path(folder or os.environ.get("HPC_GNN_CACHE") or "hpc-gnn-cache").absolute()

    def file(self, kind: str, key: object, write: Callable[[Path], None]) -> Path:
        """The file of this kind and key, written first if it is absent or does not open."""
        path = self.folder / f"{kind}-{fingerprint(VERSIONS[kind], key)}.h5"
        try:
            open_hdf5(path, kind).close()
        except UserError:
            write(path)
        return path

    def shards(self, graph: Graph, key: str, cut: Cut) -> Path:
        """`key` names the graph's content."""
        return self.file("shards", (key, cut), lambda path: write_shards(graph, cut, path))


def training_cut(options: Options, parts: int) -> Cut:
    if parts == 1:  # nothing is remote, so all methods share one file
        return Cut(1, "owners")
    if options.view == "sparsified":
        return Cut(parts, options.view, options.alpha, options.split_seed)
    return Cut(parts, options.view)
