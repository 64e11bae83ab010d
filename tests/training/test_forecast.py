import json

import pytest
from support import SMALL_MODEL, community_graph, stored

import hpc_gnn
from hpc_gnn.cli import main

FAST = {"ranks_per_host": 1, "gbit_per_s": 1e9, "latency_us": 1e-9}


def test_a_forecast_gives_back_the_measured_run_and_follows_the_link(world, folder, capsys):
    graph, runs = stored(world, folder, community_graph()), [folder / "small", folder / "large"]
    results = [
        hpc_gnn.train("link", graph, run, epochs=2, batch_size=size, quiet=True, **SMALL_MODEL)
        for run, size in zip(runs, (40, 120))
    ]
    if world.size == 1:
        with pytest.raises(hpc_gnn.UserError, match="two or more ranks"):
            hpc_gnn.forecast(runs, [2], **FAST)
        return
    result, ranks = results[0], world.size
    same, twice = hpc_gnn.forecast(runs[0], [ranks, 2 * ranks], **FAST)
    sent = sum(result["bytes_per_epoch"].values()) / ranks
    assert (same["steps_per_epoch"], same["host_bytes_per_epoch"]) == (
        result["steps_per_epoch"],
        pytest.approx(sent, 1e-4),
    )
    assert same["seconds_per_epoch"] == pytest.approx(result["work_seconds_per_epoch"]["busiest"], 1e-3)
    assert twice["seconds_per_epoch"] == pytest.approx(same["seconds_per_epoch"] / 2, 1e-3)
    assert twice["host_memory_bytes"] < same["host_memory_bytes"]
    (slow,) = hpc_gnn.forecast(runs, [ranks], **FAST | {"gbit_per_s": 1e-6})
    assert slow["seconds_per_epoch"] == pytest.approx(8 * sent / 1e3, 1e-3)

    arguments = ["forecast", *map(str, runs), "--ranks", "4", "--ranks-per-host", "4", "--gbit-per-s", "1"]
    assert main([*arguments, "--json"]) == main(arguments) == 0
    if world.rank == 0:
        first, *_, last = capsys.readouterr().out.splitlines()
        assert json.loads(first)[0]["host_bytes_per_epoch"] == 0 and "projections" in last
    with pytest.raises(hpc_gnn.UserError, match="--gbit-per-s must be a number above 0"):
        hpc_gnn.forecast(runs, [2], **FAST | {"gbit_per_s": 0})
