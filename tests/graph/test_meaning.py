"""Columns mean what their writer meant, and what is unclear is a question that names the option to give."""

import numpy as np
import pandas
import pytest
from scipy import io, sparse
from support import dense

from hpc_gnn import UserError
from hpc_gnn.graph.ids import ids_of
from hpc_gnn.graph.kinds import Kinds, kinds_of
from hpc_gnn.graph.report import report_lines
from hpc_gnn.graph.store import content_key

RING = [(i, (i + step) % 40) for i in range(40) for step in (1, 2, 3)]
FAR = [(i, i + 20) for i in range(20)]


@pytest.fixture
def table(write):
    def table(header, rows, name="e.csv"):
        return write(name, "".join(",".join(map(str, row)) + "\n" for row in [*[[header]] * bool(header), *rows]))

    return table


def size(graph):
    return graph.nodes, len(graph.edges)


@pytest.mark.parametrize(
    ("kinds", "headers"),
    [
        (Kinds.TWO, "user,item UserID,BookID drug,protein userId,movieId User-ID,ISBN reviewerID,asin paper,author"),
        (
            Kinds.TWO,
            "customer_id,product_id gene,disease drug,target cust,sku userid,songid buyer,product movies,actors",
        ),
        (Kinds.ONE, "source,target user,friend follower,followee employee_id,manager_id user1,user2 from_user,to_user"),
        (Kinds.ONE, "paper,cites gene_a,gene_b page,link user_id,blocked_id winner_id,loser_id id1,id2 who,whom a,b"),
        (
            Kinds.ONE,
            "user_id,friend_user_id post_id,parent_id package,dependency gene,target student,friend buyer,seller",
        ),
        (Kinds.TWO, "paper,subject u,i user_id,title investor,startup user_id,feed_id"),
        (Kinds.ONE, "subject,object sender,recipient user,mentioned grantor,grantee"),
        (Kinds.UNCLEAR, "user,author shelf_id,widget_id user,gadget usuario,producto gene,partner user,link"),
    ],
)
def test_what_two_names_say(kinds, headers):
    assert [header for header in headers.split() if kinds_of(*header.split(",")) is not kinds] == []


def test_two_kinds_of_thing_make_two_sides(read, table):
    graph = read(path := table("UserID,BookID", RING))
    assert size(graph) == (80, 120) and "--no-two-sided" in " ".join(report_lines(graph.report))
    assert size(read(path, two_sided=False)) == (40, 120)
    with pytest.raises(UserError, match="--no-two-sided"):
        read(path, features=np.ones((40, 2)))
    items = read(path, node_table=table("BookID,new", [(i, i % 2) for i in range(40)], "n.csv"))
    assert dense(items.features)[:, 0].tolist() == [0] * 40 + [0, 1] * 20


def test_unclear_names_are_settled_by_the_ids_or_by_the_user(read, table):
    with pytest.raises(UserError, match=r"unclear whether user 0 and gadget 0.*--no-two-sided"):
        read(table("user,gadget", RING))
    assert read(table("user,gadget", [(f"u{a}", f"g{b}") for a, b in RING])).sides is not None
    assert read(table("user,author", [(f"u{a}", f"u{b}") for a, b in RING])).sides is None
    assert read(table("vendor,customer", [("x" * (a + 1), "x" * (b + 1)) for a, b in RING])).sides is None


def test_ids_that_run_through_both_kinds_can_share_their_features(read, table):
    path = table("user,item", [(a, 40 + b) for a, b in RING])
    for options in {"features": np.ones((80, 2))}, {"node_table": table("id,x", [(i, i) for i in range(80)], "n.csv")}:
        graph = read(path, **options)
        assert size(graph) == (80, 120) and graph.sides is None


def test_ids_that_restart_in_each_type_are_not_merged(read, table):
    header = "src,src_type,dst,dst_type"
    assert size(read(table(header, [(a, "user", b, ["shop", "film"][b % 2]) for a, b in RING]))) == (80, 120)
    assert size(read(table(header, [(a, a % 2, b, b % 2) for a, b in RING]))) == (40, 120)
    path = table(header, [(a, "user", b, ["shop", "film"][a % 2]) for a, b in RING])
    with pytest.raises(UserError, match=r"the id 0 with the types film and shop.*--ignore-columns src_type dst_type"):
        read(path)
    assert size(read(path, ignore_columns=["src_type", "dst_type"])) == (40, 120)
    with pytest.raises(UserError, match="an id that a later row has too"):
        read(RING, node_table=table("id,type", [(i, kind) for i in range(40) for kind in "ab"], "n.csv"), label="type")


