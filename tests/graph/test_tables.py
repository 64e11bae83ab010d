import gzip

import numpy as np
import pytest

from hpc_gnn import UserError
from hpc_gnn.graph.tables import read_pairs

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
        "0,1\n12,3\n7,2000,note\n",
        "0.000000000000000000e+00 1.000000000000000000e+00\n1.200000000000000000e+01 3\n7 2.000000000000000000e+03\n",
    ],
)
def test_a_table_as_people_save_it(tmp_path, text):
    (tmp_path / "it's [a] table*.csv").write_bytes(text.encode())
    assert read_pairs(tmp_path / "it's [a] table*.csv").tolist() == PAIRS


def test_gzip_and_the_order_of_a_large_table(tmp_path):
    pairs = np.random.default_rng(0).integers(10**9, size=(600_000, 2))
    text = "".join(f"{a},{b}\n" for a, b in pairs.tolist()).encode()
    (tmp_path / "a.csv").write_bytes(text)
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(text, 1))
    assert np.array_equal(read_pairs(tmp_path / "a.csv"), pairs)
    assert np.array_equal(read_pairs(tmp_path / "a.csv.gz"), pairs)


@pytest.mark.parametrize(
    "row", ["3,", "3", "3,x", "x,3", "#N/A,3", "#DIV/0!,3", "-1,2", "1.5,2", "1.000,2", '"1,000",2']
)
def test_a_row_without_two_ids_is_named(tmp_path, row):
    (tmp_path / "a.csv").write_text(f"source,target\n0,1\n{row}\n4,5\n")
    with pytest.raises(UserError, match="data row 2"):
        read_pairs(tmp_path / "a.csv")


def test_a_binary_file_is_refused(tmp_path):
    (tmp_path / "a.csv").write_bytes(np.random.default_rng(0).bytes(2000))
    with pytest.raises(UserError, match=r"a\.csv"):
        read_pairs(tmp_path / "a.csv")


def test_an_ambiguous_header_is_refused(tmp_path):
    (tmp_path / "a.csv").write_text("id,neighbour,weight\n0,5,1\n1,7,3\n")
    with pytest.raises(UserError, match="Name them source and target"):
        read_pairs(tmp_path / "a.csv")


@pytest.mark.parametrize("text", ["", "source,target\n"])
def test_a_table_without_rows_is_refused(tmp_path, text):
    (tmp_path / "a.csv").write_text(text)
    with pytest.raises(UserError, match="holds no pairs"):
        read_pairs(tmp_path / "a.csv")
