import subprocess
import sys
from dataclasses import replace

import h5py
import numpy as np
import pytest
from scipy import sparse, stats
from support import ROOT, community_graph, dense

import hpc_gnn
from hpc_gnn import UserError
from hpc_gnn.graph.describe import describe
from hpc_gnn.graph.graph import Graph, Outline, adjacency
from hpc_gnn.graph.ids import read_ids
from hpc_gnn.graph.load import Source, load_graph
from hpc_gnn.graph.named import NAMED
from hpc_gnn.graph.store import content_key, read_graph, read_outline, write_graph
from hpc_gnn.hdf5 import datasets


@pytest.mark.parametrize(
    ("name", "counts"),
    [
        ("cora", (2708, 5278, 1433, 7)),
        ("CiteSeer", (3327, 4552, 3703, 6)),
        ("pubmed", (19717, 44324, 500, 3)),
        ("actor", (7600, 26659, 932, 5)),
        ("chameleon", (2277, 31371, 2325, 5)),
        ("coauthor-cs", (18333, 81894, 6805, 15)),
    ],
)
def test_named_graphs_have_their_published_sizes(name, counts, needs_data):
    needs_data(f"{NAMED[name.lower()].folder}/raw")
    info = hpc_gnn.info(name)
    assert (info["nodes"], info["edges"], info["features"], info["classes"]) == counts
    assert info["feature_storage"] == "sparse"


@pytest.fixture
def load(tmp_path):
    def load(features):
        (tmp_path / "edges.csv").write_text("0,1\n1,0\n2,2\n3,1\n3,1\n")
        np.save(tmp_path / "x.npy", features)
        return load_graph(Source(tmp_path / "edges.csv", tmp_path / "x.npy"), tmp_path)

    return load


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", ["f2", ">f8", "i8"])
def test_an_edge_list_loses_direction_duplicates_and_loops(load, order, dtype):
    features = np.arange(15).reshape(5, 3).astype(dtype, order=order)
    graph = load(features)
    assert (graph.nodes, graph.edges.tolist()) == (5, [[0, 1], [1, 3]])
    assert np.array_equal(dense(graph.features), features)


def test_mostly_zero_features_become_sparse(load):
    graph = load(np.eye(20, dtype=bool))
    assert sparse.issparse(graph.features) and np.array_equal(graph.features.toarray(), np.eye(20))


@pytest.mark.parametrize(
    ("features", "message"),
    [
        (np.ones((3, 2)), r"has 3 rows, but .*edges.csv names node 3"),
        (np.array([[1, 1]] * 3 + [[1, np.nan]]), "NaN in feature row 3, column 1"),
        (np.full((4, 2), 1e300), "beyond float32's range"),
        (np.ones(4), r"must be \[nodes, width\]"),
        (np.full((4, 2), "a"), "must be real numbers"),
        (np.full((4, 2), None), "not a plain .npy array"),
    ],
)
def test_bad_features_are_named(load, features, message):
    with pytest.raises(UserError, match=message):
        load(features)


@pytest.mark.parametrize("sparse_features", [False, True])
def test_a_graph_survives_its_file(tmp_path, sparse_features):
    graph = community_graph(sparse_features=sparse_features)
    write_graph(graph, tmp_path / "g.h5")
    again = read_graph(tmp_path / "g.h5")
    assert sparse.issparse(again.features) == sparse_features
    assert np.array_equal(dense(again.features), dense(graph.features))
    assert np.array_equal(again.edges, graph.edges) and np.array_equal(again.labels, graph.labels)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda file: file.attrs.modify("version", 99), "Upgrade hpc-gnn"),
        (lambda file: file.attrs.pop("format"), "not an hpc-gnn graph"),
        (lambda file: file.pop("edges"), "damaged"),
        (lambda file: file["edges"].__setitem__(0, [0, 10**6]), "outside 0 to 299"),
        (lambda file: file["features/indices"].__setitem__(0, 10**6), "damaged"),
        (lambda file: file["features/data"].__setitem__(0, np.nan), "NaN"),
    ],
)
def test_a_damaged_graph_file_is_refused(tmp_path, damage, message):
    write_graph(community_graph(sparse_features=True), tmp_path / "g.h5")
    with h5py.File(tmp_path / "g.h5", "r+") as file:
        for dataset in datasets(file).values():  # as in a file that another program wrote
            del dataset.attrs["crc32"]
        damage(file)
    with pytest.raises(UserError, match=message):
        read_graph(tmp_path / "g.h5")


def test_edge_features_follow_their_rows(tmp_path):
    (tmp_path / "edges.csv").write_text("3,1\n0,1\n2,2\n1,0\n")
    np.save(tmp_path / "e.npy", [5, 1, 9, 2])
    graph = load_graph(Source(tmp_path / "edges.csv", edge_features=tmp_path / "e.npy"), tmp_path)
    assert (graph.edges.tolist(), graph.edge_features.tolist()) == ([[0, 1], [1, 3]], [[1.5], [5]])


