"""What a rank keeps on its device: its neighbour lists and feature rows, or as much of them as fits."""

import numpy as np
import torch
from torch import Tensor

from hpc_gnn.comm.node_set import NodeSet
from hpc_gnn.comm.part import Part
from hpc_gnn.comm.staging import upload
from hpc_gnn.kernels.rows import DenseRows, Rows, SparseRows
from hpc_gnn.partition.shards import DEGREE

_FREE_SHARE = 0.4  # of a GPU's free memory; the rest is for activations


def default_room(part: Part, device: torch.device) -> float:
    """This rank's bytes of a GPU that others may share. Collective."""
    name = str(torch.cuda.get_device_properties(device).uuid) if device.type == "cuda" else ""
    sharing = part.world.host.gather_all(name).count(name)
    return _FREE_SHARE * (torch.cuda.mem_get_info(device)[0] if name else 1e9) / sharing


def _rows_to(rows: DenseRows | SparseRows, device: torch.device) -> Tensor | SparseRows:
    """A compact copy on the device."""
    if isinstance(rows, DenseRows):
        gathered = torch.empty(rows.shape, pin_memory=device.type == "cuda")
        return upload(torch.index_select(rows.table, 0, rows.index, out=gathered), device)
    own = rows.packed()
    starts, ends, columns, values = (upload(array, device) for array in (own.starts, own.ends, own.columns, own.values))
    return SparseRows(starts, ends, columns, values, own.width, own.entries)


class Resident:
    """Takes up to `room` bytes: the lists if they fit, then the rows that cost no traffic, most linked first.

    The rest is read from the host when a batch needs it. Creation is collective.
    """

    def __init__(self, part: Part, device: torch.device, room: float) -> None:
        self._part, self.device = part, device
        self._first, lists = part.own_lists()
        self._lists = upload(lists, device) if 0 < lists.nbytes <= room else None
        room -= 0 if self._lists is None else lists.nbytes

        self.owned: Tensor | SparseRows | None = None  # the rank's rows, if they all fit
        if part.width:
            self._keep_rows(room)
        if device.type == "cuda":
            torch.cuda.synchronize(device)  # other streams read these

    def _keep_rows(self, room: float) -> None:
        part, device = self._part, self.device
        nodes = np.concatenate([np.arange(part.low, part.high, dtype=np.int32), part.features.resident()])
        fitting = int(room // part.features.bytes_per_row())
        if fitting < len(nodes):
            nodes = nodes[np.argsort(-part.full_heads(nodes)[:, DEGREE], kind="stable")[:fitting]]
        nodes.sort()
        self._kept = NodeSet(part.world, nodes, part.nodes)
        rows = part.features.fetch(nodes)
        self._counts = (rows.ends - rows.starts).numpy() if isinstance(rows, SparseRows) else None
        self._rows = self._in_pieces(rows) if isinstance(rows, DenseRows) else _rows_to(rows, device)
        first, last = np.searchsorted(nodes, [part.low, part.high]).tolist()
        self.owned = self._rows[first:last] if last - first == len(part) else None

    def _in_pieces(self, rows: DenseRows) -> Tensor:
        """torch keeps pinned memory once it has it, so a large table goes through a little at a time."""
        table, step = torch.empty(rows.shape, device=self.device), max(1, (16 << 20) // rows.shape[1])
        for first in range(0, len(rows), step):
            table[first : first + step] = rows[first : first + step].to_dense()
        return table

    def neighbours(self, positions: Tensor, all_own: bool) -> Tensor:
        """`Part.neighbours` on the device. `all_own` promises that no position lies in another rank's lists."""
        if self._lists is None:
            return upload(self._part.neighbours(positions.cpu().numpy()), self.device)
        places = positions - self._first
        found = self._lists[places.clamp(0, len(self._lists) - 1)]
        if not all_own:
            far = ((places < 0) | (places >= len(self._lists))).nonzero()[:, 0]
            found[far] = upload(self._part.neighbours(positions[far].cpu().numpy()), self.device)
        return found

    def fetch(self, nodes: np.ndarray) -> Rows:
        """`FeatureStore.fetch` on the device: in place if all the rows are there."""
        places = self._kept.positions(nodes)
        hits, order = upload(places[places >= 0], self.device), np.argsort(places < 0, kind="stable")
        kept: Rows = DenseRows(self._rows, hits) if isinstance(self._rows, Tensor) else self._rows[hits]
        if isinstance(kept, SparseRows) and self._counts is not None:
            kept = kept.with_entries(int(self._counts[places[places >= 0]].sum()))
        if len(hits) == len(nodes):
            return kept
        missing = _rows_to(self._part.features.fetch(nodes[places < 0]), self.device)
        rows = np.empty(len(nodes), np.int32)
        rows[order] = np.arange(len(nodes))
        if isinstance(kept, SparseRows) and isinstance(missing, SparseRows):
            return kept.packed().followed_by(missing)[upload(rows, self.device)]
        assert isinstance(kept, DenseRows) and isinstance(missing, Tensor)
        return DenseRows(torch.cat([kept.to_dense(), missing]), upload(rows, self.device))
