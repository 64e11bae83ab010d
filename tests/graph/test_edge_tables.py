import gzip
from collections import defaultdict
from datetime import UTC, datetime

import duckdb
import numpy as np
import pytest

from hpc_gnn import UserError
from hpc_gnn.graph.ids import ids_of
from hpc_gnn.graph.report import report_lines
from hpc_gnn.graph.store import content_key

ODD_IDS = ["007", "7", "NA", "null", str(2**70), "Zoë", "a b", "it's", "x,y", "#tag", "-1", "1.50"]


def in_ids(graph, pairs=None):
    return [tuple(pair) for pair in ids_of(graph).take(graph.edges if pairs is None else pairs).tolist()]


@pytest.mark.parametrize("ids", [ODD_IDS, [-5, 0, 3, 12, 2**53 + 1, 2**63 - 1]], ids=["text", "numbers"])
@pytest.mark.parametrize(("directed", "two_sided"), [(False, False), (True, False), (False, True)])
def test_rows_merge_as_in_a_dict(write, read, ids, directed, two_sided):
    rng = np.random.default_rng(len(ids))
    rows = [(ids[a], ids[b], w, t) for a, b, w, t in rng.integers(len(ids), size=(60, 4)).tolist()]
    merged = defaultdict(list)
    for a, b, weight, time in rows:
        if a != b or two_sided:
            merged[(a, b) if directed or two_sided else (min(a, b), max(a, b))].append((weight, time))
    text = "Time,Target,Weight,Source\n" + "".join(f'{t},"{b}",{w},"{a}"\n' for a, b, w, t in rows)
    graph = read(write("a.csv", text), directed=directed, two_sided=two_sided)
    assert in_ids(graph) == sorted(merged)
    assert graph.weights.tolist() == [sum(weight for weight, _ in merged[pair]) for pair in sorted(merged)]
    assert graph.times.tolist() == [min(time for _, time in merged[pair]) for pair in sorted(merged)]
    assert graph.report["rows"] == 60 == len(merged) + graph.report["duplicates"] + graph.report["self_loops"]
    assert not two_sided or graph.sides[graph.edges].tolist() == [[False, True]] * len(merged)


def test_neither_format_nor_row_order_changes_the_graph(write, read, tmp_path):
    pairs = np.random.default_rng(0).integers(50, size=(200, 2)) * 1001
    lines = [f"{a},{b}\n" for a, b in pairs.tolist()]
    plain = write("a.csv", "src,dst\n" + "".join(lines))
    for part in range(3):
        write(f"spark/part-0000{part}.csv.gz", gzip.compress(("src,dst\n" + "".join(lines[part::3])).encode()))
        write(f"split/x{part}", "src,dst\n" * (part == 0) + "".join(lines[part::3]))
    write("spark/part-00003.csv", ""), write("spark/_SUCCESS", ""), write("spark/.part-00000.crc", b"\0")
    duckdb.sql(
        f"COPY (SELECT *, src % 2 AS day FROM '{plain}') TO '{tmp_path}/hive' (FORMAT parquet, PARTITION_BY day)"
    )
    np.savetxt(tmp_path / "a.txt", pairs[::-1])
    np.save(tmp_path / "a.npy", pairs.T)
    others = [tmp_path / name for name in ("spark", "split", "hive", "a.txt", "a.npy")] + [pairs.astype(str)]
    assert {content_key(read(other)) for other in others} == {content_key(read(plain))}


@pytest.mark.parametrize(
    ("second", "message"),
    [
        ("src,dst\n5,6\n7,1", "line 3 stops in mid-line"),
        ("src,dst\n5,6\n,8\n", "line 3 has no node id"),
        ("dst,src\n5,6\n", "line 1 names other columns"),
    ],
)
def test_a_bad_part_is_named(write, read, second, message):
    write("parts/part-0.csv", "src,dst\n1,2\n")
    with pytest.raises(UserError, match=rf"part-1\.csv, {message}"):
        read(write("parts/part-1.csv", second).parent)


