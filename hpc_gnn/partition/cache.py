"""Prepared files, named by their content so that they are reused exactly while input and options are unchanged.

Each is written under a scratch name and then renamed, so jobs that prepare the same graph do not collide.
"""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from hpc_gnn.config import Options, View
from hpc_gnn.errors import UserError
from hpc_gnn.files import SCRATCH, VERSIONS, cache_folder, open_hdf5
from hpc_gnn.graph.graph import Graph, fingerprint
from hpc_gnn.partition.shards import Cut, write_shards

_ABANDONED_SECONDS = 24 * 3600


class Cache:
    def __init__(self, folder: str) -> None:
        self.folder = cache_folder(folder)

    def file(self, kind: str, key: object, write: Callable[[Path], None]) -> Path:
        """The file of this kind and key, written first if it is absent or does not open."""
        path = self.folder / f"{kind}-{fingerprint(VERSIONS[kind], key)}.h5"
        try:
            open_hdf5(path, kind).close()
        except UserError:
            self._sweep()
            write(path)
        return path

    def _sweep(self) -> None:
        """Remove what killed jobs left half-written."""
        for scratch in self.folder.glob(f"{SCRATCH}*"):
            with suppress(OSError):
                if time.time() - scratch.stat().st_mtime > _ABANDONED_SECONDS:
                    scratch.unlink()

    def shards(self, graph: Callable[[], Graph], key: str, cut: Cut) -> Path:
        """`key` names the graph's content."""
        return self.file("shards", (key, cut), lambda path: write_shards(graph(), cut, path))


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
