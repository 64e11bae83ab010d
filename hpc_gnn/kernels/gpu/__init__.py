"""The Triton kernels. `kernels.primitives` says what each computes.

Tables may be fp32, bf16 or fp16; sums are always taken in fp32. Nothing here waits for the device.
"""

from hpc_gnn.kernels.gpu.attention import attention_gradient, attention_weights
from hpc_gnn.kernels.gpu.pointwise import activate, activation_gradient, drop_entries, scatter_sum
from hpc_gnn.kernels.gpu.reduce import gather_max, gather_sum, max_gradient, slope_sums, transpose

__all__ = [
    "activate",
    "activation_gradient",
    "attention_gradient",
    "attention_weights",
    "drop_entries",
    "gather_max",
    "gather_sum",
    "max_gradient",
    "scatter_sum",
    "slope_sums",
    "transpose",
]
