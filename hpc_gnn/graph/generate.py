"""Synthetic graphs: power-law degrees, communities, and features that tell of them."""

import numpy as np

from hpc_gnn.errors import UserError
from hpc_gnn.graph.edge_split import non_edges
from hpc_gnn.graph.graph import Graph, check_node_count, contains, distinct, key_pairs, offsets, pair_keys

DEGREE_EXPONENT = 2.5
INSIDE_COMMUNITY, INSIDE_CLASS = 0.8, 0.1  # shares of the edges drawn; the rest join any two nodes
_DRAWS_AT_ONCE = 1 << 23


def generate_graph(nodes: int, edges: int, features: int, classes: int, seed: int) -> Graph:
    """A degree-corrected block model with exactly `edges` edges. A node's label is its community's class."""
    for name, value, least in [
        ("nodes", nodes, 2), ("edges", edges, 1), ("features", features, 0), ("classes", classes, 1), ("seed", seed, 0),
    ]:  # fmt: skip
        if value < least:
            raise UserError(f"--{name} must be at least {least}, not {value}.")
    check_node_count(nodes)
    if edges > nodes * (nodes - 1) // 2:
        raise UserError(f"{nodes:,} nodes have room for {nodes * (nodes - 1) // 2:,} edges, not {edges:,}.")
    if classes > nodes:
        raise UserError(f"{nodes:,} nodes cannot fill {classes:,} classes. Lower --classes.")
    rng = np.random.default_rng(seed)

    # Communities and classes are runs of consecutive nodes until the ids are shuffled.
    communities = max(classes, nodes // max(100, 20 * edges // nodes))
    shares = rng.pareto(2.5, communities) + 1
    community = np.repeat(np.arange(communities), 1 + rng.multinomial(nodes - communities, shares / shares.sum()))
    label = community * classes // communities
    ids = rng.permutation(nodes).astype(np.int32)
    pairs = _draw_edges(edges, [community, label, np.zeros(nodes, int)], ids, rng)

    place = np.argsort(ids)
    centres = 0.5 * rng.standard_normal((communities, features), np.float32)
    centres += (
        0.25 * rng.standard_normal((classes, features), np.float32)[np.arange(communities) * classes // communities]
    )
    table = rng.standard_normal((nodes, features), np.float32)
    for start in range(0, nodes, 1 << 16):
        table[start : start + (1 << 16)] += centres[community[place[start : start + (1 << 16)]]]
    return Graph(
        nodes, pairs, table if features else None, label[place].astype(np.int32), np.arange(classes).astype(str)
    )


def _draw_edges(edges: int, groupings: list[np.ndarray], ids: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    nodes = len(ids)
    weights = np.minimum(rng.pareto(DEGREE_EXPONENT - 1, nodes) + 1, np.sqrt(nodes))
    # A node holds stubs in proportion to its weight, so a uniform stub is a weighted node.
    stubs_of = np.round(4 * weights).astype(np.int64)
    owner = np.repeat(np.arange(nodes, dtype=np.int32), stubs_of)
    bounds = [offsets(np.bincount(groups, stubs_of).astype(np.int64)) for groups in groupings]
    shares = [INSIDE_COMMUNITY, INSIDE_CLASS, 1 - INSIDE_COMMUNITY - INSIDE_CLASS]

    keys = np.empty(0, np.int64)
    for _ in range(40):
        drawn = [keys]
        for groups, bound, count in zip(groupings, bounds, rng.multinomial(edges - len(keys), shares)):
            for start in range(0, count, _DRAWS_AT_ONCE):
                sources = owner[np.sort(rng.integers(len(owner), size=min(_DRAWS_AT_ONCE, count - start)))]
                targets = owner[rng.integers(bound[groups[sources]], bound[groups[sources] + 1])]
                fresh = distinct(pair_keys(ids[sources], ids[targets])[sources != targets])
                drawn.append(fresh[~contains(keys, fresh)])
        keys = distinct(np.concatenate(drawn))
        if len(keys) >= edges - edges // 10_000:
            break
    # The last few edges, or many if the communities are full, join any unconnected nodes.
    rest = non_edges(Graph(nodes, key_pairs(keys)), edges - len(keys), rng)
    return key_pairs(np.sort(np.concatenate([keys, pair_keys(*rest.T)])))
