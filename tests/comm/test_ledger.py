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
@pytest.mark.parametrize(("method", "sparse_features"), [("splpg", False), ("splpg-plus", True)])
def test_the_ledger_matches_the_loopback_counters(tmp_path, method, sparse_features):
    if subprocess.run([*PRIVATE_LOOPBACK, "true"], capture_output=True).returncode:
        pytest.skip("a private network namespace needs root and iproute2")
    write_graph(community_graph(12_000, 40_000, 128, sparse_features), tmp_path / "g.h5")
    done = mpirun(4, __file__, tmp_path / "g.h5", method, env=tcp_hosts(4), prefix=PRIVATE_LOOPBACK)
    assert done.returncode == 0, done.stderr
    result = json.loads(done.stdout)
    features, total = np.sum(
        [[rank["features"], sum(rank.get(kind, 0) for kind in KINDS)] for rank in result["ledger"]], axis=0
    )
    assert result["hosts"] == 4 and features > 0.25 * total
    assert result["wire"] == pytest.approx(total, rel=0.08)


if __name__ == "__main__":
    measure(*sys.argv[1:])
