"""Imports PyTorch Geometric on any torch. After this module, a plain `import torch_geometric` works too.

PyG 2.8 calls `torch.jit.script` on two of its records while it is imported, and torch 2.16 has no such function.
The records work as they are, so a function that does nothing stands in until the import is done.
"""

import torch

_lacks_script = not hasattr(torch.jit, "script")
if _lacks_script:
    vars(torch.jit)["script"] = lambda record: record
try:
    import torch_geometric
finally:
    if _lacks_script:
        del vars(torch.jit)["script"]

__all__ = ["torch_geometric"]
