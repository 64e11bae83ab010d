"""The memory that this process may use, and has used."""

import os
import re
from contextlib import suppress
from pathlib import Path


def memory_limit(root: Path = Path("/")) -> int:
    """The host's memory, or the lowest limit of this process's cgroup and those above it, where Slurm puts a job's."""
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    with suppress(OSError):
        for controllers, group in re.findall(r"^\d+:(|memory):/(.*)$", (root / "proc/self/cgroup").read_text(), re.M):
            for level in Path(group), *Path(group).parents:
                name = "memory.limit_in_bytes" if controllers else "memory.max"
                with suppress(OSError, ValueError):  # absent, or "max"
                    limits.append(int((root / "sys/fs/cgroup" / controllers / level / name).read_text()))
    return min(limits)


def peak_memory(*, private: bool = False) -> int:
    """Resident bytes at their highest. The `private` ones leave out the shared pages and files that are mapped now."""
    kilobytes = dict(re.findall(r"(\w+):\s*(\d+) kB", Path("/proc/self/status").read_text()))
    return 1024 * (int(kilobytes["VmHWM"]) - private * (int(kilobytes["RssShmem"]) + int(kilobytes["RssFile"])))
