"""PyG's models in their fast forms, for the GPU benchmark. A form, once called, gives a function that takes a step."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from peer import LinkModel, TwoLayers
from peer_pyg import node_graphs, node_layers
from protocol import HIDDEN
from torch import Tensor, nn
from torch.nn import functional
from torch_geometric.nn import SAGEConv

Forms = dict[str, Callable[[], Callable[[], None]]]


def _step(model: nn.Module, loss: Callable[[Any], Tensor], precision: str, compiled: bool) -> Callable[[], None]:
    optimiser = torch.optim.Adam(model.parameters(), fused=True)
    device, run = next(model.parameters()).device, torch.compile(model) if compiled else model

    def step() -> None:
        optimiser.zero_grad()
        with torch.autocast(device.type, torch.bfloat16, enabled=precision == "bf16"):
            value = loss(run)
        value.backward()
        optimiser.step()

    return step


def _forms(build: Callable[[bool, bool], Callable[[], None]]) -> Forms:
    choices = {"edge list": (False, False), "CSR": (True, False), "compiled edge list": (False, True)}
    return {name: functools.partial(build, *choice) for name, choice in choices.items()}


def node_forms(graph: Any, model: str, precision: str, device: torch.device) -> Forms:
    x, labels = torch.from_numpy(graph.features).to(device), torch.from_numpy(graph.labels).long().to(device)
    edges = torch.from_numpy(graph.edges).long().T.to(device)
    training = torch.randperm(len(x), device=device)[: len(x) * 8 // 10].sort().values

    def build(csr: bool, compiled: bool) -> Callable[[], None]:
        arguments = node_graphs(model, torch.cat([edges, edges.flip(0)], dim=1), len(x))[csr]
        layers = TwoLayers(node_layers(model, x.shape[1], len(graph.classes)), lambda layer, h: layer(h, *arguments))
        return _step(
            layers.to(device),
            lambda run: functional.cross_entropy(run(x)[training], labels[training]),
            precision,
            compiled,
        )

    return _forms(build)


class _BlockEncoder(nn.Module):
    def __init__(self, sample: Any, csr: bool) -> None:
        super().__init__()
        self.sample, self.graphs = sample, []
        self.layers = nn.ModuleList(SAGEConv(inputs, HIDDEN) for inputs in (sample.inputs.shape[1], HIDDEN, HIDDEN))
        for lists in (block.adjacency for block in sample.blocks):
            sources, shape = lists.indices.long(), (lists.destinations, lists.sources)
            matrix = torch.sparse_csr_tensor(lists.indptr, sources, torch.ones_like(sources, dtype=torch.float), shape)
            self.graphs.append(
                (matrix if csr else torch.stack([sources, torch.repeat_interleave(lists.counts)]), shape[0])
            )

    def forward(self, _: None) -> tuple[Tensor, ...]:
        h = self.sample.inputs.table.index_select(0, self.sample.inputs.index)
        for depth, (layer, (graph, rows)) in enumerate(zip(self.layers, self.graphs)):
            h = h.relu_() if depth else h
            h = layer((h, h[:rows]), graph)
        return h.index_select(0, self.sample.picks.labels).chunk(3)


def link_forms(sample: Any, precision: str, device: torch.device) -> Forms:
    def build(csr: bool, compiled: bool) -> Callable[[], None]:
        return _step(LinkModel(_BlockEncoder(sample, csr)).to(device), lambda run: run(None), precision, compiled)

    return _forms(build)
