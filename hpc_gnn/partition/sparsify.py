"""Effective-resistance sparsification (Spielman and Srivastava), with the degree bound that SpLPG uses."""

import numpy as np
from scipy import sparse


def sparsify(lists: sparse.csr_array, owned: np.ndarray, alpha: float, rng: np.random.Generator) -> sparse.csr_array:
    """Thin one part: `lists` is [owned, all nodes], and so is the result, which holds the kept edges' weights.

    L = alpha x directed edges are drawn with replacement, with p(u, v) proportional to 1/d(u) + 1/d(v), where
    degrees are those inside the part. An edge weighs (times drawn) / (L p), which is 1 in expectation.
    """
    if not lists.nnz:
        return lists.astype(np.float32)
    row_of = np.full(lists.shape[1], -1, np.int32)
    row_of[owned] = np.arange(len(owned))
    rows, columns = lists.tocoo().coords
    once = (row_of[columns] < 0) | (owned[rows] < columns)  # an inner edge stands in two lists, a cut edge in one
    rows, columns = rows[once], columns[once]

    degrees = np.bincount(lists.indices, minlength=lists.shape[1])
    degrees[owned] = np.diff(lists.indptr)
    chances = 1 / degrees[owned[rows]] + 1 / degrees[columns]
    chances /= chances.sum()
    draws = max(1, round(alpha * 2 * len(rows)))
    times = rng.multinomial(draws, chances)

    kept = np.flatnonzero(times)
    rows, columns, weights = rows[kept], columns[kept], (times[kept] / (draws * chances[kept])).astype(np.float32)
    inner = row_of[columns] >= 0
    both = np.concatenate([rows, row_of[columns[inner]]]), np.concatenate([columns, owned[rows[inner]]])
    return sparse.csr_array((np.concatenate([weights, weights[inner]]), both), shape=lists.shape)
