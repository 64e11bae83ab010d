"""A run reads the tables that it is given later as it read its own."""

from pathlib import Path

import numpy as np
import pandas
import pytest
from support import SMALL_MODEL, community_graph

import hpc_gnn
from hpc_gnn import UserError
from hpc_gnn.cli import main

QUICK = {"max_steps": 1, "quiet": True, **SMALL_MODEL}
EDGES = community_graph().edges


@pytest.fixture(autouse=True)
def _here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def table(name, **columns):
    pandas.DataFrame(columns).to_csv(name, index=False)
    return name


def scored(text, **options):
    Path("asked.csv").write_text(text)
    hpc_gnn.predict("run", "answer.csv", **{"nodes" if "top_k" in options else "pairs": "asked.csv"}, **options)
    return Path("answer.csv").read_text().splitlines()[1].split(",")[:2]


def test_pairs_and_nodes_go_by_the_runs_columns():
    edges = table("e.csv", shop=9, who=EDGES[:, 0], what=EDGES[:, 1])
    hpc_gnn.train("link", edges, "run", source_column=2, target_column="what", directed=True, **QUICK)
    for text in (
        "what,who\n5,1\n",
        "WHAT;x;Who\n5;0;1\n",
        "9,1,5\n",
        "1,5\n",
        "target,x,source\n5,0,1\n",
        "what,y\n5,1\n",
    ):
        assert scored(text) == ["1", "5"], text
    assert scored("a,what,who,b\n1,2,3,5\n", source_column="a", target_column=4) == ["1", "5"]
    for text in "id,what,who\n7,5,1\n", "9,1,5\n", "1\n":
        assert scored(text, top_k=1)[0] == "1", text
    assert scored("mine,who\n1,2\n", top_k=1, source_column="mine")[0] == "1"


@pytest.mark.parametrize("sides", [{"directed": True}, {"two_sided": True}, {"two_sided": False}])
def test_another_graph_is_read_as_the_runs_was(sides):
    columns = {"user": EDGES[:, 0], "book": EDGES[:, 1], "stars": 1 + np.arange(1200) % 5, "when": "01/02/2024"}
    options = {"weight_column": "stars", "time_column": "when", "time_format": "%d/%m/%Y", "two_sided": False} | sides
    result = hpc_gnn.train("link", table("e.csv", **columns), "run", **options, **QUICK)
    turned = table("turned.csv", **dict(reversed(columns.items())))
    assert hpc_gnn.evaluate("run", graph=turned)["test"] == pytest.approx(result["test"])
    assert hpc_gnn.train("link", turned, "next", init_from="run", **QUICK)["size"] == result["size"]
    for lacking, message in ("stars", "trained with edge weights"), ("when", "trained with times"):
        less = table("less.csv", **{name: cells for name, cells in columns.items() if name != lacking})
        with pytest.raises(UserError, match=message):
            hpc_gnn.predict("run", "top.csv", top_k=1, graph=less)
    with pytest.raises(UserError, match=r"trained with(out)? --"):
        hpc_gnn.evaluate("run", graph=turned, **{name: not value for name, value in sides.items()})


def test_weights_that_the_run_lacked_are_left_out():
    plain = table("e.csv", source=EDGES[:, 0], target=EDGES[:, 1], time=np.arange(1200))
    hpc_gnn.train("link", plain, "run", **QUICK)
    weighted = table("w.csv", source=EDGES[:, 0], target=EDGES[:, 1], weight=np.arange(1200) + 2)
    assert hpc_gnn.load("run", graph=weighted).embeddings() == pytest.approx(hpc_gnn.load("run").embeddings())


def test_a_node_tables_columns_and_classes_carry_over():
    graph = community_graph()
    columns = {"x": graph.features[:, 0], "key": np.arange(300), "y": np.array(["EU", "NA", "As"])[graph.labels]}
    told = {"id_column": "key", "label": "y", "unlabelled": [""]}
    result = hpc_gnn.train("node", EDGES, "run", node_table=table("n.csv", **columns), **told, **QUICK)
    later = table("m.csv", **columns | {"y": np.char.lower(columns["y"])})
    assert hpc_gnn.evaluate("run", graph=EDGES, node_table=later)["test"] == pytest.approx(result["test"])


def test_resuming_uses_the_first_conversion(monkeypatch):
    hpc_gnn.train("link", edges := table("e.csv", user=EDGES[:, 0], item=EDGES[:, 1]), "run", **QUICK)
    monkeypatch.delattr("hpc_gnn.graph.convert.read_tables")
    assert hpc_gnn.train("link", edges, "run", **QUICK | {"max_steps": 2})["steps"] == 2


def test_a_finished_run_says_that_its_result_is_old(capsys):
    command = f"train link {table('e.csv', source=EDGES[:, 0], target=EDGES[:, 1])} --out run --max-steps 1 --hidden 8"
    said = []
    for more in "--quiet", "", "--quiet", "--quiet --lr 0.5":
        assert main(f"{command} {more}".split()) == 0
        said.append(capsys.readouterr())
    assert "its old result" in said[1].out and said[0] == said[2] == ("", "")
    assert "old result: --lr 0.5 (it had 0.01) had no effect" in said[3].err


def test_kinds_find_the_columns_and_positions_that_were_never_given_are_a_question():
    hpc_gnn.train(
        "link",
        table("e.csv", day=9, UserID=EDGES[:, 0], BookID=EDGES[:, 1]),
        "run",
        source_column="UserID",
        target_column="BookID",
        **QUICK,
    )
    user, book = map(str, EDGES[5])
    for text in f"book,user\n{book},{user}\n", f"a,b,label\n{user},{book},1\n":
        assert scored(text) == [user, book]
    with pytest.raises(UserError, match="the run's were columns 2 and 3"):
        scored(f"{user},{book},1\n")
    with pytest.raises(UserError, match="the run's targets"):
        scored(f"book\n{book}\n", top_k=1)


def test_a_layout_carries_over():
    Path("lists.txt").write_text(
        "".join(" ".join(map(str, [a, *EDGES[EDGES[:, 0] == a, 1]])) + "\n" for a in range(300))
    )
    result = hpc_gnn.train("link", "lists.txt", "run", layout="lists", **QUICK)
    assert hpc_gnn.evaluate("run", graph="lists.txt")["test"] == pytest.approx(result["test"])
