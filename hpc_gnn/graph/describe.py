"""A graph in figures."""

from typing import Any

import numpy as np
from scipy import sparse

from hpc_gnn.graph.graph import Graph, canonical_edges


def describe(graph: Graph) -> dict[str, Any]:
    """`edges` and the degrees ignore direction, which only `arcs` counts."""
    edges = canonical_edges(*graph.edges.T) if graph.directed else graph.edges
    degrees = np.bincount(edges.ravel(), minlength=graph.nodes)
    features: Any = graph.features
    held_out = {} if graph.given is None else {role: len(pairs) for role, pairs in graph.given.positives.items()}
    return {
        "nodes": graph.nodes,
        "edges": len(edges),
        "arcs": len(graph.edges) if graph.directed else None,
        "sources": None if graph.sides is None else int(np.count_nonzero(~graph.sides)),
        "targets": None if graph.sides is None else int(np.count_nonzero(graph.sides)),
        "ids": "text" if graph.ids is not None and graph.ids.are_text else "numbers",
        "mean_degree": float(degrees.mean()),
        "max_degree": int(degrees.max()),
        "isolated_nodes": int(np.count_nonzero(degrees == 0)),
        "features": 0 if features is None else features.shape[1],
        "feature_storage": None if features is None else "sparse" if sparse.issparse(features) else "dense",
        "classes": None if graph.classes is None else len(graph.classes),
        "labelled_nodes": None
        if graph.labels is None
        else int((graph.labels >= 0).reshape(graph.nodes, -1).any(1).sum()),
        "edge_features": None if graph.edge_features is None else graph.edge_features.shape[1],
        "weights": graph.weights is not None,
        "times": graph.times is not None,
        "training_edges": None if graph.given is None else int(np.count_nonzero(graph.given.training)),
        "valid_edges": held_out.get("valid"),
        "test_edges": held_out.get("test"),
    }
