"""No command destroys what is not its own, and damage is noticed."""

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import duckdb
import numpy as np
import pandas
import pytest
from support import ROOT, SMALL_MODEL, community_graph, stored_arrays, toy_molecules

import hpc_gnn
from hpc_gnn import UserError, scratch
from hpc_gnn.graph.store import write_graph
from hpc_gnn.hdf5 import verify

QUICK = {"max_steps": 1, "quiet": True, **SMALL_MODEL}
IDS = ["=1+1", "'=1+1", "@ann", "@SUM(1;2)", "-1+1", "+cmd|x", "-5", "o'neil"]


def write_edges(path, header="source,target", name=str):
    Path(path).parent.mkdir(exist_ok=True)
    Path(path).write_text(f"{header}\n" + "".join(f"{name(a)},{name(b)}\n" for a, b in community_graph().edges))


@pytest.fixture(autouse=True)
def _here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def run():
    """Its input has the columns that its predictions have."""
    Path("scored.csv").write_text(
        "source,target,score\n" + "".join(f"{a},{b},{1 / 3}\n" for a, b in community_graph().edges)
    )
    np.save("x.npy", community_graph().features)
    hpc_gnn.train("link", "scored.csv", "run", features="x.npy", **QUICK)
    return "run"


def snapshot():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file() and "cache" not in path.parts}


def test_predictions_replace_only_predictions(run):
    os.symlink("scored.csv", "soft.csv"), os.link("scored.csv", "hard.csv")
    (
        shutil.copytree(run, "other"),
        os.symlink("other/metrics.jsonl", "log.csv"),
        np.save("y.npy", np.ones((300, 80), "f4")),
    )
    Path("notes.csv").write_text("name,age\n"), duckdb.sql("SELECT 1 AS source").write_parquet("own.parquet")
    shutil.copy("scored.csv", "moved.csv"), Path("similar.csv").write_text("source,target,score\n1,2,0.75\n")
    before = snapshot()
    for names, message in [
        ("scored.csv soft.csv hard.csv moved.csv x.npy", "one of the input files"),
        ("run/model.h5 other/graph.h5 other/resumes.jsonl log.csv", "part of the run"),
        ("notes.csv similar.csv own.parquet y.npy", "does not hold predictions"),
        ("new.xlsx new new.json.gz", r"endings \.csv, \.tsv, .*\.parquet"),
    ]:
        for name in names.split():
            with pytest.raises(UserError, match=message):
                hpc_gnn.predict(run, name, embeddings=True)
    assert snapshot() == before
    Path("empty.csv").touch()
    for name in ["run/e.CSV", "e.tsv.gz", "e.parquet", "e.npy", "empty.csv"] * 2:
        assert hpc_gnn.predict(run, name, embeddings=True) == 300
    assert np.load("e.npy") == pytest.approx(pandas.read_csv("e.tsv.gz", sep="\t").to_numpy()[:, 1:], abs=1e-6)


def test_an_imported_file_is_still_an_input(run):
    hpc_gnn.import_graph("scored.csv", "g.h5")
    hpc_gnn.train("link", "g.h5", "imported", **QUICK)
    with pytest.raises(UserError, match="one of the input files"):
        hpc_gnn.predict("imported", "scored.csv", top_k=1)
    os.truncate("g.h5", 8000)
    assert hpc_gnn.import_graph("scored.csv", "g.h5", overwrite=True)["edges"] == 1200


def test_graphs_and_plots_replace_only_their_like(run):
    Path("theirs.h5").write_text("data"), Path("plots").mkdir(), Path("plots/bytes.png").write_text("a picture")
    before = snapshot()
    for out, message in (
        ("theirs.h5", "does not hold a graph"),
        ("run/graph.h5", "part of the run"),
        ("g.csv", "endings"),
    ):
        with pytest.raises(UserError, match=message):
            hpc_gnn.import_graph("scored.csv", out, overwrite=True)
        with pytest.raises(UserError, match=message):
            hpc_gnn.generate(out, nodes=20, edges=30, features=2, overwrite=True)
    with pytest.raises(UserError, match="does not hold a plot"):
        hpc_gnn.report([run], "plots")
    assert snapshot() == before


@pytest.mark.parametrize("name", ["run.json", "config.toml", "fold-1/run.json"])
@pytest.mark.parametrize("content", ['{"version": 1, "task": "mine"}', "no JSON"])
def test_training_leaves_another_programs_folder_alone(name, content):
    (path := Path("exp", name)).parent.mkdir(parents=True)
    path.write_text(content)
    for options in {}, {"overwrite": True}, {"overwrite": True, "folds": 2}:
        with pytest.raises(UserError, match="neither an empty folder nor a run"):
            hpc_gnn.train("graph", toy_molecules(), "exp", **QUICK, **options)
    assert snapshot() == {path: content.encode()}


def zero(path, start, size):
    with open(path, "r+b") as file:
        file.seek(start)
        file.write(bytes(min(size, path.stat().st_size - start)))


@pytest.mark.parametrize("sparse_features", [False, True])
def test_any_zeroed_block_is_noticed_or_harmless(sparse_features):
    write_graph(community_graph(sparse_features=sparse_features), path := Path("g.h5"))
    whole, arrays, noticed = path.read_bytes(), stored_arrays(path), 0
    starts = [*range(0, 4096, 64), *range(4096, len(whole), 512)]  # text of variable length would lie near the top
    for start in starts:
        path.write_bytes(whole)
        zero(path, start, 64 if start < 4096 else 512)
        try:
            verify(path, "graph")
        except UserError as error:
            noticed += "g.h5" in str(error)
        else:
            np.testing.assert_equal(stored_arrays(path), arrays)
    assert noticed > 0.4 * len(starts)


