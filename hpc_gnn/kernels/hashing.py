"""The stateless hash behind sampling, negatives, shuffling and dropout.

A draw depends only on a key, made from (seed, purpose, step, layer), and on what it is drawn for, such as an original
node id. So threads and ranks draw alike, and there is no generator state to save.
"""

import hashlib
from typing import NamedTuple

import numpy as np

from hpc_gnn.jit import Int64s, inline, kernel


def derive_key(*parts: int | str) -> int:
    return int.from_bytes(hashlib.blake2b("/".join(map(str, parts)).encode(), digest_size=8).digest(), signed=True)


class Dropout(NamedTuple):
    """Entry `c` of the node with original id `i` is dropped if mix32(mix32(key, i), c) is below `threshold`."""

    key: int = 0
    threshold: int = 0
    scale: float = 1.0  # of the entries that stay

    @staticmethod
    def at(rate: float, *key: int | str) -> Dropout:
        return Dropout(derive_key(*key) & 0x7FFFFFFF, int(rate * 2**32), 1 / (1 - rate)) if rate else NO_DROPOUT


NO_DROPOUT = Dropout()


@inline
def mix(key: int, value: int) -> int:
    """64 well-mixed bits, by SplitMix64."""
    bits = np.uint64(key) + (np.uint64(value) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64(bits ^ (bits >> np.uint64(31)))  # type: ignore[return-value]


@inline
def mix32(key: int, value: int) -> int:
    """32 well-mixed bits, by Wellons's lowbias32. Dropout needs one per entry, and this hash vectorises."""
    bits = np.uint32(np.uint32(key) + np.uint32(value) * np.uint32(0x9E3779B9))
    bits = np.uint32((bits ^ (bits >> np.uint32(16))) * np.uint32(0x7FEB352D))
    bits = np.uint32((bits ^ (bits >> np.uint32(15))) * np.uint32(0x846CA68B))
    return np.uint32(bits ^ (bits >> np.uint32(16)))  # type: ignore[return-value]


@inline
def below(bits: int, bound: int) -> int:
    """Hashed bits as a uniform integer in [0, bound)."""
    return int((bits & (2**52 - 1)) * 2.0**-52 * bound)


@kernel()
def uniform_integers(key: int, values: Int64s, bound: int) -> np.ndarray:
    """One integer in [0, bound) for each of `values`."""
    result = np.empty(len(values), np.int32)
    for i in range(len(values)):
        result[i] = below(mix(key, values[i]), bound)
    return result


@kernel()
def uniform_rows(key: int, values: Int64s, width: int, bound: float) -> np.ndarray:
    """A row of numbers between -bound and bound for each of `values`."""
    result = np.empty((len(values), width), np.float32)
    for i in range(len(values)):
        stream = mix(key, values[i])
        for column in range(width):
            result[i, column] = (mix32(stream, column) * 2.0**-31 - 1) * bound
    return result


@kernel()
def shuffled(key: int, size: int, start: int, stop: int) -> np.ndarray:
    """Entries `start` to `stop` of a random permutation of range(size), which is never stored.

    A Feistel network permutes the next power of four, and is applied again until it lands inside the range.
    """
    half = 1
    while 1 << (2 * half) < size:
        half += 1
    mask = (1 << half) - 1
    result = np.empty(stop - start, np.int64)
    for i in range(start, stop):
        value = i
        while True:
            left, right = value >> half, value & mask
            for turn in range(8):
                left, right = right, left ^ (mix(key, 8 * right + turn) & mask)
            value = left << half | right
            if value < size:
                break
        result[i - start] = value
    return result
