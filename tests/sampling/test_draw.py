import itertools
from collections import Counter

import numpy as np
from hypothesis import given, strategies
from scipy import stats
from support import seeds

from hpc_gnn.kernels.hashing import derive_key
from hpc_gnn.sampling.draw import HiddenEdges, draw_positions, drop_hidden, relabel


def test_samples_are_uniform_over_the_neighbours_that_are_not_hidden():
    count = 6000
    nodes, lists = np.arange(10, 10 + count, dtype=np.int32), np.arange(7, dtype=np.int32)
    heads = np.stack([np.zeros(count), np.full(count, 7), np.full(count, 7), nodes], axis=1).astype(np.int64)
    hidden = HiddenEdges(np.full(count, 3), nodes)
    indptr, positions = draw_positions(heads, hidden.counts(nodes), 2, derive_key(0))
    neighbours = lists[positions]
    kept = drop_hidden(indptr, positions, neighbours, nodes, hidden.counts(nodes), hidden.keys, 2)
    assert np.array_equal(indptr, 2 * np.arange(count + 1))
    seen = Counter(map(frozenset, neighbours[:kept].reshape(-1, 2).tolist()))
    assert set(seen) == set(map(frozenset, itertools.combinations([0, 1, 2, 4, 5, 6], 2)))
    assert stats.chisquare(list(seen.values())).pvalue > 0.001


@given(seeds, strategies.sampled_from([30, 2**31 - 1]), strategies.integers(0, 200))
def test_relabel_numbers_nodes_as_they_first_appear(seed, nodes, mentions):
    rng = np.random.default_rng(seed)
    pool = rng.choice(nodes, 30, replace=False).astype(np.int32)
    known, mentioned = pool[: seed % 10], rng.choice(pool, mentions)
    found, labels = relabel(known, mentioned, nodes)
    assert found.tolist() == list(dict.fromkeys([*known, *mentioned]))
    assert np.array_equal(found[labels], mentioned)
