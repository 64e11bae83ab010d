import gzip

import numpy as np
import pytest

from hpc_gnn import UserError
from hpc_gnn.graph.id_tables import read_id_table
from hpc_gnn.graph.ids import NodeIds

PAIRS = [[0, 1], [12, 3], [7, 2000]]


@pytest.mark.parametrize(
    "text",
    [
        "0,1\n12,3\n7,2000",
        "source,target\n0,1\n12,3\n7,2000\n",
        "\ufeffSource;Target\r\n0;1\r\n12;3\r\n7;2000\r\n",
        "Citations, 2026\n\nsource,target,weight\n0,1,0.5\n\n12,3,1\n,,\n7,2000,2\n",
        "TARGET\tSOURCE\n1\t0\n3\t12\n2000\t7\n",
        ",a,b\n0,0,1\n1,12,3\n2,7,2000\n",
        "# Nodes: 5, edges: 3\n0 1\n12  3\n% more\n7 2000\n",
        '"paper","cites"\n"0", 1\n12.0,3\n7,2000.00\n',
        '"A title\nof two lines"\n\nfor 5" disks\nsource,target,"long\nname"\n0,1\n12,3\n7,2000\n',
        '# 5" disks\n# as "listed\n0\t1\n12\t3\n7\t2000\n',
        '# one, "two\n0 1\n12\t3\n7\t2000\n',
        "0 1 # a note\n12 3\n7 2000\n",
        "sep=;\nExport;;\n;;\n;from;to\n;0;1\n;12;3\n;7;2000\n",
        ",0,1\r0,0,1\r1,12,3\r2,7,2000\r",
        "source|target\n0|1\nsource|target\n12|3\n7|2e+03\n",
        'Id,Source,Target,Label\n9,0,1,"two\nlines"\n8,12,3,"a, b"\n7,7,2000,5" nails\n',
        "0.000000000000000000e+00 1.000000000000000000e+00\n1.200000000000000000e+01 3\n7 2.000000000000000000e+03\n",
    ],
)
def test_a_table_as_people_save_it(write, text):
    columns = read_id_table(write("it's [a] table*.csv", text), 2)
    assert np.stack([NodeIds(3000).find(ids) for ids in columns], axis=1).tolist() == PAIRS


@pytest.mark.parametrize(
    ("text", "first"),
    [
        ("ann,bob\nbob,cy\n", ["ann", "bob"]),
        ("Follower,Followee\nann,bob\n", ["ann", "bob"]),
        ("My friends\n\nperson_a,person_b\nann,bob\n", ["ann", "bob"]),
        ("who,whom\nu1,u2\nu2,u3\n", ["u1", "u2"]),
        ("node1,node2\nnode3,node4\n", ["node1", "node2"]),
        ("#python,#ai\n#ai,#ml\n", ["#python", "#ai"]),
        ("NA,007\n007,5\n", ["NA", "007"]),
        ('"Ann Lee" "Bob Ray"\n"Cy" "Bob Ray"\n', ["Ann Lee", "Bob Ray"]),
    ],
)
def test_a_header_is_told_from_ids_that_are_text(write, text, first):
    assert [ids[0] for ids in read_id_table(write("a.csv", text), 2)] == first


def test_known_ids_are_never_a_header(write):
    known = NodeIds(np.array(["Ann Lee", "name", "u1"], object))
    assert read_id_table(write("a.txt", "name\nAnn Lee\n"), 1)[0].tolist() == ["Ann Lee"]
    assert read_id_table(write("a.txt", "name\nAnn Lee\n"), 1, known)[0].tolist() == ["name", "Ann Lee"]
    assert read_id_table(write("a.txt", "nobody\nu1\n"), 1, known)[0].tolist() == ["nobody", "u1"]


def test_gzip_and_the_order_of_a_large_table(write):
    pairs = np.random.default_rng(0).integers(10**9, size=(200_000, 2))
    text = "".join(f"{a},{b}\n" for a, b in pairs.tolist()).encode()
    for path in write("a.csv", text), write("a.csv.gz", gzip.compress(text, 1)):
        assert np.array_equal(np.stack(read_id_table(path, 2), axis=1), pairs)


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("3,", "no node id in target"),
        ("3", "no node id in target"),
        ("#N/A,3", "failed formula"),
        ("1.23457E+11,3", "rounded number"),
        ("1,000,2", "more than 2 cells"),
        ('# see, "this\n8,9\n# one"', "quote that is not closed"),
        ('3,"4', "quote that is not closed"),
    ],
)
def test_a_bad_row_is_named_by_its_line(write, read, row, cause):
    path = write("a.csv", f"# made today\nsource,target\n0,1\n\n# more\n{row}\n4,5\n6,7\n")
    for reader in read, lambda path: read_id_table(path, 2):
        with pytest.raises(UserError, match=rf"a\.csv, line 6 .*{cause}"):
            reader(path)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (np.random.default_rng(0).bytes(2000), "not UTF-8 text"),
        ("a,b\n1,2\n".encode("utf-16"), "not UTF-8 text"),
        (b"ann,bob\nbob,Jos\xe9\n", "line 2 is not UTF-8"),
        (gzip.compress(b"1,2\n" * 9999)[:-12], "truncated"),
        (b"PAR1 and no more", "cannot read"),
        ("id,neighbour,kind\n0,5,1\n1,7,3\n", "Name them source and target"),
        ("", "holds no pairs"),
        ("source,target\n", "holds no pairs"),
    ],
    ids=range(8),
)
def test_what_is_no_table_of_pairs_is_refused(write, content, message):
    with pytest.raises(UserError, match=rf"(?=.*a\.csv).*{message}"):
        read_id_table(write("a.csv", content), 2)
