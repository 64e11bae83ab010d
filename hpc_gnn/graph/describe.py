"""A graph in figures."""

from typing import Any

import numpy as np
from scipy import sparse

from hpc_gnn.graph.graph import Graph


def describe(graph: Graph) -> dict[str, Any]:
    degrees = np.bincount(graph.edges.ravel(), minlength=graph.nodes)
    features: Any = graph.features
    return {
        "nodes": graph.nodes,
        "edges": len(graph.edges),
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
    }
