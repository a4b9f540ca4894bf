"""Attention on packed rows where they lie, one head of one block at a time, so that its scores stay in the cache."""

from typing import Any

import torch
from torch import Tensor

from clinmlm.core.encoders.cpu.launching import floats, launch, parts_for, take
from clinmlm.core.encoders.cpu.products import multiply, rounded_up, scratch_words
from clinmlm.core.encoders.cpu.rowwise import dropped, exponentials
from clinmlm.core.encoders.rows import Rows
from clinmlm.core.kernels import inlined
from clinmlm.core.simd.matrices import Matrix, dense, integer, load, store, transposed, window
from clinmlm.core.simd.vectors import LANES, filled, total

LONGEST_BLOCK = 512  # past this, keeping every share for the backward pass takes too much memory


class Attention(torch.autograd.Function):
    """Takes (rows, heads, head size) thrice. The dropout mask is of (blocks * heads * most queries, most keys)."""

    @staticmethod
    def forward(
        ctx: Any, query: Tensor, key: Tensor, value: Tensor, query_rows: Rows, key_rows: Rows, mask: Any
    ) -> Tensor:
        (queries, heads, size), longest = query.shape, key_rows.longest
        assert queries == query_rows.total and key.shape == value.shape == (key_rows.total, heads, size)
        assert not mask or (len(mask[0]), len(mask[1])) == (query_rows.blocks * heads * query_rows.longest, longest)
        query, key, value = (each.flatten(1).contiguous() for each in (query, key, value))
        result, shares = torch.empty_like(query), query.new_empty(heads * queries, longest)
        ctx.layout = query_rows.bounds.int(), key_rows.bounds.int(), heads, *(mask or [None] * 4)
        ctx.scratch = _scratch_shape(query, max(longest, query_rows.longest), size)
        launch(_forward, ctx.scratch[0], result, query, key, value, shares, floats(*ctx.scratch), *ctx.layout)
        ctx.save_for_backward(query, key, value, shares)
        return result.unflatten(1, (heads, size))

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        saved = ctx.saved_tensors
        results, given = [torch.empty_like(each) for each in saved[:3]], gradient.flatten(1).contiguous()
        launch(_backward, ctx.scratch[0], *results, given, *saved, floats(*ctx.scratch), *ctx.layout)
        return *(each.unflatten(1, gradient.shape[1:]) for each in results), None, None, None


def _scratch_shape(query: Tensor, longest: int, head_size: int) -> tuple[int, int]:
    """For each part: two squares of scores, and then what `multiply` needs."""
    side = rounded_up(max(longest, head_size), LANES)
    return parts_for(query.numel()), 2 * side**2 + scratch_words(side, side)


@inlined
def _head_of(rows: Matrix, bounds: Matrix, block: int, head: int, heads: int) -> Matrix:
    first, size = integer(bounds, block), rows.columns // heads
    return window(rows, first, integer(bounds, block + 1) - first, head * size, size)


@inlined
def _square(address: int, rows: int, columns: int) -> tuple[Matrix, int]:
    """With each row on a vector's boundary. Also gives the address after it."""
    whole = dense(address, rows, columns + -columns % LANES)
    return window(whole, 0, rows, 0, columns), address + rows * whole.row_step


def _forward(job: Any) -> None:
    part, parts, given = take(job, 13)
    result, query, key, value, shares, scratch, query_bounds, key_bounds = given[:8]
    heads, mask, is_paired, no_bias = integer(given[8], 0), given[9:], query.size == 2, dense(0, 0, 0)
    scale, count = (query.columns // heads) ** -0.5, (query_bounds.columns - 1) * heads
    for number in range(part, count, parts):
        block, head = number // heads, number % heads
        queries, keys = _head_of(query, query_bounds, block, head, heads), _head_of(key, key_bounds, block, head, heads)
        own_shares = window(shares, head * query.rows + integer(query_bounds, block), queries.rows, 0, keys.rows)
        first = number * (mask[0].columns // count)
        scores, free = _square(scratch.address + part * scratch.row_step, queries.rows, keys.rows)
        multiply(scores, queries, transposed(keys), no_bias, free, is_paired)
        for row in range(queries.rows):
            line = dense(free, 1, keys.rows + -keys.rows % LANES)
            whole = exponentials(scores, row, scale, line)[1]
            for column in range(0, keys.rows, LANES):
                values = load(line, 0, column) * (1 / whole)
                store(own_shares, row, column, values)
                store(scores, row, column, dropped(values, mask, first + row, column))
        target = _head_of(result, query_bounds, block, head, heads)
        multiply(target, scores, _head_of(value, key_bounds, block, head, heads), no_bias, free, is_paired)


def _backward(job: Any) -> None:
    part, parts, given = take(job, 16)
    to_query, to_key, to_value, gradient, query, key, value, shares, scratch, query_bounds, key_bounds = given[:11]
    heads, mask, is_paired, no_bias = integer(given[11], 0), given[12:], query.size == 2, dense(0, 0, 0)
    scale, count = (query.columns // heads) ** -0.5, (query_bounds.columns - 1) * heads
    for number in range(part, count, parts):
        block, head = number // heads, number % heads
        of_queries, of_keys = (query_bounds, block, head, heads), (key_bounds, block, head, heads)
        queries, keys, to_result = (
            _head_of(query, *of_queries),
            _head_of(key, *of_keys),
            _head_of(gradient, *of_queries),
        )
        own_shares = window(shares, head * query.rows + integer(query_bounds, block), queries.rows, 0, keys.rows)
        first = number * (mask[0].columns // count)
        to_scores, free = _square(scratch.address + part * scratch.row_step, queries.rows, keys.rows)
        kept_shares, free = _square(free, queries.rows, keys.rows)
        multiply(to_scores, to_result, transposed(_head_of(value, *of_keys)), no_bias, free, is_paired)
        for row in range(queries.rows):
            sums = filled(0)
            for column in range(0, keys.rows, LANES):
                values = dropped(load(own_shares, row, column), mask, first + row, column)
                store(kept_shares, row, column, values)
                sums += values * load(to_scores, row, column)
            mean = total(sums)
            for column in range(0, keys.rows, LANES):
                values = load(kept_shares, row, column) * load(to_scores, row, column)
                store(to_scores, row, column, (values - load(own_shares, row, column) * mean) * scale)
        multiply(_head_of(to_query, *of_queries), to_scores, keys, no_bias, free, is_paired)
        multiply(_head_of(to_key, *of_keys), transposed(to_scores), queries, no_bias, free, is_paired)
        multiply(_head_of(to_value, *of_keys), transposed(kept_shares), to_result, no_bias, free, is_paired)