def test_reddit_is_read_by_name(tmp_path, monkeypatch):
    """From a small graph in the published files' layout."""
    graph, raw = community_graph(), tmp_path / "Reddit/raw"
    raw.mkdir(parents=True)
    np.savez(raw / "reddit_data.npz", feature=graph.features, label=graph.labels, node_types=1 + np.arange(300) % 3)
    sparse.save_npz(raw / "reddit_graph.npz", adjacency(300, graph.edges).tocoo())
    monkeypatch.setenv("HPC_GNN_DATA", str(tmp_path))
    found = load_graph(Source("reddit"), tmp_path / "cache")
    assert np.array_equal(found.edges, graph.edges) and np.array_equal(found.roles, np.arange(300) % 3)


def test_a_conversion_is_cached_but_never_stale(write, read, monkeypatch):
    from hpc_gnn.graph import convert

    path = write("a.csv", "source,target,weight,time\nann,bob,1,5\nbob,ann,2,3\n")
    first = read(path)
    with monkeypatch.context() as patch:
        patch.delattr(convert, "read_tables")
        again = read(path)
    assert (content_key(again), again.report) == (content_key(first), first.report)
    assert len(read(path, directed=True).edges) == 2
    write("a.csv", path.read_text().replace("bob,1", "bob,7"))
    assert read(path).weights.tolist() == [9]


def test_every_field_survives_the_file_and_enters_the_key(write, read, tmp_path):
    graph = read(
        write("a.csv", "user,item,weight,time\nZoë,1,1,5\nZoë,2,2,3\n1,1,1,1\n1,3,1,1\n"), two_sided=True,
        node_table=write("n.csv", "id,age\nZoë,30\n1,50\n"), valid_edges=[["1", "2"]], test_edges=[["1", "3"]],
        test_negatives=[["Zoë", "3"]], directed=True,
    )  # fmt: skip
    write_graph(graph, path := tmp_path / "g.h5")
    assert content_key(read_graph(path)) == content_key(graph) == content_key(replace(graph, report=None))
    assert read_ids(path).find(["1", "Zoë"], True).tolist() == [2, -1]
    assert read_outline(path) == Outline(
        1, directed=True, two_sided=True, encoding=graph.encoding, weights=True, times=True
    )
    for field in ("ids", "directed", "weights", "times", "sides", "given", "encoding"):
        assert content_key(replace(graph, **{field: None})) != content_key(graph)


def test_a_graph_without_features_or_ids_has_an_outline_and_ids(tmp_path):
    write_graph(Graph(3, np.array([[0, 2]], np.int32)), tmp_path / "g.h5")
    assert read_outline(tmp_path / "g.h5") == Outline(0)
    assert read_ids(tmp_path / "g.h5").find([2, 3]).tolist() == [2, -1]


def test_wild_columns_are_standardised_and_embeddings_are_not(read):
    rng = np.random.default_rng(0)
    embeddings = rng.standard_normal((50, 3))
    wild = embeddings * [1e-3, 1, 1e5] + [0, 1.7e9, 0]
    calm, graph = read([[0, 1]], features=embeddings), read([[0, 1]], features=wild)
    assert calm.encoding is None and np.array_equal(calm.features, embeddings)
    assert np.allclose(graph.features[:], stats.zscore(wild), atol=1e-4)
    assert np.array_equal(read([[0, 1]], graph.encoding, features=wild[:5]).features[:], graph.features[:5])
    assert np.array_equal(read([[0, 1]], "{}", features=wild).features, wild)
    with pytest.raises(UserError, match="not encoded as the run's"):
        read(graph, "{}")


def test_sparse_features_stay_sparse(read, tmp_path):
    matrix = sparse.csr_array(np.diag([1.0, 2, 4000]))
    sparse.save_npz(tmp_path / "x.npz", matrix.tocoo())
    assert np.array_equal(read([[0, 1]], features=tmp_path / "x.npz").features.toarray(), np.diag([1, 2, 1]))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"label": "y"}, "--label needs --node-table"),
        ({"test_negatives": "t.csv"}, "--test-negatives needs --test-edges"),
        ({"weight_column": 3}, "GRAPH must be one"),
        ({"directed": True}, "stored without direction"),
        ({"two_sided": True}, "one kind of node"),
    ],
)
def test_an_option_that_cannot_apply_is_refused(read, options, message):
    with pytest.raises(UserError, match=message):
        read(Graph(2, np.array([[0, 1]])), **options)


def test_the_options_import_nothing_heavy():
    code = "import sys, hpc_gnn.graph.source; print('numpy' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, text=True) == "False\n"


@pytest.mark.parametrize(
    ("name", "nodes", "edges"),
    [
        ("wiki-Vote.txt", 7115, 100762),
        ("soc-Slashdot0902.txt.gz", 82168, 504230),
        ("facebook_combined.txt.gz", 4039, 88234),
        ("foodweb-baydry.konect", 128, 2106),
        ("lesmis.graph", 77, 254),
        ("polblogs.graph", 1490, 16715),
        ("karate.mtx", 34, 78),
        ("west0067.mtx", 67, 287),
        ("cora.cites", 2708, 5278),
        ("cora_rels.parquet.gzip", 2708, 5278),
        ("starwars.relationships.APPEARED_IN.csv", 220, 372),
    ],
)
def test_public_files_have_their_published_sizes(name, nodes, edges, needs_data, read):
    info = describe(read(needs_data(f"files/{name}"), directed=name == "wiki-Vote.txt"))
    assert (info["nodes"], info["edges"]) == (nodes, edges)
