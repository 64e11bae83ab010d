import numpy as np
import pytest

from hpc_gnn import UserError
from hpc_gnn.graph.labels import checked_labels, checked_roles


@pytest.mark.parametrize(
    ("values", "classes"),
    [
        ([30, -1, 4, 30], ["4", "30"]),
        ([[30.0], [np.nan], [4.0], [30.0]], ["4", "30"]),
        (["b", "", "a", "b "], ["a", "b"]),
        ([b"b", b"", b"a", b"b"], ["a", "b"]),
        ([[0, 1], [-1, -1], [1, 0], [0, 1]], ["0", "1"]),
        ([[0, 1], [0, 0], [1, 0], [0, 1]], ["0", "1"]),
    ],
)
def test_classes_as_people_save_them(values, classes):
    labels, names, _ = checked_labels(np.array(values), "y.npy")
    assert (labels.tolist(), names.tolist()) == ([1, -1, 0, 1], classes)


@pytest.mark.parametrize("values", [[0, 0.5], [0, -2], [np.inf, 1], [[0, 2], [1, 0]], [[[0]]], 3, [["a", "b"]]])
def test_what_is_no_label_is_refused(values):
    with pytest.raises(UserError, match=r"y\.npy"):
        checked_labels(np.array(values), "y.npy")


def test_roles_by_number_or_name():
    for values in [0, 2, -1, 1], [0.0, 2.0, -1.0, 1.0], ["Train", "test", "", "val"]:
        assert checked_roles(np.array(values), "s.npy").tolist() == [0, 2, -1, 1]
    with pytest.raises(UserError, match="the role 3"):
        checked_roles(np.array([0, 3]), "s.npy")
