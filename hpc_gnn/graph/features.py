"""Node features: sparse ones as CSR in memory, dense ones read a chunk at a time from wherever they lie."""

import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from scipy import sparse

from hpc_gnn.errors import UserError
from hpc_gnn.graph.source import is_path, name_of
from hpc_gnn.graph.torch_files import load_arrays
from hpc_gnn.words import listed

_TENSOR_SUFFIXES = (".pt", ".pth")
ARRAY_SUFFIXES = (".npy", *_TENSOR_SUFFIXES)
CHUNK_BYTES = 8 << 20
SPARSE_BELOW = 0.15  # the share of non-zeros under which the sparse first layer beats the dense one


class Features(Protocol):
    """[nodes, width]: a CSR array, a NumPy array, or anything else whose row slices are NumPy arrays."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def __getitem__(self, rows: slice, /) -> Any: ...


def open_npy(item: Any, *, numeric: bool = False) -> np.ndarray:
    """Map a `.npy` file, load a tensor's file, or view an object as an array. Pickled objects are refused."""
    path = name_of(item)
    if is_path(item) and Path(item).suffix.lower() in _TENSOR_SUFFIXES:
        item = load_arrays(Path(item))
    try:
        array = np.lib.format.open_memmap(path, mode="r") if is_path(item) else to_numpy(item)
    except FileNotFoundError:
        raise UserError(f"{path} does not exist.") from None
    except (OSError, ValueError, EOFError) as error:
        way_out = " Give a table of ids and values with --node-table." * (Path(path).suffix.lower() != ".npy")
        way_out = way_out if is_path(item) else ""
        raise UserError(f"{path} is damaged or is not a plain .npy array: {error}.{way_out}") from None
    if numeric and array.dtype.kind not in "biuf":
        raise UserError(f"{path} holds {array.dtype} values, but features must be real numbers.")
    return np.asarray(array)


def to_numpy(item: Any) -> np.ndarray:
    """An array, a list, a frame or a tensor, as an array."""
    if not hasattr(item, "detach"):
        return np.asarray(item)
    tensor = item.detach().cpu().to_dense()
    narrow = tensor.is_floating_point() and tensor.element_size() < 4  # NumPy has no bf16 and no fp8
    return (tensor.float() if narrow else tensor).numpy()


@contextmanager
def npz_arrays(path: Path) -> Iterator[Any]:
    """The arrays of a `.npz` file by name. Each is read when it is asked for."""
    try:
        with np.load(path, allow_pickle=False) as arrays:
            yield arrays
    except (OSError, ValueError, KeyError, EOFError, TypeError, zlib.error, zipfile.BadZipFile) as error:
        raise UserError(f"{path} is damaged or is not a .npz file of plain arrays: {error}") from None


def matrix_in_parts(arrays: Any, prefix: str) -> Any:
    """A matrix that is stored as `adj_data`, `adj_indices` and so on, or whole as `adj_matrix`; else None."""
    for stem in f"{prefix}_", f"{prefix}_matrix.":
        if f"{stem}indptr" in arrays:
            parts = tuple(arrays[stem + part] for part in ("data", "indices", "indptr"))
            matrix = sparse.csr_array(parts, shape=tuple(arrays[f"{stem}shape"]))
            matrix.check_format(full_check=True)
            return matrix
    return arrays.get(f"{prefix}_matrix")


def open_npz(path: Path, prefix: str) -> Any:
    """What `scipy.sparse.save_npz` wrote, a matrix in parts whose names have the `prefix`, or a file's only array."""
    with npz_arrays(path) as arrays:
        if "format" in arrays:
            matrix = sparse.csr_array(sparse.load_npz(path))
            matrix.check_format(full_check=True)
            return matrix
        matrix = arrays[arrays.files[0]] if len(arrays) == 1 else matrix_in_parts(arrays, prefix)
        if matrix is None:
            raise UserError(
                f"{path} holds {listed(arrays.files)}, but no matrix from scipy.sparse.save_npz, "
                f"and none in parts called {prefix}_data, {prefix}_indices, {prefix}_indptr and {prefix}_shape."
            )
        return matrix


def open_features(item: Any, name: str) -> Features:
    """Checked features from a `.npy`, `.npz` or `.pt` file, or from an object in memory."""
    if is_path(item) and Path(item).suffix.lower() not in _TENSOR_SUFFIXES:
        if not zipfile.is_zipfile(item):
            return checked(NpyFeatures(Path(item)), name)
        item = open_npz(item, "attr")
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
