"""Reductions over neighbour lists, all by one kernel.

A program takes a tile of rows, and at most PIECE entries of each. What a longer list has beyond that is reduced first,
by a launch over fixed windows of PIECE entries, so a hub is shared among many programs. Only the list that holds a
window's first entry can have such a rest in it, so this needs no plan and no atomics, and sums keep a fixed order.
"""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor
from triton.language import constexpr, tensor

from hpc_gnn.kernels.gpu.launch import launch, tile
from hpc_gnn.kernels.rows import list_of_entries

PIECE = 256
# What an entry e with source j adds to row i. Without `indices`, j is e.
SUM = constexpr(0)  # weights[e] * source_scale[j] * table[j]
MAX = constexpr(1)  # table[j], if it is the greatest so far
WON = constexpr(2)  # table[j], where winners[j] is i
SLOPE = constexpr(3)  # weights[e] * the leaky ReLU's slope at own[i] + table[j]
EXP = constexpr(4)  # exp(table[j] - own[i])


@triton.jit(do_not_specialize=["count", "lists", "own_rows", "base_rows"])
def _reduce(
    starts: tensor, ends: tensor, indices: tensor, weights: tensor, table: tensor, lookup: tensor,
    source_scale: tensor, row_scale: tensor, own_scale: tensor, base: tensor, bias: tensor, rows: tensor, own: tensor,
    winners: tensor, pieces: tensor, piece_winners: tensor, out: tensor,
    count: tensor, lists: tensor, own_rows: tensor, base_rows: tensor, heads: tensor, depth: tensor,
    table_stride: tensor, base_stride: tensor, out_stride: tensor,
    MODE: constexpr, WINDOWS: constexpr, PIECE: constexpr, ROWS: constexpr, COLUMNS: constexpr,
) -> None:  # fmt: skip
    task = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)
    live = task < count
    tiles, width = (depth + COLUMNS - 1) // COLUMNS, heads * depth
    head = tl.program_id(1) // tiles
    offset = tl.program_id(1) % tiles * COLUMNS + tl.arange(0, COLUMNS)
    column, in_row = (head * depth + offset)[None, :], (offset < depth)[None, :]

    row = task
    if WINDOWS:
        row, high = tl.zeros((ROWS,), tl.int64), tl.zeros((ROWS,), tl.int64) + lists - 1
        while tl.max(high - row) > 0:
            middle = (row + high) // 2
            before = (tl.load(ends + middle) <= task * PIECE) & (row < high)
            row, high = tl.where(before, middle + 1, row), tl.where(before, high, middle)
    elif rows is not None:
        row = tl.load(rows + task, live, 0).to(tl.int64)
    start, end = tl.load(starts + row, live, 0), tl.load(ends + row, live, 0)
    entry, last = start, end
    if WINDOWS:
        entry, last = tl.maximum(start + PIECE, task * PIECE), tl.minimum(end, task * PIECE + PIECE)
    elif pieces is not None:
        last = tl.minimum(end, start + PIECE)
    inside = live[:, None] & in_row
    if WINDOWS:
        inside &= (entry < last)[:, None]
    if own is not None:
        mine = tl.load(own + row[:, None] * width + column, inside, 0).to(tl.float32)

    total = tl.full((ROWS, COLUMNS), float("-inf") if MODE == MAX else 0.0, tl.float32)
    winner = tl.full((ROWS, COLUMNS), -1, tl.int32)
    left = tl.max(last - entry)
    while left > 0:
        for _ in tl.static_range(4):  # unrolled, so that several loads are in flight
            has = entry < last
            mask = has[:, None] & in_row
            source = entry
            if indices is not None:
                source = tl.load(indices + entry, has, 0).to(tl.int64)
            place = source
            if lookup is not None:
                place = tl.load(lookup + source, has, 0).to(tl.int64)
            value = tl.load(table + place[:, None] * table_stride + column, mask, 0).to(tl.float32)
            if MODE == MAX:
                wins = mask & (value > total)
                total, winner = tl.where(wins, value, total), tl.where(wins, source.to(tl.int32)[:, None], winner)
            else:
                if MODE == WON:
                    won = tl.load(winners + source[:, None] * width + column, mask, -1) == row[:, None]
                    value = tl.where(won, value, 0.0)
                elif MODE == SLOPE:
                    value = tl.where(mine + value > 0, 1.0, 0.2)
                elif MODE == EXP:
                    value = tl.exp(tl.where(mask, value - mine, float("-inf")))
                if weights is not None:
                    value *= tl.load(weights + entry * heads + head, has, 0).to(tl.float32)[:, None]
                if source_scale is not None:
                    value *= tl.load(source_scale + source, has, 0)[:, None]
                total += value
            entry += 1
        left -= 4

    if WINDOWS:
        tl.store(pieces + task[:, None] * width + column, total, inside)
        if MODE == MAX:
            tl.store(piece_winners + task[:, None] * width + column, winner, inside)
    else:
        if pieces is not None:
            window, stop = start // PIECE + 1, tl.where(end > last, (end + PIECE - 1) // PIECE, 0)
            left = tl.max(stop - window)
            while left > 0:
                for _ in tl.static_range(4):
                    at, mask = window[:, None] * width + column, (window < stop)[:, None] & in_row
                    value = tl.load(pieces + at, mask, 0)
                    if MODE == MAX:
                        wins = mask & (value > total)
                        total = tl.where(wins, value, total)
                        winner = tl.where(wins, tl.load(piece_winners + at, mask, 0), winner)
                    else:
                        total += value
                    window += 1
                left -= 4
        if MODE == MAX:
            total = tl.where(winner < 0, 0.0, total)
            tl.store(winners + row[:, None] * width + column, winner, inside)
        if row_scale is not None:
            total *= tl.load(row_scale + row, live, 0)[:, None]
        if own_scale is not None:
            scaled, own_place = live & (row < own_rows), row
            if lookup is not None:
                own_place = tl.load(lookup + row, scaled, 0).to(tl.int64)
            itself = tl.load(table + own_place[:, None] * table_stride + column, scaled[:, None] & in_row, 0)
            total += tl.load(own_scale + row, scaled, 0)[:, None] * itself.to(tl.float32)
        if base is not None:
            based = inside & (row < base_rows)[:, None]
            total += tl.load(base + row[:, None] * base_stride + column, based, 0).to(tl.float32)
        if bias is not None:
            total += tl.load(bias + column, in_row, 0)
        tl.store(out + row[:, None] * out_stride + column, total, inside)


