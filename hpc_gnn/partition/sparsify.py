"""Effective-resistance sparsification (Spielman and Srivastava), with the degree bound that SpLPG uses."""

from collections.abc import Callable

import numpy as np
from scipy import sparse

PAPER_ALPHA = 0.15
_DRAWS_PER_NODE, _SMALL_PART = (8, 2), 1 << 16  # for `auto`: in a small part, and beyond that many draws


def draws_for(alpha: float | str, nodes: int, edges: int) -> int:
    """Thinning a small or sparse part saves few bytes, and leaves many nodes without a neighbour."""
    if isinstance(alpha, str):
        plenty, few = (nodes * draws for draws in _DRAWS_PER_NODE)
        return max(draws_for(PAPER_ALPHA, nodes, edges), min(plenty, _SMALL_PART + few))
    return max(1, round(alpha * 2 * edges))


def sparsify(
    lists: sparse.csr_array, owned: np.ndarray, alpha: float | str, rng: np.random.Generator,
    weigh: Callable[[np.ndarray, np.ndarray], np.ndarray] | None = None,
) -> sparse.csr_array:  # fmt: skip
    """Thin one part: `lists` is [owned, all nodes], and so is the result, which holds the kept edges' factors.

    L = alpha x directed edges are drawn with replacement, with p(u, v) proportional to w(u, v) (1/d(u) + 1/d(v)), where
    d sums the weights inside the part. An edge's factor is (times drawn) / (L p), which is 1 in expectation.
    """
    if not lists.nnz:
        return lists.astype(np.float32)
    row_of = np.full(lists.shape[1], -1, np.int32)
    row_of[owned] = np.arange(len(owned))
    rows, columns = lists.tocoo().coords
    once = (row_of[columns] < 0) | (owned[rows] < columns)  # an inner edge stands in two lists, a cut edge in one
    rows, columns = rows[once], columns[once]

    weights = None if weigh is None else weigh(owned[rows], columns).astype(np.float64)
    degrees = sum(np.bincount(ends, weights, lists.shape[1]) for ends in (owned[rows], columns))
    chances = (1 / degrees[owned[rows]] + 1 / degrees[columns]) * (1 if weights is None else weights)  # type: ignore[index]
    chances /= chances.sum()
    draws = draws_for(alpha, len(owned), len(rows))
    times = rng.multinomial(draws, chances)

    kept = np.flatnonzero(times)
    rows, columns, factors = rows[kept], columns[kept], (times[kept] / (draws * chances[kept])).astype(np.float32)
    inner = row_of[columns] >= 0
    both = np.concatenate([rows, row_of[columns[inner]]]), np.concatenate([columns, owned[rows[inner]]])
    return sparse.csr_array((np.concatenate([factors, factors[inner]]), both), shape=lists.shape)
