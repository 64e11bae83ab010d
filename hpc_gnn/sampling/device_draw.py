"""A hop's work per edge, on the device. The work per node stays on the host, which plans the exchanges."""

import numpy as np
import torch
from torch import Tensor

from hpc_gnn.comm.part import Part
from hpc_gnn.comm.resident import Resident
from hpc_gnn.comm.staging import upload
from hpc_gnn.graph.graph import offsets
from hpc_gnn.kernels.rows import Rows, list_of_entries
from hpc_gnn.partition.shards import COUNT, ORIGINAL, START
from hpc_gnn.sampling.draw import Drawn, HiddenEdges, HostDraw


class DeviceDraw(HostDraw):
    """Gives what `HostDraw` gives, as tensors on the device. Creation is collective."""

    def __init__(self, part: Part, device: torch.device, room: float) -> None:
        super().__init__(part, device)
        self._resident = Resident(part, device, room)
        self.holds_all_inputs = self._resident.owned is not None

    def draw(
        self, nodes: np.ndarray, heads: np.ndarray, lost: np.ndarray, hidden: HiddenEdges, fanout: int, key: int
    ) -> Drawn:
        from hpc_gnn.kernels.gpu.draw import floyd

        starts, counts = heads[:, START], heads[:, COUNT]
        wanted = counts if fanout < 0 else np.minimum(counts, fanout + lost.astype(np.int64))
        bounds = offsets(wanted)
        indptr = upload(bounds, self.device)
        lists = list_of_entries(indptr, int(bounds[-1]))
        positions = torch.arange(len(lists), device=self.device) + upload(starts - bounds[:-1], self.device)[lists]
        if fanout >= 0 and (drawn := counts > fanout).any():
            table = np.stack([starts, counts, bounds[:-1], wanted, heads[:, ORIGINAL]], axis=1)[drawn]
            floyd(upload(table, self.device), int(wanted[drawn].max()), fanout, key, positions)
        first, own = self.part.own_lists()
        neighbours = self._resident.neighbours(
            positions, bool(((starts >= first) & (starts < first + len(own)))[counts > 0].all())
        )
        if not lost.any():
            return Drawn(indptr, positions, neighbours)

        keys = upload(hidden.keys, self.device)
        pairs = upload(nodes, self.device)[lists].long() << 32 | neighbours
        keep = keys[torch.searchsorted(keys, pairs).clamp(max=len(keys) - 1)] != pairs
        if fanout >= 0:
            passed = _running_count(keep)
            keep &= passed[1:] - passed[indptr][lists] <= fanout
        kept = keep.nonzero()[:, 0]
        return Drawn(_running_count(keep)[indptr], positions[kept], neighbours[kept])

    def relabel(self, known: np.ndarray, mentioned: np.ndarray | Tensor) -> tuple[np.ndarray, Tensor]:
        mentions = torch.cat([upload(known, self.device), upload(mentioned, self.device)])
        nodes, labels = mentions.unique(return_inverse=True)
        turns = torch.arange(len(mentions), device=self.device)
        order = turns.new_full(nodes.shape, len(turns)).scatter_reduce_(0, labels, turns, "amin").argsort()
        rows = torch.empty_like(nodes).scatter_(0, order, turns[: len(nodes)].int())
        return nodes[order].cpu().numpy(), rows[labels[len(known) :]]

    def inputs(self, nodes: np.ndarray) -> Rows:
        return self._resident.fetch(nodes)

    def all_inputs(self) -> Rows:
        owned = self._resident.owned
        return self.inputs(np.arange(self.part.low, self.part.high, dtype=np.int32)) if owned is None else owned


def _running_count(flags: Tensor) -> Tensor:
    return torch.nn.functional.pad(flags.cumsum(0), (1, 0))
