"""A graph with what is known of its nodes and edges."""

import hashlib
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from hpc_gnn.errors import UserError
from hpc_gnn.graph.features import Features
from hpc_gnn.graph.ids import NodeIds

MAX_NODES = 2**31 - 1
AS_GIVEN = "{}"  # the encoding of features that were taken as they came


@dataclass(frozen=True)
class GivenSplit:
    """A split of the edges that comes with the graph. The dicts map "valid" and "test" to [pairs, 2] of nodes."""

    training: np.ndarray  # a bool for each of `Graph.edges`
    positives: dict[str, np.ndarray]  # may lack one key; those edges are then drawn from the training edges
    negatives: dict[str, np.ndarray]  # may lack either key


@dataclass(frozen=True)
class Graph:
    """Nodes are numbered from 0. `edges` is [edges, 2]: all known edges, distinct, sorted and without self-loops.

    Each has its source first if the graph is directed, and else its smaller node.
    """

    nodes: int
    edges: np.ndarray
    features: Features | None = None
    labels: np.ndarray | None = None  # [nodes] of class numbers, or [nodes, classes] of 0 and 1; -1 where unknown
    classes: np.ndarray | None = None  # their names
    roles: np.ndarray | None = None  # a split of the nodes that comes with the graph
    edge_features: np.ndarray | None = None  # a row for each of `edges`
    ids: NodeIds | None = None  # without them, node i has the id i
    directed: bool = False
    weights: np.ndarray | None = None  # float32 for each of `edges`
    times: np.ndarray | None = None  # float64 for each of `edges`; dates are seconds since 1970
    sides: np.ndarray | None = None  # a bool per node: True for the targets of a two-sided graph
    given: GivenSplit | None = None
    encoding: str | None = None  # JSON: how attributes became `features`
    report: dict[str, Any] | None = None  # what reading did

    def keys(self) -> np.ndarray:
        """One integer for each of `edges`, in ascending order."""
        return arc_keys(*self.edges.T)


@dataclass(frozen=True)
class Outline:
    """What a model's shape takes from a graph."""

    features: int
    edge_features: int = 0
    classes: tuple[str, ...] = ()
    several_labels: bool = False
    counts: bool = False  # whether the features are sparse and non-negative
    directed: bool = False
    two_sided: bool = False
    encoding: str = AS_GIVEN
    weights: bool = False
    times: bool = False


def check_node_count(nodes: int) -> None:
    if nodes > MAX_NODES:
        raise UserError(f"the graph has {nodes:,} nodes, but the limit is {MAX_NODES:,}.")


def first_target(graph: Graph) -> int | None:
    """In a two-sided graph, the sources are the nodes before it."""
    return None if graph.sides is None else int(np.count_nonzero(~graph.sides))


def arc_keys(sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """One integer per ordered pair. Keys sort as `Graph.edges` does."""
    keys = np.array(sources, np.int64)
    keys <<= 32
    keys |= np.asarray(targets).astype(np.int32, copy=False)
    return keys


def pair_keys(sources: np.ndarray, targets: np.ndarray, directed: bool = False) -> np.ndarray:
    """One integer per pair, the same for both directions unless `directed`."""
    if directed:
        return arc_keys(sources, targets)
    return arc_keys(np.minimum(sources, targets), np.maximum(sources, targets))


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


def canonical_edges(sources: np.ndarray, targets: np.ndarray, directed: bool = False) -> np.ndarray:
    """Drop duplicates, self-loops and, unless `directed`, direction."""
    return key_pairs(distinct(pair_keys(sources, targets, directed)[sources != targets]))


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
