"""Feature rows of any node, wherever it lives."""

from dataclasses import dataclass

import numpy as np
import torch

from hpc_gnn.comm.ledger import Kind
from hpc_gnn.comm.node_set import NodeSet
from hpc_gnn.comm.windows import SharedArray
from hpc_gnn.comm.world import World
from hpc_gnn.graph.graph import distinct, offsets
from hpc_gnn.kernels.rows import DenseRows, SparseRows


@dataclass
class FeatureTable:
    """Dense: `arrays` is [rows]. Sparse: it is [columns, values], and `spans` has each node's start and count."""

    arrays: list[SharedArray]
    spans: SharedArray | None
    width: int

    def locate(self, nodes: np.ndarray, kind: Kind | None) -> tuple[np.ndarray, np.ndarray]:
        """The nodes' starts and counts in `arrays`."""
        if self.spans is None:
            return nodes, np.ones(len(nodes), np.int64)
        starts, counts = self.spans.take(nodes, kind).T
        return starts, counts

    def rows(self, arrays: list[np.ndarray], starts: np.ndarray, counts: np.ndarray) -> DenseRows | SparseRows:
        tables = [torch.from_numpy(array) for array in arrays]
        if self.spans is None:
            return DenseRows(tables[0], torch.from_numpy(starts.astype(np.int32, copy=False)))
        first = torch.from_numpy(np.ascontiguousarray(starts))
        return SparseRows(first, first + torch.from_numpy(counts), tables[0], tables[1], self.width, int(counts.sum()))

    def bytes_per_row(self) -> float:
        entries = int(self.arrays[0].bounds[-1])
        return 4 * self.width if self.spans is None else 16 + 8 * entries / int(self.spans.bounds[-1])


class FeatureStore:
    """Reads rows for one rank. Creation is collective.

    `resident` are the remote nodes whose rows cost this rank no traffic: its halo and its cache of hot rows. Those
    owned on other hosts are copied to this one, once for all its ranks.
    """

    def __init__(self, world: World, table: FeatureTable, bounds: np.ndarray, resident: np.ndarray) -> None:
        self._world, self._table, self.width = world, table, table.width
        self.bytes_per_row = table.bytes_per_row
        self._low, self._high = bounds[world.rank : world.rank + 2]
        self._resident = NodeSet(world, resident, int(bounds[-1]))
        if world.hosts > 1:
            owners = np.searchsorted(bounds, resident, "right") - 1
            copied = distinct(np.concatenate(world.host.gather_all(resident[~np.isin(owners, world.host_ranks)])))
            self._copied = NodeSet(world, copied, int(bounds[-1]))
            self._copies = self._copy_to_host(np.array_split(copied, world.host.size)[world.host.rank])

    def _copy_to_host(self, nodes: np.ndarray) -> FeatureTable:
        starts, counts = self._table.locate(nodes, "features")
        arrays, spans = [], None
        for array in self._table.arrays:
            copy = SharedArray(
                self._world, (int(counts.sum()), *array.host.shape[1:]), array.host.dtype, host_only=True
            )
            array.take(starts, "features", counts, copy.local)
            arrays.append(copy.publish())
        if self._table.spans is not None:
            spans = SharedArray(self._world, (len(nodes), 2), np.int64, host_only=True)
            spans.local[:, 0], spans.local[:, 1] = offsets(counts)[:-1] + copy.bounds[self._world.host.rank], counts
            spans.publish()
        return FeatureTable(arrays, spans, self.width)

    def resident(self) -> np.ndarray:
        return self._resident.members()

    def owned(self) -> DenseRows | SparseRows:
        """The rows of this rank's nodes, in place."""
        table, rank = self._table, self._world.rank
        starts, counts = table.locate(np.arange(self._low, self._high), None)
        return table.rows([array.local for array in table.arrays], starts - table.arrays[0].bounds[rank], counts)

    def fetch(self, nodes: np.ndarray) -> DenseRows | SparseRows:
        """The rows of distinct nodes: in place if the job has one host, else gathered."""
        table = self._table
        remote = ((nodes < self._low) | (nodes >= self._high)) & (self._resident.positions(nodes) < 0)
        if self._world.hosts == 1:
            starts, counts = table.locate(nodes[remote], "features")
            for array in table.arrays:
                array.charge(starts, "features", counts)
            return table.rows([array.host for array in table.arrays], *table.locate(nodes, None))

        copies = self._copied.positions(nodes)
        copied = ~remote & (copies >= 0)
        sources: list[tuple[np.ndarray, FeatureTable, np.ndarray, Kind | None]] = [
            (remote, table, nodes, "features"),
            (copied, self._copies, copies, None),
            (~remote & ~copied, table, nodes, None),
        ]
        located = [source.locate(rows[chosen], kind) for chosen, source, rows, kind in sources]
        places = offsets([counts.sum() for _, counts in located])
        arrays = [np.empty((places[-1], *array.host.shape[1:]), array.host.dtype) for array in table.arrays]
        starts, counts = np.empty((2, len(nodes)), np.int64)
        for (chosen, source, _, kind), (there, sizes), first, last in zip(sources, located, places, places[1:]):
            for array, out in zip(source.arrays, arrays):
                array.take(there, kind, sizes, out[first:last])
            starts[chosen], counts[chosen] = first + offsets(sizes)[:-1], sizes
        return table.rows(arrays, starts, counts)
