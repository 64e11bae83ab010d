"""Short random walks, by which PinSAGE (Ying et al., 2018) picks neighbours and hard negatives."""

from collections.abc import Callable

import numpy as np

from hpc_gnn.comm.part import Part
from hpc_gnn.graph.graph import contains, offsets
from hpc_gnn.jit import Int32s, Int32Table, Int64s, Int64Table, kernel
from hpc_gnn.kernels.hashing import below, derive_key, mix
from hpc_gnn.partition.shards import COUNT, START
from hpc_gnn.sampling.draw import NO_NODES, Drawn, HiddenEdges, relabel

WALKS, LENGTH = 16, 2  # from each node
ReadHeads = Callable[[np.ndarray], np.ndarray]


def walk(
    part: Part, read_heads: ReadHeads, starts: np.ndarray, names: np.ndarray, length: int, key: int, hidden: HiddenEdges
) -> np.ndarray:
    """[walks, length] of the nodes visited; -1 once a walk has met a dead end or a hidden edge.

    A walk's course depends on its name and the key alone.
    """
    visits, going, here = np.full((len(starts), length), -1, np.int32), np.arange(len(starts)), starts
    for turn in range(length):
        nodes, labels = relabel(NO_NODES, here, part.nodes)
        positions = _choose(read_heads(nodes), labels, names[going], derive_key(key, turn))
        going, here = going[positions >= 0], here[positions >= 0]
        there = part.neighbours(positions[positions >= 0])
        suspects = np.flatnonzero(hidden.counts(here))
        blocked = suspects[contains(hidden.keys, here[suspects].astype(np.int64) << 32 | there[suspects])]
        going, here = np.delete(going, blocked), np.delete(there, blocked)
        visits[going, turn] = here
    return visits


def most_visited(
    part: Part, read_heads: ReadHeads, nodes: np.ndarray, ids: np.ndarray, count: int, key: int, hidden: HiddenEdges
) -> tuple[Drawn, np.ndarray]:
    """Up to `count` neighbours for each node, and how often its walks came by them."""
    names = (ids[:, None] * WALKS + np.arange(WALKS)).ravel()
    visits = walk(part, read_heads, nodes.repeat(WALKS), names, LENGTH, key, hidden)
    chosen, times = _tally(nodes, visits.reshape(len(nodes), WALKS * LENGTH), min(count, WALKS * LENGTH))
    return Drawn(offsets(np.count_nonzero(times, axis=1)), None, chosen[times > 0]), times[times > 0][:, None]


@kernel()
def _choose(heads: Int64Table, labels: Int32s, names: Int64s, key: int) -> np.ndarray:
    positions = np.empty(len(labels), np.int64)
    for i, label in enumerate(labels):
        count = heads[label, COUNT]
        positions[i] = heads[label, START] + below(mix(key, names[i]), count) if count else -1
    return positions


@kernel()
def _tally(nodes: Int32s, visits: Int32Table, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Ties go to the node that was visited first, which does not depend on how nodes are numbered."""
    chosen, times = np.zeros((len(nodes), count), np.int32), np.zeros((len(nodes), count), np.float32)
    counts = np.empty(visits.shape[1], np.int32)
    for i, row in enumerate(visits):
        counts[:] = 0
        for node in row:
            if node >= 0 and node != nodes[i]:
                first = 0
                while row[first] != node:
                    first += 1
                counts[first] += 1
        for place in range(count):
            best = counts.argmax()
            chosen[i, place], times[i, place], counts[best] = row[best], counts[best], 0
    return chosen, times
