"""The neighbour lists of a shard file, with what goes with each of their entries."""

from dataclasses import dataclass
from functools import cached_property

import h5py
import numpy as np
from scipy import sparse

from hpc_gnn.config import View
from hpc_gnn.graph.graph import Graph, contains, pair_keys

_LEAST_WEIGHT = 1e-20  # in the shards, 0 means that there is no arc


@dataclass
class EdgeValues:
    """Looks up the weights and features of the edges from nodes to their neighbours."""

    graph: Graph
    weighted: bool

    @cached_property
    def _keys(self) -> np.ndarray:
        return self.graph.keys()

    def _places(self, nodes: np.ndarray, neighbours: np.ndarray) -> np.ndarray:
        """Among the graph's edges; -1 where there is only the opposite arc."""
        keys = pair_keys(nodes, neighbours, self.graph.directed)
        places = np.searchsorted(self._keys, keys)
        return np.where(contains(self._keys, keys), places, -1) if self.graph.directed else places

    def weights(self, nodes: np.ndarray, neighbours: np.ndarray) -> np.ndarray:
        """[entries, 1], or in a directed graph [entries, 2] for the arcs that leave and that arrive."""
        graph, columns = self.graph, []
        if not (graph.directed or self.weighted):
            return np.ones((len(nodes), 1), np.float32)
        for ends in [(nodes, neighbours), (neighbours, nodes)][: 1 + graph.directed]:
            places = self._places(*ends)
            values = np.maximum(graph.weights[places], _LEAST_WEIGHT) if self.weighted else 1  # type: ignore[index]
            columns.append(np.where(places >= 0, values, 0))
        return np.stack(columns, axis=1, dtype=np.float32, casting="unsafe")

    def features(self, nodes: np.ndarray, neighbours: np.ndarray) -> np.ndarray:
        places = self._places(nodes, neighbours)
        places[places < 0] = self._places(neighbours[places < 0], nodes[places < 0])
        return self.graph.edge_features[places].astype(np.float32, copy=False)  # type: ignore[index]


@dataclass
class ListWriter:
    """Writes each part's lists and heads. The matrices are in the original numbering."""

    matrix: sparse.csr_array
    thinned: sparse.csr_array | None  # holds the factors by which the sparsifier scales weights
    part_of: np.ndarray
    renumbered: np.ndarray
    view: View
    values: EdgeValues
    thin_weights: bool
    edge_features: bool
    written: int = 0

    def write(self, group: h5py.Group, part: int, owned: np.ndarray) -> dict[str, int]:
        pieces: dict[str, list[np.ndarray]] = {"lists": [], "weights": [], "edge_features": []}

        def add(lists: sparse.csr_array, nodes: np.ndarray) -> np.ndarray:
            lists.sort_indices()
            starts = lists.indptr.astype(np.int64) + self.written
            self.written += lists.nnz
            pieces["lists"].append(self.renumbered[lists.indices])
            if self.thin_weights or self.values.weighted or self.values.graph.directed:
                weights = self.values.weights(nodes.repeat(np.diff(starts)), lists.indices)
                pieces["weights"].append(weights * lists.data[:, None] if self.thin_weights else weights)
            if self.edge_features:
                pieces["edge_features"].append(self.values.features(nodes.repeat(np.diff(starts)), lists.indices))
            degrees = self.matrix.indptr[nodes + 1] - self.matrix.indptr[nodes]
            return np.stack([starts[:-1], np.diff(starts), degrees, nodes], axis=1)

        full = self.matrix[owned]
        crosses = self.part_of[full.indices] != part
        group["heads"] = add(full, owned)
        if self.view == "nothing":
            group["thin_heads"] = add(_only(full, ~crosses), owned)
        if self.thinned is not None:
            group["thin_heads"] = add(self.thinned[owned], owned)

        halo = np.empty(0, np.intp)
        if self.view not in ("nothing", "owners"):
            halo = np.flatnonzero(np.bincount(full.indices[crosses]))
            halo = halo[np.argsort(self.renumbered[halo])]
        group["halo"] = self.renumbered[halo]
        if self.view in ("one hop", "sparsified"):
            # A halo node's list: its cut edges into this part, and whatever its owner shows of the rest.
            inwards = _only(full, crosses).T.tocsr()[halo]
            shape = len(halo), len(self.part_of)
            lists = sparse.csr_array((inwards.data, owned[inwards.indices], inwards.indptr), shape=shape)
            if self.thinned is not None:
                shown = self.thinned[halo]
                lists = lists + _only(shown, shown.data * (self.part_of[shown.indices] != part))
            group["halo_heads"] = add(lists, halo)
        group.update({name: np.concatenate(arrays) for name, arrays in pieces.items() if arrays})
        return {"nodes": len(owned), "list_entries": int(full.nnz), "cut_edges": int(crosses.sum()), "halo": len(halo)}


def _only(lists: sparse.csr_array, values: np.ndarray) -> sparse.csr_array:
    """The entries whose new values are not zero."""
    kept = sparse.csr_array((values, lists.indices, lists.indptr), shape=lists.shape, copy=True)
    kept.eliminate_zeros()
    return kept
