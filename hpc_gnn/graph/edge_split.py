"""Holding out edges, with pools of negatives to rank them against."""

import numpy as np

from hpc_gnn.errors import UserError
from hpc_gnn.graph.graph import GivenSplit, Graph, arc_keys, contains, distinct, first_target, key_pairs, pair_keys
from hpc_gnn.graph.split import HELD_OUT, TEST, TRAIN, VALID, Split, inherit

_CAPS = {"valid": 1, "test": 5}  # the test is scored once, so it can afford more
_SYMMETRIC_FROM = 0.9  # the share of arcs with a reverse, from which a file simply lists each edge both ways


def split_edges(
    graph: Graph, how: str, valid_share: float, test_share: float, negatives: int, most: int, seed: int, *,
    inherited: np.ndarray | None = None,
) -> Split:  # fmt: skip
    """Each edge gets one role. The pools that are drawn here are disjoint, and hold no edge of the graph.

    Beyond `most` validation edges, a sample is scored. The reverse of a held-out arc would give it away, so that is
    held out too. Only in a split by time does an earlier one stay, since it was known by then.
    """
    rng, given = np.random.default_rng(seed), graph.given if how == "given" else None
    pairs = _reciprocal_arcs(graph)
    if given is not None:
        roles = _given_roles(graph, given, pairs, {"valid": valid_share, "test": test_share}, rng)
    elif how == "time":
        roles = _by_time(graph, valid_share, test_share)
        pairs = pairs if pairs.size >= _SYMMETRIC_FROM * len(graph.edges) else pairs[:0]
    else:
        roles = _random_roles(len(graph.edges), pairs, valid_share, test_share, rng)
    own, roles = roles, inherit(roles, inherited, keep_held_out=given is None and how != "time")
    as_given = {} if given is None or not np.array_equal(own, roles) else given.positives
    pools, positives = {} if given is None else dict(given.negatives), {}
    for name, role in HELD_OUT.items():
        scored = as_given[name] if name in as_given else graph.edges[roles == role]
        if len(scored) > (cap := most * _CAPS[name]) and not (name in pools and name == "test"):
            scored = scored[np.sort(rng.choice(len(scored), cap, replace=False))]
        positives[name] = scored
    for arcs, reverses in pairs.T, pairs.T[::-1]:
        roles[arcs] = np.where(roles[arcs] == TRAIN, roles[reverses], roles[arcs])
    if TRAIN not in roles:
        raise UserError("no training edges are left once the reverses of the held-out arcs are. Check the split.")
    counts = {name: negatives * len(scored) for name, scored in positives.items() if name not in pools}
    drawn = np.split(non_edges(graph, sum(counts.values()), rng), np.cumsum(list(counts.values()), dtype=int))
    return Split(roles, pools | dict(zip(counts, drawn)), positives, reverses_held_out=bool(len(pairs)))


def _reciprocal_arcs(graph: Graph) -> np.ndarray:
    """[pairs, 2] of places among the edges: an arc, and its reverse."""
    if not graph.directed:
        return np.empty((0, 2), np.int64)
    keys, (sources, targets) = graph.keys(), graph.edges.T
    upwards = np.flatnonzero(sources < targets)
    reverses = arc_keys(targets[upwards], sources[upwards])
    found = contains(keys, reverses)
    return np.stack([upwards[found], np.searchsorted(keys, reverses[found])], axis=1)


def _roles_in_order(edges: int, valid_share: float, test_share: float) -> np.ndarray:
    valid, test = max(1, round(edges * valid_share)), max(1, round(edges * test_share))
    if valid + test >= edges:
        raise UserError(f"the graph has {edges} edges, too few to split into training, validation and test.")
    return np.repeat(np.array([TRAIN, VALID, TEST], np.int8), [edges - valid - test, valid, test])


def _random_roles(
    edges: int, pairs: np.ndarray, valid_share: float, test_share: float, rng: np.random.Generator
) -> np.ndarray:
    """An arc and its reverse draw one role."""
    drawn = _roles_in_order(edges - len(pairs), valid_share, test_share)
    rng.shuffle(drawn)
    draws, roles = np.ones(edges, bool), np.empty(edges, np.int8)
    draws[pairs[:, 1]] = False
    roles[draws] = drawn
    roles[pairs[:, 1]] = roles[pairs[:, 0]]
    return roles


def _given_roles(
    graph: Graph, given: GivenSplit, pairs: np.ndarray, shares: dict[str, float], rng: np.random.Generator
) -> np.ndarray:
    """A role that the split lacks is drawn from its training edges."""
    roles = np.where(given.training, TRAIN, TEST).astype(np.int8)
    if "valid" in given.positives:
        valid = distinct(pair_keys(given.positives["valid"][:, 0], given.positives["valid"][:, 1], graph.directed))
        roles[~given.training & contains(valid, graph.keys())] = VALID
    for name in HELD_OUT.keys() - given.positives.keys():
        free = roles == TRAIN
        free[pairs[:, 0]] &= free[pairs[:, 1]]
        free[pairs[:, 1]] = False  # it will follow its reverse
        places = np.flatnonzero(free)
        if len(places) < 2:
            raise UserError(f"the graph has too few training edges to draw {name} edges from them.")
        count = np.clip(round(shares[name] * len(places)), 1, len(places) - 1)
        roles[rng.choice(places, count, replace=False)] = HELD_OUT[name]
    return roles


def _by_time(graph: Graph, valid_share: float, test_share: float) -> np.ndarray:
    """The latest edges are the test. Those of one moment stay together, so the shares are only approached."""
    if graph.times is None:
        raise UserError("--split time needs a time for each edge. Name the edge table's with --time-column.")
    wanted = np.bincount(_roles_in_order(len(graph.edges), valid_share, test_share)).cumsum()
    moments, counts = np.unique(graph.times, return_counts=True)
    if len(moments) < 3:
        raise UserError("--split time needs edges from at least three different times.")
    test = np.clip(np.abs(counts.cumsum() - wanted[VALID]).argmin() + 1, 2, len(moments) - 1)
    valid = np.clip(np.abs(counts.cumsum() - wanted[TRAIN]).argmin() + 1, 1, test - 1)
    return np.searchsorted(moments[[valid, test]], graph.times, "right").astype(np.int8)


def non_edges(graph: Graph, count: int, rng: np.random.Generator) -> np.ndarray:
    """A uniform sample of distinct pairs that could be edges but are not, in random order."""
    nodes, first = graph.nodes, first_target(graph)
    pairs = nodes * (nodes - 1) // (1 if graph.directed else 2) if first is None else first * (nodes - first)
    free = pairs - len(graph.edges)
    if count > free:
        raise UserError(
            f"evaluation needs {count:,} unconnected pairs, but the graph has only {free:,}. "
            "Lower --eval-negatives, --valid-share or --test-share."
        )
    edges, found = graph.keys(), np.empty(0, np.int64)
    while len(found) < count:
        if 4 * (free - count) < pairs:  # so crowded that drawing at random would mostly miss
            sources, targets = np.mgrid[: first or nodes, first or 0 : nodes].reshape(2, -1)
        else:
            draws = int(1.1 * (count - len(found)) * pairs / (free - len(found))) + 16
            sources = rng.integers(first or nodes, size=draws, dtype=np.int32)
            targets = rng.integers(first or 0, nodes, size=draws, dtype=np.int32)
        found = distinct(np.concatenate([found, pair_keys(sources, targets, graph.directed)[sources != targets]]))
        found = found[~contains(edges, found)]
    rng.shuffle(found)
    return key_pairs(found[:count])
