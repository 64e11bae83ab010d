"""Holding out nodes, or edges with pools of negatives to rank them against."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from hpc_gnn.errors import UserError
from hpc_gnn.files import create_hdf5, open_hdf5
from hpc_gnn.graph.graph import Graph, contains, distinct, key_pairs, pair_keys

TRAIN, VALID, TEST, UNUSED = 0, 1, 2, -1
HELD_OUT = {"valid": VALID, "test": TEST}


@dataclass(frozen=True)
class Split:
    """A role for each node or each of `Graph.edges`. For edges, `negatives` has a pool of pairs per held-out role."""

    roles: np.ndarray
    negatives: dict[str, np.ndarray]

    def write(self, path: Path) -> None:
        with create_hdf5(path, "split") as file:
            file["roles"] = self.roles
            file.create_group("negatives").update(self.negatives)

    @staticmethod
    def read(path: Path) -> "Split":
        with open_hdf5(path, "split") as file:
            return Split(file["roles"][:], {name: pool[:] for name, pool in file["negatives"].items()})


def random_roles(items: int, noun: str, valid_share: float, test_share: float, rng: np.random.Generator) -> np.ndarray:
    valid, test = max(1, round(items * valid_share)), max(1, round(items * test_share))
    if valid + test >= items:
        raise UserError(f"the graph has {items} {noun}, too few to split into training, validation and test.")
    roles = np.repeat(np.array([TRAIN, VALID, TEST], np.int8), [items - valid - test, valid, test])
    rng.shuffle(roles)
    return roles


def split_edges(graph: Graph, valid_share: float, test_share: float, negatives: int, seed: int) -> Split:
    """Each undirected edge gets one role. The pools are disjoint and hold no edge of the graph."""
    rng = np.random.default_rng(seed)
    roles = random_roles(len(graph.edges), "edges", valid_share, test_share, rng)
    valid, test = (negatives * int(np.count_nonzero(roles == role)) for role in (VALID, TEST))
    pool = non_edges(graph, valid + test, rng)
    return Split(roles, {"valid": pool[:valid], "test": pool[valid:]})


def non_edges(graph: Graph, count: int, rng: np.random.Generator) -> np.ndarray:
    """A uniform sample of distinct unconnected pairs, in random order."""
    pairs = graph.nodes * (graph.nodes - 1) // 2
    free = pairs - len(graph.edges)
    if count > free:
        raise UserError(
            f"evaluation needs {count:,} unconnected pairs, but the graph has only {free:,}. "
            "Lower --eval-negatives, --valid-share or --test-share."
        )
    edges = pair_keys(*graph.edges.T)
    if 4 * (free - count) < pairs:  # so crowded that drawing at random would mostly miss
        found = pair_keys(*np.triu_indices(graph.nodes, 1))
        found = found[~contains(edges, found)]
    else:
        found = np.empty(0, np.int64)
        while len(found) < count:
            draws = int(1.1 * (count - len(found)) * pairs / (free - len(found))) + 16
            sources, targets = rng.integers(graph.nodes, size=(2, draws), dtype=np.int32)
            found = distinct(np.concatenate([found, pair_keys(sources, targets)[sources != targets]]))
            found = found[~contains(edges, found)]
    rng.shuffle(found)
    return key_pairs(found[:count])
