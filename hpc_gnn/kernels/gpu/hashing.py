"""`kernels.hashing`, bit for bit, on the device."""

import triton
import triton.language as tl
from triton.language import tensor


@triton.jit
def mix(key: tensor, value: tensor) -> tensor:
    bits = key.to(tl.int64).to(tl.uint64) + (value.to(tl.uint64) + 1) * 0x9E3779B97F4A7C15
    bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9
    bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EB
    return (bits ^ (bits >> 31)).to(tl.int64)


@triton.jit
def mix32(key: tensor, value: tensor) -> tensor:
    bits = key.to(tl.uint32) + value.to(tl.uint32) * 0x9E3779B9
    bits = (bits ^ (bits >> 16)) * 0x7FEB352D
    bits = (bits ^ (bits >> 15)) * 0x846CA68B
    return bits ^ (bits >> 16)


@triton.jit
def below(bits: tensor, bound: tensor) -> tensor:
    share = (bits & 0xFFFFFFFFFFFFF).to(tl.float64) * tl.full((), 2.0**-52, tl.float64)
    return (share * bound.to(tl.float64)).to(tl.int64)


@triton.jit
def dropped(stream: tensor, value: tensor, threshold: tensor) -> tensor:
    return mix32(stream, value) < threshold.to(tl.uint32)
