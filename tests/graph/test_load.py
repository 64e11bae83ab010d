import h5py
import numpy as np
import pytest
from scipy import sparse
from support import community_graph, dense

import hpc_gnn
from hpc_gnn import UserError
from hpc_gnn.graph.graph import adjacency
from hpc_gnn.graph.load import Source, load_graph
from hpc_gnn.graph.named import NAMED
from hpc_gnn.graph.store import read_graph, write_graph


@pytest.mark.parametrize(
    ("name", "counts"),
    [
        ("cora", (2708, 5278, 1433, 7)),
        ("CiteSeer", (3327, 4552, 3703, 6)),
        ("pubmed", (19717, 44324, 500, 3)),
        ("actor", (7600, 26659, 932, 5)),
        ("chameleon", (2277, 31371, 2325, 5)),
        ("coauthor-cs", (18333, 81894, 6805, 15)),
        ("coauthor-physics", (34493, 247962, 8415, 5)),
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


def test_a_metis_file_is_not_taken_for_an_edge_list(tmp_path):
    (tmp_path / "a.graph").write_text("3 3\n2 3\n1 3\n1 2\n")
    with pytest.raises(UserError, match="Matrix Market or METIS"):
        hpc_gnn.info(tmp_path / "a.graph")
