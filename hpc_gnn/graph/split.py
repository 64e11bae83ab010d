"""Holding out nodes, or edges with pools of negatives to rank them against."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from hpc_gnn.errors import UserError
from hpc_gnn.graph.graph import Graph, contains, distinct, key_pairs, pair_keys
from hpc_gnn.hdf5 import create_hdf5, open_hdf5

TRAIN, VALID, TEST, UNUSED = 0, 1, 2, -1
HELD_OUT = {"valid": VALID, "test": TEST}
_CAPS = {"valid": 1, "test": 5}  # the test is scored once, so it can afford more


@dataclass(frozen=True)
class Split:
    """A role for each node, graph or edge. For edges, each held-out role has the pairs that are scored."""

    roles: np.ndarray
    negatives: dict[str, np.ndarray] = field(default_factory=dict)
    positives: dict[str, np.ndarray] = field(default_factory=dict)

    def write(self, path: Path) -> None:
        with create_hdf5(path, "split") as file:
            file["roles"] = self.roles
            file.create_group("negatives").update(self.negatives)
            file.create_group("positives").update(self.positives)

    @staticmethod
    def read(path: Path) -> Split:
        with open_hdf5(path, "split") as file:
            pools = ({name: pool[:] for name, pool in file[kind].items()} for kind in ("negatives", "positives"))
            return Split(file["roles"][:], *pools)


def roles_in_order(items: int, noun: str, valid_share: float, test_share: float) -> np.ndarray:
    valid, test = max(1, round(items * valid_share)), max(1, round(items * test_share))
    if valid + test >= items:
        raise UserError(f"the graph has {items} {noun}, too few to split into training, validation and test.")
    return np.repeat(np.array([TRAIN, VALID, TEST], np.int8), [items - valid - test, valid, test])


def random_roles(items: int, noun: str, valid_share: float, test_share: float, rng: np.random.Generator) -> np.ndarray:
    roles = roles_in_order(items, noun, valid_share, test_share)
    rng.shuffle(roles)
    return roles


def inherit(roles: np.ndarray, inherited: np.ndarray | None, *, keep_held_out: bool) -> np.ndarray:
    """What an earlier model trained on is no test. A random split also keeps what that model held out."""
    if inherited is not None:
        kept = (inherited != UNUSED) if keep_held_out else (inherited == TRAIN)
        roles = np.where(kept & (roles != UNUSED), inherited, roles).astype(np.int8)
        for name, role in HELD_OUT.items():
            if role not in roles:
                raise UserError(
                    f"the model was trained on all of the graph's {name} set, so there is nothing to score."
                )
    return roles


def stratified_roles(
    labels: np.ndarray, valid_share: float, test_share: float, folds: int, fold: int, rng: np.random.Generator
) -> np.ndarray:
    """Each class is spread evenly over the roles. With `folds`, the test is the one numbered `fold`, from 1."""
    if len(labels) < max(3, folds + 2):
        raise UserError(f"there are {len(labels)} labelled graphs, too few to split in that way.")
    order, roles = rng.permutation(len(labels)), np.full(len(labels), TRAIN, np.int8)
    order = order[np.argsort(labels[order] if labels.ndim == 1 else labels[order, 0], kind="stable")]

    def spread(among: np.ndarray, share: float, spared: int) -> np.ndarray:
        count = min(max(1, round(share * len(labels))), len(among) - spared)
        return among[((np.arange(count) + 0.5) * len(among) / count).astype(int)]

    roles[order[fold - 1 :: folds] if folds else spread(order, test_share, 2)] = TEST
    roles[spread(order[roles[order] == TRAIN], valid_share, 1)] = VALID
    return roles


def labelled_roles(
    labelled: Any, noun: str, given: np.ndarray | None, draw: Callable[[np.ndarray, np.random.Generator], np.ndarray],
    seed: int, inherited: np.ndarray | None,
) -> np.ndarray:  # fmt: skip
    """For a graph's nodes or a collection's graphs: the `given` roles, or ones drawn. The unlabelled get none."""
    if len(labelled.classes) < 2:
        raise UserError("the labels name fewer than two classes. Note that -1 marks what is unlabelled.")
    known = (labelled.labels >= 0).reshape(len(labelled.labels), -1).any(axis=1)
    roles = np.full(len(known), UNUSED, np.int8)
    roles[known] = draw(labelled.labels[known], np.random.default_rng(seed)) if given is None else given[known]
    for name, role in {"train": TRAIN, **HELD_OUT}.items():
        if role not in roles:
            raise UserError(f"the given split has no labelled {name} {noun}. Mend it, or use --split random.")
    return inherit(roles, inherited, keep_held_out=given is None)


def split_edges(
    graph: Graph, how: str, valid_share: float, test_share: float, negatives: int, most: int, seed: int, *,
    inherited: np.ndarray | None = None,
) -> Split:  # fmt: skip
    """Each edge gets one role. The pools that are drawn here are disjoint, and hold no edge of the graph.

    Beyond `most` validation edges, a sample is scored.
    """
    rng, given = np.random.default_rng(seed), graph.given if how == "given" else None
    if given is not None:
        roles = np.where(given.training, TRAIN, TEST).astype(np.int8)
        valid = distinct(pair_keys(given.positives["valid"][:, 0], given.positives["valid"][:, 1], graph.directed))
        roles[~given.training & contains(valid, graph.keys())] = VALID
    elif how == "time":
        roles = _by_time(graph, valid_share, test_share)
    else:
        roles = random_roles(len(graph.edges), "edges", valid_share, test_share, rng)
    own, roles = roles, inherit(roles, inherited, keep_held_out=given is None and how != "time")
    pools, positives = {} if given is None else dict(given.negatives), {}
    for name, role in HELD_OUT.items():
        pairs = (
            given.positives[name] if given is not None and np.array_equal(own, roles) else graph.edges[roles == role]
        )
        if len(pairs) > (cap := most * _CAPS[name]) and not (name in pools and name == "test"):
            pairs = pairs[np.sort(rng.choice(len(pairs), cap, replace=False))]
        positives[name] = pairs
    counts = {name: negatives * len(pairs) for name, pairs in positives.items() if name not in pools}
    drawn = np.split(non_edges(graph, sum(counts.values()), rng), np.cumsum(list(counts.values()), dtype=int))
    return Split(roles, pools | dict(zip(counts, drawn)), positives)


def _by_time(graph: Graph, valid_share: float, test_share: float) -> np.ndarray:
    """The latest edges are the test. Those of one moment stay together, so the shares are only approached."""
    if graph.times is None:
        raise UserError("--split time needs a time for each edge. Name the edge table's with --time-column.")
    wanted = np.bincount(roles_in_order(len(graph.edges), "edges", valid_share, test_share)).cumsum()
    moments, counts = np.unique(graph.times, return_counts=True)
    if len(moments) < 3:
        raise UserError("--split time needs edges from at least three different times.")
    test = np.clip(np.abs(counts.cumsum() - wanted[VALID]).argmin() + 1, 2, len(moments) - 1)
    valid = np.clip(np.abs(counts.cumsum() - wanted[TRAIN]).argmin() + 1, 1, test - 1)
    return np.searchsorted(moments[[valid, test]], graph.times, "right").astype(np.int8)


def first_target(graph: Graph) -> int | None:
    """In a two-sided graph, the sources are the nodes before it."""
    return None if graph.sides is None else int(np.count_nonzero(~graph.sides))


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
