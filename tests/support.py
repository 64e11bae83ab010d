"""Small graphs, and ways to start the product, for the tests."""

import dataclasses
import functools
import os
import re
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import h5py
import numpy as np
import pytest
import torch
from hypothesis import strategies
from scipy import sparse

from hpc_gnn.comm.part import Part
from hpc_gnn.config import resolve
from hpc_gnn.graph.generate import generate_graph
from hpc_gnn.graph.graph import Graph, canonical_edges
from hpc_gnn.graph.small_graphs import load_collection
from hpc_gnn.graph.source import Source
from hpc_gnn.graph.store import content_key, write_graph
from hpc_gnn.kernels.block import Adjacency, Block
from hpc_gnn.kernels.rows import SparseRows
from hpc_gnn.partition.shards import Cut, write_shards
from hpc_gnn.sampling.edges import LocalEdges
from hpc_gnn.sampling.negatives import Negatives
from hpc_gnn.training import jobs, prepare
from hpc_gnn.training.run import Run

ROOT = Path(__file__).parents[1]
CPU = torch.device("cpu")
SMALL_MODEL = {"hidden": 16, "layers": 2, "heads": 2, "precision": "fp32", "device": "cpu"}
seeds = strategies.integers(0, 2**31)


def random_graph(nodes=60, edges=200, width=5, seed=0):
    rng = np.random.default_rng(seed)
    pairs = canonical_edges(*rng.integers(nodes, size=(2, edges)))
    return Graph(nodes, pairs, rng.standard_normal((nodes, width), np.float32))


def community_graph(nodes=300, edges=1200, width=12, sparse_features=False):
    graph = generate_graph(nodes, edges, width * (4 if sparse_features else 1), 3, seed=1)
    if sparse_features:
        return dataclasses.replace(graph, features=sparse.csr_array(graph.features * (graph.features > 1.5)))
    return graph


def toy_graphs(count=80, seed=0):
    """Paths of 1 to 12 nodes, every fourth with a node of a third kind. That makes its class."""
    from hpc_gnn.pyg import torch_geometric

    Data = torch_geometric.data.Data
    rng, graphs = np.random.default_rng(seed), []
    for number, nodes in enumerate(rng.integers(1, 13, count)):
        kinds, path = rng.integers(2, size=nodes), torch.arange(nodes - 1) + torch.tensor([[0], [1]])
        kinds[0] = 2 if number % 4 == 0 else kinds[0]
        x = torch.from_numpy(np.eye(3)[kinds] + 0.1 * rng.random((nodes, 3))).float()
        edges = torch.cat([path, path.flip(0)], dim=1)
        graphs.append(Data(x, edges, torch.ones(edges.shape[1], 2), torch.tensor([int(number % 4 == 0)])))
    return graphs


@functools.cache
def toy_molecules():
    return load_collection(Source(toy_graphs()))


def dense(features):
    return features.toarray() if sparse.issparse(features) else features[:]


def edge_set(edges):
    return {frozenset(edge) for edge in np.asarray(edges).tolist()}


def edge_index(graph):
    """Both directions, as PyG takes them."""
    edges = torch.from_numpy(graph.edges).long().T
    return torch.cat([edges, edges.flip(0)], dim=1)


def whole_block(graph):
    sources, targets = edge_index(graph).numpy()
    matrix = sparse.csr_array((np.ones(len(sources)), (targets, sources)), shape=(graph.nodes, graph.nodes))
    lists = Adjacency(torch.from_numpy(matrix.indptr).long(), torch.from_numpy(matrix.indices).int(), graph.nodes)
    return Block(lists, torch.arange(graph.nodes, dtype=torch.int32), lists.counts.float())


def sparse_rows(x):
    matrix = x.to_sparse_csr()
    indptr = matrix.crow_indices()
    return SparseRows(indptr[:-1], indptr[1:], matrix.col_indices().int(), matrix.values(), x.shape[1], int(indptr[-1]))


def stored(world, folder, graph):
    path = folder / f"graph-{content_key(graph)}.h5"
    world.on_root(lambda: path.exists() or write_graph(graph, path))
    return path


def load_part(world, folder, graph, view="owners", row_cache=0.0):
    path = folder / f"shards-{view}-{world.size}.h5"
    world.on_root(lambda: write_shards(graph, Cut(world.size, view, 0.3), path))
    return Part(world, path, row_cache, 1000)


def original_ids(part):
    """Of all nodes, by their numbers in the shards."""
    return np.concatenate(part.world.gather_all(part.original.copy()))


