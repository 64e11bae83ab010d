"""The ledger against what the kernel counts on the wire."""

import json
import subprocess
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from support import community_graph, mpirun, open_task, tcp_hosts

from hpc_gnn.comm.ledger import KINDS
from hpc_gnn.comm.runtime import MPI
from hpc_gnn.comm.world import World
from hpc_gnn.graph.store import write_graph
from hpc_gnn.training.stepper import Stepper

# A network namespace of its own keeps other programs' packets off the counters.
METHODS = "splpg", "splpg-plus"  # on dense features and on sparse ones
PRIVATE_LOOPBACK = ["unshare", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]


def loopback_bytes(world):
    world.barrier()
    line = next(line for line in Path("/proc/net/dev").read_text().splitlines() if line.split()[0] == "lo:")
    return world.from_root(int(line.split()[1]))


def measure(graph, method):
    with World() as world:
        task, options = open_task(world, graph, recipe="paper", method=method, hidden=128, batch_size=512)
        stepper = Stepper(world, task, options)
        stepper.step()
        before = loopback_bytes(world)
        moved = sum((stepper.step().costs for _ in range(20)), Counter())
        wire, moved = loopback_bytes(world) - before, world.gather_all(dict(moved))
        if world.rank == 0:
            print(json.dumps({"wire": wire, "hosts": world.hosts, "ledger": moved}))


@pytest.mark.skipif(MPI.get_vendor()[0] != "MPICH", reason="only MPICH can act as several hosts")
def test_the_ledger_matches_the_loopback_counters(tmp_path):
    if subprocess.run([*PRIVATE_LOOPBACK, "true"], capture_output=True).returncode:
        pytest.skip("a private network namespace needs root and iproute2")
    for method in METHODS:
        write_graph(community_graph(12_000, 40_000, 128, method == "splpg-plus"), tmp_path / f"{method}.h5")
    done = mpirun(4, __file__, tmp_path, env=tcp_hosts(4), prefix=PRIVATE_LOOPBACK, timeout=300)
    assert done.returncode == 0, done.stderr
    for method, result in zip(METHODS, map(json.loads, done.stdout.splitlines()), strict=True):
        features, total = np.sum(
            [[rank["features"], sum(rank.get(kind, 0) for kind in KINDS)] for rank in result["ledger"]], axis=0
        )
        assert result["hosts"] == 4 and features > 0.25 * total, method
        assert result["wire"] == pytest.approx(total, rel=0.08), method


if __name__ == "__main__":
    for method in METHODS:
        measure(Path(sys.argv[1], f"{method}.h5"), method)
