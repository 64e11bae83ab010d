"""The batch scripts under a real Slurm."""

import json
import os
import time
from contextlib import ExitStack
from pathlib import Path

import pytest
import testbed
from support import ROOT, SMALL_MODEL, assert_same_run, cli, community_graph, environment, flags, open_mpi, wait_for

from hpc_gnn.graph.store import write_graph

JOBS = ROOT / "jobs"
SMALL = [*flags(SMALL_MODEL), "--patience", 0]
pytestmark = pytest.mark.skipif(bool(reason := testbed.missing("sbatch", "slurmd", "munged")), reason=reason)


@pytest.fixture(scope="module")
def slurm(tmp_path_factory):
    with ExitStack() as stack:
        yield testbed.Slurm(stack, tmp_path_factory.mktemp("slurm"))


@pytest.fixture(autouse=True)
def _graph(tmp_path, monkeypatch):
    write_graph(community_graph(), tmp_path / "g.h5")
    monkeypatch.chdir(tmp_path)


def launching(library, launcher):
    if library == "MPICH":
        return environment(testbed.SHARED_CORES | {"LAUNCHER": launcher})
    settings = open_mpi()
    own = f"{settings['launcher'][0]} --oversubscribe --bind-to none"
    return environment(testbed.SHARED_CORES | settings["env"] | {"LAUNCHER": own if launcher == "mpirun" else launcher})


def submit(slurm, *arguments, env=None):
    return slurm("sbatch", "--parsable", *arguments, env=env or environment(testbed.SHARED_CORES))


def logs():
    return "".join(path.read_text() for path in sorted(Path().glob("slurm-*.out")))


def result(run):
    return json.loads(Path(run, "result.json").read_text())


@pytest.mark.parametrize(
    ("library", "launcher"),
    [
        pytest.param("MPICH", "mpirun", marks=pytest.mark.quick),
        ("MPICH", "srun --mpi=pmi2"),
        ("Open MPI", "mpirun"),
        ("Open MPI", "srun --mpi=pmix"),
    ],
)
def test_a_signalled_job_requeues_itself_and_ends_like_one_left_alone(slurm, library, launcher):
    command, env = ["link", "g.h5", "--epochs", 25, "--batch-size", 64, *SMALL], launching(library, launcher)
    job = submit(slurm, "-n", 2, JOBS / "train.sbatch", *command, "--out", "run", "--overwrite", env=env)
    wait_for(Path("run/model.h5").exists, 120, "first validation")
    slurm("scancel", "--batch", "--signal=USR1", job)
    wait_for(lambda: slurm.states(job) == {"PENDING"}, 60, "requeued job")
    time.sleep(2)  # Slurm refuses a start in the second in which it revoked the job's credential
    slurm("scontrol", "update", f"jobid={job}", "StartTime=now")
    assert slurm.finish(job) == {"COMPLETED"}, logs()
    assert f"requeueing job {job}" in logs() and json.loads(Path("run/resumes.jsonl").read_text())["step"] > 0
    assert cli(2, "train", *command, "--out", "alone").returncode == 0
    assert_same_run("run", "alone")


def test_a_job_that_made_no_progress_is_not_requeued(slurm):
    job = submit(slurm, "-n", 2, JOBS / "train.sbatch", "link", "g.h5", "--out", "run", *SMALL)
    wait_for(lambda: "preparing" in logs(), 100, "preparation")
    slurm("scancel", "--batch", "--signal=USR1", job)
    assert slurm.finish(job) == {"FAILED"} and "so it is not requeued" in logs()


@pytest.mark.parametrize(
    ("library", "launcher", "fix"),
    [("MPICH", "srun", "pmi2"), ("Open MPI", "srun", "pmix"), ("Open MPI", "srun --mpi=pmi2", "pmix")],
)
def test_a_launcher_that_does_not_match_is_refused(slurm, library, launcher, fix):
    job = submit(slurm, JOBS / "train.sbatch", "link", "g.h5", "--out", "run", env=launching(library, launcher))
    assert slurm.finish(job) == {"FAILED"} and logs().count(f"or srun --mpi={fix}.") == 1, logs()
    assert not Path("run").exists()


def test_eight_ranks_train_and_predict(slurm):
    job = submit(slurm, JOBS / "train.sbatch", "link", "g.h5", "--out", "run", "--epochs", 2, *SMALL)
    arguments = ["run", "--top-k", 3, "--out", "top.csv"]
    env = launching("MPICH", "srun --mpi=pmi2")
    job = submit(
        slurm, f"--dependency=afterok:{job}", "--kill-on-invalid-dep=yes", JOBS / "predict.sbatch", *arguments, env=env
    )
    assert slurm.finish(job) == {"COMPLETED"}, logs()
    assert result("run")["ranks"] == 8 and len(Path("top.csv").read_text().splitlines()) == 901


def test_one_submission_prepares_on_a_cpu_and_trains_on_gpus(slurm):
    jobs = slurm(
        JOBS / "chain.sh", 1, 2, "run", "link", "g.h5", "--overwrite", "--epochs", 2, *SMALL, env=environment()
    ).split()
    assert slurm.finish(jobs[0]) == {"COMPLETED"}, logs()
    shards = {path: path.stat().st_mtime_ns for path in Path(os.environ["HPC_GNN_CACHE"]).glob("shards-*")}
    assert slurm.finish(jobs[1]) == {"COMPLETED"}, logs()
    assert {path: path.stat().st_mtime_ns for path in Path(os.environ["HPC_GNN_CACHE"]).glob("shards-*")} == shards
    assert (result("run")["ranks"], result("run")["device"]) == (2, "cpu")


def test_a_sweep_is_a_job_array(slurm):
    Path("sweep.txt").write_bytes(b"--epochs 1\r\n\r\n--epochs 2 --model gat")
    job = submit(slurm, "--array=1-2", "-n", 2, JOBS / "sweep.sbatch", "sweep.txt", "runs", "node", "g.h5", *SMALL)
    assert slurm.finish(job) == {"COMPLETED"}, logs()
    assert [(result(f"runs/{line}")["epochs"], result(f"runs/{line}")["model"]) for line in "12"] == [
        (1, "gcn"),
        (2, "gat"),
    ]


def test_scaling(slurm):
    job = submit(
        slurm,
        "-n",
        2,
        JOBS / "scaling.sbatch",
        "--out",
        "out",
        "--nodes",
        2000,
        "--edges",
        8000,
        "--steps",
        3,
        "--works",
        "link",
    )
    assert slurm.finish(job) == {"COMPLETED"}, logs()
    rows = json.loads(Path("out/scaling.json").read_text())
    assert {(row["mode"], row["ranks"]) for row in rows} == {(mode, n) for mode in ("strong", "weak") for n in (1, 2)}


@pytest.mark.parametrize("name", ["collab", "ppa"])
def test_the_ogb_scripts_on_a_stand_in(slurm, name):
    Path("g.h5").rename(f"ogbl-{name}")  # a file of that name outranks the data set
    job = submit(slurm, "-n", 1, JOBS / f"ogbl-{name}.sbatch", "--max-steps", 2, *SMALL)
    assert slurm.finish(job) == {"COMPLETED"}, logs()
    assert [result(f"runs/ogbl-{name}-{recipe}")["model"] for recipe in ("paper", "default")] == ["sage", "sgc"]
