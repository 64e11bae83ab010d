"""Louvain communities (Blondel et al., 2008) of bounded weight, and their packing into balanced parts."""

from typing import Any

import numpy as np
from scipy import sparse

from hpc_gnn.graph.graph import offsets
from hpc_gnn.jit import Doubles, Floats, Int32s, Int64s, kernel

_SWEEPS = 8


def communities(adjacency: sparse.csr_array, weights: np.ndarray, heaviest: float) -> np.ndarray:
    """Each node's community, numbered from 0. None outweighs `heaviest`, unless it is a single node."""
    rng, matrix = np.random.default_rng(0), adjacency
    community, weights = np.arange(matrix.shape[0], dtype=np.int32), weights.astype(np.float64)
    while matrix.nnz:
        degrees = (np.diff(matrix.indptr) if matrix.dtype == bool else matrix.sum(axis=1)).astype(np.float64)
        moved = _move_nodes(*_lists(matrix), degrees, weights, rng.permutation(len(weights)), heaviest)
        found, merged = np.unique(moved, return_inverse=True)
        if len(found) == len(weights):
            break
        community, weights, matrix = merged[community], np.bincount(merged, weights), contract(matrix, merged)
    return community


def _lists(matrix: sparse.csr_array) -> tuple[Any, ...]:
    """A matrix of truth values needs none."""
    values = None if matrix.dtype == bool else matrix.data.astype(np.float32, copy=False)
    return matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32, copy=False), values


def contract(matrix: sparse.csr_array, groups: np.ndarray) -> sparse.csr_array:
    """The sums of the entries between each two groups. Its memory goes by the result, not by `matrix`."""
    members, starts = np.argsort(groups, kind="stable"), offsets(np.bincount(groups))
    arrays = _contract(*_lists(matrix), groups.astype(np.int32), members, starts)
    return sparse.csr_array(arrays, shape=(len(starts) - 1,) * 2)


@kernel()
def _contract(
    indptr: Int64s, indices: Int32s, values: Floats, groups: Int32s, members: Int64s, starts: Int64s
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    # Only the pages that get written take memory.
    sums, columns = np.empty(len(indices) + 1, np.float32), np.empty(len(indices) + 1, np.int32)
    ends, links = np.zeros_like(starts), np.zeros(len(starts))
    for group in range(len(starts) - 1):
        end = ends[group]
        for node in members[starts[group] : starts[group + 1]]:
            for edge in range(np.uint64(indptr[node]), np.uint64(indptr[node + 1])):
                columns[end] = other = groups[np.uint32(indices[edge])]
                end += links[np.uint32(other)] == 0
                links[np.uint32(other)] += values[edge] if len(values) else 1
        for entry in range(ends[group], end):
            sums[entry], links[columns[entry]] = links[columns[entry]], 0
        ends[group + 1] = end
    return sums[: ends[-1]], columns[: ends[-1]], ends


@kernel()
def _move_nodes(
    indptr: Int64s, indices: Int32s, values: Floats, degrees: Doubles, weights: Doubles, order: Int64s, heaviest: float
) -> np.ndarray:
    """Move each node to the neighbouring community that gains the most modularity and has room."""
    community = np.arange(len(order), dtype=np.int32)
    volumes, loads, total = degrees.copy(), weights.copy(), degrees.sum()
    links, seen = np.zeros(len(order), np.float32), np.empty(len(order) + 1, np.int32)
    for _ in range(_SWEEPS):
        moves = 0
        for node in order:
            count = 0
            for edge in range(np.uint64(indptr[node]), np.uint64(indptr[node + 1])):
                if indices[edge] != node:
                    seen[count] = other = community[np.uint32(indices[edge])]
                    count += links[np.uint32(other)] == 0
                    links[np.uint32(other)] += values[edge] if len(values) else 1
            best = home = community[node]
            volumes[home] -= degrees[node]
            loads[home] -= weights[node]
            best_gain = links[home] - degrees[node] * volumes[home] / total
            for other in seen[:count]:
                gain = links[other] - degrees[node] * volumes[other] / total
                links[other] = 0
                if gain > best_gain and loads[other] + weights[node] <= heaviest:
                    best, best_gain = other, gain
            community[node] = best
            volumes[best] += degrees[node]
            loads[best] += weights[node]
            moves += best != home
        if moves <= len(order) // 100:
            break
    return community


def pack(adjacency: sparse.csr_array, community: np.ndarray, weights: np.ndarray, parts: int) -> np.ndarray:
    """Each node's part. Heaviest first, a community joins the part with room that it has the most edges to."""
    links, sizes = contract(adjacency, community), np.bincount(community, weights)
    return _pack(*_lists(links), sizes, np.argsort(-sizes, kind="stable"), parts)[community]


@kernel()
def _pack(indptr: Int64s, indices: Int32s, values: Floats, sizes: Doubles, order: Int64s, parts: int) -> np.ndarray:
    part_of, loads, room = np.full(len(sizes), -1, np.int32), np.zeros(parts), sizes.sum() / parts
    for group in order:
        links = np.zeros(parts)
        for edge in range(indptr[group], indptr[group + 1]):
            if part_of[indices[edge]] >= 0:
                links[part_of[indices[edge]]] += values[edge]
        best = int(loads.argmin())
        for part in range(parts):
            if links[part] > links[best] and loads[part] + sizes[group] <= room:
                best = part
        part_of[group] = best
        loads[best] += sizes[group]
    return part_of
