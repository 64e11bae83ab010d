"""Print the feature bytes of an epoch with and without sparsification, sparse rows and the cache of hot rows.

mpirun -n 8 python jobs/traffic.py pubmed
"""

import shutil
import sys
import tempfile

import numpy as np

import hpc_gnn
from hpc_gnn.comm.world import World

# The bytes depend on the features' shape and the samples alone, so a narrow model will do.
RECIPE = {"recipe": "paper", "hidden": 8, "epochs": 1, "quiet": True, "overwrite": True}


def main(graph: str) -> None:
    info = hpc_gnn.info(graph)
    with World() as world:
        folder = world.on_root(tempfile.mkdtemp)
        dense = f"{folder}/dense.npy"
        world.on_root(lambda: np.save(dense, np.ones((info["nodes"], info["features"]), np.float32)))
        for name, options in {
            "splpg-plus, dense rows": {"method": "splpg-plus", "features": dense, "row_cache": 0},
            "splpg, dense rows": {"features": dense, "row_cache": 0},
            "splpg-plus, sparse rows": {"method": "splpg-plus", "row_cache": 0},
            "splpg, sparse rows": {"row_cache": 0},
            "splpg, sparse rows and the cache": {},
        }.items():
            moved = hpc_gnn.train("link", graph, f"{folder}/run", **RECIPE, **options)["bytes_per_epoch"]["features"]
            if world.rank == 0:
                print(f"{world.size} ranks, {name}: {moved / 1e6:,.1f} MB", flush=True)
        world.on_root(lambda: shutil.rmtree(folder))


if __name__ == "__main__":
    main(sys.argv[1])
