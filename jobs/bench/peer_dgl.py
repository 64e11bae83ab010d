"""DGL's side of the benchmark."""

import warnings
from typing import Any

import dgl
import torch
from dgl import dataloading
from peer import TwoLayers, Worker
from protocol import FANOUTS, HEADS, HIDDEN
from torch import Tensor, nn


class AggregateFirst(nn.Module):
    """SAGEConv projects every source of a wide input. Averaging first often leaves less to multiply."""

    def __init__(self, inputs: int, outputs: int, _: str) -> None:
        super().__init__()
        self.own, self.neighbours = nn.Linear(inputs, outputs), nn.Linear(inputs, outputs, bias=False)

    def forward(self, block: Any, x: Tensor) -> Tensor:
        return self.own(x[: block.num_dst_nodes()]).add_(self.neighbours(dgl.ops.copy_u_mean(block, x)))


class LinkEncoder(nn.Module):
    def __init__(self, graph: Any, x: Tensor, layer: Any) -> None:
        super().__init__()
        self.graph = graph
        self.x, self.layers = x, nn.ModuleList(layer(width, HIDDEN, "mean") for width in (x.shape[1], HIDDEN, HIDDEN))

    def embed(self, blocks: list[Any], h: Tensor) -> Tensor:
        for depth, (layer, block) in enumerate(zip(self.layers, blocks)):
            h = layer(block, h.relu_() if depth else h)
        return h

    def embed_all(self) -> Tensor:
        return self.embed([self.graph] * len(self.layers), self.x)

    def forward(self, batch: Any) -> list[Tensor]:
        nodes, positives, negatives, blocks = batch
        h = self.embed(blocks, self.x.index_select(0, nodes))
        return [h.index_select(0, ends) for ends in (*positives.edges(), negatives.edges()[1])]


def link(worker: Worker, graph: Any) -> None:
    edges = torch.arange(graph.num_edges())
    sampler = dataloading.as_edge_prediction_sampler(
        dataloading.NeighborSampler(FANOUTS[::-1]),
        exclude="reverse_id",
        reverse_eids=edges.roll(len(edges) // 2),
        negative_sampler=dataloading.negative_sampler.Uniform(1),
    )
    size = worker.case["batch"] // worker.size
    loader = dataloading.DataLoader(graph, edges, sampler, batch_size=size, shuffle=True, drop_last=True)
    worker.serve_link([LinkEncoder(graph, worker.x, layer) for layer in (dgl.nn.SAGEConv, AggregateFirst)], loader)


def node(worker: Worker, graph: Any) -> None:
    inputs, classes = worker.x.shape[1], int(worker.data["y"].max()) + 1
    if worker.case["model"] == "gcn":
        layers = [
            dgl.nn.GraphConv(*widths, allow_zero_in_degree=True) for widths in ((inputs, HIDDEN), (HIDDEN, classes))
        ]
    else:
        shapes = (inputs, HIDDEN // HEADS, HEADS), (HIDDEN, classes, 1)
        layers = [dgl.nn.GATConv(*shape, allow_zero_in_degree=True) for shape in shapes]
    worker.serve_node(TwoLayers(layers, lambda layer, h: layer(graph, h)))


def main() -> None:
    warnings.simplefilter("ignore")
    worker = Worker()
    dgl.utils.set_num_threads(worker.case["threads"])
    graph = dgl.graph(tuple(worker.edges), num_nodes=len(worker.x))
    graph = graph if worker.case["task"] == "link" else graph.add_self_loop().int()
    graph.create_formats_()
    (link if worker.case["task"] == "link" else node)(worker, graph)


if __name__ == "__main__":
    main()
