"""The product as users start it."""

import json
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from support import SMALL_MODEL, cli, community_graph, flags, mpirun, tcp_hosts

from hpc_gnn.cli import main
from hpc_gnn.comm.runtime import MPI
from hpc_gnn.graph.store import write_graph
from hpc_gnn.training.run import Run

# Several commands in one start of the ranks, which takes longer than most commands do.
COMMANDS = """
import sys
from hpc_gnn.cli import main

print(codes := [main(command.split()) for command in sys.argv[1:]], flush=True)
sys.exit(max(codes))
"""


@pytest.fixture
def files(tmp_path, monkeypatch):
    graph = community_graph()
    write_graph(graph, tmp_path / "g.h5")
    np.savetxt(tmp_path / "edges.csv", graph.edges, "%d", ",", header="source,target", comments="")
    np.save(tmp_path / "x.npy", graph.features)
    np.save(tmp_path / "short.npy", graph.features[:200])
    np.save(tmp_path / "nan.npy", graph.features * np.nan)
    (tmp_path / "cut.h5").write_bytes((tmp_path / "g.h5").read_bytes()[:5000])
    (tmp_path / "pairs.csv").write_text("source,target\n299,0\n5,6\n0,299\n5,5\n")
    monkeypatch.chdir(tmp_path)
    return tmp_path


def run(capsys, text):
    assert main(text.split()) == 0
    return capsys.readouterr().out


def test_from_an_edge_list_to_scores(files, capsys):
    done = cli(
        3, "train", "link", "edges.csv", "--features", "x.npy", "--out", "run", "--epochs", 2, *flags(SMALL_MODEL)
    )
    assert done.returncode == 0 and done.stdout.count("preparing") == 1, done.stderr
    result = json.loads(Path("run/result.json").read_text())
    assert result["ranks"] == len(result["peak_memory_bytes"]) == 3
    assert set(result["seconds"]) == {"prepare", "train", "evaluate", "total"}

    Path("edges.csv").unlink()
    Path("run").rename("moved")
    assert cli(2, "predict", "moved", "--pairs", "pairs.csv", "--out", "two.csv").returncode == 0
    assert run(capsys, "predict moved --pairs pairs.csv --out one.csv") == "wrote 4 rows to one.csv\n"
    one, two = (np.loadtxt(name, delimiter=",", skiprows=1) for name in ("one.csv", "two.csv"))
    assert Path("two.csv").read_text().startswith("source,target,score\n299,0,0.")
    assert two == pytest.approx(one, abs=1e-6) and one[0, 2] == pytest.approx(one[2, 2])
    assert json.loads(run(capsys, "evaluate moved --json"))["test"] == pytest.approx(result["test"], abs=1e-4)

    Path("far.csv").write_text("1,300\n")
    for arguments, message in [
        ("--pairs far.csv --out s.csv", "names the node 300 in data row 1"),
        ("--pairs pairs.csv --out pairs.csv", "one of the input files"),
        ("--pairs pairs.csv --out moved/model.h5", "part of the run"),
    ]:
        assert main(f"predict moved {arguments}".split()) == 1 and message in capsys.readouterr().err


def test_fourteen_ranks_infer_what_one_does_on_a_graph_as_dense_as_reddit(files, capsys):
    run(capsys, "generate --nodes 3000 --edges 735000 --features 20 --out dense.h5")
    run(capsys, "train node dense.h5 --out run --model gat --epochs 3")
    run(capsys, "predict run --out one.csv")
    done = cli(14, "predict", "run", "--out", "many.csv")
    assert done.returncode == 0, done.stderr
    one, many = (np.loadtxt(name, delimiter=",", skiprows=1) for name in ("one.csv", "many.csv"))
    assert many == pytest.approx(one, abs=1e-5) and len(one) == 3000


