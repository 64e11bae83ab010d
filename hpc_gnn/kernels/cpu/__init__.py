"""The numba kernels. `kernels.primitives` says what each computes.

Threads draw tasks from a shared counter, so uneven rows even out. Each output entry is summed by one thread in a
fixed order, so results do not depend on the number of threads.
"""

from hpc_gnn.kernels.cpu.attention import attention_gradient, attention_weights, slope_sums
from hpc_gnn.kernels.cpu.maxima import gather_max, max_gradient
from hpc_gnn.kernels.cpu.pointwise import activate, activation_gradient, drop_entries
from hpc_gnn.kernels.cpu.sums import gather_sum, scatter_sum, transpose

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
