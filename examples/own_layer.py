"""Train a layer of your own, with no MPI in it:  mpirun -n 4 python examples/own_layer.py"""

import torch
from torch import Tensor, nn

import hpc_gnn


class GatedMean(nn.Module):
    """Each edge's message is scaled by a gate that sees both of its ends."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.own, self.message = nn.Linear(inputs, outputs), nn.Linear(inputs, outputs)
        self.gate = nn.Linear(2 * inputs, 1)

    def forward(self, x: tuple[Tensor, Tensor], edge_index: Tensor) -> Tensor:
        (sources, targets), (source, target) = x, edge_index
        gates = self.gate(torch.cat([sources[source], targets[target]], dim=1)).sigmoid()
        out = self.own(targets)
        return out.index_add(0, target, gates * self.message(sources)[source] / target.bincount()[target, None])


hpc_gnn.generate("runs/example.h5", nodes=2000, edges=10_000, features=32, classes=4, overwrite=True)
result = hpc_gnn.train("node", "runs/example.h5", "runs/own-layer", layer=GatedMean, epochs=15, overwrite=True)
