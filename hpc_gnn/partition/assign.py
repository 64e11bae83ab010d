"""Which part owns each node."""

import numpy as np
from scipy import sparse

from hpc_gnn.errors import UserError


def node_weights(adjacency: sparse.csr_array) -> np.ndarray:
    """Degree plus mean degree, so that nodes and edges count alike. METIS balances one weight well, but not two."""
    return np.diff(adjacency.indptr).astype(np.int64) + max(1, round(adjacency.nnz / adjacency.shape[0]))


def assign_nodes(adjacency: sparse.csr_array, parts: int, partitioner: str) -> np.ndarray:
    nodes = adjacency.shape[0]
    if parts > nodes:
        raise UserError(f"the graph has {nodes} nodes, too few for {parts} ranks. Use at most {nodes}.")
    if parts == 1:
        return np.zeros(nodes, np.int32)
    assign = {"metis": _metis, "louvain": _louvain, "random": _random, "clusters": _clusters}[partitioner]
    part_of = assign(adjacency, parts)
    for empty in np.flatnonzero(np.bincount(part_of, minlength=parts) == 0):  # as around the hub of a star
        part_of[np.argmax(part_of == np.bincount(part_of).argmax())] = empty
    return part_of


def _louvain(adjacency: sparse.csr_array, parts: int) -> np.ndarray:
    from hpc_gnn.partition.louvain import communities, pack

    weights = node_weights(adjacency)
    return pack(adjacency, communities(adjacency, weights, weights.sum() / (8 * parts)), weights, parts)


def cache_sized_communities(adjacency: sparse.csr_array) -> np.ndarray:
    """Groups of nodes that share neighbours, and whose rows fit a core's cache together."""
    from hpc_gnn.partition.louvain import communities

    return communities(adjacency, np.ones(adjacency.shape[0]), 512)


def _random(adjacency: sparse.csr_array, parts: int) -> np.ndarray:
    return (np.random.default_rng(0).permutation(adjacency.shape[0]) % parts).astype(np.int32)


def _clusters(adjacency: sparse.csr_array, parts: int) -> np.ndarray:
    """Many small METIS clusters, dealt at random, as SuperTMA does."""
    count = max(parts, min(64 * parts, adjacency.shape[0] // 16))
    return (np.random.default_rng(0).permutation(count) % parts).astype(np.int32)[_metis(adjacency, count)]


def _metis(adjacency: sparse.csr_array, parts: int) -> np.ndarray:
    import pymetis

    index = pymetis.zero_copy_dtype()
    result = pymetis.part_graph(
        parts,
        pymetis.CSRAdjacency(adjacency.indptr.astype(index), adjacency.indices.astype(index)),
        vweights=node_weights(adjacency).astype(index),
        # k-way is the faster, but piles up the nodes of a graph that is small for its number of parts.
        recursive=adjacency.shape[0] < 50 * parts,
        options=pymetis.Options(seed=0),
    )
    return np.asarray(result.vertex_part, np.int32)
