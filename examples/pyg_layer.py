"""Train one of PyG's bipartite convolutions across ranks:  mpirun -n 4 python examples/pyg_layer.py"""

from torch_geometric.nn import TransformerConv

import hpc_gnn

hpc_gnn.generate("runs/example.h5", nodes=2000, edges=10_000, features=32, classes=4, overwrite=True)
result = hpc_gnn.train("node", "runs/example.h5", "runs/pyg-layer", layer=TransformerConv, epochs=15, overwrite=True)
hpc_gnn.predict("runs/pyg-layer", "runs/classes.csv", layer=TransformerConv)
