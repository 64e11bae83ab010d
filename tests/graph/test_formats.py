"""Ordinary files give the graph that the library which wrote them has."""

import gzip
import json

import networkx
import numpy as np
import pandas
import pytest
import torch
from scipy import sparse
from support import dense, edge_set

from hpc_gnn import UserError
from hpc_gnn.graph.ids import ids_of
from hpc_gnn.graph.small_graphs import load_collection
from hpc_gnn.graph.source import Source
from hpc_gnn.graph.store import content_key

RING = [(i, (i + step) % 40) for i in range(40) for step in (1, 2, 3)]
FRAME = pandas.DataFrame(RING, columns=["source", "target"])


def rows(separator, more=()):
    return "".join(separator.join(map(str, (*pair, *more))) + "\n" for pair in RING)


def lists(form):
    return "".join(form.format(a, *(b for c, b in RING if c == a)) + "\n" for a in range(40))


FILES = {
    "ratings.dat": rows("::", (5, "Heat, The|x")),
    "counts.txt": "40 120\n" + rows(" "),
    "counts.csv": "40 40 120\n" + rows(","),
    "two-counts.txt": "40\n120\n" + rows("\t"),
    "nodes-count.txt": "40\n" + rows(" "),
    "counts-and-header.csv": "120\nsource,target\n" + rows(","),
    "a.jsonl": FRAME.to_json(orient="records", lines=True),
    "lines.txt": "\ufeff" + FRAME.to_json(orient="records", lines=True).replace("\n", "\r\n\r\n"),
    "a.jsonl.gz": gzip.compress(FRAME.astype(str).to_json(orient="records", lines=True).encode()),
    "mixed.jsonl": "".join(json.dumps({"dst": str(b) if a % 2 else b, "src": a}) + "\n" for a, b in RING),
    "arrays.jsonl": "".join(f"[{a}, {b}]\n" for a, b in RING),
    "wrapped.json": json.dumps({"name": "ring", "edges": RING}),
    "columns.json": json.dumps(FRAME.to_dict("list")),
    "lists.json": json.dumps({a: [b for c, b in RING if c == a] for a in range(40)}),
    "own-names.json": json.dumps({"user": FRAME.source.tolist(), "friend": FRAME.target.tolist()}),
    "edge-index.json": json.dumps({"edge_index": FRAME.T.to_numpy().tolist(), "y": [0, 1]}),
    "a.adjlist": lists("{} {} {} {}"),
    **{
        f"{orient}.json": FRAME.to_json(orient=orient, indent=1)
        for orient in ("records", "columns", "split", "values", "table")
    },
}


@pytest.mark.parametrize("name", FILES)
def test_the_same_ring(read, write, name):
    assert content_key(read(write(name, FILES[name]), directed=True)) == content_key(read(RING, directed=True))


@pytest.mark.parametrize(
    "form", ["{} {} {} {}", "{},{},{},{},,", "{}: {}, {}, {}", "{}\t{} {} {}", '{},"[{}, {}, {}]"']
)
def test_lists_of_neighbours_are_read_when_asked(read, write, form):
    with pytest.raises(UserError, match="--layout lists"):
        read(write("a.txt", lists(form)))
    assert content_key(read(write("a.txt", lists(form)), layout="lists")) == content_key(read(RING))


def test_colons_inside_ids_are_no_separator(read, write):
    graph = read(write("a.tsv", "Gene::1\tGene::2\nGene::2\tDrug::1\n"))
    assert ids_of(graph).take(range(3)).tolist() == ["Drug::1", "Gene::1", "Gene::2"]


@pytest.mark.parametrize("above", [0, 1000])
def test_quotes_after_backslashes(read, write, above):
    text = '"from";"to"\n' + '"x";"y"\n' * above + '"a\\"b";"say \\"c;d\\""\n"e\\\\";\\N\n'
    assert set(ids_of(graph := read(write("a.csv", text))).take(graph.edges[:2]).ravel()) >= {
        'a"b',
        'say "c;d"',
        "e\\",
        "\\N",
    }
    assert ids_of(read(write("b.csv", '"C:\\a\\","D:\\"\n'))).take([0, 1]).tolist() == ["C:\\a\\", "D:\\"]


@pytest.fixture
def club():
    graph = networkx.relabel_nodes(networkx.karate_club_graph(), lambda node: f"m{node}")
    graph.add_node("alone", club="Officer")
    del graph.edges["m0", "m1"]["weight"]
    return graph


def write_json(graph, path):
    path.write_text(json.dumps(networkx.node_link_data(graph, edges="links")))


