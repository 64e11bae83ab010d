"""Each operation, forwards and backwards, with empty rows, hubs and widths that are no power of two."""

import numpy as np
import pytest
import torch
from support import sparse_rows
from torch.testing import assert_close

from hpc_gnn.kernels import tuning
from hpc_gnn.kernels.activate import activate_, drop_inputs
from hpc_gnn.kernels.aggregate import aggregate, aggregate_beside, aggregate_max
from hpc_gnn.kernels.attend import attend, attend_jointly
from hpc_gnn.kernels.block import Adjacency, Block
from hpc_gnn.kernels.hashing import Dropout
from hpc_gnn.kernels.linear import linear
from hpc_gnn.kernels.primitives import Scales
from hpc_gnn.kernels.rows import DenseRows, SparseRows

DESTINATIONS, SOURCES, HEADS = 7, 30, 3
PRECISIONS = {"fp32": (torch.float32, 1e-4), "bf16": (torch.bfloat16, 6e-2), "fp16": (torch.float16, 8e-3)}
DROPOUT = Dropout.at(0.6, "test")


def block_on(device):
    rng, counts = np.random.default_rng(0), [0, 29, 3, 8, 0, 17, 9]
    indices = np.concatenate([rng.choice(SOURCES - 1, count, replace=False) for count in counts])
    lists = Adjacency(torch.tensor([0, *np.cumsum(counts)]).to(device), torch.tensor(indices).int().to(device), SOURCES)
    return Block(lists, torch.arange(50, 50 + SOURCES).int().to(device), torch.ones(SOURCES, device=device))


def sparse_on(x):
    rows = sparse_rows(x.detach().float().cpu() * (x.detach().cpu() > 0.3))
    arrays = (array.clone().to(x.device) for array in (rows.starts, rows.ends, rows.columns, rows.values))
    return SparseRows(*arrays, rows.width, rows.entries)


def scales(vector):
    values = vector.detach().flatten().repeat(SOURCES)
    return Scales(values[:SOURCES], values[1 : DESTINATIONS + 1], values[2 : DESTINATIONS + 2])


# Each takes a block, [sources, width] and [destinations, width] in the precision under test, and an fp32 [width].
OPERATIONS = {
    "sum": lambda block, x, y, v: aggregate(block, x, scales(v), base=y, bias=v),
    "mean beside": lambda block, x, y, v: aggregate_beside(block, x, Scales(row=scales(v).row)),
    "sum from a table": lambda block, x, y, v: aggregate(
        block, DenseRows(x.detach(), block.ids % 11), scales(v), bias=v
    ),
    "max": lambda block, x, y, v: aggregate_max(block, x),
    "gat": lambda block, x, y, v: attend(block, torch.cat([x, x[:, :7] * 2], 1), HEADS, v, Dropout()),
    "gat dropout": lambda block, x, y, v: attend(block, torch.cat([x, x[:, :6] * 2], 1), HEADS, v, DROPOUT),
    "gatv2": lambda block, x, y, v: attend_jointly(block, x, y, v.view(HEADS, -1) / len(v) ** 0.5, v, DROPOUT),
    "activate": lambda block, x, y, v: activate_(x.clone(), block.ids, DROPOUT).clone(),
    "dense layer": lambda block, x, y, v: linear(
        drop_inputs(x.detach(), block.ids, DROPOUT), y.float().T.contiguous(), v[:7]
    ),
    "sparse layer": lambda block, x, y, v: linear(
        drop_inputs(sparse_on(x), block.ids, DROPOUT), y.float().T.contiguous(), v[:7]
    ),
}


def outcome(operation, width, precision, device, dtype):
    generator, rounded = torch.Generator().manual_seed(0), PRECISIONS[precision][0]
    x, y = (
        torch.randn(rows, width, generator=generator).to(rounded).to(device, dtype) for rows in (SOURCES, DESTINATIONS)
    )
    leaves = [leaf.requires_grad_() for leaf in (x, y, torch.randn(width, generator=generator).to(device))]
    with tuning.products_in(precision):
        out = OPERATIONS[operation](block_on(device), *leaves)
    assert out.dtype == dtype
    grad = torch.randn(out.shape, generator=generator).to(rounded).to(out)
    return [result.float().cpu() for result in (out, *torch.autograd.grad(out, leaves, grad, materialize_grads=True))]


@pytest.mark.parametrize("operation", OPERATIONS)
@pytest.mark.parametrize(("width", "precision"), [(9, "fp32"), (300, "fp32"), (21, "bf16"), (48, "fp16")])
def test_an_operation_equals_the_cpus(operation, width, precision, device, gpu_path):
    dtype, tolerance = PRECISIONS[precision]
    expected = outcome(operation, width, precision, torch.device("cpu"), torch.float32)
    with gpu_path():
        found = outcome(operation, width, precision, device, dtype)
    assert expected[0].abs().max() > 0.5
    for ours, theirs in zip(found, expected):
        assert_close(ours, theirs, atol=tolerance * theirs.abs().max().item() / 4, rtol=tolerance)
