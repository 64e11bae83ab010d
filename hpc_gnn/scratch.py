"""Scratch files and folders. Their names say who made them, so that a later job can remove what a killed one left."""

import functools
import hashlib
import os
import re
import shutil
import time
import uuid
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

from hpc_gnn.background import repeating

PREFIX = ".partial-"
_OWNED = re.compile(r"\.partial-(?P<host>[0-9a-f]{8})-(?P<process>\d+)-[0-9a-f]{8}-.*")
_WITHOUT_OWNER = re.compile(r"\.partial-[0-9a-f]{12}-.+")  # as release 0.1 named them
_TOUCH_SECONDS = 20.0
ABANDONED_SECONDS = 600.0  # untouched for so long, the scratch of another host has lost its job


@contextmanager
def scratch_path(folder: Path, name: str) -> Iterator[Path]:
    """A free name in `folder`. Whatever bears it is removed at the end."""
    sweep(folder)
    path = folder / f"{PREFIX}{_host()}-{os.getpid()}-{uuid.uuid4().hex[:8]}-{name[-60:]}"
    try:
        with touching(path, _TOUCH_SECONDS):
            yield path
    finally:
        _remove(path)


@contextmanager
def scratch_folder(parent: Path) -> Iterator[Path]:
    with scratch_path(parent, "folder") as folder:
        folder.mkdir(parents=True)
        yield folder


def touching(path: Path, seconds: float) -> AbstractContextManager[None]:
    """Keep a file's time fresh, which shows other hosts that it is in use."""

    def touch() -> None:
        with suppress(OSError):
            os.utime(path)

    return repeating(touch, seconds, "touch")


def sweep(folder: Path) -> None:
    """Remove the scratch of jobs that have ended."""
    for path in folder.glob(f"{PREFIX}*"):
        with suppress(OSError):
            if _is_abandoned(path):
                _remove(path)


def _is_abandoned(path: Path) -> bool:
    owner = _OWNED.fullmatch(path.name)
    if not owner and not _WITHOUT_OWNER.fullmatch(path.name):
        return False
    if owner and owner["host"] == _host():
        return not _is_running(int(owner["process"]))
    return time.time() - path.stat().st_mtime > ABANDONED_SECONDS


def _is_running(process: int) -> bool:
    try:
        os.kill(process, 0)
    except ProcessLookupError:
        return False
    state = Path(f"/proc/{process}/stat").read_text().rpartition(")")[2].split()[0]
    return state != "Z"  # a killed rank stays a zombie until something collects it


@functools.cache
def _host() -> str:
    """Equal for processes that can see each other's ids: those of one boot and one container."""
    boot = Path("/proc/sys/kernel/random/boot_id").read_text()
    return hashlib.sha256(f"{boot} {os.readlink('/proc/self/ns/pid')}".encode()).hexdigest()[:8]


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)
