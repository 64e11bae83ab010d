"""Bringing the ranks' rows to rank 0 in the user's order, a chunk at a time."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from torch import Tensor

from hpc_gnn.comm.world import World

CHUNK_BYTES = 32 << 20


class Items(NamedTuple):
    """The nodes or graphs for which a rank computes rows."""

    world: World
    original: np.ndarray  # their numbers
    total: int


def in_original_order(items: Items, rows: Tensor) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """From a row per item to (original numbers, their rows), which are empty except on rank 0. Collective."""
    table, order, gather = rows.cpu().numpy(), np.argsort(items.original), items.world.to_root
    numbers, step = items.original[order], max(1, CHUNK_BYTES // (4 * rows.shape[1]))
    for first in range(0, items.total, step):
        own = slice(*np.searchsorted(numbers, [first, first + step]))
        arrived, values = gather(numbers[own], "structure"), gather(table[order[own]], "activations")
        places = np.argsort(arrived)
        yield arrived[places], values[places]
