"""Write a generated graph without features, once as it is and once with a hub of 100,000 neighbours.

python jobs/hub.py plain.h5 hub.h5
"""

import sys

import numpy as np

import hpc_gnn
from hpc_gnn.graph.generate import generate_graph

edges = generate_graph(200_000, 1_000_000, 0, 8, 0).edges
spokes = np.stack([np.zeros(100_000, int), 1 + np.random.default_rng(0).permutation(199_999)[:100_000]], axis=1)
for table, out in zip((edges, np.concatenate([edges, spokes])), sys.argv[1:]):
    hpc_gnn.import_graph(table, out, overwrite=True)
