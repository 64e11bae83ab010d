"""Atomic writes, and HDF5 files that say what they hold and in which version."""

import errno
import io
import os
import shutil
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py

from hpc_gnn.errors import UserError

VERSIONS = {"graph": 1, "collection": 1, "split": 1, "shards": 1, "matches": 1, "model": 1, "checkpoint": 1, "run": 1}
SCRATCH = ".partial-"


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Explain a full disk or a read-only folder."""
    try:
        yield
    except OSError as error:
        if (code := error.errno) not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS, errno.EACCES):
            raise
        way_out = "Choose another folder" if code in (errno.EROFS, errno.EACCES) else "Free some space and run it again"
        raise UserError(
            f"cannot write {path}: {os.strerror(code)}. {way_out}; what was saved before is kept."
        ) from None


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a scratch path that replaces `path` once the body has succeeded."""
    scratch = path.with_name(f"{SCRATCH}{uuid.uuid4().hex[:12]}-{path.name}")
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield scratch
            with open(scratch, "rb") as written:
                os.fsync(written.fileno())
            scratch.replace(path)
        finally:
            scratch.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with atomic(path) as scratch:
        scratch.write_text(text, encoding="utf-8")


def can_write(folder: Path) -> bool:
    """Whether the folder can be written, or made."""
    return os.access(next(path for path in (folder, *folder.absolute().parents) if os.path.exists(path)), os.W_OK)


def cache_folder(given: str | Path = "", output: str | Path | None = None) -> Path:
    """The one that the user named, else one in the working folder or, if that is read-only, beside the `output`."""
    if named := given or os.environ.get("HPC_GNN_CACHE"):
        return Path(named).absolute()
    places = [Path.cwd(), *([] if output is None else [Path(output).absolute().parent])]
    return next(filter(can_write, (place / "hpc-gnn-cache" for place in places)), None) or private_scratch() / "cache"


def private_scratch() -> Path:
    """A folder of this user's on this host, for when no better one can be written."""
    folder = Path(tempfile.gettempdir(), f"hpc-gnn-{os.getuid()}")
    folder.mkdir(0o700, exist_ok=True)
    if (status := folder.lstat()).st_uid != os.getuid() or status.st_mode & 0o077:
        raise UserError(f"{folder} is not yours alone, so it cannot hold compiled code. Point TMPDIR elsewhere.")
    return folder


@contextmanager
def spill_file(folder: str, size: int) -> Iterator[str]:
    """The name of a file with its disk space reserved, since a mapped file on a full disk would end in SIGBUS."""
    with writing(Path(folder)):
        Path(folder).mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(prefix=SCRATCH, dir=folder) as file:
            os.posix_fallocate(file.fileno(), 0, max(1, size))
            yield file.name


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


# Files are complete before they get their name and never change afterwards, so they need none of HDF5's locks,
# which fail on some parallel file systems.
@contextmanager
def create_hdf5(path: Path, kind: str) -> Iterator[h5py.File]:
    with atomic(path) as scratch, _PatientFile(scratch, "w+") as raw, h5py.File(raw, "w") as file:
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
