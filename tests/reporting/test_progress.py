import re
import sys

import pytest
from support import SMALL_MODEL, community_graph, flags, mpirun

import hpc_gnn
from hpc_gnn.graph.store import write_graph

ON_A_TERMINAL = [sys.executable, "-c", "import pty, sys; sys.exit(pty.spawn(sys.argv[1:]))"]


@pytest.fixture
def graph(tmp_path):
    write_graph(community_graph(), tmp_path / "g.h5")
    return tmp_path / "g.h5"


def test_a_log_gets_plain_lines_and_a_summary(graph, tmp_path, capfd):
    hpc_gnn.train("link", graph, tmp_path / "run", epochs=2, **SMALL_MODEL)
    text = capfd.readouterr().out
    assert re.search(r"epoch 2/2  step 16  loss \d\.\d+  valid auc \S+  [\d,]+ edges/s  .* left\n", text)
    assert all(f"\n{word} " in text for word in ("test", "time", "traffic", "memory")) and "\x1b" not in text


def test_a_terminal_gets_a_bar_through_mpirun(graph, tmp_path):
    arguments = ["train", "link", graph, "--out", tmp_path / "run", "--epochs", 2, *flags(SMALL_MODEL)]
    done = mpirun(2, "-m", "hpc_gnn", *arguments, prefix=ON_A_TERMINAL, env={"TERM": "xterm"})
    assert done.returncode == 0 and "━" in done.stdout
