"""Compile, for the GPU generation given as 80 or 90, each kernel variant that the operations launch. Prints names."""

import sys
import tempfile
from pathlib import Path

import test_kernels
import torch
import triton
from support import community_graph, open_task, stored
from triton.backends.compiler import GPUTarget
from triton.runtime import JITFunction

from hpc_gnn.comm.world import World
from hpc_gnn.kernels import tuning
from hpc_gnn.kernels.aggregate import sum_lists
from hpc_gnn.kernels.gpu import reduce
from hpc_gnn.kernels.gpu.draw import floyd
from hpc_gnn.training.stepper import Stepper

GENERATION = int(sys.argv[1])


class AbsentGpu:
    """All that Triton asks of its driver before a launch."""

    def get_current_target(self):
        return GPUTarget("cuda", GENERATION, 32)

    def get_current_device(self):
        return 0

    def get_current_stream(self, device):
        return 0


def compile_only(kernel, grid):
    def call(*arguments, **named):
        compiled = kernel.warmup(*arguments, grid=grid, **named)
        assert compiled.asm["cubin"] and f".target sm_{GENERATION}" in compiled.asm["ptx"]
        print(compiled.name)

    return call


triton.runtime.driver.set_active(AbsentGpu())
JITFunction.__getitem__ = compile_only
reduce.PIECE = 64
tuning.state.interpreted = True
cpu = torch.device("cpu")
for operation in test_kernels.OPERATIONS:
    test_kernels.outcome(operation, 192, "bf16", cpu, torch.bfloat16)
# Real steps launch further variants: one head, one column, no hubs. Their results mean nothing here.
with tempfile.TemporaryDirectory() as folder, World() as world:
    graph = stored(world, Path(folder), community_graph(60, 200, 6, sparse_features=True))
    for task, given in [("link", {"precision": "fp32"}), ("node", {"model": "gat", "precision": "fp16"})]:
        work, options = open_task(world, graph, task, cache_dir=folder, **given)
        Stepper(world, work, options).step()
block = test_kernels.block_on(cpu)
sum_lists(block.adjacency, torch.ones(30, 1), torch.ones(7, 1), rows=block.ids[:1])
for most in 25, 2000:
    floyd(torch.zeros(3, 5, dtype=torch.int64), most, 1, -(2**62), torch.zeros(9, dtype=torch.int64))
