from unittest import mock

import numpy as np
import torch
from hypothesis import given, strategies
from support import seeds, sparse_rows
from torch.testing import assert_close

from hpc_gnn.kernels import primitives, tuning
from hpc_gnn.kernels.linear import linear
from hpc_gnn.kernels.primitives import Scales
from hpc_gnn.kernels.rows import DenseRows

widths = strategies.sampled_from([1, 3, 8, 13, 64, 75, 128, 200])


def uneven_rows(rows, columns, seed):
    """With empty rows and a hub."""
    rng = np.random.default_rng(seed)
    shares = rng.choice([0, 0.05, 1], size=(rows, 1), p=[0.3, 0.65, 0.05])
    matrix = torch.from_numpy((rng.random((rows, columns)) < shares) * rng.random((rows, columns), np.float32))
    return sparse_rows(matrix), matrix


@given(seeds, widths, strategies.integers(0, 150), strategies.booleans())
def test_gather_sum_is_its_formula(seed, width, count, indirect):
    torch.manual_seed(seed)
    lists, matrix = uneven_rows(count, 160, seed)
    table, index = torch.randn(200, width), torch.randperm(200, dtype=torch.int32)[:160]
    x = table[index]
    scales = Scales(torch.rand(160), torch.rand(count), torch.rand(count))
    base, bias, wider = torch.randn(count, width), torch.randn(width), torch.full((count, width + 2), 7.0)
    primitives.gather_sum(
        lists.starts, lists.ends, lists.columns, DenseRows(table, index) if indirect else x, wider[:, 1:-1],
        weights=lists.values[:, None], scales=scales, base=base, bias=bias,
    )  # fmt: skip
    expected = scales.row[:, None] * (matrix * scales.source @ x) + scales.own[:, None] * x[:count] + base + bias
    assert_close(wider[:, 1:-1], expected, atol=1e-4, rtol=1e-4)
    assert (wider[:, [0, -1]] == 7).all()


@given(
    seeds,
    widths,
    strategies.sampled_from([0, 1, 50, 1100]),
    strategies.sampled_from([1, 7, 600]),
    strategies.booleans(),
)
def test_linear_and_its_gradients_are_torchs(seed, width, count, inputs, keep_sparse):
    torch.manual_seed(seed)
    rows, x = uneven_rows(count, inputs, seed)
    weight, bias = torch.randn(inputs, width, requires_grad=True), torch.randn(width, requires_grad=True)
    leaves, grad = (weight, bias) if keep_sparse else (weight, bias, x.requires_grad_()), torch.randn(count, width)
    ours, theirs = linear(rows if keep_sparse else x, weight, bias), x @ weight + bias
    assert_close(ours, theirs, atol=1e-3, rtol=1e-4)
    assert_close(
        torch.autograd.grad(ours, leaves, grad), torch.autograd.grad(theirs, leaves, grad), atol=1e-3, rtol=1e-4
    )


def test_results_do_not_depend_on_the_threads():
    (rows, x), weight, grad = uneven_rows(3000, 90, 0), torch.randn(90, 72, requires_grad=True), torch.randn(3000, 72)
    results = []
    for threads in 1, 2, 5:
        with tuning.using_threads(2), mock.patch("numba.get_num_threads", return_value=threads):
            outs = [linear(inputs, weight) for inputs in (rows, x)]
            results.append([*outs, *(torch.autograd.grad(out, weight, grad) for out in outs)])
    assert_close(results[1:], results[:1] * 2, atol=0, rtol=0)
