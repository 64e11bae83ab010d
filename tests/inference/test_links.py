"""Scores and suggestions against brute force, in the user's ids."""

import csv
import dataclasses
import logging

import duckdb
import networkx
import numpy as np
import pytest
from support import SMALL_MODEL, community_graph, load_part

import hpc_gnn
from hpc_gnn import UserError
from hpc_gnn.graph.graph import canonical_edges
from hpc_gnn.graph.split import TEST, Split
from hpc_gnn.inference import links, nearest
from hpc_gnn.kernels import overlaps as columns
from hpc_gnn.sampling.overlap import overlaps

NAMES = np.array(["007", "NA", 'a "b", c', "=1+1", *(f"n{node}" for node in range(4, 600))], object)


def train(graph, out, **options):
    return hpc_gnn.train("link", graph, out, quiet=True, **SMALL_MODEL | {"epochs": 3} | options)


def rows(path):
    with open(path, newline="") as file:
        return [
            (row["source"].lstrip("'"), row["target"].lstrip("'"), float(row["score"])) for row in csv.DictReader(file)
        ]


def arcs(nodes=120, edges=500):
    """Most point to the higher number, and a third are returned."""
    pairs = community_graph(nodes, edges).edges
    return np.concatenate([pairs, pairs[::3, ::-1]])


@pytest.mark.core
@pytest.mark.parametrize("directed", [False, True])
def test_overlaps_are_networkxs_without_the_pairs_own_edge(world, folder, directed):
    graph = dataclasses.replace(
        community_graph(120, 500), edges=canonical_edges(*arcs().T, directed), directed=directed
    )
    part, rng = load_part(world, folder, graph, "sparsified"), np.random.default_rng(world.rank)
    pairs = np.concatenate([graph.edges[::25], graph.edges[::30, ::-1], rng.permutation(120).reshape(-1, 2)[:20]])
    whole = (networkx.DiGraph if directed else networkx.Graph)(graph.edges.tolist())
    whole.add_nodes_from(range(120))
    for (u, v), found in zip(pairs.tolist(), overlaps(part, part.renumber(pairs))):
        rest = networkx.restricted_view(whole, [], [(u, v)])
        plain, expected = networkx.Graph(rest), np.zeros(columns.COLUMNS)
        expected[[columns.LINKED, columns.COMMON]] = whole.has_edge(u, v), len(networkx.common_neighbors(plain, u, v))
        expected[columns.ADAMIC_ADAR] = next(networkx.adamic_adar_index(plain, [(u, v)]))[2]
        expected[columns.RESOURCE] = next(networkx.resource_allocation_index(plain, [(u, v)]))[2]
        expected[[columns.SOURCE_DEGREE, columns.TARGET_DEGREE]] = plain.degree[u], plain.degree[v]
        if directed:
            expected[[columns.BACKWARD, columns.THROUGH]] = (
                rest.has_edge(v, u),
                len(set(rest.succ[u]) & set(rest.pred[v])),
            )
            expected[[columns.SOURCE_OUT, columns.TARGET_OUT]] = rest.out_degree[u], rest.out_degree[v]
        assert found == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize(
    ("kind", "edges"),
    [("plain", "train"), pytest.param("directed", "all", marks=pytest.mark.core), ("two_sided", "all")],
)
def test_top_k_equals_brute_force(world, folder, kind, edges):
    table = NAMES[arcs()]
    result = train(table, folder / "run", **({} if kind == "plain" else {kind: True}))
    assert hpc_gnn.predict(folder / "run", folder / "top.csv", top_k=4, edges=edges) == len(
        found := rows(folder / "top.csv")
    )
    known = set(map(tuple, table)) | (set(map(tuple, table[:, ::-1])) if kind == "plain" else set())
    sources, targets = (sorted(set(table[:, side] if kind == "two_sided" else table.ravel())) for side in (0, 1))
    model, expected = hpc_gnn.load(folder / "run", edges=edges), []
    for source in sources:
        free = [
            target for target in targets if (source, target) not in known and (target != source or kind == "two_sided")
        ]
        expected += sorted(model.score([source] * len(free), free), reverse=True)[:4]
    assert [score for _, _, score in found] == pytest.approx(expected, abs=1e-5)
    assert model.score(*list(zip(*found))[:2]) == pytest.approx(expected, abs=1e-5)
    assert [row[0] for row in found[::4]] == sources and not known & {row[:2] for row in found}
    assert set(result["comparison"]) == {"model", "popularity", *["adamic-adar"] * (kind != "two_sided")}
    if kind == "two_sided":
        negatives = Split.read(folder / "run/split.h5").negatives["test"]
        assert negatives[:, 0].max() < len(sources) <= negatives[:, 1].min()
    else:
        there, back = model.score(*table.T), model.score(*table.T[::-1])
        assert np.allclose(there, back, atol=1e-5) == (kind == "plain")
    if kind == "directed":
        assert any((target, source) in known for source, target, _ in found)  # a follow-back


