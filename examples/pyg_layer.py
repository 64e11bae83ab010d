"""Train one of PyG's bipartite convolutions across ranks:  mpirun -n 4 python examples/pyg_layer.py"""

import hpc_gnn
from hpc_gnn.pyg import torch_geometric  # a plain import fails on torch 2.16

TransformerConv = torch_geometric.nn.TransformerConv

hpc_gnn.generate("runs/example.h5", nodes=2000, edges=10_000, features=32, classes=4, overwrite=True)
result = hpc_gnn.train("node", "runs/example.h5", "runs/pyg-layer", layer=TransformerConv, epochs=15, overwrite=True)
hpc_gnn.predict("runs/pyg-layer", "runs/classes.csv", layer=TransformerConv)
