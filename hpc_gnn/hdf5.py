"""HDF5 files that say what they hold and in which version, and that show when they are damaged."""

import io
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from hpc_gnn.errors import UserError
from hpc_gnn.files import VERSIONS, atomic, check_version

READ_ERRORS = (OSError, KeyError, ValueError, TypeError, RuntimeError)  # what h5py raises on a damaged file
_CHECKSUM = "crc32"
_LAYOUT = ("v108", "v108")  # the first in which HDF5 checksums its own records
_CHUNK_BYTES = 1 << 22
_REMEMBER_FROM = 1 << 24  # bytes; a smaller file is quick to check again
_verified: set[tuple[int, ...]] = set()


class _PatientFile(io.FileIO):
    """Raises a failed write only on closing. HDF5 cannot close a file once a write has failed, and crashes at exit."""

    _failure: OSError | None = None

    def write(self, data: Any) -> int:
        rest = whole = memoryview(data).cast("B")
        try:
            while rest and self._failure is None:
                rest = rest[super().write(rest) :]
        except OSError as failure:
            self._failure = failure
        return len(whole)

    def truncate(self, size: int | None = None) -> int:
        return 0 if self._failure else super().truncate(size)

    def close(self) -> None:
        super().close()
        failure, self._failure = self._failure, None
        if failure is not None:
            raise failure


@contextmanager
def create_hdf5(path: Path, kind: str) -> Iterator[h5py.File]:
    """Each data set gets a checksum once the body is done."""
    with atomic(path) as scratch, _PatientFile(scratch, "w+") as raw, h5py.File(raw, "w", libver=_LAYOUT) as file:
        file.attrs.update(format=f"hpc-gnn {kind}", kind=fixed_text(kind), version=VERSIONS[kind])
        yield file
        for dataset in datasets(file).values():
            dataset.attrs[_CHECKSUM] = np.uint32(_checksum(dataset))


def open_hdf5(path: Path, kind: str) -> h5py.File:
    """This reads only the file's top. Rank 0 calls `verify` before the ranks rely on its content."""
    if not path.is_file():
        raise UserError(f"{path} does not exist.")
    try:
        # A file is complete before it gets its name and never changes afterwards, so it needs none of HDF5's locks,
        # which fail on some parallel file systems.
        file = h5py.File(path, "r", locking=False)
        if _kind(file) != kind:
            raise UserError(f"{path} is an HDF5 file, but not an hpc-gnn {kind} file.")
        check_version(path, kind, int(file.attrs["version"]))
    except READ_ERRORS as error:
        raise UserError(f"{path} is damaged or is not an HDF5 file: {error}") from None
    return file


def kind_of(path: Path) -> str | None:
    """What one of our HDF5 files holds; None for any other file."""
    try:
        with h5py.File(path, "r", locking=False) as file:
            return _kind(file)
    except READ_ERRORS:
        return None


def _kind(file: h5py.File) -> str | None:
    """`format` says the same to other programs, but it lies in the heap."""
    if "format" not in file.attrs:
        return None
    if "kind" in file.attrs:
        return text_of(file.attrs["kind"])
    maker, _, kind = text_of(file.attrs["format"]).partition(" ")
    return kind if maker == "hpc-gnn" else None


def fixed_text(text: str | list[str]) -> np.ndarray:
    """Text to be stored at a fixed length. HDF5 keeps other text in a heap, and loops for ever if that is damaged."""
    encoded = np.strings.encode(np.array(text, str), "utf-8")
    return np.asarray(encoded, h5py.string_dtype(length=max(1, encoded.dtype.itemsize)))


def text_of(value: Any) -> str:
    """Stored text, of a fixed length or not."""
    return value.decode() if isinstance(value, bytes) else str(value)


def verify(path: Path, kind: str) -> None:
    """Read the whole file against its checksums. A data set without one, as users and release 0.1 write it, passes."""
    with open_hdf5(path, kind) as file:
        status = path.stat()
        state = status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
        if state in _verified:
            return
        try:
            for name, dataset in datasets(file).items():
                if _CHECKSUM in dataset.attrs and dataset.attrs[_CHECKSUM] != _checksum(dataset):
                    raise ValueError(f"its data set `{name}` is not what was written")
        except READ_ERRORS as error:
            raise UserError(f"{path} is damaged: {error}. Restore it from a copy, or make it again.") from None
    if status.st_size >= _REMEMBER_FROM:
        _verified.add(state)


def datasets(group: h5py.Group | None) -> dict[str, h5py.Dataset]:
    """All below a group, by their paths from it."""
    if group is None:
        return {}
    names: list[str] = []
    group.visit(names.append)
    return {name: item for name in names if isinstance(item := group[name], h5py.Dataset)}


def _checksum(dataset: h5py.Dataset) -> int:
    if dataset.nbytes <= _CHUNK_BYTES or not dataset.ndim:
        return zlib.crc32(np.ascontiguousarray(dataset[()]))
    checksum, rows = 0, max(1, len(dataset) * _CHUNK_BYTES // dataset.nbytes)
    for start in range(0, len(dataset), rows):
        checksum = zlib.crc32(dataset[start : start + rows], checksum)
    return checksum
