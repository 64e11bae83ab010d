"""Run a command, and print its time and the most memory that its processes held together, shared windows included.

python jobs/peak.py mpirun -n 8 hpc-gnn train link graph.h5 --out run
"""

import re
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path


def count(file: Path, *names: str) -> int:
    return 1024 * sum(map(int, re.findall(rf"^(?:{'|'.join(names)}):\s*(\d+)", file.read_text(), re.M)))


def private(pid: int) -> int:
    """Of a process and its descendants. Files are left out, since the kernel can take their pages back."""
    with suppress(OSError):
        children = " ".join(path.read_text() for path in Path(f"/proc/{pid}/task").glob("*/children")).split()
        return count(Path(f"/proc/{pid}/status"), "RssAnon", "VmPTE") + sum(private(int(own)) for own in children)
    return 0


host, peak = Path("/proc/meminfo"), 0
before, start = count(host, "Shmem"), time.monotonic()
with subprocess.Popen(sys.argv[1:]) as process:
    while process.poll() is None:
        peak = max(peak, private(process.pid) + count(host, "Shmem") - before)
        time.sleep(0.1)
print(f"{time.monotonic() - start:.1f} s, {peak / 1e9:.2f} GB")
sys.exit(process.returncode)
