"""Compile, for the GPU generation given as 80 or 90, each kernel variant that the operations launch. Prints names."""

import sys

import test_kernels
import torch
import triton
from triton.backends.compiler import GPUTarget
from triton.runtime import JITFunction

from hpc_gnn.kernels import tuning
from hpc_gnn.kernels.aggregate import sum_lists
from hpc_gnn.kernels.gpu import reduce
from hpc_gnn.kernels.gpu.draw import floyd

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
test_kernels.outcome("sum", 9, "fp32", cpu, torch.float32)
test_kernels.outcome("gat", 12, "fp16", cpu, torch.float16)
block = test_kernels.block_on(cpu)
sum_lists(block.adjacency, torch.ones(30, 1), torch.ones(7, 1), rows=block.ids[:1])
for most in 25, 2000:
    floyd(torch.zeros(3, 5, dtype=torch.int64), most, 1, -(2**62), torch.zeros(9, dtype=torch.int64))
