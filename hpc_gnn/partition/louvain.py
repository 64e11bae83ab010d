"""Louvain communities (Blondel et al., 2008) of bounded weight, and their packing into balanced parts."""

import numpy as np
from scipy import sparse

from hpc_gnn.jit import Doubles, Floats, Int32s, Int64s, kernel

_SWEEPS = 8


def communities(adjacency: sparse.csr_array, weights: np.ndarray, heaviest: float) -> np.ndarray:
    """Each node's community, numbered from 0. None outweighs `heaviest`, unless it is a single node."""
    rng, matrix = np.random.default_rng(0), adjacency.astype(np.float32)
    community, weights = np.arange(matrix.shape[0], dtype=np.int32), weights.astype(np.float64)
    while matrix.nnz:
        lists = matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32, copy=False), matrix.data
        moved = _move_nodes(
            *lists, matrix.sum(axis=1, dtype=np.float64), weights, rng.permutation(len(weights)), heaviest
        )
        found, merged = np.unique(moved, return_inverse=True)
        if len(found) == len(weights):
            break
        community, weights, matrix = merged[community], np.bincount(merged, weights), _contract(matrix, merged)
    return community


def _contract(matrix: sparse.csr_array, groups: np.ndarray) -> sparse.csr_array:
    member = sparse.csr_array((np.ones(len(groups), np.float32), groups, np.arange(len(groups) + 1)))
    return member.T.tocsr() @ matrix @ member


@kernel()
def _move_nodes(
    indptr: Int64s, indices: Int32s, values: Floats, degrees: Doubles, weights: Doubles, order: Int64s, heaviest: float
) -> np.ndarray:
    """Move each node to the neighbouring community that gains the most modularity and has room."""
    community = np.arange(len(order))
    volumes, loads, total = degrees.copy(), weights.copy(), degrees.sum()
    links, seen = np.zeros(len(order)), np.empty(len(order), np.int64)
    for _ in range(_SWEEPS):
        moves = 0
        for node in order:
            count = 0
            for edge in range(indptr[node], indptr[node + 1]):
                if indices[edge] != node:
                    other = community[indices[edge]]
                    seen[count] = other
                    count += links[other] == 0
                    links[other] += values[edge]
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
    links, sizes = _contract(adjacency.astype(np.float32), community), np.bincount(community, weights)
    lists = links.indptr.astype(np.int64), links.indices.astype(np.int32), links.data
    return _pack(*lists, sizes, np.argsort(-sizes, kind="stable"), parts)[community]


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