def test_columns_by_name_or_position(write, read):
    path = write("a.csv", 'n,"who\'s""; DROP",Bought From,Price\n1,ann,bob,2.5\n2,cy,bob,1\n')
    by_name = read(
        path, source_column="who's\"; DROP", target_column="bought_from", weight_column="price", directed=True
    )
    by_position = read(path, source_column=2, target_column="3", weight_column="last", directed=True)
    assert (in_ids(by_name), by_name.weights.tolist()) == ([("ann", "bob"), ("cy", "bob")], [2.5, 1])
    assert content_key(by_name) == content_key(by_position)
    with pytest.raises(UserError, match=r"no column 'cost' for --weight-column.*Price"):
        read(path, weight_column="cost")


def test_the_header_can_be_declared(write, read):
    assert in_ids(read(write("a.csv", "cat,dog\nann,bob\n"), header="yes")) == [("ann", "bob")]
    assert in_ids(read(write("a.csv", "head,tail\nann,bob\n"), header="no")) == [("ann", "bob"), ("head", "tail")]


@pytest.mark.parametrize("text", ["% bip unweighted\n1\t1\n2 1\n", ":START_ID(User),:END_ID(Film)\n1,1\n2,1\n"])
def test_a_header_can_declare_two_sides(write, read, text):
    assert read(write("out.a", text)).sides.tolist() == [False, False, True]


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("u;v;weight;date\n0;1;1.234,5;02.01.2024\n1;2;2.000;3 Jan 2024\n", {}),
        ('u,v,weight,date\n0,1,"1,234.5",2024-01-02T01:00:00+01:00\n1,2,"2,000",2024/01/03\n', {}),
        ("u\tv\tweight\tdate\n0\t1\t1 234,5\t1/2/24\n1\t2\t2e3\t1/3/24\n", {"time_format": "%m/%d/%y"}),
    ],
)
def test_numbers_and_dates_as_people_write_them(write, read, text, options):
    graph = read(write("a.csv", text), **options)
    assert graph.weights.tolist() == [1234.5, 2000]
    assert graph.times.tolist() == [datetime(2024, 1, day, tzinfo=UTC).timestamp() for day in (2, 3)]


@pytest.mark.parametrize(
    ("cells", "message"),
    [("-2,5", "negative weight"), (",5", "no plain number"), ('"1,234",5', "no plain number"), ("1,01/02/24", "date")],
)
def test_a_bad_weight_or_time_is_named_and_can_be_left_out(write, read, cells, message):
    path = write("a.csv", f"source,target,weight,time\n0,1,1,1\n1,2,{cells}\n")
    with pytest.raises(UserError, match=rf"a\.csv, line 3 .*{message}"):
        read(path)
    assert len(read(path, ignore_columns=["weight", "time"]).edges) == 2


def test_the_report_accounts_for_every_row(write, read):
    graph = read(write("a.csv", "Our network\nsource,target,note\n1,2,a\n2,1,b\n,,\n3,3,c\nx,1,d\nX,1,e\n"))
    text = " ".join(report_lines(graph.report))
    for words in (
        "Read 5 rows", "1 self-loop.", "1 duplicate row", "Passed over 1 row", "Ignored direction", "Our network",
        "1 node without edges", "Left out of the edges: note", "2 ids such as 'X'", "1 id that only case",
    ):  # fmt: skip
        assert words in text


@pytest.mark.parametrize("directed", [False, True])
def test_a_users_split_gives_no_edge_two_roles(write, read, directed):
    graph = read(
        write("train.csv", "source,target,weight\na,b,5\nb,c,6\nc,d,7\n"), directed=directed,
        valid_edges=write("valid.csv", "c,b\na,d\n"), test_edges=write("test.csv", "source,target\na,d\nd,e\nd,e\n"),
        test_negatives=write("negatives.csv", "source,target\na,e\na,b\n"),
    )  # fmt: skip
    split = graph.given
    assert in_ids(graph, graph.edges[split.training]) == [("a", "b"), *[("b", "c")] * directed, ("c", "d")]
    assert graph.weights[split.training].tolist() == [5, *[6] * directed, 7]
    assert in_ids(graph, split.positives["valid"]) == [("c", "b") if directed else ("b", "c")]
    assert in_ids(graph, split.positives["test"]) == [("a", "d"), ("d", "e")]
    assert in_ids(graph, split.negatives["test"]) == [("a", "e")] and len(graph.edges) == 5 + directed
    counts = [graph.report[key] for key in ("held_out_in_training", "held_out_dropped", "negatives_dropped")]
    assert counts == [not directed, 2, 1]
