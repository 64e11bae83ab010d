import numpy as np
import pytest
from hypothesis import given, strategies

from hpc_gnn import UserError
from hpc_gnn.graph import ids as module
from hpc_gnn.graph.ids import NodeIds, match_nodes

texts, numbers = strategies.text("07aé😀N", min_size=1, max_size=3), strategies.integers(-(2**63), 2**63 - 1)


@given(strategies.sets(texts, min_size=1), strategies.lists(texts | strategies.integers(0, 99)), strategies.booleans())
def test_finding_text_agrees_with_a_list(known, asked, indexed):
    known = sorted(known)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(module, "_INDEX_FROM", 0 if indexed else 10**9)
        found = NodeIds(np.array(known, object)).find(asked + known)
    assert found.tolist() == [known.index(str(value)) if str(value) in known else -1 for value in asked + known]


@given(strategies.sets(numbers, min_size=1), strategies.lists(strategies.integers()))
def test_finding_numbers_agrees_with_a_list(known, asked):
    known = sorted(known)
    ids, expected = NodeIds(np.array(known)), [known.index(value) if value in known else -1 for value in asked + known]
    assert ids.find(asked + known).tolist() == ids.find([str(value) for value in asked + known]).tolist() == expected


def test_only_a_whole_number_finds_a_number():
    assert NodeIds(9).find(["7.0", 7.0, "007", 7.5, "x", None, 2**64]).tolist() == [7, 7, -1, -1, -1, -1, -1]


def test_each_side_has_its_own_ids():
    ids = NodeIds(np.array([1, 5, 1, 2]), 2)
    assert [ids.find([1, 2, 5], side).tolist() for side in (False, True)] == [[0, -1, 1], [2, 3, -1]]
    assert ids.find([2, 5]).tolist() == [3, 1]
    with pytest.raises(UserError, match="which side"):
        ids.find([1])


def test_nodes_are_matched_by_id_and_side(read):
    old, new = read([[1, 1], [2, 7]], two_sided=True), read([["1", "2"], ["x", "1"]], two_sided=True)
    assert match_nodes(new, old).tolist() == [0, -1, 2, -1]
