"""Atomic writes, and HDF5 files that say what they hold and in which version."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import h5py

from hpc_gnn.errors import UserError

VERSIONS = {"graph": 1, "split": 1, "shards": 1, "model": 1, "run": 1}


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a scratch path that replaces `path` once the body has succeeded."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".partial-{uuid.uuid4().hex[:12]}-{path.name}")
    try:
        yield scratch
        with open(scratch, "rb") as written:
            os.fsync(written.fileno())
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def link_or_copy(source: Path, target: Path) -> None:
    """Give `target` the content of a file that never changes, sharing its disk space where possible."""
    with atomic(target) as scratch:
        try:
            os.link(source, scratch)
        except OSError:
            shutil.copyfile(source, scratch)


def check_version(path: Path, kind: str, version: int) -> None:
    if version > VERSIONS[kind]:
        raise UserError(
            f"{path} has {kind} format {version}, but this release reads up to {VERSIONS[kind]}. Upgrade hpc-gnn."
        )


# Files are complete before they get their name and never change afterwards, so they need none of HDF5's locks,
# which fail on some parallel file systems.
@contextmanager
def create_hdf5(path: Path, kind: str) -> Iterator[h5py.File]:
    with atomic(path) as scratch, h5py.File(scratch, "w", locking=False) as file:
        file.attrs.update(format=f"hpc-gnn {kind}", version=VERSIONS[kind])
        yield file


def open_hdf5(path: Path, kind: str) -> h5py.File:
    if not path.is_file():
        raise UserError(f"{path} does not exist.")
    try:
        file = h5py.File(path, "r", locking=False)
    except OSError as error:
        raise UserError(f"{path} is damaged or is not an HDF5 file: {error}") from None
    if file.attrs.get("format") != f"hpc-gnn {kind}":
        raise UserError(f"{path} is an HDF5 file, but not an hpc-gnn {kind} file.")
    check_version(path, kind, int(file.attrs["version"]))
    return file
