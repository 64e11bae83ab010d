"""On noise, every figure must be at chance."""

import dataclasses
from pathlib import Path

import numpy as np
import pandas
import pytest
from hypothesis import given, strategies
from scipy import sparse
from support import SMALL_MODEL, edge_set, open_task, random_graph, seeds, toy_graphs

import hpc_gnn
from hpc_gnn import UserError
from hpc_gnn.graph.edge_split import split_edges
from hpc_gnn.graph.graph import GivenSplit, Graph, canonical_edges, key_pairs
from hpc_gnn.graph.label_split import Shares, labelled_roles
from hpc_gnn.graph.split import TEST, TRAIN, UNUSED, VALID, Split
from hpc_gnn.graph.store import read_graph
from hpc_gnn.kernels.overlaps import LINKED
from hpc_gnn.sampling.overlap import hide_reverses, overlaps
from hpc_gnn.training import inheritance


def with_reverses(graph, every=1):
    arcs = canonical_edges(*np.concatenate([graph.edges, graph.edges[::every, ::-1]]).T, True)
    return dataclasses.replace(graph, edges=arcs, directed=True)


@given(seeds, strategies.sampled_from(["random", "given", "time"]), strategies.integers(1, 3))
def test_no_held_out_arc_has_its_reverse_in_training(seed, how, every):
    graph, rng = with_reverses(random_graph(seed=seed), 1 if how == "time" else every), np.random.default_rng(seed)
    training = rng.random(len(graph.edges)) < 0.9
    given = GivenSplit(training, {"test": graph.edges[~training]}, {})
    graph = dataclasses.replace(graph, given=given, times=rng.random(len(graph.edges)))
    split = split_edges(graph, how, 0.1, 0.1, 1, 10**6, seed)
    trained = edge_set(graph.edges[split.roles == TRAIN])
    assert all(len(pairs) and not trained & edge_set(pairs) for pairs in split.positives.values())
    assert len(trained) > 80 and (how != "given" or np.array_equal(split.positives["test"], given.positives["test"]))


def test_a_split_by_time_keeps_an_earlier_arc_that_is_followed_back():
    graph = with_reverses(random_graph(), 4)
    graph = dataclasses.replace(graph, times=np.random.default_rng(0).random(len(graph.edges)))
    roles = split_edges(graph, "time", 0.1, 0.1, 1, 10**6, 0).roles
    assert graph.times[roles == TRAIN].max() < graph.times[roles != TRAIN].min()


def test_noise_that_is_listed_both_ways_scores_at_chance(world, folder):
    graph = with_reverses(random_graph(1000, 6000))
    result = hpc_gnn.train("link", graph, folder / "run", quiet=True, epochs=3, **SMALL_MODEL)
    assert result["test"]["auc"] == pytest.approx(0.5, abs=0.05)


def test_hiding_a_reverse_is_like_removing_it(alone):
    graph = with_reverses(random_graph(), 2)
    graph = dataclasses.replace(graph, labels=np.arange(60, dtype=np.int32) % 2, classes=np.array(["a", "b"]))
    source, target = graph.edges[graph.edges[:, 0] > graph.edges[:, 1]][0]
    less = dataclasses.replace(graph, edges=graph.edges[(graph.edges != [target, source]).any(axis=1)])
    parts = [open_task(alone, own, "node")[0].part for own in (graph, less)]
    hidden, removed = (overlaps(part, part.renumber(np.array([[source, target]]))) for part in parts)
    hide_reverses(hidden, np.array([0]))
    assert hidden[0, LINKED] == 1 and hidden.tolist() == removed.tolist()


@pytest.mark.parametrize("method", ["splpg", "exact"])
def test_no_feature_of_a_batchs_arc_or_its_reverse_reaches_mpnn(world, method):
    """Each arc's feature is its number, so the blocks show which arcs pass messages."""
    graph = with_reverses(random_graph(200, 900))
    graph = dataclasses.replace(graph, edge_features=np.arange(len(graph.edges), dtype=np.float32)[:, None])
    task, _ = open_task(world, graph, model="mpnn", method=method, batch_size=40, fanout=[-1, -1])
    batch = task.batches().batch(0)
    (sample,) = batch.samples
    everyone = sample.blocks[-1].ids[: sample.blocks[-1].adjacency.destinations].float()[:, None]
    sources, targets = sample.picks.of(everyone)[: 2 * batch.own, 0].int().view(2, -1).tolist()
    own = set(map(frozenset, zip(sources, targets)))
    hidden = set().union(*world.gather_all(own)) if method == "exact" else own
    sides = [side for block in sample.blocks for side in (block, *block.by_direction())]
    seen = edge_set(graph.edges[np.concatenate([side.edge_features[:, 0].int() for side in sides])])
    assert len(own) > 10 and own <= edge_set(graph.edges) and len(seen) > 100 and not hidden & seen


@given(seeds, strategies.lists(strategies.integers(3, 200), min_size=2, max_size=6), strategies.booleans())
def test_each_class_of_three_is_in_each_role(seed, sizes, several):
    labels = np.random.default_rng(seed).permutation(np.arange(len(sizes)).repeat(sizes))
    graph = Graph(
        len(labels), None, labels=np.eye(len(sizes), dtype=np.int8)[labels] if several else labels, classes=sizes
    )
    roles = labelled_roles(graph, "nodes", None, Shares(0.1, 0.1), seed, None)
    assert all(set(roles[labels == label]) == {TRAIN, VALID, TEST} for label in range(len(sizes)))
    assert np.count_nonzero(roles == TEST) == pytest.approx(0.1 * len(labels), abs=len(sizes) + 1)


