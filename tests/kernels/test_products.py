import pytest
import torch
from hypothesis import given, strategies
from support import seeds
from torch.testing import assert_close

from hpc_gnn.kernels import products, tuning
from hpc_gnn.kernels.cpu import small
from hpc_gnn.kernels.dots import split_dots
from hpc_gnn.kernels.linear import linear
from hpc_gnn.kernels.rows import DenseRows


@pytest.mark.parametrize("rows", [1, 2048, 2900])
@pytest.mark.parametrize(("precision", "onednn"), [("fp32", False), ("fp32", True), ("bf16", False)])
def test_every_way_to_multiply(monkeypatch, rows, precision, onednn):
    monkeypatch.setattr(products, "onednn_is_faster", lambda: onednn)
    leaves = [torch.randn(shape, requires_grad=True) for shape in ((rows, 200), (200, 180), (180,))]
    with tuning.products_in(precision):
        outs, grad = (linear(*leaves), leaves[0] @ leaves[1] + leaves[2]), torch.randn(rows, 180)
    found, expected = ((out, *torch.autograd.grad(out, leaves, grad)) for out in outs)
    error = max((ours - theirs).norm() / theirs.norm() for ours, theirs in zip(found, expected))
    assert error < 1e-5 if precision == "fp32" else error < 1e-2 and (error > 1e-3 or rows == 1)


@given(seeds, strategies.integers(1, 700), strategies.integers(1, 64))
def test_small_products_are_torchs(seed, rows, inputs):
    torch.manual_seed(seed)
    x, weight, bias = torch.randn(rows, inputs), torch.randn(inputs, 64), torch.randn(1, 64)
    small.product(x, weight, bias, out := torch.empty(rows, 64))
    small.inner_product(x, out, (partial := torch.zeros(3, inputs, 64)).flatten(0, 1))
    assert_close((out, partial.sum(0)), (x @ weight + bias, x.T @ out), atol=2e-3, rtol=1e-3)


@given(seeds, strategies.integers(0, 50), strategies.integers(1, 69))
def test_split_dots_and_their_gradients_are_torchs(seed, pairs, split):
    torch.manual_seed(seed)
    tables, grad = [torch.randn(rows, 70, requires_grad=True) for rows in (9, 13)], torch.randn(pairs, 2)
    left, right = (DenseRows(table, torch.randint(len(table), (pairs,), dtype=torch.int32)) for table in tables)
    terms = left.to_dense() * right.to_dense()
    outs = split_dots(left, right, split), torch.stack([terms[:, :split].sum(1), terms[:, split:].sum(1)], dim=1)
    assert_close(*((out, torch.autograd.grad(out, tables, grad)) for out in outs), atol=1e-4, rtol=1e-4)
