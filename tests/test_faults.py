"""What a cluster does to a job."""

import json
import os
import signal
import subprocess
from pathlib import Path

import pytest
from support import (
    ROOT,
    SMALL_MODEL,
    cli,
    community_graph,
    finish,
    flags,
    mpirun,
    rank_processes,
    start,
    wait_for,
)

import hpc_gnn
from hpc_gnn import UserError, launcher
from hpc_gnn.graph.store import write_graph
from hpc_gnn.training.doctor import findings

TRAIN = ["train", "link", "g.h5", "--out", "run", "--patience", 0, *flags(SMALL_MODEL)]


@pytest.fixture(autouse=True)
def _graph(tmp_path, monkeypatch):
    write_graph(community_graph(), tmp_path / "g.h5")
    monkeypatch.chdir(tmp_path)


def with_mounts(script):
    if subprocess.run(["unshare", "--mount", "true"], capture_output=True).returncode:
        pytest.skip("private mounts need root")
    return ["unshare", "--mount", "sh", "-ec", f'{script}; exec "$@"', "sh"]


def test_a_stopped_rank_ends_the_job_and_its_lock_keeps_others_out_until_then():
    job = start(2, "-m", "hpc_gnn", *TRAIN, "--epochs", 10**6, "--silence-limit", 6, "--checkpoint-every", 0.1)
    wait_for(Path("run/checkpoint.h5").exists, 100, "checkpoint")
    os.kill(rank_processes(job.pid)[1], signal.SIGSTOP)
    with pytest.raises(UserError, match="another job is writing run"):
        hpc_gnn.train("link", "g.h5", "run")
    done = finish(job)
    assert done.returncode not in (0, 124) and done.stderr.count("rank 1 has been silent for 6 s") == 1
    assert hpc_gnn.train("link", "g.h5", "run", max_steps=1, patience=0, quiet=True, **SMALL_MODEL)["steps"] > 1


SLOW_ROOT = """
import ctypes, time
from hpc_gnn.comm.world import World

with World() as world:
    world.watch(0.5)
    world.on_root(lambda: ctypes.PyDLL(None).sleep(2), patient=True)  # holds the GIL, as METIS may
    print("prepared", flush=True)
    time.sleep(60 * world.rank)
    world.barrier()
"""


def test_a_long_preparation_is_not_silence_but_a_hang_is():
    done = mpirun(2, "-c", SLOW_ROOT, timeout=40)
    assert done.stdout.count("prepared") == 2 and done.returncode == 1
    assert "rank 1 has been silent" in done.stderr and "rank 0 has" not in done.stderr


@pytest.mark.parametrize(
    ("variables", "refused"),
    [
        ({"SLURM_PROCID": "3", "SLURM_STEP_NUM_TASKS": "8"}, True),
        ({"OMPI_COMM_WORLD_RANK": "0", "OMPI_COMM_WORLD_SIZE": "8"}, True),
        ({"SLURM_PROCID": "0", "SLURM_NTASKS": "8"}, False),
        ({"SLURM_PROCID": "0", "SLURM_STEP_NUM_TASKS": "8", "SLURM_PTY_PORT": "1"}, False),
        ({"SLURM_PROCID": "0", "SLURM_STEP_NUM_TASKS": "2", "PMI_RANK": "0", "PMI_SIZE": "1"}, False),
    ],
)
def test_worlds_of_one_are_refused_only_under_a_launcher_of_many(monkeypatch, variables, refused):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    if refused:
        with pytest.raises(UserError, match=r"started 8 processes.*srun --mpi=pmi"):
            hpc_gnn.info("g.h5")
    else:
        assert launcher.launched()[2] == 1 and hpc_gnn.info("g.h5")["nodes"] == 300


FULL_DISK = """
import contextlib, pathlib, sys
from hpc_gnn.cli import main

train = sys.argv[1:]
assert main([*train, "--epochs", "1"]) == 0
before, filler = pathlib.Path("run/checkpoint.h5").read_bytes(), pathlib.Path("run/filler")
with contextlib.suppress(OSError), open(filler, "wb", buffering=0) as file:
    while True:
        file.write(bytes(4096))
with open(filler, "r+b") as file:
    file.truncate(filler.stat().st_size - len(before) // 2)
assert main([*train, "--epochs", "2"]) == 1 and pathlib.Path("run/checkpoint.h5").read_bytes() == before
filler.unlink()
sys.exit(main([*train, "--epochs", "2"]))
"""


def test_a_full_disk_keeps_the_checkpoint():
    done = mpirun(1, "-c", FULL_DISK, *TRAIN, prefix=with_mounts("mkdir run; mount -t tmpfs -o size=2m tmpfs run"))
    assert done.returncode == 0 and "resuming after step 8" in done.stdout, done.stderr
    assert len(done.stderr.splitlines()) == 1 and "checkpoint.h5: No space left on device" in done.stderr


def test_too_little_shared_memory():
    hpc_gnn.generate("g.h5", nodes=20_000, edges=20_000, features=1000, overwrite=True)
    done = cli(2, *TRAIN, prefix=with_mounts("mount -t tmpfs -o size=64m tmpfs /dev/shm"))
    assert done.returncode == 1 and done.stderr.count("more shared memory, but /dev/shm has") == 1, done.stderr
    assert not Path("run").exists()


def test_read_only_input_home_and_source(tmp_path):
    for name in "input", "home", "out", "scratch":
        Path(name).mkdir()
    Path("input/e.csv").write_text("".join(f"n{u},n{v}\n" for u, v in community_graph().edges))
    script = "; ".join(f"mount --bind -o ro {path} {path}" for path in ("input", "home", ROOT / "hpc_gnn"))
    env = {"HOME": str(tmp_path / "home"), "TMPDIR": str(tmp_path / "scratch"), "HPC_GNN_CACHE": ""}
    # Only a small kernel is compiled, since the read-only source hides numba's cache.
    code = "import hpc_gnn; hpc_gnn.import_graph('e.csv', '../out/g.h5')\n"
    code += "from hpc_gnn.kernels.hashing import shuffled; print(shuffled(0, 1, 0, 1))"
    done = mpirun(1, "-c", code, env=env, prefix=with_mounts(f"{script}; cd input"))
    assert done.stdout == "[0]\n" and any(Path("out/hpc-gnn-cache").iterdir()), done.stderr
    assert any(Path("scratch").glob("hpc-gnn-*/numba/*"))


def test_doctor():
    done = cli(2, "doctor", "--json")
    report = json.loads(done.stdout)
    assert done.returncode == 0 and len(report["ranks"]) == 2 and report["windows_work"] and not report["problems"]
    assert report["get_seconds"] > 0 and report["allreduce_bytes_per_second"] > 0


def test_doctor_finds_shared_absent_and_wrong_gpus():
    def site(*gpus, error=1e-6):
        ranks = [
            {
                "host": f"h{rank // 4}",
                "gpu": gpu,
                "step_error": gpu and error,
                "crowded": False,
                "shared_memory_bytes": 1e10,
            }
            for rank, gpu in enumerate(gpus)
        ]
        return findings({"ranks": ranks, "windows_work": True}, "auto")

    assert site(*"abcdefgh") == {"warnings": [], "problems": []}
    assert site(*"abcdeeee")["warnings"] == ["ranks share a GPU on h1. Start one rank per GPU."]
    assert "fall back to the CPU" in site(None, None)["warnings"][0]
    assert "ranks on h1 see no GPU" in site(*"abcd", None)["problems"][0]
    assert "differs from the CPU's" in site("a", error=float("nan"))["problems"][0]