@pytest.mark.parametrize(
    ("name", "writer"),
    [
        ("a.edgelist", networkx.write_edgelist),
        ("a.csv", lambda graph, path: networkx.write_edgelist(graph, path, delimiter=",")),
        ("lists.txt", networkx.write_adjlist),
        ("a.graphml", networkx.write_graphml),
        ("a.graphml.gz", networkx.write_graphml),
        ("a.xml", networkx.write_graphml),
        ("a.gml", networkx.write_gml),
        ("a.gexf", networkx.write_gexf),
        ("a.json", write_json),
        ("object", None),
    ],
)
def test_what_networkx_writes(read, tmp_path, club, name, writer):
    if writer is not None:
        writer(club, tmp_path / name)
    with_nodes = name not in ("a.edgelist", "a.csv", "lists.txt")
    graph = read(tmp_path / name if writer else club, label="club" if with_nodes else None)
    ids = ids_of(graph).take(range(graph.nodes))
    assert edge_set(ids[graph.edges]) == set(map(frozenset, club.edges)) and ("alone" in ids) == (
        name not in ("a.edgelist", "a.csv")
    )
    if name != "lists.txt":
        assert graph.weights.tolist() == [club.edges[pair].get("weight", 1) for pair in ids[graph.edges]]
    if with_nodes:
        assert (
            graph.classes[graph.labels].tolist() == [club.nodes[node]["club"] for node in ids]
            and graph.features is None
        )


def test_a_networks_direction_and_attributes(read):
    network = networkx.DiGraph([(2, 1), (1, 0)])
    networkx.set_node_attributes(network, {node: np.array([node / 2, 1]) for node in network}, "vector")
    graph = read(network, directed=True)
    assert (graph.edges.tolist(), dense(graph.features).tolist()) == ([[1, 0], [2, 1]], [[0, 1], [0.5, 1], [1, 1]])
    assert len(read(network.to_undirected(), directed=True).edges) == 4


@pytest.mark.parametrize("option", ["features", "node_table"])
@pytest.mark.parametrize("lengths", [[4, 4, 4], [1, 6, 0]])
def test_features_as_lists_of_indices(read, write, option, lengths):
    words = {node: list(range(10 * node + 9, 0, -1))[:length] for node, length in zip([2, 0, 1], lengths)}
    graph = read([[0, 1]], **{option: write("x.json", json.dumps(words))})
    assert graph.features.shape == (3, 30) and sparse.issparse(graph.features)
    assert [sorted(row.nonzero()[0]) for row in dense(graph.features)] == [sorted(words[node]) for node in range(3)]
    later = read([[0, 1]], graph.encoding, **{option: write("y.json", '{"0": [3, 99], "1": []}')})
    assert later.features.shape == (2, 30) and later.features.nonzero()[1].tolist() == [3]


@pytest.mark.parametrize(
    ("folder", "name", "options", "expected"),
    [
        ("wikipedia-chameleon", "chameleon", {}, (2277, 31371, 3132)),
        (
            "twitch-engb",
            "ENGB",
            {"id_column": "new_id", "label": "mature", "ignore_columns": ["id"]},
            (7126, 35324, 3174),
        ),
    ],
)
def test_published_json_features(read, needs_data, folder, name, options, expected):
    folder = needs_data(f"tasks/{folder}")
    table = {"node_table": folder / f"{name}_target.csv"} if options else {}
    graph = read(folder / f"{name}_edges.csv", features=folder / f"{name}.json", **table, **options)
    assert (graph.nodes, len(graph.edges), graph.features.shape[1]) == expected
    assert set(dense(graph.features[[7]])[0, :3100].nonzero()[0]) == {
        i for i in json.loads((folder / f"{name}.json").read_text())["7"] if i < 3100
    }


@pytest.mark.parametrize(
    "form",
    [
        "{} {} {}",
        "{},{},{}",
        "{};{};{}",
        "{}|{}|{}",
        "({}, {}, {})",
        "{{{},{},{}}}",
        "tensor([{}, {}, {}])",
        "[np.float64({}), np.float64({}), np.float64({})]",
        "[[{}, {}, {}]]",
    ],
)
def test_a_vector_in_one_cell(read, write, form):
    vectors = [[0.5, -1, 2], [1.5, 0, 1], [0, 1, 0.25]]
    text = "id,vector\n" + "".join(f'{node},"{form.format(*vector)}"\n' for node, vector in enumerate(vectors))
    assert dense(read([[0, 1]], node_table=write("n.csv", text)).features).tolist() == vectors


def test_vectors_under_their_counts(read, write):
    graph = read([["a", "b"]], node_table=write("n.emb", "3 2\nb 1 0\na 0 1\nc 1 1\n"))
    assert dense(graph.features).tolist() == [[0, 1], [1, 0], [1, 1]]


