"""Runs that release 0.1 wrote on two ranks. They open, predict the same and resume; make.sh shows what they are."""

import json
import tarfile
from pathlib import Path

import h5py
import numpy as np
import pandas
import pytest
from support import mpirun

import hpc_gnn
from hpc_gnn.config import FIELDS, read_config
from hpc_gnn.training.run import Run

RUNS = ["ratings", "follows", "people", "toys"]
# For each option that is newer than the release: the value with which its runs must reopen.
NEUTRAL = {}


@pytest.fixture(autouse=True)
def _unpacked(tmp_path, monkeypatch):
    with tarfile.open(Path(__file__).with_name("version-1.tar.xz")) as archive:
        archive.extractall(tmp_path)
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("name", RUNS)
def test_it_predicts_and_evaluates_as_it_did(name):
    run, result = f"{name}-run", json.loads(Path(f"{name}-run/result.json").read_text())
    hpc_gnn.predict(run, "answers.csv", top_k=3 if result["task"] == "link" else None)
    hpc_gnn.predict(run, "embeddings.npy", embeddings=True)
    now, then = (pandas.read_csv(path, keep_default_na=False) for path in ("answers.csv", f"{name}-answers.csv"))
    pandas.testing.assert_frame_equal(now, then, atol=1e-5)
    assert np.load("embeddings.npy") == pytest.approx(np.load(f"{name}-embeddings.npy"), abs=1e-5)
    assert hpc_gnn.evaluate(run)["test"] == pytest.approx(result["test"], abs=1e-5)


RESUME = """
import sys
from hpc_gnn.cli import main

for name, *arguments in map(str.split, open("commands.txt")):
    if main(["train", *arguments, "--out", f"{name}-run", "--epochs", "4"]):
        sys.exit(1)
"""


def test_the_same_commands_resume_them_as_the_release_would():
    """Their files would be read otherwise today. Stale ghosts and top-k's residuals are the ranks' own state."""
    done = mpirun(2, "-c", RESUME)
    assert done.returncode == 0, done.stderr
    for name in RUNS:
        now, then = Run(Path(f"{name}-run")).read_log("metrics.jsonl"), Run(Path()).read_log(f"{name}-resumed.jsonl")
        assert [line["loss"] for line in now] == pytest.approx([line["loss"] for line in then], rel=1e-4), name


@pytest.mark.parametrize("name", RUNS)
def test_newer_options_reopen_with_the_value_that_changes_nothing(name):
    run = Run(Path(f"{name}-run"))
    stored = read_config(run.folder / "config.toml")
    newer = [option for option, field in FIELDS.items() if field.metadata["scope"] != "job" and option not in stored]
    assert {option: getattr(run.options({}), option) for option in newer} == NEUTRAL


def test_its_columns_are_known_from_its_report():
    Path("pairs.csv").write_text("whom,who\nn5,n1\n")
    hpc_gnn.predict("follows-run", "scores.csv", pairs="pairs.csv")
    assert Path("scores.csv").read_text().splitlines()[1].startswith("n1,n5,")
    assert hpc_gnn.evaluate("ratings-run", graph="ratings.csv") == hpc_gnn.evaluate("ratings-run")


def test_its_files_have_no_checksums_and_its_outputs_can_be_replaced():
    with h5py.File("ratings-run/graph.h5") as file:
        assert not file["edges"].attrs
    assert hpc_gnn.info("ratings-run/graph.h5")["nodes"] == 60 and hpc_gnn.info("toys-run/graph.h5")["graphs"] == 40
    assert hpc_gnn.predict("people-run", "people-answers.csv") == 60
