"""How this process computes: its device, threads, matrix product and number format."""

import ctypes
import functools
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

# torch comes first, so that numba's threads join torch's OpenMP pool instead of competing with it.
import torch  # isort: skip
import numba
import threadpoolctl
from numba.extending import get_cython_function_address

from hpc_gnn.errors import UserError


@dataclass
class _State:
    product_dtype: torch.dtype = torch.float32
    cuda_aware_mpi: bool = False
    interpreted: bool = False  # give CPU tensors to the GPU kernels, which TRITON_INTERPRET=1 can run


state = _State()


def on_cpu(tensor: torch.Tensor) -> bool:
    return tensor.is_cpu and not state.interpreted


@functools.cache
def _cpu_flags() -> frozenset[str]:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    return frozenset(next((line for line in lines if line.startswith(("flags", "Features"))), "").split())


@functools.cache
def sgemm_address() -> int:
    """Of SciPy's BLAS product. torch's default, MKL, leaves AVX-512 unused on AMD processors."""
    return get_cython_function_address("scipy.linalg.cython_blas", "sgemm")


def has_avx512() -> bool:
    return "avx512f" in _cpu_flags()


@functools.cache
def onednn_is_faster() -> bool:
    """In fp32. OpenBLAS uses AVX-512, unless it does not know the processor or OPENBLAS_CORETYPE holds it back."""
    sgemm_address()
    kernels = {str(library.get("architecture")).lower() for library in threadpoolctl.threadpool_info()}
    held_back = has_avx512() and kernels & {"haswell", "zen", "sandybridge", "nehalem", "prescott"}
    return bool(held_back) and torch.backends.mkldnn.is_available()


def pick_device(choice: str, host_rank: int) -> torch.device:
    if choice == "cpu" or (choice == "auto" and not torch.cuda.is_available()):
        return torch.device("cpu")
    if not torch.cuda.is_available():
        raise UserError(f"--device cuda was asked for, but torch {torch.__version__} sees no GPU. Use --device cpu.")
    device = torch.device("cuda", host_rank % torch.cuda.device_count())
    torch.cuda.set_device(device)
    return device


def describe_device(device: torch.device, choice: str) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    return "cpu (no GPU found)" if choice == "auto" else "cpu"


@contextmanager
def explaining_device_memory() -> Iterator[None]:
    try:
        yield
    except torch.OutOfMemoryError:
        raise UserError(
            "the GPU is out of memory. Use more ranks, or train with a smaller --batch-size, --fanout, --hidden or "
            "--device-cache-mb, or with --edge-budget or --checkpoint-layers."
        ) from None


def has_bf16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return bool(_cpu_flags() & {"avx512_bf16", "amx_bf16"}) and torch.backends.mkldnn.is_available()


@contextmanager
def products_in(precision: str) -> Iterator[None]:
    """Run matrix products in `precision`. Weights and sums stay in fp32, and on a CPU so do activations."""
    cublas = torch.backends.cuda.matmul
    cublas.allow_bf16_reduced_precision_reduction = cublas.allow_fp16_reduced_precision_reduction = False
    before = state.product_dtype
    state.product_dtype = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}[precision]
    try:
        yield
    finally:
        state.product_dtype = before


@contextmanager
def using_threads(threads: int) -> Iterator[None]:
    """Size the one pool that torch and the kernels share. BLAS runs inside it, so its own pool stays idle."""
    before = torch.get_num_threads(), numba.get_num_threads()
    threads = min(threads, numba.config.NUMBA_NUM_THREADS)
    sgemm_address()  # loads SciPy's BLAS, so that the limit below reaches it
    numba.set_num_threads(threads)
    torch.set_num_threads(threads)
    try:
        with threadpoolctl.ThreadpoolController().select(internal_api="openblas").limit(limits=1):
            yield
    finally:
        numba.set_num_threads(before[1])
        torch.set_num_threads(before[0])


def keep_freed_memory() -> None:
    """Have glibc reuse large blocks. By default it returns them, and each step pays for its page faults anew."""
    trim_threshold, mmap_max, arena_max = -1, -4, -8
    with suppress(AttributeError):
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(mmap_max, 0)
        mallopt(arena_max, 1)  # threads reuse each other's blocks, and all can be released
        mallopt(trim_threshold, 2**31 - 1)


def release_freed_memory() -> None:
    """Before work of another kind, whose blocks would not fit the gaps."""
    with suppress(AttributeError):
        ctypes.CDLL(None).malloc_trim(0)
