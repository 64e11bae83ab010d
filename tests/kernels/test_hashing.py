import numpy as np
from hypothesis import given, strategies
from scipy import stats
from support import seeds

from hpc_gnn.kernels.hashing import derive_key, shuffled, uniform_integers


@given(seeds, strategies.integers(0, 2000))
def test_shuffling_in_pieces_gives_a_permutation(seed, size):
    key = derive_key(seed)
    pieces = [shuffled(key, size, 0, size // 3), shuffled(key, size, size // 3, size)]
    assert sorted(np.concatenate(pieces)) == list(range(size))


def test_each_item_is_as_likely_to_come_first():
    firsts = [shuffled(derive_key(seed), 37, 0, 1)[0] for seed in range(5000)]
    assert stats.chisquare(np.bincount(firsts, minlength=37)).pvalue > 0.001


def test_integers_are_uniform():
    counts = np.bincount(uniform_integers(derive_key(0), np.arange(100_000), 91))
    assert len(counts) == 91 and stats.chisquare(counts).pvalue > 0.001
