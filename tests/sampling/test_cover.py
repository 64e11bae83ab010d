import numpy as np
from hypothesis import given, strategies
from scipy import sparse
from scipy.sparse.csgraph import maximum_bipartite_matching
from support import community_graph, random_graph, seeds

from hpc_gnn.graph.graph import adjacency, offsets
from hpc_gnn.sampling.cover import cover


def planned(matrix, bounds, rank):
    own = matrix[bounds[rank] : bounds[rank + 1]]
    return own, cover(own.indptr.astype(np.int64), own.indices.astype(np.int32), bounds, rank)


@given(seeds, strategies.integers(1, 5), strategies.integers(0, 400))
def test_the_sums_are_those_of_the_whole_lists_and_take_no_more_rows(seed, ranks, edges):
    bounds, rank = np.arange(ranks + 1) * 60 // ranks, seed % ranks
    own, plan = planned(adjacency(60, random_graph(60, edges, seed=seed).edges), bounds, rank)
    ghosts = sparse.csr_array((np.ones(len(plan.terms)), plan.terms, offsets(plan.lengths)), (len(plan.owners), 60))
    places = np.where(plan.entries < 0, 59 - plan.entries, plan.entries)
    lists = sparse.csr_array((np.ones(len(places)), places, plan.indptr), (own.shape[0], 60 + len(plan.owners)))
    np.testing.assert_array_equal(lists @ np.vstack([np.eye(60), ghosts.toarray()]), own.toarray())
    np.testing.assert_array_equal(np.searchsorted(bounds, plan.terms, "right") - 1, plan.owners.repeat(plan.lengths))
    plain = np.bincount(np.searchsorted(bounds, np.unique(own.indices), "right") - 1, minlength=ranks)
    assert (np.bincount(plan.owners, minlength=ranks) <= plain).all() and rank not in plan.owners
    assert (np.diff(plan.owners) >= 0).all()


def test_a_hub_gets_one_row_from_each_rank():
    star = adjacency(90, np.stack([np.zeros(89, np.int32), np.arange(1, 90, dtype=np.int32)], axis=1))
    assert [planned(star, np.arange(4) * 30, rank)[1].owners.tolist() for rank in range(3)] == [[1, 2], [0], [0]]


def test_it_comes_close_to_the_least_cover_which_is_as_large_as_the_best_matching():
    own, plan = planned(adjacency(8000, community_graph(8000, 20_000).edges), np.array([0, 4000, 8000]), 0)
    least = np.count_nonzero(maximum_bipartite_matching(own[:, 4000:]) >= 0)
    assert least <= len(plan.owners) < 1.15 * least