@pytest.mark.parametrize("recipe", ["default", "paper"])
def test_a_shortlist_keeps_most_of_the_true_top(world, folder, monkeypatch, recipe):
    train(community_graph(1500, 6000), folder / "run", recipe=recipe, epochs=1, lr=0.01)
    hpc_gnn.predict(folder / "run", folder / "all.csv", top_k=5, nodes=np.arange(100), all_pairs=True)
    for module, name, value in (links, "ALL_PAIRS_UP_TO", 0), (links, "CELLS_FROM", 0), (nearest, "SCANNED", 700):
        monkeypatch.setattr(module, name, value)
    hpc_gnn.predict(folder / "run", folder / "short.csv", top_k=5, nodes=np.arange(100))
    true, short = ({row[:2] for row in rows(folder / name)} for name in ("all.csv", "short.csv"))
    assert len(short) == 500 and len(true & short) >= 450


def test_unknown_ids_known_edges_and_parquet(tmp_path, caplog):
    caplog.set_level(logging.INFO, "hpc_gnn")
    table = NAMES[community_graph().edges]
    train(table, tmp_path / "run", epochs=1)
    pairs = np.concatenate([table[:30], [["007", "nobody"], ["NA", "NA"]]])
    with pytest.raises(UserError, match="names the node nobody in data row 31"):
        hpc_gnn.predict(tmp_path / "run", tmp_path / "s.parquet", pairs=pairs)
    assert not (tmp_path / "s.parquet").exists()
    hpc_gnn.predict(tmp_path / "run", tmp_path / "s.parquet", pairs=pairs, skip_unknown=True, edges="train")
    assert "skipped 1 row" in caplog.text and "30 of the 31 pairs are known edges" in caplog.text
    found = duckdb.read_parquet(str(tmp_path / "s.parquet")).fetchall()
    assert [list(row[:2]) for row in found] == np.delete(pairs, 30, 0).tolist()
    assert hpc_gnn.predict(tmp_path / "run", tmp_path / "none.csv", pairs=pairs[30:31], skip_unknown=True) == 0


def test_the_comparison_is_networkxs(tmp_path):
    graph = community_graph()
    comparison = train(graph, tmp_path / "run", epochs=1)["comparison"]
    split = Split.read(tmp_path / "run/split.h5")
    seen, hidden = (networkx.Graph(graph.edges[split.roles == role].tolist()) for role in (0, TEST))
    seen.add_nodes_from(range(300))
    edges, others = (
        [score for *_, score in networkx.adamic_adar_index(seen, pairs["test"].tolist())]
        for pairs in (split.positives, split.negatives)
    )
    wins = np.sign(np.subtract.outer(edges, others).round(5))
    assert comparison["adamic-adar"]["auc"] == pytest.approx(0.5 + wins.mean() / 2, abs=1e-3)
    recalls, before = [], networkx.compose(seen, networkx.Graph(graph.edges[split.roles == 1].tolist()))
    for source in hidden:
        scored = networkx.adamic_adar_index(seen, [(source, other) for other in networkx.non_neighbors(before, source)])
        best = {target for _, target, _ in sorted(scored, key=lambda row: -row[2])[:10]}
        recalls.append(len(best & set(hidden[source])) / hidden.degree[source])
    assert comparison["adamic-adar"]["recall@10"] == pytest.approx(np.mean(recalls), abs=0.04)  # ties fall either way


@pytest.mark.core
@pytest.mark.parametrize("deadline", [60, 0])
def test_a_deadline_marks_every_node_that_it_changes(world, folder, deadline):
    hpc_gnn.train(
        "node", community_graph(600, 1200), folder / "run", epochs=2, quiet=True, **SMALL_MODEL | {"layers": 4}
    )
    for name, limit in ("exact", None), ("hurried", deadline):
        hpc_gnn.predict(folder / "run", folder / f"{name}.parquet", embeddings=True, ghost_deadline=limit)
    exact, found = (
        np.array(duckdb.read_parquet(str(folder / f"{name}.parquet")).fetchall()) for name in ("exact", "hurried")
    )
    changed, marked = np.abs(found[:, :-1] - exact).max(axis=1) > 1e-5, found[:, -1] > 0
    assert not (changed & ~marked).any() and not marked.all()
    assert changed.any() == marked.any() == (deadline == 0 and world.size > 1)
