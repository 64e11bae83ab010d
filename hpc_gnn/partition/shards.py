"""The shard file: a graph cut into parts, laid out as the ranks hold it in memory.

Parts own contiguous ranges of renumbered nodes. A neighbour list holds the new numbers in the order of the original
ones, so that it reads the same however the graph is cut. docs/formats.md lists the data sets.
"""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from scipy import sparse

from hpc_gnn.config import View
from hpc_gnn.files import create_hdf5, open_hdf5
from hpc_gnn.graph.features import dense_chunks
from hpc_gnn.graph.graph import Graph, adjacency, offsets, pair_keys
from hpc_gnn.partition.assign import assign_nodes, cache_sized_communities, node_weights
from hpc_gnn.partition.sparsify import sparsify

# The columns of a head, the record that leads to a node's list. START counts through all parts' `lists`.
START, COUNT, DEGREE, ORIGINAL = range(4)


@dataclass(frozen=True)
class Cut:
    """All that decides a shard file, beside the graph."""

    parts: int
    view: View
    alpha: float = 0.0
    seed: int = 0
    partitioner: str = "metis"
    edge_features: bool = False
    clustered: bool = False  # whether a part numbers its nodes by community, so that neighbours lie close in memory


def write_shards(graph: Graph, cut: Cut, path: Path) -> None:
    """Cut a graph that holds only the edges which may pass messages."""
    matrix = adjacency(graph.nodes, graph.edges)
    part_of = assign_nodes(matrix, cut.parts, cut.partitioner)
    original = np.lexsort([*([cache_sized_communities(matrix)] if cut.clustered else []), part_of]).astype(np.int32)
    bounds = offsets(np.bincount(part_of, minlength=cut.parts))
    members = np.split(original, bounds[1:-1])
    renumbered = np.empty_like(original)
    renumbered[original] = np.arange(graph.nodes)
    thinned = None
    if cut.view == "sparsified":
        rngs = np.random.default_rng(cut.seed).spawn(cut.parts)
        pieces = [sparsify(matrix[owned], owned, cut.alpha, rng) for owned, rng in zip(members, rngs)]
        thinned = sparse.vstack(pieces, format="csr")[renumbered]

    with create_hdf5(path, "shards") as file:
        file.attrs.update(view=cut.view, width=graph.features.shape[1])  # type: ignore[union-attr]
        file.update({"bounds": bounds, "renumbered": renumbered})
        # Long lists make a node a likely neighbour, so these rows are the ones most worth caching.
        reach = np.diff((matrix if thinned is None else thinned).indptr)
        file["hot"] = renumbered[np.argsort(-reach, kind="stable")]
        groups = [file.create_group(f"parts/{part}") for part in range(cut.parts)]
        writer = _ListWriter(matrix, thinned, part_of, renumbered, cut.view, graph if cut.edge_features else None)
        parts = [writer.write(group, part, owned) for part, (group, owned) in enumerate(zip(groups, members))]
        _write_features(groups, graph.features, members, part_of)
        for group, part in zip(groups, parts):
            part["bytes"] = sum(dataset.nbytes for dataset in group.values())
        loads = np.bincount(part_of, node_weights(matrix))
        summary = {
            "nodes": graph.nodes,
            "edges": len(graph.edges),
            "cut_edges": sum(part["cut_edges"] for part in parts) // 2,
            "balance": float(loads.max() * cut.parts / loads.sum()),
            "kept_share": None if thinned is None else thinned.nnz / max(1, matrix.nnz),
            "parts": parts,
        }
        file["summary"] = json.dumps(summary)


def read_summary(path: Path) -> dict[str, Any]:
    with open_hdf5(path, "shards") as file:
        return json.loads(file["summary"][()])


@dataclass
class _ListWriter:
    """Writes each part's neighbour lists and heads. The matrices are in the original numbering."""

    matrix: sparse.csr_array
    thinned: sparse.csr_array | None
    part_of: np.ndarray
    renumbered: np.ndarray
    view: View
    with_edge_features: Graph | None
    written: int = 0

    def write(self, group: h5py.Group, part: int, owned: np.ndarray) -> dict[str, int]:
        pieces: list[np.ndarray] = []
        keys: list[np.ndarray] = []
        graph = self.with_edge_features

        def add(lists: sparse.csr_array, nodes: np.ndarray) -> np.ndarray:
            lists.sort_indices()
            starts = lists.indptr.astype(np.int64) + self.written
            self.written += lists.nnz
            pieces.append(self.renumbered[lists.indices])
            if graph is not None:
                keys.append(pair_keys(nodes.repeat(np.diff(starts)), lists.indices))
            degrees = self.matrix.indptr[nodes + 1] - self.matrix.indptr[nodes]
            return np.stack([starts[:-1], np.diff(starts), degrees, nodes], axis=1)

        full = self.matrix[owned]
        crosses = self.part_of[full.indices] != part
        group["heads"] = add(full, owned)
        if self.view == "nothing":
            group["thin_heads"] = add(_only(full, ~crosses), owned)
        if self.thinned is not None:
            lists = self.thinned[owned]
            group["thin_heads"] = add(lists, owned)
            group["thin_weights"] = lists.data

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
            group["halo_heads"] = add(lists if self.thinned is None else lists + self.thinned[halo], halo)
        group["lists"] = np.concatenate(pieces)
        if graph is not None and graph.edge_features is not None:
            edges = np.searchsorted(pair_keys(*graph.edges.T), np.concatenate(keys))
            group["edge_features"] = graph.edge_features[edges].astype(np.float32, copy=False)
        return {"nodes": len(owned), "list_entries": int(full.nnz), "cut_edges": int(crosses.sum()), "halo": len(halo)}


def _only(lists: sparse.csr_array, keep: np.ndarray) -> sparse.csr_array:
    kept = sparse.csr_array((keep, lists.indices, lists.indptr), shape=lists.shape, copy=True)
    kept.eliminate_zeros()
    return kept


def _write_features(groups: list[h5py.Group], features: Any, members: list[np.ndarray], part_of: np.ndarray) -> None:
    if sparse.issparse(features):
        written = 0
        for group, owned in zip(groups, members):
            rows = features[owned]
            starts = rows.indptr.astype(np.int64) + written
            written += rows.nnz
            group["feature_spans"] = np.stack([starts[:-1], np.diff(starts)], axis=1)
            group.update(feature_columns=rows.indices.astype(np.int32), feature_values=rows.data)
        return
    # One pass over the input, so that memory does not grow with the table. A part's rows stay in original order.
    tables = [g.create_dataset("features", (len(m), features.shape[1]), np.float32) for g, m in zip(groups, members)]
    filled = [0] * len(groups)
    for start, chunk in dense_chunks(features):
        for part, table in enumerate(tables):
            rows = chunk[part_of[start : start + len(chunk)] == part]
            table[filled[part] : filled[part] + len(rows)] = rows
            filled[part] += len(rows)
