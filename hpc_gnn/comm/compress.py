"""Sending vectors in fewer bytes. What a message loses is added to the next one, which is error feedback."""

import math

import numpy as np
import torch
from torch import Tensor

from hpc_gnn.comm.channel import Channel, wait
from hpc_gnn.graph.graph import offsets
from hpc_gnn.jit import Floats, Int8s, kernel

_BLOCK = 256  # values that share a scale in 8 bits


class Codec:
    """Between float32 vectors and messages, whose size in 4-byte words depends on the vector's length alone."""

    def __init__(self, kind: str, keep_share: float) -> None:
        self._kind, self._keep_share, self.lossy = kind, keep_share, kind != "none"

    def words(self, length: int) -> int:
        return {
            "none": length,
            "half": -(-length // 2),
            "8-bit": -(-length // _BLOCK) + -(-length // 4),
            "top-k": 2 * math.ceil(self._keep_share * length),
        }[self._kind]

    def take(self, values: Tensor, message: Tensor) -> None:
        """Fill `message`, and leave in `values` what it does not carry."""
        if self._kind == "none":
            message.copy_(values)
            values.zero_()
        elif self._kind == "half":  # bf16 has float32's range, so no gradient vanishes or overflows
            values.sub_(message.view(torch.bfloat16)[: len(values)].copy_(values))
        elif self._kind == "8-bit":
            _quantise(values, *_scales_and_codes(message, len(values)))
        elif len(values):
            places, kept = message.view(2, -1)
            largest = torch.from_numpy(np.argpartition(values.abs().numpy(), -len(kept))[-len(kept) :])
            places.view(torch.int32).copy_(largest)
            kept.copy_(values[largest])
            values[largest] = 0

    def add(self, message: Tensor, values: Tensor) -> None:
        if self._kind == "none":
            values.add_(message)
        elif self._kind == "half":
            values.add_(message.view(torch.bfloat16)[: len(values)])
        elif self._kind == "8-bit":
            _add_quantised(values, *_scales_and_codes(message, len(values)))
        elif len(values):
            places, kept = message.view(2, -1)
            values.index_add_(0, places.view(torch.int32), kept)


def _scales_and_codes(message: Tensor, length: int) -> tuple[Tensor, Tensor]:
    blocks = -(-length // _BLOCK)
    return message[:blocks], message[blocks:].view(torch.int8)


@kernel(reorder=True)
def _quantise(values: Floats, scales: Floats, codes: Int8s) -> None:
    for block in range(len(scales)):
        run, out = values[block * _BLOCK : (block + 1) * _BLOCK], codes[block * _BLOCK :]
        largest = np.int32(0)
        for bits in run.view(np.int32):  # magnitudes order as their bits do, and an integer maximum vectorises
            largest = max(largest, np.int32(bits & 0x7FFFFFFF))
        scales[block] = scale = max(np.int32(largest).view(np.float32) / np.float32(127), np.float32(1e-35))
        inverse = np.float32(1) / scale
        for i in range(len(run)):
            code = np.rint(run[i] * inverse)
            out[i] = code
            run[i] -= code * scale


@kernel()
def _add_quantised(values: Floats, scales: Floats, codes: Int8s) -> None:
    for block, scale in enumerate(scales):
        run, given = values[block * _BLOCK : (block + 1) * _BLOCK], codes[block * _BLOCK :]
        for i in range(len(run)):
            run[i] += scale * np.float32(given[i])


class CompressedSum:
    """An Allreduce in two compressed rounds: each rank sums one slice, and then tells the others.

    So a rank's bytes do not grow with the number of ranks, and all ranks end with the same bits.
    """

    def __init__(self, channel: Channel, length: int, codec: Codec) -> None:
        self._channel, self._codec = channel, codec
        self._lengths = np.diff(np.arange(channel.size + 1) * length // channel.size).tolist()
        self._words = np.array([codec.words(length) for length in self._lengths])
        sizes = {"sent": length, "summed": self._lengths[channel.rank]} if codec.lossy else {}
        self.errors = {name: torch.zeros(size) for name, size in sizes.items()}

    def __call__(self, values: Tensor) -> Tensor:
        """In place. Collective."""
        channel, codec, words = self._channel, self._codec, self._words
        if not codec.lossy:
            channel.sum_(values.numpy(), "gradients")
            return values
        own_words = np.full(channel.size, words[channel.rank])
        by_slice, by_rank = torch.zeros(int(offsets(words)[-1])), torch.zeros(channel.size, int(own_words[0]))
        messages = by_slice.split(words.tolist())
        for piece, message in zip(self.errors["sent"].add_(values).split(self._lengths), messages):
            codec.take(piece, message)
        wait(channel.start_swap(by_slice.numpy(), words, by_rank.view(-1).numpy(), own_words, "gradients"))
        for message in by_rank:
            codec.add(message, self.errors["summed"])
        codec.take(self.errors["summed"], by_rank[0])
        by_rank[1:] = by_rank[0]
        wait(channel.start_swap(by_rank.view(-1).numpy(), own_words, by_slice.numpy(), words, "gradients"))
        for piece, message in zip(values.zero_().split(self._lengths), messages):
            codec.add(message, piece)
        return values
