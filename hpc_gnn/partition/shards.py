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
from hpc_gnn.graph.features import dense_chunks
from hpc_gnn.graph.graph import Graph, adjacency, canonical_edges, first_target, offsets
from hpc_gnn.hdf5 import create_hdf5, fixed_text, open_hdf5
from hpc_gnn.partition import assign
from hpc_gnn.partition.lists import EdgeValues, ListWriter
from hpc_gnn.partition.sparsify import sparsify

# The columns of a head, the record that leads to a node's list. START counts through all parts' `lists`.
START, COUNT, DEGREE, ORIGINAL = range(4)


@dataclass(frozen=True)
class Cut:
    """All that decides a shard file, beside the graph."""

    parts: int
    view: View
    alpha: float | str = 0.0
    seed: int = 0
    partitioner: str = "metis"
    edge_features: bool = False
    edge_weights: bool = False
    thin_weights: bool = False
    clustered: bool = False  # whether parts number their nodes by community even if the graph is small


def write_shards(graph: Graph, cut: Cut, path: Path) -> None:
    """Cut a graph that holds only the edges which may pass messages."""
    matrix = adjacency(graph.nodes, canonical_edges(*graph.edges.T) if graph.directed else graph.edges)
    values = EdgeValues(graph, cut.edge_weights and graph.weights is not None)
    weights, large = assign.node_weights(matrix, graph.features), matrix.nnz > assign.METIS_ENTRIES
    communities = [assign.small_communities(matrix, weights, cut.parts)] if cut.clustered or large else []
    part_of = assign.assign_nodes(matrix, weights, cut.parts, cut.partitioner, communities[0] if large else None)
    original = np.lexsort([*communities, part_of]).astype(np.int32)
    bounds = offsets(np.bincount(part_of, minlength=cut.parts))
    members = np.split(original, bounds[1:-1])
    renumbered = np.empty_like(original)
    renumbered[original] = np.arange(graph.nodes)
    thinned = None
    if cut.view == "sparsified":
        rngs = np.random.default_rng(cut.seed).spawn(cut.parts)
        weigh = (lambda *ends: values.weights(*ends).sum(1)) if values.weighted else None
        pieces = [sparsify(matrix[owned], owned, cut.alpha, rng, weigh) for owned, rng in zip(members, rngs)]
        thinned = sparse.vstack(pieces, format="csr")[renumbered]

    with create_hdf5(path, "shards") as file:
        file.attrs.update(
            view=fixed_text(cut.view),
            width=0 if graph.features is None else graph.features.shape[1],
            directed=graph.directed,
        )
        file.update({"bounds": bounds, "renumbered": renumbered})
        # Long lists make a node a likely neighbour, so these rows are the ones most worth caching.
        reach = np.diff((matrix if thinned is None else thinned).indptr)
        file["hot"] = renumbered[np.argsort(-reach, kind="stable")]
        groups = [file.create_group(f"parts/{part}") for part in range(cut.parts)]
        writer = ListWriter(
            matrix,
            thinned,
            part_of,
            renumbered,
            cut.view,
            values,
            cut.thin_weights,
            cut.edge_features and graph.edge_features is not None,
        )
        parts = [writer.write(group, part, owned) for part, (group, owned) in enumerate(zip(groups, members))]
        if graph.features is not None:
            _write_features(groups, graph.features, members, part_of)
        for group, part in zip(groups, parts):
            part["bytes"] = sum(dataset.nbytes for dataset in group.values())
        loads = np.bincount(part_of, weights)
        summary = {
            "nodes": graph.nodes,
            "edges": len(graph.edges),
            "first_target": first_target(graph),
            "cut_edges": sum(part["cut_edges"] for part in parts) // 2,
            "balance": float(loads.max() * cut.parts / loads.sum()),
            "kept_share": None if thinned is None else thinned.nnz / max(1, matrix.nnz),
            "parts": parts,
        }
        file["summary"] = fixed_text(json.dumps(summary))


def read_summary(path: Path) -> dict[str, Any]:
    with open_hdf5(path, "shards") as file:
        return json.loads(file["summary"][()])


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
