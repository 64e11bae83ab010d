"""PyTorch Geometric's side of the benchmark."""

import warnings
from typing import Any

import torch
from peer import TwoLayers, Worker
from protocol import FANOUTS, HEADS, HIDDEN
from torch import Tensor, nn
from torch_geometric.data import Data
from torch_geometric.loader import LinkNeighborLoader
from torch_geometric.nn import GATConv, GCNConv, SAGEConv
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


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    worker = Worker()
    (link if worker.case["task"] == "link" else node)(worker)
