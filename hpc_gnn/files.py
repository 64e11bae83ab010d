"""Atomic writes, the cache folder, and the versions of what is stored."""

import errno
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from hpc_gnn.errors import UserError
from hpc_gnn.scratch import scratch_path

VERSIONS = {"graph": 1, "collection": 1, "split": 1, "shards": 1, "matches": 1, "model": 1, "checkpoint": 1, "run": 1}
CACHE_NAME = "hpc-gnn-cache"
_LINK_FROM = 1 << 26  # bytes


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
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        with scratch_path(path.parent, path.name) as scratch:
            yield scratch
            with open(scratch, "rb") as written:
                os.fsync(written.fileno())
            scratch.replace(path)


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
    return next(filter(can_write, (place / CACHE_NAME for place in places)), None) or private_scratch() / "cache"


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
        with scratch_path(Path(folder).absolute(), "spill") as path:
            path.touch(0o600, exist_ok=False)
            with open(path, "r+b") as file:
                os.posix_fallocate(file.fileno(), 0, max(1, size))
            yield str(path)


def link_or_copy(source: Path, target: Path) -> None:
    """Give `target` the content of a file that never changes.

    A large file shares its disk space where possible. A small one is copied, so that damage to one spares the other.
    """
    with atomic(target) as scratch:
        if source.stat().st_size >= _LINK_FROM:
            with suppress(OSError):
                os.link(source, scratch)
        if not scratch.exists():
            shutil.copyfile(source, scratch)


def check_version(path: Path, kind: str, version: int) -> None:
    if version > VERSIONS[kind]:
        raise UserError(
            f"{path} has {kind} format {version}, but this release reads up to {VERSIONS[kind]}. Upgrade hpc-gnn."
        )
