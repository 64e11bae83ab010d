"""What all the runs in a chain of warm starts have trained on.

A run's own graph may lack a node or edge that an ancestor trained on, and that comes back in a later graph. So its
split keeps a 64-bit key for each such item. The keys are stored, and must be made alike in every release.
"""

import hashlib
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from hpc_gnn.graph.features import dense_chunks
from hpc_gnn.graph.graph import Graph, contains, distinct
from hpc_gnn.graph.ids import ids_of
from hpc_gnn.graph.split import TRAIN, Split

Keys = np.ndarray  # [ways of knowing an item, items] of uint64; 0 where a way fails for an item


def with_ancestors(roles: np.ndarray, keys: Keys, old: Split) -> np.ndarray:
    """`roles`, but training for the items that the `old` split's ancestors trained on."""
    return np.where(np.any([contains(old.ancestors, own) for own in keys], axis=0), TRAIN, roles).astype(np.int8)


def handed_down(split: Split, keys: Keys, old: Split, old_keys: Keys) -> Split:
    """The split, with the keys of all that the `old` one and its ancestors trained on, and it does not."""
    before = distinct(np.concatenate([old.ancestors, old_keys[:, old.roles == TRAIN].ravel()]))
    now = distinct(keys[:, split.roles == TRAIN].ravel())
    return replace(split, ancestors=before[~contains(now, before) & (before != 0)])


def text_keys(texts: Iterable[str]) -> np.ndarray:
    return np.frombuffer(b"".join(hashlib.blake2b(text.encode(), digest_size=8).digest() for text in texts), "<u8")


def node_keys(graph: Graph) -> Keys:
    """By id, and by a row of features that no other node has."""
    sides = np.zeros(graph.nodes, bool) if graph.sides is None else graph.sides
    ids = ids_of(graph).take(np.arange(graph.nodes))
    by_id = text_keys(f"{side:d} {own}" for side, own in zip(sides.tolist(), ids.tolist()))
    if graph.features is None:
        return by_id[None]
    by_row = row_keys(graph.features)
    _, places, counts = np.unique(by_row, return_inverse=True, return_counts=True)
    return np.stack([by_id, np.where(counts[places] == 1, by_row, 0)])


def edge_keys(graph: Graph) -> Keys:
    """By the ids of both ends, in either order."""
    return node_keys(replace(graph, features=None))[0][graph.edges].sum(axis=1)[None]


def row_keys(features: Any) -> np.ndarray:
    """The sum of a row's float32 bits, each times its column's factor. Sparse and dense rows get the same."""
    factors = text_keys(map(str, range(features.shape[1])))
    if not sparse.issparse(features):
        return np.concatenate([chunk.view(np.uint32) @ factors for _, chunk in dense_chunks(features)])
    terms = features.data.astype(np.float32).view(np.uint32) * factors[features.indices]
    return np.diff(np.concatenate([np.zeros(1, np.uint64), terms.cumsum()])[features.indptr])
