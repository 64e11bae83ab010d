from types import SimpleNamespace

import numpy as np
import pytest
import torch
from support import dense, edge_index, edge_set, random_graph

from hpc_gnn import UserError
from hpc_gnn.graph.graph import Graph
from hpc_gnn.graph.store import content_key
from hpc_gnn.pyg import torch_geometric

Data = torch_geometric.data.Data
HeteroData = torch_geometric.data.HeteroData
KarateClub = torch_geometric.datasets.KarateClub


def test_pyg_and_dgl_graphs_give_the_graph_that_they_hold(read):
    graph = random_graph()
    ends, x, y = edge_index(graph), torch.from_numpy(graph.features), torch.arange(60) % 3
    weights = torch.arange(len(graph.edges), dtype=torch.float32).repeat(2)
    pyg = read(Data(x.clone().requires_grad_(), ends, y=y, edge_weight=weights, test_mask=y == 0))
    assert np.array_equal(pyg.edges, graph.edges) and np.array_equal(dense(pyg.features), graph.features)
    assert pyg.weights.tolist() == list(range(len(graph.edges))) and pyg.roles[:3].tolist() == [2, -1, -1]
    like_dgl = SimpleNamespace(
        ntypes=["_N"], etypes=["_E"], num_nodes=lambda: 60, edges=lambda: tuple(ends),
        ndata={"feat": x, "label": y, "test_mask": y == 0}, edata={"weight": weights},
    )  # fmt: skip
    assert content_key(read(like_dgl)) == content_key(pyg)


def test_a_pyg_data_set_as_an_object_or_by_name(read):
    club = KarateClub()
    assert edge_set(read(club).edges) == edge_set(club[0].edge_index.T)
    assert content_key(read("pyg:KarateClub")) == content_key(read(club))


def test_frames_read_as_their_files_do(read, tmp_path):
    pandas = pytest.importorskip("pandas")
    edges = pandas.DataFrame({"from": ["a", "b"], "to": ["b", "007"], "time": pandas.to_datetime(["2024-01-02"] * 2)})
    nodes = pandas.DataFrame({"age": [20, None, 40], "kind": pandas.Categorical(list("xyx"))}, index=["a", "b", "007"])
    edges.to_csv(tmp_path / "e.csv"), nodes.to_csv(tmp_path / "n.csv")
    from_files = read(tmp_path / "e.csv", node_table=tmp_path / "n.csv", label="kind")
    assert content_key(read(edges, node_table=nodes, label="kind")) == content_key(from_files)
    assert dense(from_files.features).tolist() == [[1], [-1], [0]]
    with pytest.raises(UserError, match="DataFrame object, row 2 has no node id"):
        read(pandas.DataFrame([[1, 2], [3, None]]))


@pytest.mark.parametrize(
    ("item", "message"),
    [
        (HeteroData(), "several types"),
        (Data(edge_index=torch.tensor([[0], [5]]), num_nodes=3), "has 3 nodes"),
        (Graph(2, np.array([[0, 2]])), "outside 0 to 1"),
        (np.arange(6), r"not \[rows, 2\]"),
        ({1: [2]}, "is no graph"),
        ("pyg:Nothing", "no class 'Nothing'"),
    ],
)
def test_what_is_no_graph_is_refused(read, item, message):
    with pytest.raises(UserError, match=message):
        read(item)