@pytest.mark.parametrize(
    "text", ["id,x,y\n0,1,b\n1,0,a\n0,1,a\n2,0,NA\n", "id,x,y\n0,1,\"['b', 'a']\"\n1,0,['a']\n2,0,[]\n"]
)
def test_several_labels_in_rows_or_in_a_list(read, write, text):
    graph = read([[0, 1]], node_table=write("n.csv", text), label="y")
    assert (graph.classes.tolist(), graph.labels.tolist()) == (["a", "b"], [[1, 1], [1, 0], [-1, -1]])
    assert dense(graph.features).tolist() == [[1], [0], [0]]


def test_rows_of_one_id_that_differ_in_more_than_the_label_are_refused(read, write):
    with pytest.raises(UserError, match="line 2 has an id that a later row has too"):
        read([[0, 1]], node_table=write("n.csv", "id,x,y\n0,1,b\n1,0,a\n0,2,a\n"), label="y")


def test_named_arrays_in_npz_and_ogbs_binary_layout(read, tmp_path):
    edges, x, y = np.array(RING), np.eye(40, dtype="f4"), np.arange(40) % 3
    matrices = {"adj": sparse.csr_array((np.ones(120), edges.T)), "attr": sparse.csr_array(x)}
    parts = {
        f"{name}_{part}": getattr(matrix, part)
        for name, matrix in matrices.items()
        for part in ("data", "indices", "indptr", "shape")
    }
    np.savez(tmp_path / "parts.npz", **parts, labels=y, node_names=np.array([{}]))
    np.savez(tmp_path / "named.npz", edges=edges, node_features=x, node_labels=y)
    (raw := tmp_path / "ogb/raw").mkdir(parents=True)
    np.savez(raw / "data.npz", edge_index=edges.T, num_nodes_list=[40], num_edges_list=[120], node_feat=x)
    np.savez(raw / "node-label.npz", node_label=y[:, None].astype(float))
    keys = {content_key(read(tmp_path / name)) for name in ("parts.npz", "named.npz", "ogb")}
    assert keys == {content_key(read(edges, features=x, labels=y))}
    np.savez(raw / "data.npz", edge_index=[[0, 1], [1, 2]], num_nodes_list=[2, 3], num_edges_list=[1, 1])
    np.savez(raw / "graph-label.npz", graph_label=[[1], [0]])
    assert load_collection(Source(raw.parent)).lists.tolist() == [1, 0, 2, 1]


def test_bf16_tensors_in_memory_and_in_files(read, tmp_path):
    torch.save(x := torch.tensor([[0.5, 1], [2, -3]], dtype=torch.bfloat16), tmp_path / "x.pt")
    for features in x, tmp_path / "x.pt":
        assert dense(read([[0, 1]], features=features).features).tolist() == [[0.5, 1], [2, -3]]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.xlsx", b"PK\3\4", r"is a workbook.*\.csv"),
        ("a.txt", "1," * 3_000_000, "line of over"),
        ("a.txt", "1," * 20_000, "over 10,000 columns"),
        ("a.txt", "40 500\n" + rows(" "), "announce 500 edges, but 120 rows follow"),
        ("a.json", '{"a": 1, "b": [2]}', "shape that is no table"),
        ("a.json", '{"0": [1, 2], "1": [', "truncated"),
        ("a.jsonl", '{"u": 1, "v": 2}\n{"u": 1, "v"\n{"u": 1, "v": 3}\n', "Malformed JSON"),
        ("a.graphml", "<graphml><graph>", "truncated"),
        ("a.gml", "graph [ node [ id 0 ] edge [ source 0 target 1 ] ]", "undefined target 1"),
        ("a.edgelist", "a b {}\nb c {'weight': open('x')}\n", "line 2 is not two nodes and a dict"),
        ("a.npz", b"PK\3\4", "damaged"),
    ],
    ids=range(11),
)
def test_what_cannot_be_read_is_refused_with_the_cause(read, write, name, content, message):
    with pytest.raises(UserError, match=rf"(?=.*{name}).*{message}"):
        read(write(name, content))


@pytest.mark.parametrize("top", ["user,items\n", "sep=,\nMy lists\n", ""])
@pytest.mark.parametrize("form", ["{},{},{},{}", "{}:{},{},{}", "{} -> {}, {}, {}"])
def test_lists_under_a_heading_and_as_held_out_files(read, write, top, form):
    graph = read(write("a.txt", top + lists(form)), layout="lists", test_edges=write("t.txt", "0 1 2\n5 6\n"))
    assert graph.edges.tolist() == read(RING).edges.tolist() and len(graph.given.positives["test"]) == 3


def test_a_key_that_first_occurs_late_in_json_lines_counts(read, write):
    text = '{"source": 0, "target": 1}\n' * 30_000 + '{"source": 1, "target": 2, "weight": 2}\n'
    with pytest.raises(UserError, match="row 1 has no plain number in weight"):
        read(write("a.jsonl", text))
