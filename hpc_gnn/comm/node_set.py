"""A set of nodes with constant-time look-up, in shared memory."""

import numpy as np

from hpc_gnn.comm.windows import SharedArray
from hpc_gnn.comm.world import World
from hpc_gnn.jit import Int32s, Int32Table, kernel


class NodeSet:
    """A bit per node of the graph, and beside each 32 of them the number of members before. Creation is collective."""

    def __init__(self, world: World, members: np.ndarray, nodes: int) -> None:
        self._words = SharedArray(world, (nodes // 32 + 1, 2), np.int32, host_only=True).local
        self._words[:, 0] = 0
        np.bitwise_or.at(self._words[:, 0], members >> 5, np.int32(1) << (members & 31).astype(np.int32))
        counts = np.bitwise_count(self._words[:, 0].view(np.uint32))
        self._words[:, 1] = counts.cumsum() - counts

    def members(self) -> np.ndarray:
        bits = np.unpackbits(np.ascontiguousarray(self._words[:, 0], "<i4").view(np.uint8), bitorder="little")
        return np.flatnonzero(bits).astype(np.int32)

    def positions(self, nodes: np.ndarray) -> np.ndarray:
        """Each node's place among the members in ascending order, or -1."""
        return _positions(self._words, nodes)


@kernel()
def _positions(words: Int32Table, nodes: Int32s) -> np.ndarray:
    result = np.empty(len(nodes), np.int32)
    for i, node in enumerate(nodes):
        bits = words[node >> 5, 0]
        lower = bits & ((1 << (node & 31)) - 1)
        lower -= (lower >> 1) & 0x55555555
        lower = (lower & 0x33333333) + ((lower >> 2) & 0x33333333)
        count = ((((lower + (lower >> 4)) & 0x0F0F0F0F) * 0x01010101) >> 24) & 0xFF
        result[i] = words[node >> 5, 1] + count if (bits >> (node & 31)) & 1 else -1
    return result
