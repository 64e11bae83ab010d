"""Node features: sparse ones as CSR in memory, dense ones read a chunk at a time from wherever they lie."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from scipy import sparse

from hpc_gnn.errors import UserError

CHUNK_BYTES = 8 << 20
SPARSE_BELOW = 0.15  # the share of non-zeros under which the sparse first layer beats the dense one


class Features(Protocol):
    """[nodes, width]: a CSR array, a NumPy array, or anything else whose row slices are NumPy arrays."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def __getitem__(self, rows: slice, /) -> Any: ...


def open_npy(path: Path, *, numeric: bool = False) -> np.ndarray:
    """Map a `.npy` file. One that holds pickled objects is refused."""
    try:
        array = np.lib.format.open_memmap(path, mode="r")
    except FileNotFoundError:
        raise UserError(f"{path} does not exist.") from None
    except (OSError, ValueError, EOFError) as error:
        raise UserError(f"{path} is damaged or is not a plain .npy array: {error}") from None
    if numeric and array.dtype.kind not in "biuf":
        raise UserError(f"{path} holds {array.dtype} values, but features must be real numbers.")
    return np.asarray(array)


class NpyFeatures:
    """A `.npy` file. Each slice is mapped anew, so that the pages already read do not stay in memory."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self.shape: tuple[int, ...] = open_npy(path, numeric=True).shape

    def __getitem__(self, rows: slice) -> np.ndarray:
        return open_npy(self._path)[rows]


def dense_chunks(features: Features) -> Iterator[tuple[int, np.ndarray]]:
    """Consecutive float32 chunks of dense features, each with the number of its first row."""
    rows = max(1, CHUNK_BYTES // (4 * features.shape[1]))
    for start in range(0, features.shape[0], rows):
        with np.errstate(over="ignore"):  # what overflows is infinite, and `checked` reports it
            yield start, np.ascontiguousarray(features[start : start + rows], np.float32)


def checked(features: Any, name: str) -> Features:
    """Refuse features that cannot be trained on, and make the mostly zero ones sparse."""
    if len(features.shape) != 2 or 0 in features.shape:
        raise UserError(f"{name} has features of shape {features.shape}, but they must be [nodes, width].")
    if sparse.issparse(features):
        matrix = sparse.csr_array(features, dtype=np.float32)
        for entry in np.flatnonzero(~np.isfinite(matrix.data))[:1]:
            row = np.searchsorted(matrix.indptr, entry, "right") - 1
            raise _not_finite(name, matrix.data[entry], row, matrix.indices[entry])
        return matrix
    nonzeros = 0
    for start, chunk in dense_chunks(features):
        if not np.isfinite(chunk).all():
            row, column = np.argwhere(~np.isfinite(chunk))[0]
            raise _not_finite(name, chunk[row, column], start + row, column)
        nonzeros += int(np.count_nonzero(chunk))
    if nonzeros >= SPARSE_BELOW * features.shape[0] * features.shape[1]:
        return features
    return _to_sparse(features)


def _not_finite(name: str, value: float, row: Any, column: Any) -> UserError:
    what = "NaN" if np.isnan(value) else "a value beyond float32's range"
    return UserError(f"{name} has {what} in feature row {row}, column {column}. Replace it with a finite number.")


def are_counts(features: Any) -> bool:
    """Whether they look like a bag of words."""
    return bool(sparse.issparse(features) and (features.data >= 0).all())


def unit_rows(features: Any) -> sparse.csr_array:
    """Sparse features whose rows' absolute values sum to 1, or are all zero."""
    if not sparse.issparse(features):
        features = _to_sparse(features)
    sums = abs(features).sum(axis=1, dtype=np.float64).repeat(np.diff(features.indptr))
    values = np.divide(features.data, sums, out=np.zeros_like(features.data), where=sums > 0)
    return sparse.csr_array((values, features.indices, features.indptr), shape=features.shape)


def _to_sparse(features: Features) -> sparse.csr_array:
    return sparse.vstack([sparse.csr_array(chunk) for _, chunk in dense_chunks(features)], format="csr")
