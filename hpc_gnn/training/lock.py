"""One job at a time in a run folder."""

import fcntl
import os
import socket
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from hpc_gnn.errors import UserError
from hpc_gnn.files import writing
from hpc_gnn.run_folder import LOCK
from hpc_gnn.scratch import touching

LEASE_SECONDS = 60.0
_DYING_SECONDS = 3.0  # a killed job's ranks outlive its launcher for a moment


@contextmanager
def locked(folder: Path) -> Iterator[Callable[[], None]]:
    """Make the folder if need be, and hold it. One that was made here and is left empty is removed again.

    The system's lock ends with its process. Many cluster file systems have none, or none across hosts, so the holder
    also names itself in the file and keeps touching it. A library may keep it from that for long, so it gets a check
    to make before it writes.
    """
    made, path = not folder.exists(), folder / LOCK
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_APPEND, 0o666)
    with open(descriptor, "a+") as file:
        has_locks = _lock(file.fileno(), path)
        file.seek(0)
        holder = file.read()
        if holder and not (has_locks and holder.endswith(f" on {socket.gethostname()}")):
            _outwait(path)
        file.truncate(0)
        name = f"process {os.getpid()} on {socket.gethostname()}"
        print(name, end="", file=file, flush=True)

        def is_held() -> bool:
            return path.exists() and path.read_text() == name

        def check() -> None:
            if not is_held():
                raise _taken(path)

        try:
            with touching(path, LEASE_SECONDS / 30):
                yield check
        finally:
            if is_held():
                path.unlink()
            if made:
                with suppress(OSError):
                    folder.rmdir()


def _taken(path: Path) -> UserError:
    holder = "it has just ended"
    with suppress(OSError):
        holder = path.read_text()
    return UserError(f"another job is writing {path.parent} ({holder}). Wait for it, or choose another --out.")


def _lock(descriptor: int, path: Path) -> bool:
    """Whether the file system has locks."""
    deadline = time.monotonic() + _DYING_SECONDS
    while True:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            if time.monotonic() > deadline:
                raise _taken(path) from None
            time.sleep(0.1)
        except OSError:
            return False
        else:
            if not os.fstat(descriptor).st_nlink:  # its holder ended meanwhile, and a third job may have the next file
                raise _taken(path)
            return True


def _outwait(path: Path) -> None:
    """Return once the lease has run out untouched."""
    touched = path.stat().st_mtime
    deadline = time.monotonic() + min(LEASE_SECONDS, touched + LEASE_SECONDS - time.time())
    while time.monotonic() < deadline:
        time.sleep(LEASE_SECONDS / 60)
        with open(path) as file:  # opening it makes NFS look again
            if os.fstat(file.fileno()).st_mtime != touched:
                raise _taken(path)
