"""Variable-length attention with dropout, for blocks as short as an encoder's.

The library kernel is built for long sequences. Here one program owns a whole block and head in the backward pass, so
it needs no atomics and no fp32 scratch, and it writes the gradient where the projection's own backward pass reads it.
The dropout mask is that of dropout.py. Scores are in base 2.
"""

import math
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor
from triton.language import constexpr, tensor

from clinmlm.pretraining.model.dropout import draw, least_kept
from clinmlm.pretraining.model.tensors import Rows

FORWARD = {"QUERIES": 64, "KEYS": 64, "num_warps": 4, "num_stages": 2}
BACKWARD = {"QUERIES": 64, "KEYS": 128, "num_warps": 8, "num_stages": 2}
_VARYING = ["query_total", "key_total", "least"]


@triton.jit
def _tile(base: tensor, rows: tensor, stride: tensor, SIZE: constexpr) -> tensor:
    return base + rows[:, None] * stride + tl.arange(0, SIZE)[None, :]


@triton.jit
def _span(bounds: tensor, block: tensor) -> tuple:
    first = tl.load(bounds + block)
    return first.to(tl.int64), tl.load(bounds + block + 1) - first


@triton.jit(do_not_specialize=_VARYING)
def _forward(
    query: tensor, key: tensor, out: tensor, log_sums: tensor, query_bits: tensor, key_bits: tensor,
    query_bounds: tensor, key_bounds: tensor, query_stride: tensor, key_stride: tensor,
    query_total: tensor, key_total: tensor, least: tensor, kept_scale: tensor, scale: tensor,
    HEADS: constexpr, SIZE: constexpr, QUERIES: constexpr, KEYS: constexpr,
) -> None:  # fmt: skip
    head, block = tl.program_id(1), tl.program_id(2)
    query_first, query_count = _span(query_bounds, block)
    key_first, key_count = _span(key_bounds, block)
    if tl.program_id(0) * QUERIES < query_count:
        query += query_first * query_stride + head * SIZE
        key += key_first * key_stride + head * SIZE
        rows = tl.program_id(0) * QUERIES + tl.arange(0, QUERIES)
        real_rows, row_places = rows < query_count, head * query_total + query_first + rows
        queries = tl.load(_tile(query, rows, query_stride, SIZE), real_rows[:, None], 0.0)
        row_bits = tl.load(query_bits + row_places, real_rows)
        top = tl.full([QUERIES], float("-inf"), tl.float32)
        total, attended = tl.zeros([QUERIES], tl.float32), tl.zeros([QUERIES, SIZE], tl.float32)
        for start in range(0, key_count, KEYS):
            columns = start + tl.arange(0, KEYS)
            real, places = columns < key_count, _tile(key, columns, key_stride, SIZE)
            scores = tl.dot(queries, tl.trans(tl.load(places, real[:, None], 0.0)))
            scores = tl.where(real[None, :], scores, float("-inf"))
            new_top = tl.maximum(top, tl.max(scores, 1) * scale)
            shares, fade = tl.exp2(scores * scale - new_top[:, None]), tl.exp2(top - new_top)
            top, total = new_top, total * fade + tl.sum(shares, 1)
            column_bits = tl.load(key_bits + head * key_total + key_first + columns, real) | 1
            shares = tl.where(row_bits[:, None] * column_bits[None, :] >= least, shares, 0.0)
            values = tl.load(places + HEADS * SIZE, real[:, None], 0.0)
            attended = tl.dot(shares.to(values.dtype), values, attended * fade[:, None])
        out += (query_first * HEADS + head) * SIZE
        tl.store(_tile(out, rows, HEADS * SIZE, SIZE), attended * (kept_scale / total)[:, None], real_rows[:, None])
        tl.store(log_sums + row_places, top + tl.log2(total), real_rows)


