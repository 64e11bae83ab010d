import shutil

import numpy as np
import pytest
import torch
from support import toy_graphs

import hpc_gnn
from hpc_gnn import UserError
from hpc_gnn.graph.collection import Collection
from hpc_gnn.graph.reading import Reading
from hpc_gnn.graph.small_graphs import load_collection
from hpc_gnn.graph.source import Source
from hpc_gnn.pyg import torch_geometric

TUDataset = torch_geometric.datasets.TUDataset


def write_tu(folder, **tables):
    folder.mkdir(exist_ok=True)
    given = {"A": "1, 2\n2, 1\n3, 4\n4, 5\n", "graph_indicator": "1\n1\n2\n2\n2\n", "graph_labels": "-1\n1\n"} | tables
    for name, text in given.items():
        (folder / f"T_{name}.txt").write_text(text)
    return Source(folder)


def test_a_tu_data_set_is_what_pyg_reads(needs_data, tmp_path):
    shutil.copytree(needs_data("MUTAG/raw"), tmp_path / "MUTAG/raw")
    theirs, ours = TUDataset(tmp_path, "MUTAG"), load_collection(Source("mutag"))
    again = load_collection(Source(theirs))
    for name in "sizes", "degrees", "lists", "features", "edge_features", "labels":
        assert np.array_equal(getattr(ours, name), getattr(again, name))
    assert ours.sizes.tolist() == [[graph.num_nodes, graph.num_edges] for graph in theirs]


def test_an_ogb_folder_keeps_its_split(needs_data, tmp_path):
    needs_data("ogbg_molbace")
    assert hpc_gnn.import_graph("ogbg-molbace", tmp_path / "g.h5")["graphs"] == 1513
    stored = Collection.read(tmp_path / "g.h5")
    assert np.bincount(stored.roles).tolist() == [1210, 151, 152] and stored.classes.tolist() == ["0", "1"]
    assert stored.key() == load_collection(Source("ogbg-molbace")).key()


def test_new_graphs_keep_the_runs_categories(tmp_path):
    first = load_collection(write_tu(tmp_path / "a", node_labels="3\n5\n7\n3\n3\n"))
    new = load_collection(write_tu(tmp_path / "b", node_labels="7\n7\n9\n5\n5\n"), Reading(encoding=first.encoding))
    assert new.features.tolist() == [[0, 0, 1], [0, 0, 1], [0, 0, 0], [0, 1, 0], [0, 1, 0]]
    assert first.classes.tolist() == ["-1", "1"] and first.lists.tolist() == [1, 0, 1, 0, 2, 1]
    assert load_collection(write_tu(tmp_path / "c")).features.argmax(1).tolist() == [1, 1, 1, 2, 1]


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        ({"A": "1, 3\n"}, "edge 1 of .* does not join two nodes of one graph"),
        ({"A": "1, 2\n5, 6\n"}, "edge 2 of"),
        ({"node_labels": "1\n2\n"}, "has 2 rows, not 5"),
        ({"graph_indicator": "1\n2\n1\n2\n2\n"}, "must number the graphs from 1"),
        ({"node_attributes": "1\nnan\n1\n1\n1\n"}, "NaN"),
    ],
)
def test_a_broken_folder_is_refused(tmp_path, tables, message):
    with pytest.raises(UserError, match=message):
        load_collection(write_tu(tmp_path / "t", **tables))


def test_graphs_that_differ_in_their_features_are_refused():
    graphs = toy_graphs(3)
    graphs[1].x = torch.ones(graphs[1].num_nodes, 9)
    with pytest.raises(UserError, match="differ in the shape of `x`"):
        load_collection(Source(graphs))