def test_generate_info_and_partition(files, capsys):
    run(capsys, "generate --nodes 500 --edges 2000 --features 9 --out new.h5")
    info = json.loads(run(capsys, "info new.h5 --json"))
    assert (info["nodes"], info["edges"], info["features"]) == (500, 2000, 9)
    text = run(capsys, "partition new.h5 --ranks 4")
    assert all(word in text for word in ("cut", "balance", "memory")) and len(text.splitlines()) == 7
    assert main(["generate", "--nodes", "9", "--edges", "9", "--features", "9", "--out", "new.h5"]) == 1


def test_the_command_line_outranks_the_config_file(files, capsys):
    Path("options.toml").write_text("hidden = 8\nmax-steps = 5\nfanout = [2, 2]\n")
    assert run(capsys, "train link g.h5 --out run --config options.toml --max-steps 1 --quiet") == ""
    assert {"hidden = 8", "max_steps = 1", "layers = 2"} <= set(Path("run/config.toml").read_text().splitlines())


@pytest.mark.skipif(MPI.get_vendor()[0] != "MPICH", reason="only MPICH can act as several hosts")
def test_shared_memory_and_rma_give_the_same_losses_and_bytes(files):
    write_graph(community_graph(sparse_features=True), files / "sparse.h5")
    options = " ".join(["--epochs 2 --batch-size 128", *flags(SMALL_MODEL)])
    for hosts in 1, 2:
        commands = [f"train link {graph}.h5 --out {graph}-{hosts} {options}" for graph in ("g", "sparse")]
        done = mpirun(4, "-c", COMMANDS, *commands, env=tcp_hosts(hosts))
        assert done.stdout.count(f"4 ranks on {hosts} host") == 2, done.stderr
    for graph in "g", "sparse":
        for shared, remote in zip(*(Run(Path(f"{graph}-{n}")).read_log("metrics.jsonl") for n in (1, 2)), strict=True):
            assert remote["loss"] == pytest.approx(shared["loss"], rel=1e-6) and remote["bytes"] == shared["bytes"]


BAD_INPUT = {
    "absent.csv": "absent.csv is neither a file nor",
    "cut.h5": "cut.h5 is damaged",
    "edges.csv --features nan.npy": "nan.npy has NaN",
    "edges.csv --features short.npy": "short.npy has 200 rows",
    "g.h5 --batch-size 0": "--batch-size must be at least 1",
    "g.h5 --fast": "unrecognized arguments: --fast",
}


def test_bad_input_ends_all_ranks_with_one_message(files):
    done = mpirun(2, "-c", COMMANDS, *(f"train link {given} --out run" for given in BAD_INPUT), timeout=90)
    assert done.returncode == 1 and done.stdout.count(str([1] * len(BAD_INPUT))) == 2 and not Path("run").exists()
    for line, message in zip(done.stderr.splitlines(), BAD_INPUT.values(), strict=True):
        assert line.startswith("error: ") and message in line


FAILING_RANK = """
import sys, time
import hpc_gnn
from hpc_gnn.tasks.link import LinkTask
from mpi4py import MPI

def failing(task, batch, piece, loss=LinkTask.loss, steps=iter(range(10**6))):
    if next(steps) == 3 and MPI.COMM_WORLD.rank == 1:
        print(time.time(), flush=True)
        raise RuntimeError("the disk caught fire")
    return loss(task, batch, piece)

LinkTask.loss = failing
hpc_gnn.train("link", sys.argv[1], "run", hidden=8, quiet=True)
"""


def test_one_failing_rank_ends_the_job(files):
    shared = set(Path("/dev/shm").glob("mpich_*"))
    done = mpirun(3, "-c", FAILING_RANK, files / "g.h5", timeout=90)
    assert set(Path("/dev/shm").glob("mpich_*")) <= shared
    assert done.returncode not in (0, 124) and time.time() - float(done.stdout.split()[0]) < 15
    assert done.stderr.count("RuntimeError: the disk caught fire") == 1 and "rank 1" in done.stderr
    for process in Path("/proc").glob("[0-9]*/cmdline"):
        with suppress(OSError):
            assert str(files).encode() not in process.read_bytes()
