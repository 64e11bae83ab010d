"""Time the import of edge tables with string ids, which this script writes itself. Each size gives a line of JSON.

python jobs/bench/importing.py 10000000 100000000 --folder /scratch
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

EDGES_PER_NODE = 10
WRITE = """
import sys, duckdb
edges, nodes = int(sys.argv[2]), int(sys.argv[3])
def user(number): return f"'user_' || lower(hex(hash(({number})::BIGINT) >> 16))"
popular = f"floor(pow(hash(i + {edges}) / 2 ** 64, 2) * {nodes})"
duckdb.execute("SET enable_progress_bar = false")
query = f"SELECT {user(f'hash(i) % {nodes}')} AS source, {user(popular)} AS target FROM range({edges}) t(i)"
duckdb.sql(query).write_csv(sys.argv[1])
"""
READ = """
import sys
from pathlib import Path
from hpc_gnn.graph.load import Source, load_graph
graph = load_graph(Source(sys.argv[1]), Path(sys.argv[2]))
print(graph.nodes, len(graph.edges))
"""


def timed_import(table: Path, cache: Path) -> dict[str, Any]:
    """In a process of its own, from Python's start until the graph file is written."""
    start = time.perf_counter()
    with subprocess.Popen([sys.executable, "-c", READ, table, cache], stdout=subprocess.PIPE) as process:
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            sys.exit("the import failed")
        nodes, edges = map(int, process.communicate()[0].split())
    return {
        "nodes": nodes,
        "edges": edges,
        "seconds": round(time.perf_counter() - start, 1),
        "cpu_seconds": round(usage.ru_utime + usage.ru_stime, 1),
        "peak_memory_gb": round(usage.ru_maxrss * 1024 / 1e9, 2),
    }


def measure(rows: int, folder: Path | None) -> dict[str, Any]:
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        table, cache = Path(scratch, "edges.csv"), Path(scratch, "cache")
        subprocess.run([sys.executable, "-c", WRITE, table, str(rows), str(rows // EDGES_PER_NODE)], check=True)
        result = {"rows": rows, "file_gb": round(table.stat().st_size / 1e9, 2)} | timed_import(table, cache)
        result |= {"load": round(os.getloadavg()[0], 1), "cores": len(os.sched_getaffinity(0))}
        return result | {"seconds_from_cache": timed_import(table, cache)["seconds"]}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", type=int, nargs="*", default=[10_000_000])
    parser.add_argument("--folder", type=Path, help="where the table is written; 100M rows need 5 GB")
    arguments = parser.parse_args()
    for rows in arguments.rows:
        print(json.dumps(measure(rows, arguments.folder)), flush=True)
