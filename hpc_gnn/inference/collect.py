"""Bringing the ranks' rows to rank 0 in the user's order, a chunk at a time."""

from collections.abc import Iterator

import numpy as np
from torch import Tensor

from hpc_gnn.comm.part import Part

CHUNK_BYTES = 32 << 20


def in_original_order(part: Part, rows: Tensor) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """From a row per owned node to (original ids, their rows), which are empty except on rank 0. Collective."""
    table, order = rows.cpu().numpy(), np.argsort(part.original)
    ids, step = part.original[order], max(1, CHUNK_BYTES // (4 * rows.shape[1]))
    for first in range(0, part.nodes, step):
        own = slice(*np.searchsorted(ids, [first, first + step]))
        arrived, values = (
            part.world.to_root(ids[own], "structure"),
            part.world.to_root(table[order[own]], "activations"),
        )
        places = np.argsort(arrived)
        yield arrived[places], values[places]
