"""From rows of node numbers to a graph's edges, and the edges that a split holds out."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from hpc_gnn.errors import UserError
from hpc_gnn.graph.graph import (
    GivenSplit,
    Graph,
    check_node_count,
    contains,
    distinct,
    key_pairs,
    pair_keys,
)
from hpc_gnn.graph.ids import NodeIds
from hpc_gnn.graph.report import reported

Pools = dict[str, np.ndarray]


def assemble(
    ids: NodeIds, sources: np.ndarray, targets: np.ndarray, directed: bool, *,
    weights: np.ndarray | None = None, times: np.ndarray | None = None, edge_features: np.ndarray | None = None,
) -> Graph:  # fmt: skip
    """Rows that name the same edge merge: weights add up, the earliest time stays and features are averaged."""
    check_node_count(len(ids))
    proper = sources != targets
    keys, merged = pair_keys(sources, targets, directed)[proper], dict[str, Any]()
    if weights is None and times is None and edge_features is None:
        edges = key_pairs(distinct(keys))
    else:
        order = np.argsort(keys)
        keys, rows = keys[order], np.flatnonzero(proper)[order]
        del order
        starts = np.flatnonzero(np.diff(keys, prepend=-1))
        edges = key_pairs(keys[starts])
        if weights is not None:
            sums = np.add.reduceat(weights.astype(np.float32, copy=False)[rows], starts, dtype=np.float64)
            merged["weights"] = np.minimum(sums, np.finfo(np.float32).max).astype(np.float32)
        if times is not None:
            merged["times"] = np.minimum.reduceat(times[rows], starts).astype(np.float64, copy=False)
        if edge_features is not None:
            bounds = np.append(starts, len(rows))
            shares = np.repeat(1 / np.diff(bounds), np.diff(bounds)).astype(np.float32)
            means = sparse.csr_array((shares, rows, bounds), shape=(len(edges), len(sources)))
            merged["edge_features"] = means @ edge_features.astype(np.float32)
    plain = ids.first_target is None and not ids.are_text and ids.take([0, len(ids) - 1]).tolist() == [0, len(ids) - 1]
    graph = Graph(len(ids), edges, ids=None if plain else ids, directed=directed, sides=ids.sides(), **merged)
    return reported(
        graph,
        rows=len(sources),
        self_loops=len(sources) - len(keys),
        duplicates=len(keys) - len(edges),
        direction_ignored=not directed and ids.first_target is None,
    )


def _edge_keys(pairs: np.ndarray, graph: Graph) -> np.ndarray:
    """The keys that pairs would have as edges of `graph`, without self-loops."""
    return pair_keys(pairs[:, 0], pairs[:, 1], graph.directed)[pairs[:, 0] != pairs[:, 1]]


def with_held_out(graph: Graph, positives: Pools, negatives: Pools) -> Graph:
    """`graph`'s edges train. Held-out edges that it lacks join it with weight 1, the latest time and zero features."""
    known = graph.keys()
    keys = distinct(np.concatenate([known, *(_edge_keys(pairs, graph) for pairs in positives.values())]))
    training = contains(known, keys)
    latest = 0 if graph.times is None else graph.times.max(initial=-np.finfo(float).max)
    changes: dict[str, Any] = {}
    for field, filler in ("weights", 1), ("times", latest), ("edge_features", 0):
        if (values := getattr(graph, field)) is not None:
            changes[field] = np.full((len(keys), *values.shape[1:]), filler, values.dtype)
            changes[field][training] = values
    return replace(graph, edges=key_pairs(keys), given=GivenSplit(training, positives, negatives), **changes)


def with_own_split(graph: Graph, positives: Pools, negatives: Pools) -> Graph:
    """As `with_held_out`, but no edge gets two roles and no negative is an edge. Pairs come out sorted.

    `positives` may lack one of the two roles.
    """
    held = {role: distinct(_edge_keys(pairs, graph)) for role, pairs in positives.items()}
    if len(held) == 2:
        held["valid"] = held["valid"][~contains(held["test"], held["valid"])]
    whole = with_held_out(graph, {role: key_pairs(own) for role, own in held.items()}, {})
    assert whole.given is not None
    keys = whole.keys()
    leaked = whole.given.training & np.any([contains(own, keys) for own in held.values()], axis=0)
    pools = {role: np.sort(_edge_keys(pairs, graph)) for role, pairs in negatives.items()}
    pools = {role: key_pairs(pool[~contains(keys, pool)]) for role, pool in pools.items()}
    given = GivenSplit(whole.given.training & ~leaked, whole.given.positives, pools)
    sizes = {"training edges": given.training.sum()} | {f"{role} edges": len(own) for role, own in held.items()}
    for what, size in (sizes | {f"{role} negatives": len(pool) for role, pool in pools.items()}).items():
        if not size:
            raise UserError(
                f"no {what} are left once self-loops and pairs with two roles are dropped. Check the split."
            )
    return reported(
        replace(whole, given=given),
        held_out_in_training=int(leaked.sum()),
        held_out_dropped=sum(map(len, positives.values())) - sum(map(len, held.values())),
        negatives_dropped=sum(map(len, negatives.values())) - sum(map(len, pools.values())),
    )
