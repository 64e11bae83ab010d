"""Which part owns each node."""

from typing import Any

import numpy as np
from scipy import sparse

from hpc_gnn.errors import UserError

METIS_ENTRIES = 1 << 24  # of the lists that METIS is given at most; it takes about 90 bytes for each
_CACHED_NODES = 512  # whose rows fit a core's cache together
_GROUPS_PER_PART = 32  # with fewer, whole groups could not be balanced


def node_weights(adjacency: sparse.csr_array, features: Any = None) -> np.ndarray:
    """Degree plus mean degree, so that nodes and edges count alike. METIS balances one weight well, but not two.

    With sparse features, half of a node's own share goes by its non-zeros.
    """
    degrees, mean = np.diff(adjacency.indptr).astype(np.int64), max(1, round(adjacency.nnz / adjacency.shape[0]))
    if not sparse.issparse(features) or not features.nnz:
        return degrees + mean
    return 2 * degrees + mean + np.rint(np.diff(features.indptr) * (mean * len(degrees) / features.nnz)).astype(int)


def assign_nodes(
    adjacency: sparse.csr_array, weights: np.ndarray, parts: int, partitioner: str, groups: np.ndarray | None = None
) -> np.ndarray:
    """METIS does not divide the `groups`, if there are any."""
    nodes = adjacency.shape[0]
    if parts > nodes:
        raise UserError(f"the graph has {nodes} nodes, too few for {parts} ranks. Use at most {nodes}.")
    if parts == 1:
        return np.zeros(nodes, np.int32)
    if partitioner == "random":
        part_of = _dealt(nodes, parts)
    elif partitioner == "louvain":
        from hpc_gnn.partition.louvain import communities, pack

        part_of = pack(adjacency, communities(adjacency, weights, weights.sum() / (8 * parts)), weights, parts)
    else:  # SuperTMA deals many small clusters at random
        count = parts if partitioner == "metis" else max(parts, min(64 * parts, nodes // 16))
        part_of = _metis(adjacency, weights, count) if groups is None else _coarse(adjacency, weights, count, groups)
        part_of = part_of if partitioner == "metis" else _dealt(count, parts)[part_of]
    for empty in np.flatnonzero(np.bincount(part_of, minlength=parts) == 0):  # as around the hub of a star
        part_of[np.argmax(part_of == np.bincount(part_of).argmax())] = empty
    return part_of


def small_communities(adjacency: sparse.csr_array, weights: np.ndarray, parts: int) -> np.ndarray:
    """Groups of nodes that share neighbours, each small beside a core's cache and beside a part."""
    from hpc_gnn.partition.louvain import communities

    heaviest = min(_CACHED_NODES * weights.mean(), weights.sum() / (_GROUPS_PER_PART * parts))
    return communities(adjacency, weights, heaviest)


def _dealt(items: int, parts: int) -> np.ndarray:
    return (np.random.default_rng(0).permutation(items) % parts).astype(np.int32)


def _coarse(adjacency: sparse.csr_array, weights: np.ndarray, parts: int, groups: np.ndarray) -> np.ndarray:
    """METIS on a node for each group. Where those still have too many edges, it sees only the heaviest."""
    from hpc_gnn.partition.louvain import contract

    links = sparse.triu(contract(adjacency, groups), 1, "csr")
    links.data[np.argsort(-links.data, kind="stable")[METIS_ENTRIES // 2 :]] = 0
    links.eliminate_zeros()
    return _metis(links + links.T, np.bincount(groups, weights), parts)[groups]


def _metis(adjacency: sparse.csr_array, weights: np.ndarray, parts: int) -> np.ndarray:
    import pymetis

    index = pymetis.zero_copy_dtype()
    result = pymetis.part_graph(
        parts,
        pymetis.CSRAdjacency(adjacency.indptr.astype(index), adjacency.indices.astype(index)),
        vweights=weights.astype(index),
        eweights=None if adjacency.dtype == bool else adjacency.data.astype(index),
        # k-way is the faster, but piles up the nodes of a graph that is small for its number of parts.
        recursive=adjacency.shape[0] < 50 * parts,
        options=pymetis.Options(seed=0),
    )
    return np.asarray(result.vertex_part, np.int32)
