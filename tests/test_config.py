import pytest

from hpc_gnn import UserError
from hpc_gnn.config import read_config, resolve


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"batch_size": 0}, "--batch-size must be at least 1"),
        ({"lr": float("nan")}, "--lr must be above 0"),
        ({"max_time": float("inf")}, "--max-time must be at most"),
        ({"epochs": 1.5}, "--epochs must be a whole number"),
        ({"epochs": True}, "--epochs must be a whole number"),
        ({"method": "magic"}, "--method must be one of splpg"),
        ({"epoch": 3}, "Did you mean 'epochs'"),
        ({"fanout": 5}, "--fanout must be a list"),
        ({"fanout": [5, 5], "layers": 3}, "2 values for 3 layers"),
        ({"ghosts": "none"}, "--ghosts needs --method exact"),
        ({"ghosts": "stale", "method": "exact"}, "hidden edges"),
        ({"model": "gat", "heads": 3}, "multiple of --heads"),
        ({"valid_share": 0.5, "test_share": 0.5}, "nothing to train on"),
    ],
)
def test_a_bad_option_is_named(given, message):
    with pytest.raises(UserError, match=message):
        resolve("link", given)


def test_the_paper_recipe_is_the_papers():
    sage, gcn = resolve("link", {"recipe": "paper"}), resolve("link", {"recipe": "paper", "model": "gcn"})
    assert (sage.fanout, sage.hidden, sage.lr, sage.batch_size) == ((5, 10, 25), 256, 0.001, 256)
    assert (sage.epochs, sage.patience, sage.alpha, gcn.fanout) == (100, 0, 0.15, (-1, -1, -1))


def test_the_fanout_gives_the_number_of_layers():
    assert resolve("link", {"fanout": [4, 4]}).layers == 2


def test_resolved_options_survive_their_file(tmp_path):
    options = resolve("link", {"recipe": "paper", "lr": 1e-5, "fanout": [3, -1]})
    (tmp_path / "options.toml").write_text(options.to_toml())
    assert resolve("link", read_config(tmp_path / "options.toml")) == options