def test_a_test_set_of_one_class_is_refused():
    graph = Graph(40, None, labels=(np.arange(40) == 7).astype(int), classes=["no", "yes"])
    with pytest.raises(UserError, match="one constant answer"):
        labelled_roles(graph, "nodes", None, Shares(0.1, 0.1), 0, None)


def test_a_given_split_without_validation_lends_it_training_nodes():
    graph, given = Graph(100, None, labels=np.arange(100) % 2, classes=["a", "b"]), np.repeat([TRAIN, TEST], [80, 20])
    roles = labelled_roles(graph, "nodes", given, Shares(0.1, 0.1), 0, None)
    assert np.bincount(roles).tolist() == [72, 8, 20] and (roles[80:] == TEST).all()


def noise(seed):
    return dataclasses.replace(
        random_graph(600, 2400, 100, seed), labels=np.random.default_rng(1).integers(3, size=600)
    )


def later(graph, change):
    """The same accounts with new edges."""
    rng = np.random.default_rng(5)
    order = rng.permutation(600) if change == "renumbered" else np.arange(600)
    features = graph.features + (change == "drifted") * rng.standard_normal((600, 100), np.float32)
    return order, dataclasses.replace(noise(9), features=features[order], labels=graph.labels[order])


@pytest.mark.parametrize("change", ["none", "drifted", "renumbered"])
def test_next_months_graph_scores_no_node_that_was_trained_on(tmp_path, change):
    order, graph = later(first := noise(0), change)
    options = {"model": "sage", "dropout": 0.0, "input_dropout": 0.0, "quiet": True, "epochs": 40, "lr": 0.05}
    hpc_gnn.train("node", first, tmp_path / "run", **options)
    hpc_gnn.train("node", graph, tmp_path / "next", init_from=tmp_path / "run", split_seed=1, **options)
    before, after = (Split.read(tmp_path / run / "split.h5").roles for run in ("run", "next"))
    assert np.array_equal(after, before[order])
    assert hpc_gnn.evaluate(tmp_path / "run", graph=graph)["test"]["accuracy"] < 0.5


def test_rows_are_known_again_sparse_or_dense_but_a_stranger_inherits_nothing():
    first, roles = noise(0), np.arange(600, dtype=np.int8) % 3
    first = dataclasses.replace(first, features=np.where(first.features > 0.8, first.features, 0))
    order, graph = later(first, "renumbered")
    graph = dataclasses.replace(graph, features=sparse.csr_array(graph.features))
    assert np.array_equal(inheritance.node_roles(graph, first, roles), roles[order])
    assert (inheritance.node_roles(noise(3), first, roles) == UNUSED).all()


def test_a_few_old_edges_among_many_new_ones_stay_in_training(tmp_path):
    first = noise(0)
    mixed = dataclasses.replace(first, edges=canonical_edges(*np.concatenate([first.edges[::4], noise(9).edges]).T))
    hpc_gnn.train("link", first, tmp_path / "run", max_steps=1, quiet=True, **SMALL_MODEL)
    hpc_gnn.train("link", mixed, tmp_path / "next", init_from=tmp_path / "run", max_steps=1, quiet=True)
    trained = key_pairs(read_graph(Path(tmp_path, "run/graph.h5")).keys())[
        Split.read(tmp_path / "run/split.h5").roles == TRAIN
    ]
    assert not edge_set(trained) & edge_set(Split.read(tmp_path / "next/split.h5").positives["test"])


@pytest.mark.parametrize("task", ["node", "link"])
def test_a_chain_of_warm_starts_remembers_what_the_middle_graph_lacks(tmp_path, task):
    whole, options = noise(0), {"max_steps": 1, "quiet": True, **SMALL_MODEL}
    few = whole.edges[(whole.edges >= 400).all(axis=1)]
    nodes = pandas.DataFrame({"x": whole.features[:, 0], "y": whole.labels}, index=[f"n{i}" for i in range(600)])
    earlier = None
    for seed, (name, edges, rows) in enumerate(
        [("a", whole.edges, nodes), ("b", few, nodes[400:]), ("c", whole.edges, nodes)]
    ):
        edges, run = np.char.add("n", edges.astype(str)), tmp_path / name
        hpc_gnn.train(task, edges, run, node_table=rows, label="y", init_from=earlier, split_seed=seed, **options)
        earlier = run
    first, last = (Split.read(tmp_path / name / "split.h5").roles for name in "ac")
    assert (last[first == TRAIN] == TRAIN).all() and TEST in last


def test_equal_graphs_follow_the_one_in_training_and_folds_need_two_classes(tmp_path):
    graphs = toy_graphs(60) + toy_graphs(60)[:20]
    hpc_gnn.train("graph", graphs, tmp_path / "a", max_steps=1, quiet=True)
    hpc_gnn.train("graph", graphs, tmp_path / "b", max_steps=1, quiet=True, init_from=tmp_path / "a")
    first, second = (Split.read(tmp_path / name / "split.h5").roles for name in "ab")
    assert (second[:20] == np.minimum(first[:20], first[60:]))[(first[:20] == TRAIN) | (first[60:] == TRAIN)].all()
    with pytest.raises(UserError, match="some of the 3 folds"):
        hpc_gnn.train("graph", graphs[:8] + graphs[1::4], tmp_path / "c", folds=3)
