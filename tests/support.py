"""Small graphs, and ways to start the product, for the tests."""

import dataclasses
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import torch
from hypothesis import strategies
from scipy import sparse

from hpc_gnn.comm.part import Part
from hpc_gnn.config import resolve
from hpc_gnn.graph.generate import generate_graph
from hpc_gnn.graph.graph import Graph, canonical_edges
from hpc_gnn.graph.load import Source
from hpc_gnn.graph.store import content_key, write_graph
from hpc_gnn.kernels.block import Adjacency, Block
from hpc_gnn.kernels.rows import SparseRows
from hpc_gnn.partition.shards import Cut, write_shards
from hpc_gnn.training import jobs, prepare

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


def open_task(world, source, task="link", **given):
    options = resolve(task, SMALL_MODEL | given)
    files = world.on_root(lambda: prepare.for_training(task, Source(source), options, world.size))
    return jobs.open_task(world, task, files, options, torch.device(options.device)), options


def tcp_hosts(count):
    """MPICH's settings for several hosts on one machine, with TCP over loopback between them."""
    return {
        "MPIR_CVAR_NUM_CLIQUES": str(count),
        "MPIR_CVAR_CLIQUES_BY_BLOCK": "1",
        "MPIR_CVAR_CH4_NETMOD": "ofi",
        "FI_PROVIDER": "tcp",
        "FI_TCP_IFACE": "lo",
    }


def mpirun(ranks, *arguments, env=None, timeout=180, launcher="mpirun", prefix=()):
    """Run Python on that many ranks. At the timeout the launcher is asked to end them, and the exit code is 124."""
    settings = os.environ | {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "PYTHONPATH": os.pathsep.join(filter(None, [str(ROOT / "tests"), os.environ.get("PYTHONPATH")])),
        "OMPI_ALLOW_RUN_AS_ROOT": "1",
        "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
        "OMPI_MCA_rmaps_base_oversubscribe": "1",
        "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
    }
    command = [*prefix, "timeout", "-k", "10", timeout, launcher, "-n", ranks, sys.executable, *arguments]
    pipes = {"stdin": subprocess.DEVNULL, "capture_output": True, "text": True}
    return subprocess.run(list(map(str, command)), env=settings | (env or {}), **pipes)


def cli(ranks, *arguments, **settings):
    return mpirun(ranks, "-m", "hpc_gnn", *arguments, **settings)


def flags(options):
    return [text for name, value in options.items() for text in ("--" + name.replace("_", "-"), str(value))]
