import numpy as np
import pytest
import torch
from support import sparse_rows
from torch.testing import assert_close

from hpc_gnn.kernels.activate import Unactivated, activate_, drop_inputs
from hpc_gnn.kernels.hashing import Dropout

IDS = torch.arange(100, 160, dtype=torch.int32)


def test_dropout_goes_by_node_and_keeps_the_mean():
    dropout = Dropout.at(0.3, 1)
    mask = drop_inputs(torch.ones(60, 210), IDS, dropout)
    assert mask.unique().tolist() == pytest.approx([0, 1 / 0.7]) and mask.mean() == pytest.approx(1, abs=0.03)
    assert np.abs(np.corrcoef(mask) - np.eye(60)).max() < 0.3
    assert torch.equal(drop_inputs(torch.ones(60, 210), IDS.flip(0), dropout), mask.flip(0))
    assert not torch.equal(drop_inputs(torch.ones(60, 210), IDS, Dropout.at(0.3, 2)), mask)


def test_sparse_and_dense_inputs_drop_the_same_entries():
    x, dropout = torch.randn(60, 70) * (torch.rand(60, 70) < 0.2), Dropout.at(0.5, 1)
    x[3], x[4] = 0, 1
    assert_close(drop_inputs(sparse_rows(x), IDS, dropout).to_dense(), drop_inputs(x, IDS, dropout))


@pytest.mark.parametrize("rate", [0, 0.4])
def test_activation_and_its_gradient(rate):
    x, grad, dropout = torch.randn(60, 37, requires_grad=True), torch.randn(60, 37), Dropout.at(rate, 1)
    ours, expected = activate_(x.clone(), IDS, dropout), x.relu() * drop_inputs(torch.ones(60, 37), IDS, dropout)
    assert_close(ours, expected)
    assert_close(torch.autograd.grad(ours, x, grad, retain_graph=True), torch.autograd.grad(expected, x, grad))
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        torch.autograd.grad(ours, x, grad)


@pytest.mark.parametrize(("rate", "columns"), [(0, 3), (0.4, 32), (0.4, 40)])
def test_activation_fused_with_a_projection(rate, columns):
    x, weight = torch.randn(60, 37, requires_grad=True), torch.randn(37, columns, requires_grad=True)
    grad, dropout = torch.randn(60, columns), Dropout.at(rate, 1)
    outs = Unactivated(x.clone(), IDS, dropout).linear(weight, None), activate_(x.clone(), IDS, dropout) @ weight
    assert_close(*((out, torch.autograd.grad(out, (x, weight), grad)) for out in outs), atol=1e-4, rtol=1e-4)