@triton.jit(do_not_specialize=_VARYING)
def _backward(
    to_query: tensor, to_key: tensor, to_out: tensor,
    query: tensor, key: tensor, out: tensor, log_sums: tensor, query_bits: tensor, key_bits: tensor,
    query_bounds: tensor, key_bounds: tensor, query_stride: tensor, key_stride: tensor,
    query_total: tensor, key_total: tensor, least: tensor, kept_scale: tensor, scale: tensor,
    HEADS: constexpr, SIZE: constexpr, QUERIES: constexpr, KEYS: constexpr,
) -> None:  # fmt: skip
    """Scores are transposed here, a key to a row. Keys past the block's end load as zeros, and so add nothing."""
    head, block = tl.program_id(0), tl.program_id(1)
    query_first, query_count = _span(query_bounds, block)
    key_first, key_count = _span(key_bounds, block)
    query_at, key_at = query_first * query_stride + head * SIZE, key_first * key_stride + head * SIZE
    out_at, natural_scale = (query_first * HEADS + head) * SIZE, scale * 0.6931471805599453
    for key_start in range(0, key_count, KEYS):
        columns = key_start + tl.arange(0, KEYS)
        real = columns < key_count
        keys = tl.load(_tile(key + key_at, columns, key_stride, SIZE), real[:, None], 0.0)
        values = tl.load(_tile(key + key_at + HEADS * SIZE, columns, key_stride, SIZE), real[:, None], 0.0)
        column_bits = tl.load(key_bits + head * key_total + key_first + columns, real) | 1
        to_keys, to_values = tl.zeros([KEYS, SIZE], tl.float32), tl.zeros([KEYS, SIZE], tl.float32)
        for start in range(0, query_count, QUERIES):
            rows = start + tl.arange(0, QUERIES)
            real_rows, row_places = rows < query_count, head * query_total + query_first + rows
            queries = tl.load(_tile(query + query_at, rows, query_stride, SIZE), real_rows[:, None], 0.0)
            outs = tl.load(_tile(out + out_at, rows, HEADS * SIZE, SIZE), real_rows[:, None], 0.0)
            to_outs = tl.load(_tile(to_out + out_at, rows, HEADS * SIZE, SIZE), real_rows[:, None], 0.0)
            means = tl.sum(outs.to(tl.float32) * to_outs.to(tl.float32), 1)
            scores = tl.dot(keys, tl.trans(queries)) * scale - tl.load(log_sums + row_places, real_rows, 0.0)[None, :]
            shares = tl.exp2(tl.minimum(scores, 0.0))
            kept = column_bits[:, None] * tl.load(query_bits + row_places, real_rows)[None, :] >= least
            kept_shares = tl.where(kept, shares, 0.0)
            to_values = tl.dot(kept_shares.to(keys.dtype), to_outs, to_values)
            to_scores = kept_shares * kept_scale * tl.dot(values, tl.trans(to_outs)) - shares * means[None, :]
            to_scores = to_scores.to(keys.dtype)
            to_keys = tl.dot(to_scores, queries, to_keys)
            places = _tile(to_query + query_at, rows, query_stride, SIZE)
            so_far = tl.load(places, real_rows[:, None] & (key_start > 0), 0.0)
            tl.store(places, so_far + tl.dot(tl.trans(to_scores), keys) * natural_scale, real_rows[:, None])
        places = _tile(to_key + key_at, columns, key_stride, SIZE)
        tl.store(places, to_keys * natural_scale, real[:, None])
        tl.store(places + HEADS * SIZE, to_values * kept_scale, real[:, None])
        tl.debug_barrier()  # the next keys add to the queries' gradient that other threads stored


class Attention(torch.autograd.Function):
    """Takes what `attention.attend` does. The kernels find a row's value just after its key."""

    @staticmethod
    def forward(
        ctx: Any, query: Tensor | None, projected: Tensor, query_rows: Rows, key_rows: Rows, rate: float
    ) -> Tensor:
        heads, size = projected.shape[2:]
        out = projected.new_empty(query_rows.total, heads, size)
        log_sums = out.new_empty(heads, query_rows.total, dtype=torch.float32)
        bits = [draw(heads, rows.total, device=out.device) for rows in (query_rows, key_rows)]
        ctx.save_for_backward(query, projected, out, log_sums, *bits, query_rows.bounds, key_rows.bounds)
        queries, keys = _starts(query, projected)
        ctx.numbers = queries.stride(0), keys.stride(0), len(queries), len(keys)
        ctx.numbers += least_kept(rate), 1 / (1 - rate), math.log2(math.e) / math.sqrt(size), heads, size
        grid = triton.cdiv(query_rows.longest, FORWARD["QUERIES"]), heads, query_rows.blocks
        _forward[grid](queries, keys, out, log_sums, *bits, query_rows.bounds, key_rows.bounds, *ctx.numbers, **FORWARD)
        return out

    @staticmethod
    def backward(ctx: Any, to_out: Tensor) -> tuple[Tensor | None, ...]:
        query, projected, *rest = ctx.saved_tensors
        gradients = None if query is None else torch.empty_like(query), torch.empty_like(projected)
        tensors = *_starts(*gradients), to_out.contiguous(), *_starts(query, projected), *rest
        _backward[projected.shape[2], len(rest[-1]) - 1](*tensors, *ctx.numbers, **BACKWARD)
        return *gradients, None, None, None


def _starts(query: Tensor | None, projected: Tensor) -> tuple[Tensor, Tensor]:
    return projected[:, 0] if query is None else query, projected[:, -2]
