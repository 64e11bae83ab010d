"""Prepared files, named by their content so that they are reused while input, options and code are unchanged.

Each is written under a scratch name and then renamed, so jobs that prepare the same graph do not collide.
"""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from hpc_gnn.code_version import code_version
from hpc_gnn.config import Options, View
from hpc_gnn.errors import UserError
from hpc_gnn.files import VERSIONS, cache_folder
from hpc_gnn.graph.graph import Graph, fingerprint
from hpc_gnn.hdf5 import verify
from hpc_gnn.partition.shards import Cut, write_shards
from hpc_gnn.scratch import sweep

_MAKER = "hpc_gnn.training.prepare"  # all that goes into a prepared file is imported from there
_LIBRARIES = ("numpy", "scipy", "pymetis")


class Cache:
    def __init__(self, folder: str) -> None:
        self.folder = cache_folder(folder)
        sweep(self.folder)

    def file(self, kind: str, key: object, write: Callable[[Path], None]) -> Path:
        """The file of this kind and key, written first if it is absent, damaged or from other code."""
        path = self.folder / f"{kind}-{fingerprint(VERSIONS[kind], key)}-{code_version(_MAKER, *_LIBRARIES)}.h5"
        try:
            verify(path, kind)
        except UserError:
            write(path)
        return path

    def shards(self, graph: Callable[[], Graph], key: str, cut: Cut) -> Path:
        """`key` names the graph's content."""
        return self.file("shards", (key, cut), lambda path: write_shards(graph(), cut, path))


def request_name(file: Path) -> str:
    """A cached file's name without the code's version: it says what was asked for, and is equal in every release."""
    return file.name.replace(f"-{code_version(_MAKER, *_LIBRARIES)}", "")


def cut_for(options: Options, parts: int, view: View, *, training: bool) -> Cut:
    """Names only the options that matter, so that as many jobs as possible share a file."""
    cut = Cut(
        parts,
        "owners",
        edge_features=options.model == "mpnn",
        edge_weights=options.edge_weights,
        clustered=training and not options.batch_size,
    )
    if parts > 1:
        cut = replace(cut, view=view, partitioner=options.partitioner)
    return (
        replace(cut, alpha=options.alpha, seed=options.split_seed, thin_weights=options.sparsifier_weights)
        if cut.view == "sparsified"
        else cut
    )
