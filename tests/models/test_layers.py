"""Each layer's output and gradients against PyTorch Geometric's."""

import dataclasses

import numpy as np
import pytest
import torch
from support import edge_index, random_graph, sparse_rows, whole_block
from torch.testing import assert_close

from hpc_gnn.config import MODELS
from hpc_gnn.kernels.block import Adjacency
from hpc_gnn.models.encoder import LAYERS
from hpc_gnn.models.layer import Shape
from hpc_gnn.pyg import torch_geometric

pyg = torch_geometric.nn

HEADS, HIDDEN, EDGE_INPUTS = 2, 9, 3


def twin(model, ours):
    """PyG's layer, and its parameters as functions of ours."""
    inputs, outputs = ours.shape[:2]
    if model == "gcn":
        return pyg.GCNConv(inputs, outputs), {"lin.weight": ours.weight.T, "bias": ours.bias}
    if model == "sgc":
        return pyg.SGConv(inputs, outputs, bias=False), {"lin.weight": ours.weight.T}
    if model == "gat":
        weights = {"lin.weight": ours.weight.T, "att_src": ours.vectors[:1], "att_dst": ours.vectors[1:]}
        return pyg.GATConv(inputs, outputs // HEADS, HEADS), weights | {"bias": ours.bias}
    if model == "gatv2":
        weights = {"lin_l.weight": ours.weight.T, "lin_l.bias": ours.source_bias, "att": ours.vector[None]}
        weights |= {"lin_r.weight": ours.target.T, "lin_r.bias": ours.target_bias, "bias": ours.bias}
        return pyg.GATv2Conv(inputs, outputs // HEADS, HEADS), weights
    if model == "gin":
        mlp = torch.nn.Sequential(torch.nn.Linear(inputs, HIDDEN), torch.nn.ReLU(), torch.nn.Linear(HIDDEN, outputs))
        weights = {"nn.0.weight": ours.first.weight.T, "nn.0.bias": ours.first.bias}
        return pyg.GINConv(mlp), weights | {"nn.2.weight": ours.second.weight.T, "nn.2.bias": ours.second.bias}
    if model == "mpnn":
        weights = {"lin_msg.weight": ours.neighbours.T, "lin_edge.weight": ours.edges.T, "lin_self.weight": ours.own.T}
        zeros = {"lin_msg.bias": torch.zeros(outputs), "lin_edge.bias": torch.zeros(outputs)}
        layer = pyg.GeneralConv(inputs, outputs, EDGE_INPUTS, "mean", skip_linear=True)
        return layer, weights | zeros | {"lin_self.bias": ours.bias}
    weights = {"lin_l.weight": ours.neighbours.T, "lin_l.bias": ours.bias, "lin_r.weight": ours.own.T}
    weights |= {f"aggr_module.{name}": value for name, value in ours.named_parameters() if name.startswith("lstm")}
    return pyg.SAGEConv(inputs, outputs, model.partition("-")[2] or "mean"), weights


def by_pyg(model, ours, x, block):
    lists = block.adjacency
    edges = torch.stack([lists.indices.long(), torch.repeat_interleave(lists.counts)])
    if model == "pinsage":  # PyG has only its parts
        means = pyg.SimpleConv("mean")((x @ ours.message.weight + ours.message.bias).relu(), edges)
        out = x @ ours.own.weight + ours.own.bias + means @ ours.neighbours.weight + ours.neighbours.bias
        return out / out.square().mean(1, keepdim=True).sqrt()
    layer, weights = twin(model, ours)
    if model == "sage-lstm":  # PyG pads all lists to the longest, so it is given those of one length at a time
        out = 0
        for count in lists.counts.unique():
            chosen = lists.counts == count
            call = torch.func.functional_call
            alone = (
                (x[: len(chosen)] @ ours.own + ours.bias)
                if count == 0
                else call(layer, weights, (x, edges[:, chosen[edges[1]]]))
            )
            out = out + alone[: len(chosen)] * chosen[:, None]
        return out
    arguments = (x, edges, block.edge_features) if model == "mpnn" else (x, edges)
    return torch.func.functional_call(layer, weights, arguments)[: lists.destinations]


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize(
    ("inputs", "outputs", "form"),
    [(5, 22, "whole"), (70, 6, "whole"), (11, 136, "sparse"), (67, 128, "bipartite")],
)
def test_a_layer_equals_pygs(model, inputs, outputs, form):
    torch.manual_seed(0)
    graph = random_graph(24, 40, inputs)
    hub = np.array([[0, node] for node in range(1, 22)], np.int32)
    graph = dataclasses.replace(
        graph, edges=np.unique(np.vstack([graph.edges[(graph.edges < 22).all(1)], hub]), axis=0)
    )
    block, x = whole_block(graph), torch.from_numpy(graph.features)
    block.edge_features = torch.randn(edge_index(graph).shape[1], EDGE_INPUTS)
    ours = LAYERS[model](Shape(inputs, outputs, HIDDEN, HEADS, EDGE_INPUTS))
    for parameter in ours.parameters():
        parameter.data += 0.1 * torch.randn_like(parameter)
    x = x * (x > 0.5) if form == "sparse" else x.requires_grad_()
    leaves = [*ours.parameters(), *([] if form == "sparse" else [x])]
    expected = by_pyg(model, ours, x, block)
    if form == "bipartite":
        indptr = block.adjacency.indptr[:10]
        block.adjacency = Adjacency(indptr, block.adjacency.indices[: indptr[-1]], graph.nodes)
        block.edge_features, expected = block.edge_features[: indptr[-1]], expected[:9]
    out, grad = ours(block, sparse_rows(x) if form == "sparse" else x), torch.randn_like(expected)
    assert_close(out, expected, atol=1e-4, rtol=1e-4)
    assert_close(
        torch.autograd.grad(out, leaves, grad), torch.autograd.grad(expected, leaves, grad), atol=3e-4, rtol=1e-3
    )


@pytest.mark.parametrize("model", ["gat", "gatv2"])
def test_attention_dropout_is_unbiased_and_has_the_right_gradient(model):
    torch.manual_seed(0)
    graph = random_graph(12, 30, 4)
    block, x = whole_block(graph), torch.from_numpy(graph.features).requires_grad_()
    layer = LAYERS[model](Shape(4, 6, 6, HEADS, attention_dropout=0.3))
    grad, direction = torch.randn(12, 6), 1e-3 * torch.randn(12, 4)
    slope = (torch.autograd.grad(layer(block, x), x, grad)[0] * direction).sum()
    with torch.no_grad():
        change = ((layer(block, x + direction) - layer(block, x - direction)) * grad).sum() / 2
        assert change.item() == pytest.approx(slope.item(), rel=0.02)
        outs = torch.stack([layer(dataclasses.replace(block, key=key), x) for key in range(40)])
        assert outs.std(0).mean() > 0.05 and (outs.mean(0) - layer.eval()(block, x)).abs().mean() < 0.08
