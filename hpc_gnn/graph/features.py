"""Node features: sparse ones as CSR in memory, dense ones read a chunk at a time from wherever they lie."""

import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from scipy import sparse

from hpc_gnn.errors import UserError
from hpc_gnn.graph.source import is_path, name_of

CHUNK_BYTES = 8 << 20
SPARSE_BELOW = 0.15  # the share of non-zeros under which the sparse first layer beats the dense one


class Features(Protocol):
    """[nodes, width]: a CSR array, a NumPy array, or anything else whose row slices are NumPy arrays."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def __getitem__(self, rows: slice, /) -> Any: ...


def open_npy(item: Any, *, numeric: bool = False) -> np.ndarray:
    """Map a `.npy` file, or view an object in memory as an array. A file that holds pickled objects is refused."""
    path = name_of(item)
    try:
        array = np.lib.format.open_memmap(path, mode="r") if is_path(item) else to_numpy(item)
    except FileNotFoundError:
        raise UserError(f"{path} does not exist.") from None
    except (OSError, ValueError, EOFError) as error:
        raise UserError(f"{path} is damaged or is not a plain .npy array: {error}") from None
    if numeric and array.dtype.kind not in "biuf":
        raise UserError(f"{path} holds {array.dtype} values, but features must be real numbers.")
    return np.asarray(array)


def to_numpy(item: Any) -> np.ndarray:
    """An array, a list, a frame or a tensor, as an array."""
    return item.detach().cpu().to_dense().numpy() if hasattr(item, "detach") else np.asarray(item)


def open_npz(path: Path) -> Any:
    """A matrix that `scipy.sparse.save_npz` wrote."""
    try:
        matrix = sparse.csr_array(sparse.load_npz(path))
        matrix.check_format(full_check=True)
    except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
        raise UserError(f"{path} is damaged or is not a sparse matrix from scipy.sparse.save_npz: {error}") from None
    return matrix


def open_features(item: Any, name: str) -> Features:
    """Checked features from a `.npy` or `.npz` file, or from an object in memory."""
    if is_path(item):
        return checked(open_npz(item) if zipfile.is_zipfile(item) else NpyFeatures(Path(item)), name)
    return checked(item if sparse.issparse(item) else open_npy(item, numeric=True), name)


class NpyFeatures:
    """A `.npy` file. Each slice is mapped anew, so that the pages already read do not stay in memory."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self.shape: tuple[int, ...] = open_npy(path, numeric=True).shape

    def __getitem__(self, rows: slice) -> np.ndarray:
        return open_npy(self._path)[rows]


def dense_chunks(features: Features, dtype: Any = np.float32) -> Iterator[tuple[int, np.ndarray]]:
    """Consecutive chunks of dense features, each with the number of its first row."""
    rows = max(1, CHUNK_BYTES // (4 * features.shape[1]))
    for start in range(0, features.shape[0], rows):
        with np.errstate(over="ignore"):  # what overflows is infinite, and `checked` reports it
            yield start, np.ascontiguousarray(features[start : start + rows], dtype)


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


def side_by_side(blocks: list[Any], name: str) -> Features:
    """Features from several blocks of columns."""
    blocks = [block if sparse.issparse(block) else np.asarray(block[:], np.float32) for block in blocks]
    filled = sum(block.nnz if sparse.issparse(block) else np.count_nonzero(block) for block in blocks)
    if filled < SPARSE_BELOW * sum(block.shape[0] * block.shape[1] for block in blocks):
        return checked(sparse.hstack([sparse.csr_array(block) for block in blocks], format="csr"), name)
    return checked(np.hstack([block.toarray() if sparse.issparse(block) else block for block in blocks]), name)


def _to_sparse(features: Features) -> sparse.csr_array:
    return sparse.vstack([sparse.csr_array(chunk) for _, chunk in dense_chunks(features)], format="csr")
