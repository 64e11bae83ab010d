"""Floyd's sampling, with the same draws as on the CPU."""

import triton
import triton.language as tl
from torch import Tensor
from triton.language import constexpr, tensor

from hpc_gnn.kernels.gpu.hashing import below, mix
from hpc_gnn.kernels.gpu.launch import launch


@triton.jit(do_not_specialize=["rows", "key", "fanout"])
def _floyd(
    table: tensor, positions: tensor, rows: tensor, key: tl.int64, fanout: tensor, ROWS: constexpr, SLOTS: constexpr
) -> None:
    row = (tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS))[:, None]
    record, live = table + row * 5, row < rows
    start, count, first = tl.load(record, live, 0), tl.load(record + 1, live, 0), tl.load(record + 2, live, 0)
    wanted, stream = tl.load(record + 3, live, 0), mix(key, tl.load(record + 4, live, 0))
    slot = tl.arange(0, SLOTS)[None, :].to(tl.int64)
    picks = slot + tl.zeros((ROWS, SLOTS), tl.int64)

    draws = tl.where(wanted < count, wanted, 0)
    most = tl.max(draws)
    turn = most * 0
    while turn < most:
        last = count - wanted + turn
        pick = below(mix(stream, turn), last + 1)
        taken = tl.max(((picks == pick) & (slot < turn)).to(tl.int32), axis=1)[:, None] > 0
        picks = tl.where((slot == turn) & (turn < draws), tl.where(taken, last, pick), picks)
        turn += 1

    swaps = tl.where(wanted > fanout, wanted, 0)
    most = tl.max(swaps)
    turn = most * 0 + 1
    while turn < most:
        here, there = slot == turn, slot == below(mix(stream, wanted + turn), turn + 1)
        mine, other = tl.sum(tl.where(here, picks, 0), axis=1), tl.sum(tl.where(there, picks, 0), axis=1)
        picks = tl.where(turn < swaps, tl.where(here, other[:, None], tl.where(there, mine[:, None], picks)), picks)
        turn += 1
    tl.store(positions + first + slot, start + picks, slot < wanted)


def floyd(table: Tensor, most_wanted: int, fanout: int, key: int, positions: Tensor) -> None:
    """Fill `positions` for rows of (list's start, its length, first position to fill, how many, original id)."""
    slots = max(8, triton.next_power_of_2(most_wanted))
    rows = max(1, 1024 // slots)
    launch(_floyd, (triton.cdiv(len(table), rows),), table, positions, len(table), key, fanout, ROWS=rows, SLOTS=slots)
