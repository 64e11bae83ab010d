"""PyTorch Geometric's side of the benchmark."""

import warnings
from typing import Any

import torch
from peer import Worker
from protocol import FANOUTS, HIDDEN
from torch import Tensor, nn
from torch_geometric.data import Data
from torch_geometric.loader import LinkNeighborLoader
from torch_geometric.nn import SAGEConv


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


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    link(Worker())