@pytest.mark.parametrize(
    ("header", "yes", "no"),
    [
        ("a,b,label", 1, 0),
        ("", 1, 0),
        ("u,v,Y", "True", "False"),
        ("u,v,sign", 1, -0.3),
        ("u,v,is_friend", 1, 0),
        ("", 4, -3),
        ("u,v,weight", 1, 0),
    ],
)
def test_rows_that_may_be_no_links_are_a_question(read, table, header, yes, no):
    path = table(header, [(*pair, yes) for pair in RING * 3] + [(*pair, no) for pair in FAR])
    with pytest.raises(UserError, match=r"--link-column .*--ignore-columns"):
        read(path)
    assert (size(read(path, link_column=3)), size(read(path, ignore_columns=[3]))) == ((40, 120), (40, 140))


def test_a_split_column_and_a_link_column_give_the_split_and_its_negatives(read, table):
    rows = [(*pair, 1, ["train", "Test"][row % 10 == 0]) for row, pair in enumerate(RING)] + [
        (*p, 0, "test") for p in FAR
    ]
    graph = read(table("u,v,is_edge,split", rows))
    test = table("u,v,label", [row[:3] for row in rows if row[3] != "train"], "test.csv")
    assert content_key(read(table("u,v", RING), test_edges=test)) == content_key(graph)
    assert (graph.given.training.sum(), len(graph.given.positives["test"])) == (108, 12)
    assert graph.given.negatives["test"].tolist() == list(map(list, FAR))


@pytest.mark.parametrize("options", [{"target_column": 3}, {"source_column": 3, "target_column": 1, "directed": True}])
def test_held_out_files_have_the_edge_tables_columns(read, table, options):
    rows = [(a, 7, b) for a, b in RING]
    named = [(b, 7, a) for a, b in RING[10:20]] if "directed" not in options else rows[10:20]
    files = {"valid_edges": table("", rows[:10], "v.csv"), "test_edges": table("target,x,source", named, "t.csv")}
    graph = read(table("", rows[20:]), **files, **options)
    assert graph.edges.tolist() == read(table("", rows), **options).edges.tolist() and graph.given.training.sum() == 100


def test_negative_entries_are_a_question_unless_they_are_of_equations(read, tmp_path):
    ratings = sparse.csr_array((np.resize([1.0, 2, -3], 120), np.array(RING).T))
    io.mmwrite(tmp_path / "signed.mtx", ratings), io.mmwrite(tmp_path / "system.mtx", ratings / 7 + 3 * sparse.eye(40))
    for item in ratings, tmp_path / "signed.mtx":
        with pytest.raises(UserError, match=r"40 negative entries.*--negative-entries"):
            read(item)
    assert read(ratings, negative_entries="drop").weights.sum() == 120 and size(
        read(ratings, negative_entries="keep")
    ) == (40, 120)
    assert size(read(tmp_path / "system.mtx")) == (40, 120)


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("interaction,protein1,protein2", lambda row, a, b: (row, a, b)),
        ("subject,predicate,object", lambda row, a, b: (a, "likes", b)),
        ("to_bank,amount,from_bank", lambda row, a, b: (b, row, a)),
        ("user_id,user_name,friend_id,friend_name", lambda row, a, b: (a, f"n{a}", b, f"n{b}")),
        ("", lambda row, a, b: (a, b, f"2024-03-02T18:{row // 60:02}:{row % 60:02}Z")),
        ("source,target", lambda row, a, b: (row + 1, a, b)),
        ("src,dst,target", lambda row, a, b: (a, b, 2 + row % 3)),
        ("", lambda row, a, b: (a, b, 1 + row % 5, 10**9 + row)),
        ("", lambda row, a, b: (a, b, *["note"] * (row % 2), *[""] * (1 - row % 2))),
    ],
)
def test_the_nodes_are_found_among_other_columns(read, table, header, row):
    graph = read(table(header, [row(place, *pair) for place, pair in enumerate(RING)]), directed=True)
    assert graph.edges.tolist() == sorted(map(list, RING))


