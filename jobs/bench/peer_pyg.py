"""PyTorch Geometric's side of the benchmark."""

import functools
import warnings
from typing import Any

import torch
from peer import TwoLayers, Worker
from protocol import FANOUTS, HEADS, HIDDEN, fastest, timed
from torch import Tensor, nn
from torch_geometric.data import Data
from torch_geometric.loader import DataLoader, LinkNeighborLoader
from torch_geometric.nn import GATConv, GCNConv, GINConv, SAGEConv, global_add_pool
from torch_geometric.nn.conv.gcn_conv import gcn_norm
from torch_geometric.utils import coalesce, to_torch_csr_tensor


class LinkEncoder(nn.Module):
    """Each layer is bipartite and computes only the rows that the next one reads, which `trim_to_layer` does not."""

    def __init__(self, width: int, csr: bool) -> None:
        super().__init__()
        self.csr, self.layers = csr, nn.ModuleList(SAGEConv(inputs, HIDDEN) for inputs in (width, HIDDEN, HIDDEN))

    def forward(self, batch: Any) -> list[Tensor]:
        h = batch.x
        for depth, layer in enumerate(self.layers):
            hops = len(self.layers) - depth
            rows = sum(batch.num_sampled_nodes[:hops])
            edges = batch.edge_index[:, : sum(batch.num_sampled_edges[:hops])]
            if self.csr:
                starts = torch.searchsorted(edges[1].contiguous(), torch.arange(rows + 1))
                edges = torch.sparse_csr_tensor(starts, edges[0], torch.ones(edges.shape[1]), (rows, len(h)))
            h = h.relu_() if depth else h
            h = layer((h, h[:rows]), edges)
        return [h.index_select(0, ends) for ends in (batch.src_index, batch.dst_pos_index, batch.dst_neg_index)]


def link(worker: Worker) -> None:
    loader = LinkNeighborLoader(
        Data(x=worker.x, edge_index=worker.edges),
        FANOUTS,
        batch_size=worker.case["batch"] // worker.size,
        neg_sampling="triplet",
        shuffle=True,
        drop_last=True,
    )
    worker.serve_link([LinkEncoder(worker.x.shape[1], csr) for csr in (False, True)], loader)


def node_layers(model: str, inputs: int, classes: int) -> list[nn.Module]:
    if model == "gcn":
        return [GCNConv(inputs, HIDDEN, normalize=False), GCNConv(HIDDEN, classes, normalize=False)]
    return [GATConv(*shape, add_self_loops=False) for shape in ((inputs, HIDDEN // HEADS, HEADS), (HIDDEN, classes))]


def node_graphs(model: str, edges: Tensor, nodes: int) -> list[tuple[Tensor, ...]]:
    """A layer's arguments as sorted edges, and as a CSR matrix. Self-loops and GCN's weights are computed once."""
    edges, weights = coalesce(*gcn_norm(edges, num_nodes=nodes))
    matrix = to_torch_csr_tensor(edges, weights, nodes, is_coalesced=True)
    return [(edges.flip(0), weights) if model == "gcn" else (edges.flip(0),), (matrix,)]


def node(worker: Worker) -> None:
    """On a CPU, GCN is fastest on the matrix and GAT on the edges."""
    model, (nodes, inputs) = worker.case["model"], worker.x.shape
    arguments = node_graphs(model, worker.edges, nodes)[model == "gcn"]
    layers = node_layers(model, inputs, int(worker.data["y"].max()) + 1)
    worker.serve_node(TwoLayers(layers, lambda layer, h: layer(h, *arguments)))


class Gin(nn.Module):
    """Our default for small graphs: four layers of 64 with batch normalisation, a sum, and two more layers."""

    def __init__(self, inputs: int, classes: int, csr: bool) -> None:
        super().__init__()
        stages = (
            nn.Sequential(nn.Linear(n, 64), nn.ReLU(inplace=True), nn.Linear(64, 64)) for n in (inputs, 64, 64, 64)
        )
        self.layers, self.norms = (
            nn.ModuleList(map(GINConv, stages)),
            nn.ModuleList(nn.BatchNorm1d(64) for _ in range(4)),
        )
        self.head = nn.Sequential(nn.Linear(64, 64), nn.ReLU(inplace=True), nn.Linear(64, classes))
        self.csr = csr

    def forward(self, batch: Any) -> Tensor:
        h, edges = batch.x, batch.edge_index
        edges = to_torch_csr_tensor(edges.flip(0), size=len(h), is_coalesced=True) if self.csr else edges
        for layer, norm in zip(self.layers, self.norms):
            h = norm(layer(h, edges)).relu_()
        return nn.functional.cross_entropy(self.head(global_add_pool(h, batch.batch, len(batch))), batch.y)


def graph(worker: Worker) -> None:
    """The graphs are held as a list, from which PyG collates faster than from a data set."""
    (nodes, entries), labels = worker.data["sizes"].T.tolist(), worker.data["y"].long()
    pieces = zip(worker.x.split(nodes), worker.edges[:, : sum(entries)].split(entries, 1), labels[:, None])
    graphs, training = [Data(x, edges, y=y) for x, edges, y in pieces], worker.data["training"]
    own = [
        graphs[number] for number in training[: len(training) // worker.size * worker.size][worker.rank :: worker.size]
    ]
    loader = DataLoader(own, worker.case["batch"] // worker.size, shuffle=True)

    def epoch(model: nn.Module, optimiser: Any) -> None:
        for batch in loader:
            optimiser.zero_grad()
            model(batch).backward()
            optimiser.step()

    models = [worker.parallel(Gin(worker.x.shape[1], int(labels.max()) + 1, csr)) for csr in (False, True)]
    step = fastest([functools.partial(epoch, model, worker.adam(model, 0.002)) for model in models], worker.share)
    worker.serve({"step": functools.partial(timed, step)})


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    worker = Worker()
    {"link": link, "node": node, "graph": graph}[worker.case["task"]](worker)
