"""How much of the true top 10 the shortlist keeps, for 500 nodes drawn from a file that `predict --top-k 10` wrote.

python jobs/shortlist.py RUN suggestions.parquet
"""

import sys

import duckdb
import numpy as np

import hpc_gnn

run, file = sys.argv[1:]
model, found = hpc_gnn.load(run), duckdb.read_parquet(file).fetchnumpy()
nodes = np.random.default_rng(0).choice(np.unique(found["source"]), 500, replace=False)
true, asked = model.top_k(nodes, 10, all_pairs=True), np.isin(found["source"], nodes)
kept = set(zip(true["source"], true["target"])) & set(zip(found["source"][asked], found["target"][asked]))
print(f"{len(kept) / len(true['source']):.1%} of the true top 10 are kept")
