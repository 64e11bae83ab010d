"""The package outside its checkout."""

import os
import subprocess
import sys

import duckdb
import pytest
from support import ROOT, community_graph


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clean")
    subprocess.run([sys.executable, "-m", "venv", folder], check=True)
    return {name: value for name, value in os.environ.items() if not name.startswith(("PYTHON", "HPC_GNN"))} | {
        "PATH": f"{folder}/bin:/usr/bin:/bin"
    }


@pytest.mark.parametrize("way", ["wheel", "git"])
def test_it_installs_and_suggests_links(clean, tmp_path, way):
    def run(*command):
        done = subprocess.run(
            list(map(str, command)), cwd=tmp_path, env=clean, capture_output=True, text=True, timeout=900
        )
        assert done.returncode == 0, done.stderr

    source = f"git+file://localhost{ROOT}"
    if way == "wheel":
        run("pip", "wheel", "--no-deps", source)
        source = next(tmp_path.glob("hpc_gnn-*.whl")).as_uri()
    run("pip", "uninstall", "--yes", "hpc-gnn")
    run("pip", "install", "--constraint", ROOT / "constraints.txt", f"hpc-gnn[mpich] @ {source}")
    (tmp_path / "follows.csv").write_text(
        "follower,followed\n" + "".join(f"u{a},u{b}\n" for a, b in community_graph().edges)
    )
    run("timeout", 600, "mpirun", "-n", 8, "hpc-gnn", "train", "link", "follows.csv", "--out", "run", "--epochs", 2)
    run("timeout", 600, "mpirun", "-n", 8, "hpc-gnn", "predict", "run", "--top-k", 10, "--out", "suggestions.parquet")
    suggestions = duckdb.read_parquet(str(tmp_path / "suggestions.parquet")).fetchall()
    assert len(suggestions) > 2900 and all(source[0] == target[0] == "u" for source, target, _ in suggestions)