_OPTIONAL = "weights", "lookup", "source_scale", "row_scale", "own_scale", "base", "bias", "rows", "own", "winners"


def reduce(
    mode: constexpr, starts: Tensor, ends: Tensor, indices: Tensor | None, table: Tensor, out: Tensor, **given: Any
) -> Tensor:
    """`given` holds any of `_OPTIONAL`."""
    named: dict[str, Any] = dict.fromkeys(_OPTIONAL) | given
    weights, base, own_scale, rows = (named[name] for name in ("weights", "base", "own_scale", "rows"))
    heads, entries = 1 if weights is None else weights.shape[1], len(table if indices is None else indices)
    shape = tile(depth := out.shape[1] // heads)
    named |= shape | {
        "starts": starts, "ends": ends, "indices": indices, "table": table, "out": out, "pieces": None,
        "piece_winners": None, "lists": len(starts), "heads": heads, "depth": depth,
        "own_rows": 0 if own_scale is None else len(own_scale), "base_rows": 0 if base is None else len(base),
        "table_stride": table.stride(0), "base_stride": 0 if base is None else base.stride(0),
        "out_stride": out.stride(0), "MODE": mode.value, "PIECE": PIECE, "num_warps": 2,
    }  # fmt: skip

    def run(count: int, windows: bool) -> None:
        grid = triton.cdiv(count, shape["ROWS"]), heads * triton.cdiv(depth, shape["COLUMNS"])
        launch(_reduce, grid, count=count, WINDOWS=windows, **named)

    # Windows need lists that lie one after the other. Rows picked from a feature table do not, but they are short.
    if entries > PIECE and len(starts) and ends.data_ptr() == starts.data_ptr() + starts.itemsize:
        named["pieces"] = pieces = out.new_empty(triton.cdiv(entries, PIECE), out.shape[1], dtype=torch.float32)
        if mode.value == MAX.value:
            named["piece_winners"] = torch.empty_like(pieces, dtype=torch.int32)
        run(len(pieces), windows=True)
    run(len(starts if rows is None else rows), windows=False)
    return out


def gather_sum(
    starts: Tensor, ends: Tensor, indices: Tensor, weights: Tensor | None, table: Tensor, lookup: Tensor | None,
    source_scale: Tensor | None, row_scale: Tensor | None, own_scale: Tensor | None, base: Tensor | None,
    bias: Tensor | None, rows: Tensor | None, out: Tensor,
) -> None:  # fmt: skip
    terms = weights, lookup, source_scale, row_scale, own_scale, base, bias, rows
    reduce(SUM, starts, ends, indices, table, out, **dict(zip(_OPTIONAL, terms)))


def gather_max(
    indptr: Tensor, indices: Tensor | None, table: Tensor, lookup: Tensor | None, rows: Tensor | None, out: Tensor,
    winners: Tensor,
) -> None:  # fmt: skip
    reduce(MAX, indptr[:-1], indptr[1:], indices, table, out, lookup=lookup, rows=rows, winners=winners)


def max_gradient(indptr: Tensor, indices: Tensor, grad: Tensor, winners: Tensor, out: Tensor) -> None:
    reduce(WON, indptr[:-1], indptr[1:], indices, grad, out, winners=winners)


def slope_sums(indptr: Tensor, indices: Tensor, own: Tensor, other: Tensor, grad: Tensor, out: Tensor) -> None:
    reduce(SLOPE, indptr[:-1], indptr[1:], indices, other, out, own=own, weights=grad)


def transpose(indptr: Tensor, indices: Tensor, columns: int) -> tuple[Tensor, Tensor, Tensor]:
    """By torch's radix sort."""
    ordered, entries = indices.sort(stable=True)
    starts = torch.searchsorted(ordered, torch.arange(columns + 1, dtype=torch.int32, device=indices.device))
    return starts, list_of_entries(indptr, len(indices))[entries].int(), entries