def open_task(world, source, task="link", layer=None, **given):
    options = resolve(task, SMALL_MODEL | given)
    files = world.on_root(lambda: prepare.for_training(task, Source(source), options, world.size))
    return jobs.open_task(world, task, files, options, torch.device(options.device), layer=layer), options


def edge_items(part, total_batch, step, method="splpg"):
    """A batch of the rank's edges, and its [3, edges] of sources, targets and negatives."""
    batch = LocalEdges(part, total_batch, 0).batch(step)
    return batch, Negatives(part, resolve("link", {"recipe": "paper", "method": method}), None).items(batch, step)[0]


def tcp_hosts(count):
    """MPICH's settings for several hosts on one machine, with TCP over loopback between them."""
    return {
        "MPIR_CVAR_NUM_CLIQUES": str(count),
        "MPIR_CVAR_CLIQUES_BY_BLOCK": "1",
        "MPIR_CVAR_CH4_NETMOD": "ofi",
        "FI_PROVIDER": "tcp",
        "FI_TCP_IFACE": "lo",
    }


def environment(env=None):
    return os.environ | {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "PYTHONPATH": os.pathsep.join(filter(None, [str(ROOT / "tests"), os.environ.get("PYTHONPATH")])),
        "MPIR_CVAR_ENABLE_HEAVY_YIELD": "1",  # ranks that share cores must not spin
        "OMPI_ALLOW_RUN_AS_ROOT": "1",
        "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
        "OMPI_MCA_rmaps_base_oversubscribe": "1",
        "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
        **(env or {}),
    }  # fmt: skip


def open_mpi():
    """The launcher and the environment for Open MPI."""
    if "HPC_GNN_TEST_OPENMPI" not in os.environ:
        pytest.skip("HPC_GNN_TEST_OPENMPI names no Open MPI prefix")
    prefix = Path(os.environ["HPC_GNN_TEST_OPENMPI"]).absolute()
    return {"launcher": [prefix / "bin/mpirun"], "env": {"MPI4PY_LIBMPI": str(prefix / "lib/libmpi.so.40")}}


def start(ranks, *arguments, env=None, timeout=180, launcher=("mpirun",), prefix=()):
    """Start Python on that many ranks. At the timeout the launcher is asked to end them, and the exit code is 124."""
    command = [*prefix, "timeout", "-k", "10", timeout, *launcher, "-n", ranks, sys.executable, *arguments]
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen(list(map(str, command)), env=environment(env), **pipes)


def finish(process):
    out, err = process.communicate()
    return subprocess.CompletedProcess(process.args, process.returncode, out, err)


def mpirun(ranks, *arguments, **settings):
    return finish(start(ranks, *arguments, **settings))


def descendants(pid):
    """Each comes after its parent."""
    found = []
    with suppress(OSError):
        found = [
            int(child) for path in Path(f"/proc/{pid}/task").glob("*/children") for child in path.read_text().split()
        ]
    return found + [further for child in found for further in descendants(child)]


def rank_processes(pid):
    """The processes of a job's ranks, in their order. A helper that a rank starts inherits its variables."""
    found = {}
    for process in descendants(pid):
        with suppress(OSError):
            variables = Path(f"/proc/{process}/environ").read_bytes()
            if rank := re.search(rb"\b(?:PMI_RANK|OMPI_COMM_WORLD_RANK)=(\d+)", variables):
                found.setdefault(int(rank[1]), process)
    return [found[rank] for rank in sorted(found)]


def wait_for(condition, seconds, what):
    end = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < end, f"no {what} within {seconds} s"
        time.sleep(0.02)
    return found


def stored_arrays(path):
    with h5py.File(path, locking=False) as file:
        names = []
        file.visit(names.append)
        return {name: file[name][()] for name in names if isinstance(file[name], h5py.Dataset) and name != "record"}


def assert_same_run(one, other):
    """The last weights and the optimiser's state, the best weights, and the logs apart from their times and bytes."""
    for name in "checkpoint.h5", "model.h5":
        np.testing.assert_equal(stored_arrays(Path(one, name)), stored_arrays(Path(other, name)))
    for name in "metrics.jsonl", "validations.jsonl":
        for first, second in zip(*(Run(Path(run)).read_log(name) for run in (one, other)), strict=True):
            assert first.pop("loss", 0) == pytest.approx(second.pop("loss", 0), rel=1e-12)
            assert first | {"seconds": 0, "bytes": 0} == second | {"seconds": 0, "bytes": 0}


def cli(ranks, *arguments, **settings):
    return mpirun(ranks, "-m", "hpc_gnn", *arguments, **settings)


def flags(options):
    return [text for name, value in options.items() for text in ("--" + name.replace("_", "-"), str(value))]
