"""An undirected graph with node features."""

import hashlib
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from hpc_gnn.errors import UserError
from hpc_gnn.graph.features import Features

MAX_NODES = 2**31 - 1


@dataclass(frozen=True)
class Graph:
    """Nodes are numbered from 0. `edges` is [edges, 2]: distinct, sorted, and with the smaller node first."""

    nodes: int
    edges: np.ndarray
    features: Features | None = None
    labels: np.ndarray | None = None  # [nodes] of class numbers, or [nodes, classes] of 0 and 1; -1 where unknown
    classes: np.ndarray | None = None  # their names
    roles: np.ndarray | None = None  # a split of the nodes that comes with the graph
    edge_features: np.ndarray | None = None  # a row for each of `edges`


@dataclass(frozen=True)
class Outline:
    """What a model's shape takes from a graph."""

    features: int
    edge_features: int = 0
    classes: tuple[str, ...] = ()
    several_labels: bool = False
    counts: bool = False  # whether the features are sparse and non-negative


def check_node_count(nodes: int) -> None:
    if nodes > MAX_NODES:
        raise UserError(f"the graph has {nodes:,} nodes, but the limit is {MAX_NODES:,}.")


def pair_keys(sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """One integer per unordered pair. Keys sort as `Graph.edges` does."""
    keys = np.minimum(sources, targets).astype(np.int64)
    keys <<= 32
    keys |= np.maximum(sources, targets)
    return keys


def key_pairs(keys: np.ndarray) -> np.ndarray:
    pairs = np.empty((len(keys), 2), np.int32)
    pairs[:, 0], pairs[:, 1] = keys >> 32, keys & 0xFFFFFFFF
    return pairs


def distinct(values: np.ndarray) -> np.ndarray:
    """The sorted distinct values; on large integer arrays, several times faster than `np.unique`."""
    values = np.sort(values)
    first = np.ones(len(values), bool)
    first[1:] = values[1:] != values[:-1]
    return values[first]


def contains(ordered: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Which of `values` are in a sorted array."""
    if not len(ordered):
        return np.zeros(len(values), bool)
    return ordered.take(np.searchsorted(ordered, values), mode="clip") == values


def canonical_edges(sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Drop direction, duplicates and self-loops."""
    return key_pairs(distinct(pair_keys(sources, targets)[sources != targets]))


def offsets(counts: Any) -> np.ndarray:
    """Where each of consecutive runs starts, and where the last one ends."""
    result = np.zeros(len(counts) + 1, np.int64)
    np.cumsum(counts, out=result[1:])
    return result


def adjacency(nodes: int, edges: np.ndarray) -> sparse.csr_array:
    """Both directions of canonical edges, with each node's neighbours in ascending order."""
    starts = offsets(np.bincount(edges[:, 0], minlength=nodes)).astype(sparse.get_index_dtype(maxval=2 * len(edges)))
    upper = sparse.csr_array((np.ones(len(edges), bool), edges[:, 1].copy(), starts), shape=(nodes, nodes))
    return upper + upper.T


def fingerprint(*items: Any) -> str:
    """A name for content: arrays by their bytes, anything else by its `repr`."""
    digest = hashlib.sha256()
    for item in items:
        if isinstance(item, np.ndarray):
            digest.update(f"{item.dtype}{item.shape}".encode())
            digest.update(np.ascontiguousarray(item).data)
        else:
            digest.update(repr(item).encode())
    return digest.hexdigest()[:24]
