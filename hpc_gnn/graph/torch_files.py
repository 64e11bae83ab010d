"""Reading arrays from files that `torch.save` wrote, without running any code from them."""

import pickle
import zipfile
from collections import OrderedDict
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

from hpc_gnn.errors import UserError


def load_arrays(path: Path) -> Any:
    """A tensor, a NumPy array of numbers, or a dict of those. Anything else is refused."""
    if not path.is_file():
        raise UserError(f"{path} does not exist.")
    try:
        return _load_zip(path) if zipfile.is_zipfile(path) else _load_old_format(path)
    except Exception:  # a damaged pickle can raise nearly any exception
        raise UserError(f"{path} is damaged, or holds more than arrays of numbers.") from None


def _load_zip(path: Path) -> Any:
    import torch

    rebuild = np.empty(0).__reduce__()[0]
    allowed: list[Any] = [np.ndarray, np.dtype, *{type(np.dtype(code)) for code in "?bBhHiIlLqQefd"}]
    allowed += [(rebuild, f"numpy.{core}.multiarray._reconstruct") for core in ("core", "_core")]
    with torch.serialization.safe_globals(allowed):
        return torch.load(path, map_location="cpu", weights_only=True)


def _load_old_format(path: Path) -> Any:
    """OGB's splits are from before torch 1.6, and torch refuses `weights_only` for those. So we limit the unpickler."""
    import torch

    limited = SimpleNamespace(
        __name__=__name__, Unpickler=_ArrayUnpickler, load=lambda file, **how: _ArrayUnpickler(file, **how).load()
    )
    content = torch.load(path, map_location="cpu", pickle_module=limited, weights_only=False)
    if isinstance(content, dict):
        return {name: _unwrapped(value) for name, value in content.items()}
    return _unwrapped(content)


class _PickledType:
    """Stands in for `numpy.dtype`, whose own unpickling could make a type that holds pointers."""

    def __init__(self, code: str, *_: Any) -> None:
        self.code, self.byte_order = code, "="

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.byte_order = state[1]


class _PickledArray:
    """Stands in for `numpy.ndarray` and the function that rebuilds one."""

    def __init__(self, *_: Any) -> None:
        self.array = np.empty(0)

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        _, shape, pickled_type, by_column, content = state
        dtype = np.dtype(pickled_type.byte_order + pickled_type.code)
        if dtype.kind not in "biuf":
            raise pickle.UnpicklingError(f"an array of {dtype}")
        self.array = np.frombuffer(content, dtype).reshape(shape, order="F" if by_column else "C")


def _unwrapped(value: Any) -> Any:
    return value.array if isinstance(value, _PickledArray) else value


class _ArrayUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        import torch

        match module, name:
            case ("numpy", "ndarray") | ("numpy.core.multiarray" | "numpy._core.multiarray", "_reconstruct"):
                return _PickledArray
            case "numpy", "dtype":
                return _PickledType
            case "_codecs", "encode":  # how protocol 2 spells bytes
                return lambda text, _: text.encode("latin1")
            case "__builtin__", "bytes":  # and empty bytes
                return lambda: b""
            case "collections", "OrderedDict":
                return OrderedDict
            case "torch._utils", "_rebuild_tensor_v2":
                return lambda storage, offset, size, stride, *_: torch._utils._rebuild_tensor(
                    storage, offset, size, stride
                )
        raise pickle.UnpicklingError(f"{module}.{name} is not an array")
