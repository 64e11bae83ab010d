"""Check the sparsifier: its degree bound against true effective resistances, its time, and whose bytes it saves.

python jobs/sparsifier.py bound
mpirun -n 8 python jobs/sparsifier.py bytes GRAPH
"""

import sys
import time
from collections import Counter

import numpy as np
from scipy import sparse, stats
from scipy.sparse import csgraph

from hpc_gnn.comm.world import World
from hpc_gnn.config import resolve
from hpc_gnn.graph.graph import adjacency, canonical_edges
from hpc_gnn.graph.source import Source
from hpc_gnn.partition.sparsify import sparsify
from hpc_gnn.sampling.edges import LocalEdges
from hpc_gnn.sampling.negatives import Negatives
from hpc_gnn.training import jobs, prepare


def bound() -> None:
    """On 2,000 nodes whose stubs are joined at random, and on Cora; the largest component of each."""
    import hpc_gnn

    rng = np.random.default_rng(0)
    degrees = {
        "regular": np.full(2000, 8), "power-law": np.minimum(2 * (rng.pareto(1.5, 2000) + 1), 200).astype(int),
        "two-peaked": np.where(rng.random(2000) < 0.1, 50, 3),
    }  # fmt: skip
    stubs = {name: rng.permutation(np.arange(2000).repeat(own))[: own.sum() // 2 * 2] for name, own in degrees.items()}
    graphs = {name: canonical_edges(*own.reshape(2, -1)) for name, own in stubs.items()}
    for name, edges in (graphs | {"Cora": hpc_gnn.load_graph("cora").edges}).items():
        matrix = adjacency(edges.max() + 1, edges).astype(float)
        labels = csgraph.connected_components(matrix)[1]
        matrix = matrix[kept := labels == np.bincount(labels).argmax()][:, kept]
        inverse, (u, v), own = (
            np.linalg.inv(csgraph.laplacian(matrix).toarray() + 1),
            sparse.triu(matrix).coords,
            matrix.sum(1),
        )
        true, guess = inverse[u, u] + inverse[v, v] - 2 * inverse[u, v], 1 / own[u] + 1 / own[v]
        least, median, most = np.percentile(true / guess, [0, 50, 100])
        distance = np.abs(true / true.sum() - guess / guess.sum()).sum() / 2
        print(
            f"{name}: resistance / bound from {least:.2f} to {most:.2f}, median {median:.2f}; rank correlation "
            f"{stats.spearmanr(true, guess).statistic:.2f}; total variation of the draws {distance:.3f}"
        )


def moved(graph: str) -> None:
    """An epoch's bytes for the edges alone, and what their negatives add."""
    for method, alpha in [("splpg-plus", 0.15), *(("splpg", alpha) for alpha in (0.05, 0.1, 0.15, 0.2, "auto"))]:
        with World() as world:
            options = resolve(
                "link", {"recipe": "paper", "method": method, "alpha": alpha, "batch_size": 1024 // world.size}
            )
            files = world.on_root(
                lambda options=options: prepare.for_training("link", Source(graph), options, world.size)
            )
            task = jobs.open_task(world, "link", files, options, jobs.claim_hardware(world, options))
            edges, sampler = (
                LocalEdges(task.part, 1024, 0),
                task._sampler([task._hops(exchange=False)] * 3, exchange_ends=False),
            )
            sums = Counter[int]()
            for batch, step in ((edges.batch(step), step) for step in range(edges.epochs.steps)):
                for rows in 2, 3:
                    with world.ledger.tally() as own:
                        sampler.samples(
                            Negatives(task.part, options, None).items(batch, step)[0][:rows], step, batch.hidden
                        )
                    sums[rows] += own["features"] + own["structure"]
            sums, start = sum(world.gather_all(sums), Counter()), time.process_time()
            _, lists = task.part.own_lists()
            own = sparse.csr_array(
                (np.ones(len(lists), bool), lists, np.append(0, task.part.own_heads[:, 1].cumsum())),
                (len(task.part), task.part.nodes),
            )
            sparsify(own[:, :], task.own_nodes, alpha, np.random.default_rng(0))
            seconds = sum(world.gather_all(time.process_time() - start))
            if world.rank == 0:
                print(
                    f"{method}, alpha {alpha}: kept {files.summary['kept_share'] or 1:.1%} in {1000 * seconds:.0f} ms; "
                    f"MB for positives {sums[2] / 1e6:.2f}, for negatives {(sums[3] - sums[2]) / 1e6:.2f}", flush=True,
                )  # fmt: skip


if __name__ == "__main__":
    {"bound": bound, "bytes": moved}[sys.argv[1]](*sys.argv[2:])
