import fcntl
import os
import socket
import time

import pytest

from hpc_gnn import UserError
from hpc_gnn.training import lock


@pytest.fixture(autouse=True, params=["with locks", "without locks"])
def _file_system(request, monkeypatch):
    def unsupported(*_):
        raise OSError(38, "Function not implemented")

    monkeypatch.setattr(lock, "LEASE_SECONDS", 0.6)
    monkeypatch.setattr(lock, "_DYING_SECONDS", 0.1)
    if request.param == "without locks":
        monkeypatch.setattr(fcntl, "flock", unsupported)


def test_a_second_job_is_refused_and_leaves_the_first_alone(tmp_path):
    with lock.locked(tmp_path / "run"):
        for _ in range(2):
            with pytest.raises(UserError, match=f"another job.*process {os.getpid()}"), lock.locked(tmp_path / "run"):
                pass
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("host", [socket.gethostname(), "elsewhere"])
def test_a_killed_jobs_lock_does_not_block(tmp_path, host):
    (tmp_path / lock.LOCK).write_text(f"process 1 on {host}")
    start = time.time()
    with lock.locked(tmp_path):
        assert str(os.getpid()) in (tmp_path / lock.LOCK).read_text()
    assert host != "elsewhere" or time.time() - start > 0.5  # there, only the lease can tell
