"""Drawing neighbours, hiding edges and numbering a block's sources."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from hpc_gnn.comm.part import Part
from hpc_gnn.graph.graph import distinct
from hpc_gnn.jit import Bools, Int32s, Int64s, Int64Table, inline, kernel
from hpc_gnn.kernels.hashing import below, mix
from hpc_gnn.kernels.rows import DenseRows, Rows
from hpc_gnn.partition.shards import COUNT, ORIGINAL, START

_FILTER = (1 << 17) - 1


class HiddenEdges:
    """Edges that pass no messages, in either direction."""

    def __init__(self, sources: np.ndarray, targets: np.ndarray) -> None:
        ends = np.concatenate([sources, targets]).astype(np.int64)
        self.keys = distinct(ends << 32 | np.concatenate([targets, sources]))
        self._maybe = np.zeros(_FILTER + 1, bool)  # spares most nodes the binary search
        self._maybe[ends & _FILTER] = True

    def counts(self, nodes: np.ndarray) -> np.ndarray:
        """How many hidden edges each node has."""
        return _count_hidden(self.keys, self._maybe, nodes)


NO_NODES = np.empty(0, np.int32)
NOTHING_HIDDEN = HiddenEdges(NO_NODES, NO_NODES)


class Drawn(NamedTuple):
    """A hop's lists, as arrays on the host or tensors on the device."""

    indptr: Any
    positions: Any  # in the shards' lists
    neighbours: Any


class HostDraw:
    """A hop's work per edge, on the CPU, for blocks that will live on `device`."""

    holds_all_inputs = True

    def __init__(self, part: Part, device: torch.device) -> None:
        self.part, self.device = part, device

    def draw(
        self, nodes: np.ndarray, heads: np.ndarray, lost: np.ndarray, hidden: HiddenEdges, fanout: int, key: int
    ) -> Drawn:
        """`lost` counts each node's hidden edges."""
        indptr, positions = draw_positions(heads, lost, fanout, key)
        neighbours = self.part.neighbours(positions)
        kept = drop_hidden(indptr, positions, neighbours, nodes, lost, hidden.keys, fanout) if lost.any() else None
        return Drawn(indptr, positions[:kept], neighbours[:kept])

    def relabel(self, known: np.ndarray, mentioned: np.ndarray | Tensor) -> tuple[np.ndarray, Any]:
        return relabel(known, mentioned, self.part.nodes)

    def inputs(self, nodes: np.ndarray) -> Rows:
        return self.part.features.fetch(nodes)

    def all_inputs(self) -> Rows:
        """Those of all the rank's nodes."""
        rows = self.part.features.owned()
        return rows.table if isinstance(rows, DenseRows) else rows


@kernel()
def _count_hidden(keys: Int64s, maybe: Bools, nodes: Int32s) -> np.ndarray:
    counts = np.zeros(len(nodes), np.int32)
    for i, node in enumerate(nodes):
        if maybe[node & _FILTER]:
            counts[i] = _first_at_least(keys, (node + 1) << 32) - _first_at_least(keys, np.int64(node) << 32)
    return counts


@inline
def _first_at_least(ordered: Int64s, value: np.int64) -> int:
    """Without branches, which would be mispredicted half the time."""
    low, size = 0, len(ordered)
    while size > 1:
        low += size // 2 * (ordered[np.uint64(low + size // 2)] < value)
        size -= size // 2
    return low + (size > 0 and ordered[np.uint64(low)] < value)


@kernel()
def draw_positions(heads: Int64Table, hidden: Int32s, fanout: int, key: int) -> tuple[np.ndarray, np.ndarray]:
    """A uniform sample without replacement of each list, by Floyd's algorithm, as (indptr, positions).

    A node draws one more for each of its hidden edges, so that `drop_hidden` still leaves it `fanout` neighbours.
    """
    indptr = np.zeros(len(heads) + 1, np.int64)
    for i in range(len(heads)):
        indptr[i + 1] = indptr[i] + (heads[i, COUNT] if fanout < 0 else min(heads[i, COUNT], fanout + hidden[i]))
    positions = np.empty(indptr[-1], np.int64)
    for i in range(len(heads)):
        start, count, first, wanted = heads[i, START], heads[i, COUNT], indptr[i], indptr[i + 1] - indptr[i]
        stream = mix(key, heads[i, ORIGINAL])
        if wanted == count:
            for j in range(count):
                positions[np.uint64(first + j)] = start + j
        else:
            for j in range(wanted):
                last = count - wanted + j
                pick, taken = start + below(mix(stream, j), last + 1), False
                for earlier in range(j):
                    taken |= positions[np.uint64(first + earlier)] == pick
                positions[first + j] = start + last if taken else pick
        if 0 <= fanout < wanted:  # shuffled, since the surplus is dropped from the end
            for j in range(1, wanted):
                other = first + below(mix(stream, wanted + j), j + 1)
                positions[first + j], positions[other] = positions[other], positions[first + j]
    return indptr, positions


@kernel()
def drop_hidden(
    indptr: Int64s, positions: Int64s, neighbours: Int32s, nodes: Int32s, hidden: Int32s, keys: Int64s, fanout: int
) -> int:
    """Remove hidden edges and the surplus from the first three arrays, in place. Returns how many entries are left."""
    kept = start = 0
    for i, node in enumerate(nodes):
        end = indptr[i + 1]
        first = _first_at_least(keys, np.int64(node) << 32) if hidden[i] else 0
        own = keys[first : first + hidden[i]]
        for entry in range(np.uint64(start), np.uint64(end)):
            if hidden[i]:
                key = np.int64(node) << 32 | neighbours[entry]
                if kept - indptr[i] == fanout or own[min(_first_at_least(own, key), len(own) - 1)] == key:
                    continue
            positions[np.uint64(kept)], neighbours[np.uint64(kept)] = positions[entry], neighbours[entry]
            kept += 1
        start, indptr[i + 1] = end, kept
    return kept


@kernel()
def relabel(known: Int32s, mentioned: Int32s, nodes: int) -> tuple[np.ndarray, np.ndarray]:
    """The distinct `known` nodes, then the other `mentioned` ones as they first appear; and each mention's position.

    Memory follows the batch, not the graph: a table over all `nodes` is used only where a hash table would be as large.
    """
    total = len(known) + len(mentioned)
    found, labels = np.empty(min(total, nodes) + 1, np.int32), np.empty(total, np.int32)
    count = 0
    if nodes <= 4 * total:
        places = np.full(nodes, -1, np.int32)
        for i in range(total):
            node = np.uint32(known[i] if i < len(known) else mentioned[i - len(known)])
            fresh = places[node] < 0
            labels[i] = places[node] = count if fresh else places[node]
            found[count] = node
            count += fresh
    else:
        bits = 4
        while 1 << bits < total + total // 2:
            bits += 1
        slots = np.full((1 << bits, 2), -1, np.int32)
        for i in range(total):
            node = np.uint32(known[i] if i < len(known) else mentioned[i - len(known)])
            slot = (np.int64(node) * 0x9E3779B1 & 0xFFFFFFFF) >> (32 - bits)
            while slots[slot, 0] != node and slots[slot, 0] >= 0:
                slot = (slot + 1) & ((1 << bits) - 1)
            if slots[slot, 0] < 0:
                slots[slot, 0], slots[slot, 1], found[count] = node, count, node
                count += 1
            labels[i] = slots[slot, 1]
    return found[:count].copy(), labels[len(known) :]
