"""Attention weights and their gradients. Programs take equal runs of edges, whatever the lists' lengths."""

import torch
import triton
import triton.language as tl
from torch import Tensor
from triton.language import constexpr, tensor

from hpc_gnn.kernels.gpu.hashing import dropped, mix32
from hpc_gnn.kernels.gpu.launch import launch, tile
from hpc_gnn.kernels.gpu.reduce import EXP, SUM, gather_max, reduce
from hpc_gnn.kernels.rows import list_of_entries


@triton.jit(do_not_specialize=["count"])
def _score_edges(
    targets: tensor, sources: tensor, keys: tensor, queries: tensor, vector: tensor, out: tensor, count: tensor,
    heads: tensor, depth: tensor, key_stride: tensor, DOT: constexpr, ROWS: constexpr, COLUMNS: constexpr,
) -> None:  # fmt: skip
    """For one head: keys[j] . queries[i] if DOT, else vector . leaky_relu(keys[j] + queries[i])."""
    edge, head = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS), tl.program_id(1)
    live = edge < count
    target, source = tl.load(targets + edge, live, 0), tl.load(sources + edge, live, 0).to(tl.int64)
    total, done = tl.zeros((ROWS, COLUMNS), tl.float32), head * 0
    while done < depth:
        offset = (tl.multiple_of(done, COLUMNS) + tl.arange(0, COLUMNS))[None, :]
        column, mask = head * depth + offset, live[:, None] & (offset < depth)
        key = tl.load(keys + source[:, None] * key_stride + column, mask, 0).to(tl.float32)
        query = tl.load(queries + target[:, None] * heads * depth + column, mask, 0).to(tl.float32)
        term = key * query if DOT else tl.maximum(key + query, 0.2 * (key + query))
        if vector is not None:
            term *= tl.load(vector + column, offset < depth, 0)
        total += term
        done += COLUMNS
    tl.store(out + edge * heads + head, tl.sum(total, axis=1), live)


def _scores(
    targets: Tensor, sources: Tensor, keys: Tensor, queries: Tensor, vector: Tensor | None, out: Tensor, dot: bool
) -> None:
    heads = out.shape[1]
    shape = tile(depth := queries.shape[1] // heads, 1024)
    arguments = targets, sources, keys, queries, vector, out, len(out), heads, depth, keys.stride(0)
    launch(_score_edges, (triton.cdiv(len(out), shape["ROWS"]), heads), *arguments, DOT=dot, **shape)


@triton.jit(do_not_specialize=["count", "key", "threshold"])
def _normalise(
    targets: tensor, sources: tensor, tops: tensor, totals: tensor, ids: tensor, out: tensor, count: tensor,
    heads: tensor, key: tl.int64, threshold: tl.int64, BLOCK: constexpr,
) -> None:  # fmt: skip
    place = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    edge, head = place // heads, place % heads
    live = edge < count
    target = tl.load(targets + edge, live, 0)
    weight = tl.exp(tl.load(out + place, live, 0) - tl.load(tops + target * heads + head, live, 0))
    weight /= tl.load(totals + target * heads + head, live, 1)
    if ids is not None:
        source_id = tl.load(ids + tl.load(sources + edge, live, 0), live, 0)
        stream = mix32(mix32(key, tl.load(ids + target, live, 0)), source_id)
        weight = tl.where(dropped(stream, head, threshold), -weight, weight)
    tl.store(out + place, weight, live)


def attention_weights(
    indptr: Tensor, indices: Tensor, keys: Tensor, queries: Tensor, vector: Tensor | None, ids: Tensor, key: int,
    threshold: int, rows: Tensor | None, out: Tensor,
) -> None:  # fmt: skip
    """It writes all rows. Those outside `rows` may come from ghosts that have not arrived, and are written again."""
    targets = list_of_entries(indptr, len(indices))
    _scores(targets, indices, keys, queries, vector, out, dot=False)
    tops, totals = out.new_empty(2, len(queries), out.shape[1])
    gather_max(indptr, None, out, None, None, tops, torch.empty_like(tops, dtype=torch.int32))
    reduce(EXP, indptr[:-1], indptr[1:], None, out, totals, own=tops)
    arguments = targets, indices, tops, totals, ids if threshold else None, out, *out.shape, key, threshold
    launch(_normalise, (triton.cdiv(out.numel(), 1024),), *arguments, BLOCK=1024)


def attention_gradient(
    indptr: Tensor, indices: Tensor, table: Tensor, grad: Tensor, weights: Tensor, scale: float, out: Tensor
) -> None:
    targets = list_of_entries(indptr, len(indices))
    _scores(targets, indices, table, grad, None, out, dot=True)
    out *= weights.clamp(min=0).mul_(scale)
    means = reduce(SUM, indptr[:-1], indptr[1:], None, out, out.new_empty(len(grad), out.shape[1]))
    out.addcmul_(weights.abs(), means.index_select(0, targets), value=-1)
