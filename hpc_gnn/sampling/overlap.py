"""What two nodes' neighbour lists say of a link between them.

The lists are whole, whichever parts own them, and the pair's own edge is left out.
"""

from typing import NamedTuple

import numpy as np

from hpc_gnn.comm.part import Part
from hpc_gnn.graph.graph import offsets
from hpc_gnn.jit import Floats, Int8s, Int32s, Int32Table, Int64s, kernel
from hpc_gnn.kernels.overlaps import (
    ADAMIC_ADAR,
    BACKWARD,
    COLUMNS,
    COMMON,
    LINKED,
    RESOURCE,
    SOURCE_DEGREE,
    SOURCE_OUT,
    TARGET_DEGREE,
    TARGET_OUT,
    THROUGH,
)  # fmt: skip
from hpc_gnn.partition.shards import COUNT, DEGREE, START
from hpc_gnn.sampling.draw import NO_NODES, relabel

OUT, IN = 1, 2
MOST_ENTRIES = 1 << 24  # of other nodes' lists, that a rank copies at once


class Lists(NamedTuple):
    indptr: np.ndarray
    neighbours: np.ndarray
    arcs: np.ndarray | None  # in a directed graph: OUT, IN or both, for each entry


def whole_lists(part: Part, nodes: np.ndarray, *, arcs: bool = True) -> Lists:
    return _lists(part, part.full_heads(nodes), arcs=arcs)


def _lists(part: Part, heads: np.ndarray, *, arcs: bool) -> Lists:
    starts, counts = heads[:, START], heads[:, COUNT]
    weights = part.weights(starts, counts) if arcs and part.directed else None
    bits = None if weights is None else ((weights[:, 0] > 0) * OUT + (weights[:, 1] > 0) * IN).astype(np.int8)
    return Lists(offsets(counts), part.neighbours(starts, counts), bits)


def overlaps(part: Part, pairs: np.ndarray) -> np.ndarray:
    """[pairs, COLUMNS] for [pairs, 2] of nodes. A pair takes as long as its shorter list, however large a hub is."""
    ends, labels = relabel(NO_NODES, np.ascontiguousarray(pairs, np.int32).ravel(), part.nodes)
    heads = part.full_heads(ends)
    if len(pairs) > 1 and heads[:, COUNT].sum() > MOST_ENTRIES:
        return np.concatenate([overlaps(part, half) for half in np.array_split(pairs, 2)])
    lists = _lists(part, heads, arcs=True)
    seen, neighbours = relabel(ends, lists.neighbours, part.nodes)
    shared = _repeated(neighbours, len(seen))
    degrees = np.ones(len(seen), np.float32)
    degrees[shared] = part.full_heads(seen[shared])[:, DEGREE]
    rarities = 1 / np.log(np.maximum(degrees, 2))
    return _intersect(labels.reshape(-1, 2), lists.indptr, neighbours, lists.arcs, 1 / degrees, rarities)


def hide_reverses(table: np.ndarray, rows: np.ndarray) -> None:
    """Make these rows, which are of arcs of the graph, what they would be without the arcs that lead back."""
    rows = rows[table[rows, BACKWARD] > 0]
    table[np.ix_(rows, [BACKWARD, SOURCE_DEGREE, TARGET_DEGREE, TARGET_OUT])] -= 1


@kernel()
def _repeated(values: Int32s, count: int) -> np.ndarray:
    times = np.zeros(count, np.int32)
    for value in values:
        times[np.uint32(value)] += 1
    return np.flatnonzero(times > 1)


@kernel()
def _intersect(
    pairs: Int32Table, indptr: Int64s, neighbours: Int32s, arcs: Int8s, shares: Floats, rarities: Floats
) -> np.ndarray:
    """Each end marks its list once, for all pairs in which that is the longer one."""
    ends, directed = len(indptr) - 1, len(arcs) > 0
    degrees, out_degrees = np.diff(indptr), np.zeros(ends, np.int32)
    if directed:
        for end in range(ends):
            out_degrees[end] = (arcs[indptr[end] : indptr[end + 1]] & OUT).sum()
    latest, earlier = np.full(ends, -1, np.int32), np.empty(len(pairs), np.int32)
    for i in range(len(pairs)):
        longer = pairs[i, 0] if degrees[pairs[i, 0]] >= degrees[pairs[i, 1]] else pairs[i, 1]
        earlier[i], latest[longer] = latest[longer], i
    marks, out = np.zeros(len(shares), np.int8), np.empty((len(pairs), COLUMNS), np.float32)
    for longer in np.flatnonzero(latest >= 0):
        for entry in range(indptr[longer], indptr[longer + 1]):
            marks[neighbours[entry]] = arcs[entry] if directed else OUT | IN
        i = latest[longer]
        while i >= 0:
            source, target = pairs[i, 0], pairs[i, 1]
            other, forth, back = (target, OUT, IN) if longer == source else (source, IN, OUT)
            common, through, resource, adamic_adar = 0, 0, np.float32(0), np.float32(0)
            for entry in range(np.uint64(indptr[other]), np.uint64(indptr[other + 1])):
                node = np.uint32(neighbours[entry])
                hit = np.float32(marks[node] != 0)
                common, resource = common + (marks[node] != 0), resource + hit * shares[node]
                adamic_adar += hit * rarities[node]
                if directed:
                    through += (marks[node] & forth != 0) & (arcs[entry] & back != 0)
            linked, backward = marks[other] & forth != 0, directed and marks[other] & back != 0
            row, lost = out[i], linked and not backward
            row[LINKED], row[BACKWARD], row[COMMON], row[THROUGH] = linked, backward, common, through
            row[RESOURCE], row[ADAMIC_ADAR] = resource, adamic_adar
            row[SOURCE_DEGREE], row[TARGET_DEGREE] = degrees[source] - lost, degrees[target] - lost
            row[SOURCE_OUT], row[TARGET_OUT] = out_degrees[source] - (directed and linked), out_degrees[target]
            i = earlier[i]
        for entry in range(indptr[longer], indptr[longer + 1]):
            marks[neighbours[entry]] = 0
    return out
