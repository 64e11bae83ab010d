"""DistDGL's side of the link benchmark: two trainers, and a server on loopback that holds the one partition.

That is its best case, since trainers read the features from shared memory. The batch's edges are not hidden.
"""

import os
import socket
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import dgl
import torch
from dgl import distributed
from peer import Worker
from peer_dgl import AggregateFirst, LinkEncoder
from protocol import FANOUTS


class Encoder(LinkEncoder):
    def forward(self, batch: Any) -> list[torch.Tensor]:
        places, blocks = batch
        h = self.embed(blocks, self.x[blocks[0].srcdata[dgl.NID]])
        return list(h.index_select(0, places).chunk(3))


def batches(graph: Any, size: int) -> Iterator[Any]:
    while True:
        ends = graph.find_edges(torch.randint(graph.num_edges(), (size,)))
        nodes, places = torch.cat([*ends, torch.randint(graph.num_nodes(), (size,))]).unique(return_inverse=True)
        blocks: list[Any] = []
        for fanout in FANOUTS:
            blocks.insert(0, dgl.to_block(distributed.sample_neighbors(graph, nodes, fanout), nodes))
            nodes = blocks[0].srcdata[dgl.NID]
        yield places, blocks


def start_server(worker: Worker, stack: ExitStack) -> str:
    folder = stack.enter_context(tempfile.TemporaryDirectory())
    graph = dgl.graph(tuple(worker.edges), num_nodes=len(worker.x))
    graph.ndata["x"] = worker.x
    distributed.partition_graph(graph, "graph", 1, folder)
    with socket.create_server(("127.0.0.1", 0)) as free:
        Path(folder, "hosts").write_text(f"127.0.0.1 {free.getsockname()[1]}\n")
    settings = {"DGL_ROLE": "server", "DGL_SERVER_ID": "0", "DGL_IP_CONFIG": f"{folder}/hosts"}
    settings |= {"DGL_CONF_PATH": f"{folder}/graph.json", "DGL_GRAPH_FORMAT": "csc,coo"}
    command = [sys.executable, "-c", "import dgl; dgl.distributed.initialize('')"]
    stack.enter_context(subprocess.Popen(command, env=os.environ | settings, stdout=subprocess.DEVNULL))
    return folder


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    worker = Worker()
    os.environ.update(DGL_DIST_MODE="distributed", DGL_NUM_SERVER="1", DGL_NUM_CLIENT=str(worker.size))
    folder = worker.share(start_server(worker, worker.closing) if worker.rank == 0 else None)
    distributed.initialize(f"{folder}/hosts")
    worker.closing.callback(distributed.exit_client)
    graph = distributed.DistGraph("graph")
    encoders = [Encoder(graph, graph.ndata["x"], layer) for layer in (dgl.nn.SAGEConv, AggregateFirst)]
    worker.serve_link(encoders, batches(graph, worker.case["batch"] // worker.size))
