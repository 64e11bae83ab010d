import gzip

import duckdb
import numpy as np
import pytest
from scipy import stats
from support import dense

from hpc_gnn import UserError
from hpc_gnn.graph.ids import ids_of
from hpc_gnn.graph.report import report_lines
from hpc_gnn.graph.store import content_key

EDGES = [["a", "b"], ["b", "c"], ["c", "z"]]
HEADER = "Name,Id,income,city,member,joined,vector,tags,class\n"
ROWS = [
    "Ann,a,52000,Oslo,1,2020-01-01,\"[0.5, 1]\",\"['x', 'y']\",good\n",
    'Bob,b,NA,Rome,0,2020-01-02,"[1, -1]",[],bad\n',
    "Cy,c,1000,OSLO,0,2020-01-03,,\"['y']\",\n",
    "Dee,d,7000,Rome,1,2020-01-06,[0. 2.],\"['y']\",good\n",
]


def test_each_kind_of_column_becomes_features(write, read):
    graph = read(EDGES, node_table=write("n.csv", HEADER + "".join(ROWS)), label="class")
    expected = np.zeros((5, 9))
    expected[[0, 2, 3], 0] = stats.zscore([52000, 1000, 7000])
    expected[:4, 1:4] = [[1, 0, 1], [0, 1, 0], [1, 0, 0], [0, 1, 1]]
    expected[:4, 4] = stats.zscore([1, 2, 3, 6])
    expected[:4, 5:] = [[0.5, 1, 1, 1], [1, -1, 0, 0], [0, 0, 0, 1], [0, 2, 0, 1]]
    assert ids_of(graph).take(range(5)).tolist() == list("abcdz")
    assert np.allclose(dense(graph.features), expected, atol=1e-6)
    assert (graph.labels.tolist(), graph.classes.tolist()) == ([1, 0, -1, 1, -1], ["bad", "good"])
    text = " ".join(report_lines(graph.report))
    assert all(words in text for words in ("no attributes for 1 node", "1 node without edges", "Left out Name"))
    shuffled = read(EDGES, node_table=write("m.csv", HEADER + "".join(ROWS[::-1])), label="class")
    assert content_key(shuffled) == content_key(graph)


def test_a_runs_encoding_is_repeated_on_other_rows(write, read):
    run = read(EDGES, node_table=write("n.csv", "id,age,city\na,20,Oslo\nb,40,Rome\nc,30,Rome\n"))
    table = write("m.csv", "CITY;id;more;age\nRome;a;1;40\nLima;b;2;30\n")
    later = read(EDGES, run.encoding, node_table=table)
    assert np.array_equal(dense(later.features)[:2], [dense(run.features)[1], [0, 0, 0]])
    with pytest.raises(UserError, match="lacks columns that the run was trained on: age"):
        read(EDGES, run.encoding, node_table=write("k.csv", "id,city\na,Rome\n"))


def test_a_heavy_tail_does_not_flatten_its_column(write, read):
    followers = np.random.default_rng(0).pareto(0.5, 500)
    table = write("n.csv", "id,followers\n" + "".join(f"{i},{count}\n" for i, count in enumerate(followers)))
    column = dense(read([[0, 1]], node_table=table).features)[:, 0]
    assert stats.iqr(column) > 0.5 and np.array_equal(np.argsort(column, stable=True), np.argsort(followers))


def test_each_side_has_its_table(write, read):
    graph = read(
        write("a.csv", "user,item\n1,1\n2,1\n2,2\n"), two_sided=True, split_column="part",
        node_table=write("u.csv", "age,user,part\n10,1,train\n30,2,Test\n"),
        target_table=write("i.csv", "item,new\n2,1\n"),
    )  # fmt: skip
    assert dense(graph.features).tolist() == [[-1, 0], [1, 0], [0, 0], [0, 1]]
    assert graph.roles.tolist() == [0, 2, -1, -1]


def test_typed_columns_read_as_their_text_does(write, read, tmp_path):
    text = write("n.csv", HEADER + "".join(ROWS[:3]).replace("NA", ""))
    typed = f"SELECT * REPLACE (vector::FLOAT[] AS vector, tags::VARCHAR[] AS tags) FROM '{text}'"
    duckdb.sql(typed).write_parquet(str(tmp_path / "n.parquet"))
    assert content_key(read(EDGES, node_table=tmp_path / "n.parquet")) == content_key(read(EDGES, node_table=text))


@pytest.mark.parametrize(
    ("last", "message"),
    [
        ("0,5,[1]", "line 2 has an id that a later row has too"),
        (",5,[1]", "line 22 has no node id"),
        ("20,tall,[1]", "line 22 has something other than plain numbers in height"),
        ('20,5,"[1, 2]"', "line 22 has a list in vector whose length is not 1"),
    ],
)
def test_a_bad_row_is_named(write, read, last, message):
    text = "id,height,vector\n" + "".join(f"{node},{node},[1]\n" for node in range(20)) + last
    with pytest.raises(UserError, match=message):
        read([[0, 1]], node_table=write("n.csv", text))


def test_ids_that_match_no_edge_are_refused(write, read):
    with pytest.raises(UserError, match=r"no id in .* is in an edge.*--id-column"):
        read(EDGES, node_table=write("n.csv", "age,who\n20,a\n30,b\n"))


def test_cora_from_tables_has_the_files_words_and_classes(read, needs_data):
    content = needs_data("files/cora.content.gz")
    rows = sorted(
        (line.split() for line in gzip.decompress(content.read_bytes()).decode().splitlines()),
        key=lambda row: int(row[0]),
    )
    text = read(needs_data("files/cora.cites"), node_table=content, label="last")
    typed = read(
        needs_data("files/cora_rels.parquet.gzip"),
        node_table=needs_data("files/cora_nodes.parquet.gzip"),
        label="subject",
    )
    assert np.array_equal(text.features.toarray(), [list(map(int, row[1:-1])) for row in rows])
    assert text.classes[text.labels].tolist() == [row[-1] for row in rows]
    assert (text.features != typed.features).nnz == 0 and len(typed.classes) == 7
