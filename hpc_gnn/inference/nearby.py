"""The nodes two hops away that share the most with a source."""

from itertools import pairwise

import numpy as np

from hpc_gnn.comm.part import Part
from hpc_gnn.inference.nearest import is_in, replace_least
from hpc_gnn.jit import Floats, Int32s, Int32Table, Int64s, Table, kernel
from hpc_gnn.partition.shards import DEGREE
from hpc_gnn.sampling.draw import NO_NODES, relabel
from hpc_gnn.sampling.overlap import MOST_ENTRIES, Lists, whole_lists

MOST_PATHS = 20_000  # from one source. Its smallest neighbours come first, since a hub says little of anyone.


def nearby(part: Part, sources: np.ndarray, known: Lists, count: int) -> np.ndarray:
    """[2, sources, count]: the best by Adamic-Adar, and by that score times their degree's root; -1 for none."""
    own = whole_lists(part, sources, arcs=False)
    degrees = part.full_heads(own.neighbours)[:, DEGREE]
    middles, indptr, paths = _smallest_first(own.indptr, own.neighbours, np.ascontiguousarray(degrees), MOST_PATHS)
    best = np.full((2, len(sources), count), -1, np.int32)
    bounds = np.flatnonzero(np.diff(paths.cumsum() // MOST_ENTRIES, prepend=-1, append=-1))
    for first, last in pairwise(bounds):
        distinct, labels = relabel(NO_NODES, middles[indptr[first] : indptr[last]], part.nodes)
        lists = whole_lists(part, distinct, arcs=False)
        reached, entries = relabel(NO_NODES, lists.neighbours, part.nodes)
        sizes = np.sqrt(part.full_heads(reached)[:, DEGREE], dtype=np.float32)
        _best_reached(
            indptr[first : last + 1] - indptr[first], labels, lists.indptr, entries, reached, sizes,
            known.indptr[first : last + 1], known.neighbours, best[0, first:last], best[1, first:last],
        )  # fmt: skip
    return best


@kernel()
def _smallest_first(
    indptr: Int64s, neighbours: Int32s, degrees: Int64s, most: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    kept, starts, paths = np.empty_like(neighbours), np.zeros_like(indptr), np.zeros(len(indptr) - 1, np.int64)
    for i in range(len(paths)):
        starts[i + 1] = starts[i]
        for entry in indptr[i] + np.argsort(degrees[indptr[i] : indptr[i + 1]], kind="mergesort"):
            if paths[i] + degrees[entry] > most:
                break
            kept[starts[i + 1]] = neighbours[entry]
            starts[i + 1] += 1
            paths[i] += degrees[entry]
    return kept, starts, paths


@kernel()
def _best_reached(
    starts: Int64s, middles: Int32s, indptr: Int64s, entries: Int32s, nodes: Int32s, sizes: Floats,
    known_starts: Int64s, known: Int32s, closest: Int32Table, largest: Int32Table,
) -> None:  # fmt: skip
    sums, touched = np.zeros(len(nodes), np.float32), np.empty(len(nodes) + 1, np.int32)
    heaps: Table = np.empty((2, closest.shape[1]), np.float32)
    for i in range(len(closest)):
        count, own = 0, known[known_starts[i] : known_starts[i + 1]]
        for middle in middles[starts[i] : starts[i + 1]]:
            rarity = np.float32(1 / np.log(max(2, indptr[middle + 1] - indptr[middle])))
            for entry in entries[indptr[middle] : indptr[middle + 1]]:
                touched[count] = entry
                count += sums[np.uint32(entry)] == 0
                sums[np.uint32(entry)] += rarity
        heaps[:] = 0
        for entry in touched[:count]:
            close, large, sums[entry] = sums[entry], sums[entry] * sizes[entry], 0
            if (close > heaps[0, 0] or large > heaps[1, 0]) and not is_in(own, nodes[entry]):
                if close > heaps[0, 0]:
                    replace_least(heaps[0], closest[i], close, nodes[entry])
                if large > heaps[1, 0]:
                    replace_least(heaps[1], largest[i], large, nodes[entry])