@pytest.mark.parametrize(
    ("header", "row", "message"),
    [
        ("", lambda row, a, b: (row + 1, a, b), "column 1 only numbers the rows"),
        ("", lambda row, a, b: (f"t{row * 7}", f"n{a}", f"n{b}"), "1 is different in each row"),
        ("", lambda row, a, b: ("acme", f"n{a}", f"n{b}"), "column 1 is the same in all rows"),
        ("", lambda row, a, b: (f"e{a}", "likes", f"e{b}"), "relation's name has: likes. Give --target-column 3"),
        ("", lambda row, a, b: (a, row % 3, b), "column 2 has few values"),
        ("", lambda row, a, b: ("2024-01-02", a, b), "column 1 holds dates"),
        ("", lambda row, a, b: (a, 0.25 + row, b), "column 2 holds fractions"),
        ("", lambda row, a, b: (1_400_000_000 + 7 * (row // 2), a, b), "column 2 and column 3 hold the same ids"),
        ("", lambda row, a, b: (a, "buys", 1000 + b), "relation's name has: buys"),
        ("employee,company,from,to", lambda row, a, b: (a, b, 2000 + a, 2001 + b), "--source-column"),
        ("year,exporter,importer", lambda row, a, b: (2000 + row % 9, a, b), "--source-column"),
        ("relation,x_id,x_source,y_id,y_source", lambda row, a, b: ("r", a, "NCBI", b, "NCBI"), "--source-column"),
        ("node,neighbor1,neighbor2", lambda row, a, b: (row, a, b), "--layout lists"),
        ("user_id,friends", lambda row, a, b: (f"n{row}", f'"n{a}, n{b}"'), "--layout lists"),
        ("rating_id,user_id,book_id", lambda row, a, b: (row * 3, a, b), "--source-column"),
        ("", lambda row, a, b: (a, *range(a, a + 1 + row % 3)), "unequal length.*--layout lists"),
        ("node,friends", lambda row, a, b: (row, f'"[{a}, {b}]"'), "--layout lists"),
    ],
)
def test_the_first_two_columns_are_not_taken_where_that_is_implausible(read, table, header, row, message):
    with pytest.raises(UserError, match=message):
        read(table(header, [row(place, *pair) for place, pair in enumerate(RING)]))


@pytest.mark.parametrize("nodes", [4, 12, 250])
def test_a_dense_matrix_is_never_read_as_edges(read, tmp_path, nodes):
    rng = np.random.default_rng(nodes)
    upper = np.triu(rng.random((nodes, nodes)) < 0.6, 1) * (1 if nodes < 5 else rng.integers(1, 9, (nodes, nodes)))
    matrix, names = upper + upper.T, [f"n{node:03}" for node in range(nodes)]
    frame, expected = pandas.DataFrame(matrix, names, names), read(sparse.csr_array(matrix))
    np.savetxt(tmp_path / "a.txt", matrix), frame[names[::-1]].to_csv(tmp_path / "b.csv")
    (
        pandas.DataFrame(matrix).to_csv(tmp_path / "c.csv"),
        pandas.DataFrame(matrix).to_csv(tmp_path / "d.csv", index=False),
    )
    for item in matrix, frame, *(tmp_path / name for name in ("a.txt", "b.csv", "c.csv", "d.csv")):
        with pytest.raises(UserError, match="--layout matrix"):
            read(item)
        graph = read(item, layout="matrix")
        np.testing.assert_equal((graph.edges, graph.weights), (expected.edges, expected.weights))


def names_of(graph):
    return [graph.classes[label] if label >= 0 else None for label in graph.labels]


@pytest.mark.parametrize(
    ("cells", "options", "expected"),
    [
        (["yes", "Yes", "yes", "no", "NA", "N/A", r"\N", "null", "Unknown"], {}, ["yes"] * 3 + ["no"] + [None] * 5),
        (["NA", "EU", "tbd", ""], {"unlabelled": ["TBD"]}, ["NA", "EU", None, None]),
        ([10, 2, "unknown", "2.0", -1], {}, ["10", "2", None, "2", None]),
        (["cat", "dog", -1, "#DIV/0!"], {}, ["cat", "dog", None, None]),
        ([-1, 0, 1, "unknown"], {"unlabelled": [-1]}, [None, "0", "1", None]),
        ([-1, 1], {}, ["-1", "1"]),
        ([-2, -1, 0, 1], {}, ["-2", "-1", "0", "1"]),
        ([-1, 0, 1, "NA"], {"unlabelled": ["NA"]}, ["-1", "0", "1", None]),
        ([-1, 0, 1, "NA"], {"unlabelled": [-1]}, [None, "0", "1", None]),
        ([0, 1, 2], {"unlabelled": ["0"]}, [None, "1", "2"]),
    ],
)
def test_missing_labels_and_signs(read, table, cells, options, expected):
    nodes = table("id,y", enumerate(cells), "n.csv")
    assert names_of(read([[0, 1]], node_table=nodes, label="y", **options)) == expected


def test_no_class_is_dropped_unsaid_and_amounts_are_no_classes(read, table):
    for cells, message in (
        ([-1, 0, 1], "--unlabelled -1"),
        ([-100, 0, 1], "--unlabelled -100"),
        (range(40), "not classes"),
    ):
        with pytest.raises(UserError, match=message):
            read([[0, 1]], node_table=table("id,y", enumerate(cells), "n.csv"), label="y")
    assert "taking -1 to mean unknown" in report_lines(read([[0, 1]], labels=[-1, 0, 1]).report)[-1]
    assert read([[0, 1]], labels=[[1, 1], [-1, 1]]).labels.tolist() == [[1, 1], [0, 1]]


@pytest.mark.parametrize(
    ("header", "cells"),
    [
        ("Split", ["train", "val", "test", "NA"]),
        ("split", [0, 1, 2, -1]),
        ("train_test,split_1", ["train,test", "val,train", "test,train", ",train"]),
        ("subset", ["training", "dev", "test", ""]),
        ("train_mask,val_mask,test_mask", ["True,False,False", "False,True,False", "False,False,True", "0,0,0"]),
    ],
)
def test_a_split_is_never_a_feature(read, table, header, cells):
    graph = read(
        [[0, 1]], node_table=table(f"id,x,{header}", [(i, i / 3, cell) for i, cell in enumerate(cells)], "n.csv")
    )
    assert graph.roles.tolist() == [0, 1, 2, -1] and graph.features.shape == (4, 1)


@pytest.mark.parametrize("ids", [[0, 1, 2], [10, 30, 20], ["a", "c", "b"]])
def test_pandas_objects_go_by_their_index(read, ids):
    frame = pandas.DataFrame({"x": [0.5, 0.25, 1], "n": [7, 7, 8], "y": list("pqp"), "s": [0, 2, 1]}, ids)[::-1]
    edges = [ids[:2], ids[1:]]
    graph = read(edges, features=frame[["x", "n"]], labels=frame.y, node_split=frame.s)
    nodes = ids_of(graph).find(ids)
    assert (graph.features[nodes, 0].tolist(), graph.roles[nodes].tolist()) == ([0.5, 0.25, 1], [0, 2, 1])
    for own in graph, read(edges, node_table=frame, label="y"), read(read(edges), labels=frame.y):
        assert own.labels[nodes].tolist() == [0, 1, 0]
    assert read(edges, labels=frame.y[:2]).labels[nodes].tolist() == [-1, 1, 0]
    with pytest.raises(UserError, match="more than once"):
        read(edges, labels=pandas.concat([frame.y, frame.y]))


def test_an_index_that_is_left_over_is_neither_ids_nor_a_feature(read):
    frame = pandas.DataFrame({"paper": [7, 30, 20, 10], "x": [1, 1, 0, 0]})[1:]
    assert dense(read([[10, 20], [20, 30]], node_table=frame).features).tolist() == [[0], [0], [1]]
    edges = pandas.DataFrame({"source": [0, 1], "target": [1, 2]})
    assert read(edges[::-1], edge_features=pandas.Series([5.0, 6])).edge_features.tolist() == [[5], [6]]


@pytest.mark.parametrize(
    "text",
    [
        "id,1,2,3\n1,0,1,2\n2,1,0,0\n3,2,0,0\n",
        "1,2,3\n0,1,2\n1,0,0\n2,0,0\n",
        "1,0,1,2\n2,1,0,0\n3,2,0,0\n",
        "Distances\n\n0;1,0;2;\n1;0;0;\n2;0;0;\n",
        '"","V1","V2","V3"\n"1",0,1,2\n"2",1,0,0\n"3",2,0,0\n',
        "3\nA B C\na 0 1 2\nb 1 0 0\nc 2 0 0\n",
    ],
)
def test_a_matrix_as_people_save_it(read, write, text):
    graph = read(write("m.csv", text), layout="matrix")
    assert (graph.nodes, graph.edges.tolist(), graph.weights.tolist()) == (3, [[0, 1], [0, 2]], [1, 2])


def test_a_header_in_a_comment_tells_the_sides(read, table):
    assert size(read(table("# user_id,item_id", RING))) == (80, 120)


def test_amounts_that_repeat_are_no_classes(read, needs_data):
    table = needs_data("tasks/wikipedia-chameleon/chameleon_target.csv")
    with pytest.raises(UserError, match="amounts and not classes"):
        read([[0, 1]], node_table=table, label="target")


def test_an_index_that_counts_rows_shifts_no_position_and_outranks_no_ids(read):
    frame = pandas.DataFrame({"paper": [3, 2, 99, 1], "x": [1, 0, 0, 0], "y": list("abab")})
    for options in {"label": "y"}, {"label": 3, "id_column": 1}:
        graph = read([[0, 1], [2, 3]], node_table=frame, **options)
        assert graph.labels.tolist() == [-1, 1, 1, 0, 0] and graph.features.shape == (5, 1)
    several = read([[0, 1]], node_table=pandas.DataFrame({"paper": [0, 0, 1], "y": list("aba")}), label="y")
    assert several.labels.tolist() == [[1, 1], [1, 0]]


def test_a_total_or_a_misspelt_name_is_no_node(read, write):
    with pytest.raises(UserError, match="line 4 is a total"):
        read([[0, 1]], node_table=write("n.csv", "id,x\n0,1\n1,2\nTotal,3\n"))
    with pytest.raises(UserError, match="but none for cy"):
        read(write("m.csv", ",ann,bob,cy\nann,0,1,1\nbob,1,0,0\ncyd,1,0,0\n"), layout="matrix")
