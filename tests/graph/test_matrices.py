import numpy as np
import pytest
from scipy import io, sparse

from hpc_gnn import UserError
from hpc_gnn.graph.ids import ids_of


def weighted(graph):
    return dict(zip(map(tuple, ids_of(graph).take(graph.edges).tolist()), graph.weights.tolist()))


@pytest.mark.parametrize("seed", range(3))
def test_three_forms_of_a_symmetric_matrix_agree(write, read, tmp_path, seed):
    rng = np.random.default_rng(seed)
    upper = np.triu(rng.integers(1, 9, (12, 12)) * (rng.random((12, 12)) < 0.15), 1)
    matrix = upper + upper.T
    io.mmwrite(tmp_path / "a.mtx", sparse.coo_array(matrix))
    lists = "".join("7 " + " ".join(f"{j + 1} {row[j]}" for j in np.flatnonzero(row)) + "\r\n" for row in matrix)
    metis = write("a.graph", f"% with node weights\n12 {np.count_nonzero(upper)} 011\n{lists}")
    for item, first in (tmp_path / "a.mtx", 1), (metis, 1), (sparse.csr_matrix(matrix), 0):
        graph = read(item)
        assert graph.nodes == 12
        assert weighted(graph) == {(i + first, j + first): upper[i, j] for i, j in np.argwhere(upper).tolist()}


def test_a_matrix_that_is_not_square_has_two_sides(read):
    graph = read(sparse.csr_array([[2, 0, 0], [0, 0, 3]]))
    assert weighted(graph) == {(0, 0): 2, (1, 2): 3} and graph.sides.tolist() == [False] * 2 + [True] * 3


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.mtx", "%MatrixMarket matrix coordinate pattern symmetric\n2 1\n", "line 1 .* two %"),
        ("a.mtx", "%%MatrixMarket matrix coordinate pattern general\n3 3 2\n2 1\n", "Truncated"),
        ("a.mtx", "%%MatrixMarket matrix coordinate pattern general\n3 3 1\n2 4\n", "Line 3"),
        ("a.graph", "3 2\n2\n1 3\n", "truncated"),
        ("a.graph", "2 1\n2\n3\n", "line 3 names a node outside"),
        ("a.graph", "3 1\n2\n3\n\n", "line 2 names a neighbour that does not name it back"),
        ("a.graph", "2 1 1\n2 -1\n1 -1\n", "line 2 has a negative weight"),
        ("a.graph", "2 2\n2\n1\n", "announces 2 edges"),
        ("a.graph", "1 2\n2 3\n3 4\n", "line 3 is beyond"),
    ],
)
def test_a_malformed_file_is_named(write, read, name, text, message):
    with pytest.raises(UserError, match=f"{name}.*{message}"):
        read(write(name, text))
