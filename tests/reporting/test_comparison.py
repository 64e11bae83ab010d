import statistics

import matplotlib.image
import pytest
from support import SMALL_MODEL, community_graph

import hpc_gnn
from hpc_gnn.cli import main


def test_seeds_are_averaged_and_rows_are_named_by_their_differences(tmp_path, capsys):
    cases = [{"lr": 0.02}, {}, {"seed": 1}, {"init_from": tmp_path / "$\\1$"}, {"model": "gat", "scale_counts": False}]
    runs = [tmp_path / f"$\\{number}$" for number in range(len(cases))]
    results = [
        hpc_gnn.train("node", community_graph(), run, epochs=3, quiet=True, **SMALL_MODEL | case)
        for run, case in zip(runs, cases)
    ]
    rows = hpc_gnn.report(runs, None)
    assert [row["name"] for row in rows] == [
        "lr 0.02",
        "exact",
        f"init from {runs[1]}",
        "model gat, scale counts False",
    ]
    scores = [result["test"]["accuracy"] for result in results[1:3]]
    assert (rows[1]["runs"], rows[1]["test"], rows[1]["spread"]) == pytest.approx(
        (2, statistics.mean(scores), statistics.stdev(scores))
    )
    assert (
        main(["report", *map(str, runs), "--out", str(tmp_path / "plots")]) == 0
        and "lr 0.02" in capsys.readouterr().out
    )
    assert [matplotlib.image.imread(path).std() > 0 for path in (tmp_path / "plots").iterdir()] == [True] * 3
