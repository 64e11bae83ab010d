"""Bringing numbers of very different scales to one. A scaling is plain JSON, so that a run can repeat it."""

import json
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from hpc_gnn.errors import UserError
from hpc_gnn.graph.features import SPARSE_BELOW, Features, dense_chunks
from hpc_gnn.graph.graph import Graph
from hpc_gnn.graph.report import reported

Scaling = dict[str, Any]  # any of `unit`, `mean` and `scale`: x becomes (asinh(x / unit) - mean) / scale
_LARGE, _TINY = 50.0, 1e-3  # sizes that a model's first layer does not cope with
_WIDEST_RATIO = 100  # between the columns' spreads
_OUTLIER = 8  # standard deviations, beyond which a column has a heavy tail


def scaled(values: np.ndarray, scaling: Scaling) -> np.ndarray:
    """Missing values, which are NaN, become 0."""
    values = np.asarray(values, np.float64)
    if "unit" in scaling:
        values = np.arcsinh(values / scaling["unit"])
    values = (values - scaling.get("mean", 0)) / scaling.get("scale", 1)
    return np.where(np.isnan(values), 0, values).astype(np.float32)


def fit_column(values: np.ndarray) -> Scaling:
    """Standardise, after a logarithm if the tail is heavy. Flags and mostly zero columns keep their zeros."""
    values = values[~np.isnan(values)]
    sizes = np.abs(values[values != 0])
    if ((values == 0) | (values == 1)).all():
        return {}
    if len(sizes) < SPARSE_BELOW * len(values):
        return {"scale": float(sizes.max())}
    scaling = {}
    if np.abs(values - values.mean()).max() > _OUTLIER * values.std():
        scaling["unit"] = float(np.median(sizes))
        values = np.arcsinh(values / scaling["unit"])
    spread = float(values.std()) if values.min() < values.max() else 1.0
    return scaling | {"mean": float(values.mean()), "scale": spread}


def fit_matrix(features: Any) -> Scaling:
    """Standardise each column, but only if some are out of all proportion. Embeddings and counts stay as they are."""
    if sparse.issparse(features):
        largest = abs(features).max(axis=0).toarray().ravel().astype(float)
        return {"scale": np.where(largest > _LARGE, largest, 1).tolist()} if largest.max() > _LARGE else {}
    origin = np.asarray(features[:1], np.float64)[0]  # sums around a typical value lose no digits to a large offset
    sums, squares = np.zeros((2, len(origin)))
    for _, chunk in dense_chunks(features, np.float64):
        chunk = chunk - origin
        sums += chunk.sum(axis=0)
        squares += np.einsum("ij,ij->j", chunk, chunk)
    shift = sums / features.shape[0]
    mean, spread = origin + shift, np.sqrt(np.maximum(squares / features.shape[0] - shift**2, 0))
    varied = spread[spread > 0]
    large = np.hypot(mean, spread).max() > _LARGE
    offset = (np.abs(mean) > np.maximum(20 * spread, 5)).any()
    uneven = len(varied) and not _TINY < varied.max() < _WIDEST_RATIO * np.quantile(varied, 0.25, method="lower")
    return (
        {"mean": mean.tolist(), "scale": np.where(spread > 0, spread, 1).tolist()} if large or offset or uneven else {}
    )


class ScaledFeatures:
    """Dense features that are scaled as they are read."""

    def __init__(self, features: Any, scaling: Scaling) -> None:
        self._features, self._scaling = features, {name: np.array(values) for name, values in scaling.items()}
        self.shape: tuple[int, ...] = features.shape

    def __getitem__(self, rows: slice) -> np.ndarray:
        chunk = self._features[rows]
        return scaled(chunk.toarray() if sparse.issparse(chunk) else chunk, self._scaling)


def scaled_matrix(features: Any, scaling: Scaling, name: str) -> Features:
    if not scaling:
        return features
    if (width := len(scaling["scale"])) != features.shape[1]:
        raise UserError(f"{name} has {features.shape[1]:,} node features, but the run was trained on {width:,}.")
    if sparse.issparse(features) and "mean" not in scaling:
        values = scaled(features.data, {"scale": np.array(scaling["scale"])[features.indices]})
        return sparse.csr_array((values, features.indices, features.indptr), shape=features.shape)
    return ScaledFeatures(features, scaling)


def with_encoding(graph: Graph, part: str, recipe: Any) -> Graph:
    """Record how one input became features: `matrix`, `features`, `node_table` or `target_table`."""
    encoding = json.loads(graph.encoding or "{}") | {part: recipe}
    return replace(graph, encoding=json.dumps(encoding, sort_keys=True)) if recipe else graph


def with_scaled(graph: Graph, features: Any, name: str, encoding: str | None) -> Graph:
    """The graph with these features, scaled as they need or as a run's `encoding` says."""
    scaling = fit_matrix(features) if encoding is None else json.loads(encoding).get("matrix", {})
    graph = with_encoding(replace(graph, features=scaled_matrix(features, scaling, name)), "matrix", scaling)
    return reported(graph, [f"Brought the columns of {name} to one scale."]) if scaling else graph


def encoded_as(graph: Graph, encoding: str | None, name: str) -> Graph:
    """Check that the features mean what the run's did. A stored graph's may still need the run's scaling."""
    if encoding is None or graph.features is None or json.loads(encoding) == json.loads(graph.encoding or "{}"):
        return graph
    if graph.encoding is None and set(json.loads(encoding)) == {"matrix"}:
        return with_scaled(graph, graph.features, name, encoding)
    raise UserError(
        f"the features of {name} are not encoded as the run's were. Give the raw files that they came from."
    )
