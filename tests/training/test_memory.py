import pytest
from support import SMALL_MODEL, community_graph, stored

import hpc_gnn
from hpc_gnn.config import resolve
from hpc_gnn.limits import memory_limit
from hpc_gnn.training.memory import Host, Size, check_job


@pytest.mark.parametrize(
    ("line", "top", "name", "unlimited"),
    [("0::", "", "memory.max", "max"), ("4:memory:", "memory", "memory.limit_in_bytes", 2**63 - 4096)],
)
def test_the_jobs_limit_is_found_above_the_tasks_cgroup(tmp_path, line, top, name, unlimited):
    whole_host, job = memory_limit(tmp_path), tmp_path / "sys/fs/cgroup" / top / "slurm/job_7"
    for folder in tmp_path / "proc/self", job / "step_0":
        folder.mkdir(parents=True)
    (tmp_path / "proc/self/cgroup").write_text(f"5:cpu:/other\n{line}/slurm/job_7/step_0\n")
    (job / "step_0" / name).write_text(f"{unlimited}\n")
    assert memory_limit(tmp_path) == whole_host
    (job / name).write_text("123000000\n")
    assert memory_limit(tmp_path) == 123_000_000


def test_a_job_that_cannot_fit_is_refused_before_the_graph_is_cut(world, folder):
    graph = stored(world, folder, community_graph())
    with pytest.raises(hpc_gnn.UserError, match=r"needs at least .* MB on a host \(libraries .* limit is 100.0 MB"):
        hpc_gnn.train("link", graph, folder / "run", memory_gb=0.1, cache_dir=folder / "cache", **SMALL_MODEL)
    assert not list(folder.glob("cache/shards*"))
    with pytest.raises(hpc_gnn.UserError, match="partitioning needs at least"):
        hpc_gnn.prepare(graph, 2, memory_gb=0.1, cache_dir=folder / "cache")


def test_spilling_or_more_hosts_let_a_job_fit():
    size, options = Size(5_000_000, 80_000_000, 512), {"device": "cpu"}
    with pytest.raises(hpc_gnn.UserError, match="more hosts, or --spill-dir"):
        check_job("link", size, resolve("link", options), 8, [Host(8, 9e9)], training=True)
    check_job("link", size, resolve("link", options | {"spill_dir": "x"}), 8, [Host(8, 9e9)], training=True)
    check_job("link", size, resolve("link", options), 8, [Host(4, 9e9)], training=True)