def test_each_damaged_file_of_a_run_is_named(run):
    for name in "graph.h5", "split.h5", "model.h5", "checkpoint.h5":
        shutil.copytree(run, copy := f"without-{name}")
        zero(path := Path(copy, name), path.stat().st_size // 2, 4096)
        with pytest.raises(UserError, match=f"{name} is damaged"):
            hpc_gnn.evaluate(copy)
            hpc_gnn.train("link", "scored.csv", copy, features="x.npy", **QUICK | {"max_steps": 2})


@pytest.mark.parametrize("damage", [lambda path: os.truncate(path, 900), lambda path: zero(path, 2048, 10**4)])
def test_a_damaged_cache_is_rebuilt_and_spares_the_run(run, damage):
    for path in Path("cache").iterdir():
        damage(path)
    again = hpc_gnn.train("link", "scored.csv", "again", features="x.npy", **QUICK)
    assert again["test"] == pytest.approx(hpc_gnn.evaluate(run)["test"])


KILLED = """
import os, pathlib, sys
from hpc_gnn.files import atomic
from hpc_gnn.scratch import scratch_folder

with atomic(pathlib.Path("top.csv")) as file, scratch_folder(pathlib.Path("cache")) as folder:
    file.touch(), (folder / "spilled").touch()
    os.kill(os.getpid(), 9)
"""


def test_the_next_job_removes_a_killed_jobs_scratch_and_no_other(run):
    subprocess.run([sys.executable, "-c", KILLED], timeout=60)
    old, fresh, mine = (
        Path(f".partial-{name}") for name in ("0000000a-1-0000000a-x", "0000000b-1-0000000b-x", "download")
    )
    for path in old, fresh, mine:
        path.touch()
    for path in old, mine:
        os.utime(path, (0, time.time() - 2 * scratch.ABANDONED_SECONDS))
    assert len(list(Path().rglob(".partial-*"))) == 5
    with scratch.scratch_folder(Path("cache")) as live:
        hpc_gnn.predict(run, "top.csv", top_k=1)
        assert set(Path().rglob(".partial-*")) == {fresh, mine, live}


@pytest.mark.parametrize("cache", ["", "my-cache", "."])
def test_the_working_folder_as_input_is_read_without_its_cache_and_runs(monkeypatch, cache):
    monkeypatch.setenv("HPC_GNN_CACHE", cache)
    write_edges("part-0.csv")
    for run in "one", "runs/two":
        assert hpc_gnn.train("link", ".", run, **QUICK)["size"]["nodes"] == hpc_gnn.info("part-0.csv")["nodes"]


def test_formulas_stay_text_and_are_accepted_back():
    write_edges("e.csv", name=lambda node: IDS[node] if node < len(IDS) else f"n{node}")
    hpc_gnn.train("link", "e.csv", "run", **QUICK)
    for out in "top.csv", "top.parquet":
        hpc_gnn.predict("run", out, top_k=1, nodes=IDS)
    written = ["''=1+1", "'=1+1", "@ann", "''@SUM(1;2)", "''-1+1", "''+cmd|x", "-5", "o'neil"]
    assert pandas.read_csv("top.csv").source.tolist() == written
    assert duckdb.read_parquet("top.parquet").fetchnumpy()["source"].tolist() == IDS
    hpc_gnn.predict("run", "again.csv", pairs="top.csv")
    pandas.testing.assert_frame_equal(pandas.read_csv("again.csv"), pandas.read_csv("top.csv"), atol=1e-6)
    assert hpc_gnn.info("e.csv", test_edges="top.csv")["nodes"] == hpc_gnn.info("e.csv")["nodes"]


def test_cached_results_are_stale_when_any_code_behind_them_changes():
    """In a copy of the package, a constant changes that a kernel takes from another file through a third."""
    shutil.copytree(ROOT / "hpc_gnn", "hpc_gnn", ignore=shutil.ignore_patterns("__pycache__"))
    Path("hpc_gnn/helper.py").write_text(
        "from hpc_gnn.constant import STEP\nfrom hpc_gnn.jit import inline\n\n@inline\ndef after(x): return x + STEP\n"
    )
    Path("hpc_gnn/user.py").write_text(
        "from hpc_gnn import helper\nfrom hpc_gnn.jit import kernel\n@kernel()\ndef f(x: int): return helper.after(x)\n"
    )
    code = "from hpc_gnn.partition.cache import Cache; from hpc_gnn.user import f\n"
    code += "print(f(0), Cache('c').file('split', 0, lambda path: None))"
    found = []
    for step, edited in (1, "cli.py"), (22, "cli.py"), (22, "graph/edge_split.py"), (22, "partition/sparsify.py"):
        Path("hpc_gnn/constant.py").write_text(f"STEP = {step}\n")
        with open(Path("hpc_gnn", edited), "a") as file:
            file.write("# changed\n")
        found.append(subprocess.check_output([sys.executable, "-c", code], text=True, timeout=60).split())
        for compiled in Path("hpc_gnn").rglob("*.nb?") if len(found) == 2 else ():
            os.truncate(compiled, 50)  # damaged code is compiled again
    assert [value for value, _ in found] == ["1", "22", "22", "22"]
    assert found[0][1] == found[1][1] and len({name for _, name in found}) == 3
