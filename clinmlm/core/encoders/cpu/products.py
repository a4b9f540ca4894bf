"""Matrix products, which read fp32 weights where they lie and write fp32 gradients, though they compute in bf16.

The method is the usual one (Goto's). A block of the right factor is laid out in panels that stay in the core's
second cache, and is rounded to bf16 on the way. The left factor's rows then pass over it, a tile at a time.
A word is 32 bits: one fp32 value, or two bf16 values that are neighbours in the sum.
"""

from typing import Any

import torch
from torch import Tensor

from clinmlm.core.devices import is_intel_cpu
from clinmlm.core.encoders.cpu.launching import floats, launch, parts_for, take
from clinmlm.core.encoders.cpu.rowwise import column_sums
from clinmlm.core.kernels import inlined, subroutine
from clinmlm.core.simd.features import has_feature
from clinmlm.core.simd.matrices import (
    Matrix,
    dense,
    integer,
    load,
    multiply_tile,
    paired_across,
    paired_along,
    prefetch,
    store,
    transpose_square,
    transposed,
    window,
)
from clinmlm.core.simd.tiles import TILE_COLUMNS, TILE_ROWS
from clinmlm.core.simd.vectors import LANES, filled

MOST_DEPTH = 1536  # words of a sum that are added in registers
_LONG_SUM, _SHORT_DEPTH = 8192, 256  # over a vocabulary, a long run would round its small terms away
BLOCK_WORDS = MOST_DEPTH * (64 if LANES == 16 else 32)  # 3/8 of the least second cache that such cores commonly have
LEFT_PANEL = 3 * LANES  # the width of a transposed left factor's panels, which is a multiple of TILE_ROWS
_LAYOUT_COST = 64  # laying a factor out takes about as long as multiplying it by so many rows


def has_own_products() -> bool:
    """MKL has its best code for Intel's cores alone, and oneDNN has AMX there. Other kinds of core have their own."""
    return has_feature("avx2") and has_feature("fma") and not is_intel_cpu()


def product(left: Tensor, right: Tensor, bias: Tensor | None = None, dtype: torch.dtype | None = None) -> Tensor:
    """left @ right + bias, with no gradient, in the precision of `left`, which is also the default `dtype`."""
    (rows, depth), columns, dtype = left.shape, right.shape[1], dtype or left.dtype
    if not has_own_products():
        right = right.to(left.dtype)
        return (left @ right if bias is None else torch.addmm(bias.to(left.dtype), left, right)).to(dtype)
    assert len(right) == depth and (bias is None or bias.shape == (columns,))
    is_one_sum = depth * left.element_size() <= 4 * MOST_DEPTH
    result = torch.empty(rows, columns, dtype=dtype if is_one_sum else torch.float32)
    parts = parts_for(rows * columns)
    shapes = (
        (rounded_up(-(-rows // (parts // across)), TILE_ROWS), rounded_up(-(-columns // across), TILE_COLUMNS), across)
        for across in range(1, parts + 1)
        if parts % across == 0
    )
    shape = min(shapes, key=lambda shape: (shape[0] + _LAYOUT_COST) * (shape[1] + _LAYOUT_COST))
    is_in_place = left.stride(1) == 1 and depth * left.element_size() % 4 == 0
    scratch = floats(parts, scratch_words(0 if is_in_place else shape[0], depth * left.element_size() // 4 + 1))
    launch(_product, parts, result, left, right, bias, scratch, torch.tensor(shape, dtype=torch.int32))
    return result.to(dtype)


class Linear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, rows: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        rows = rows.contiguous()
        ctx.save_for_backward(rows, weight)
        return product(rows, weight.T, bias)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        (rows, weight), gradient = ctx.saved_tensors, gradient.contiguous()
        to_rows, to_weight, to_bias = ctx.needs_input_grad
        return (
            product(gradient, weight) if to_rows else None,
            product(gradient.T, rows, dtype=weight.dtype) if to_weight else None,
            column_sums(gradient) if to_bias else None,
        )


def rounded_up(count: int, multiple: int) -> int:
    return count + -count % multiple


def scratch_words(left_rows: int, depth: int) -> int:
    """What `multiply` needs, if it must copy a left factor of so many rows and words."""
    depth = rounded_up(min(depth, MOST_DEPTH), LANES)
    return TILE_ROWS * TILE_COLUMNS + BLOCK_WORDS + (LANES + rounded_up(left_rows, LEFT_PANEL)) * depth


_rounded_up = inlined(rounded_up)


def _product(job: Any) -> None:
    part, _, (result, left, right, bias, scratch, shape) = take(job, 6)
    rows, columns, across = integer(shape, 0), integer(shape, 1), integer(shape, 2)
    row, column = part // across * rows, part % across * columns
    if row < result.rows and column < result.columns:
        multiply(
            window(result, row, rows, column, columns),
            window(left, row, rows, 0, left.columns),
            window(right, 0, right.rows, column, columns),
            window(bias, 0, 1, column, columns),
            scratch.address + part * scratch.row_step,
            left.size == 2,
        )


@subroutine
def multiply(result: Matrix, left: Matrix, right: Matrix, bias: Matrix, scratch: int, is_paired: bool) -> None:
    """Either factor may be transposed. A sum of more than MOST_DEPTH words needs an fp32 `result`."""
    terms = max(left.columns, 1)
    most = (MOST_DEPTH if terms < _LONG_SUM else _SHORT_DEPTH) << is_paired
    step = _rounded_up(-(-terms // -(-terms // most)), 2)
    for first in range(0, terms, step):
        factors = window(left, 0, left.rows, first, step), window(right, first, step, 0, right.columns)
        _add_product(result, factors[0], factors[1], result if first else bias, scratch, is_paired)


@inlined
def _add_product(result: Matrix, left: Matrix, right: Matrix, start: Matrix, scratch: int, is_paired: bool) -> None:
    """The tiles read `left` where it lies if it is in words already, in panels if it is transposed, or else a copy."""
    depth = (left.columns + is_paired) >> is_paired
    room = _rounded_up(max(depth, 1), LANES)
    sums = dense(scratch, TILE_ROWS, TILE_COLUMNS)
    panels = scratch + 4 * TILE_ROWS * TILE_COLUMNS
    stage = dense(panels + 4 * BLOCK_WORDS, LANES, room)
    words, is_in_panels = dense(stage.address + 4 * LANES * room, left.rows, room), left.column_step != left.size
    block = BLOCK_WORDS // (room * TILE_COLUMNS) * TILE_COLUMNS
    is_read_once = right.columns <= block  # then each left panel is laid out when it is due, and stays in the cache
    if is_in_panels and not is_read_once:
        _lay_out(transposed(left), words.address, LEFT_PANEL, room, is_paired)
    elif not is_in_panels and left.columns * left.size == 4 * depth and left.size == 4 >> is_paired:
        words = Matrix(left.address, left.rows, depth, left.row_step, 4, 4)
    elif not is_in_panels:
        _copy_as_words(left, words, is_paired)
    for first in range(0, right.columns, block):
        own = window(right, 0, right.rows, first, block)
        if own.column_step == own.size:
            _lay_out(own, panels, TILE_COLUMNS, room, is_paired)
        else:
            _lay_out_transposed(transposed(own), panels, stage, is_paired)
        for row in range(0, left.rows, TILE_ROWS):
            tile, coming = window(words, row, TILE_ROWS, 0, depth), window(words, row + TILE_ROWS, TILE_ROWS, 0, depth)
            if is_in_panels:
                within = row % LEFT_PANEL
                panel = words.address + (0 if is_read_once else row - within) * words.row_step
                if is_read_once and not within:
                    due = window(left, row, LEFT_PANEL, 0, left.columns)
                    _lay_out(transposed(due), panel, LEFT_PANEL, room, is_paired)
                tile = Matrix(panel + 4 * within, tile.rows, depth, 4, 4 * LEFT_PANEL, 4)
                share = panel + (0 if is_read_once else LEFT_PANEL + within) * words.row_step  # of the next panel
                coming = Matrix(share, TILE_ROWS, depth, 4 * TILE_ROWS, 4 * TILE_ROWS, 4)
            for column in range(0, own.columns, TILE_COLUMNS):
                target = window(result, row, TILE_ROWS, first + column, TILE_COLUMNS)
                for line in range(TILE_ROWS):
                    for lane in range(0, TILE_COLUMNS, 16):
                        prefetch(target, line, lane)
                multiply_tile(sums, tile, dense(panels + 4 * column * room, depth, TILE_COLUMNS), coming, is_paired)
                _add(target, sums, window(start, row, TILE_ROWS, first + column, TILE_COLUMNS))


@inlined
def _add(target: Matrix, sums: Matrix, start: Matrix) -> None:
    for lane in range(0, target.columns, LANES):
        if start.columns > 0:
            for row in range(target.rows):
                store(target, row, lane, load(sums, row, lane) + load(start, row, lane))
        else:
            for row in range(target.rows):
                store(target, row, lane, load(sums, row, lane))


@subroutine
def _lay_out(source: Matrix, panels: int, width: int, room: int, is_paired: bool) -> None:
    """Each panel takes `width` columns, and has `room` for as many rows of words."""
    ahead = 2 + 2048 // source.columns  # rows; the core does not itself foresee so long a stride
    for row in range(0, source.rows, 1 + is_paired):
        for first in range(0, source.columns, width):
            panel = dense(panels + 4 * first * room, room, width)
            for lane in range(0, width, LANES):
                values = load(source, row, first + lane)
                prefetch(source, row + ahead, first + lane)
                if is_paired:
                    prefetch(source, row + ahead + 1, first + lane)
                    below = load(source, row + 1, first + lane) if row + 1 < source.rows else filled(0)
                    values = paired_across(values, below)
                store(panel, row >> is_paired, lane, values)


@inlined
def _lay_out_transposed(source: Matrix, panels: int, stage: Matrix, is_paired: bool) -> None:
    room = stage.columns
    for row in range(0, _rounded_up(source.rows, TILE_COLUMNS), LANES):
        if row < source.rows:  # past the end, the last rows serve again, for sums that nobody reads
            _copy_as_words(window(source, row, LANES, 0, source.columns), stage, is_paired)
        panel = dense(panels + 4 * (row - row % TILE_COLUMNS) * room, room, TILE_COLUMNS)
        for word in range(0, room, LANES):
            target = window(panel, word, LANES, row % TILE_COLUMNS, LANES)
            transpose_square(window(stage, 0, LANES, word, LANES), target)


@subroutine
def _copy_as_words(source: Matrix, target: Matrix, is_paired: bool) -> None:
    for row in range(source.rows):
        for word in range(0, target.columns, LANES):
            values = load(source, row, word << is_paired)
            prefetch(source, row + 2, word << is_paired)
            prefetch(source, row + 2, (word << is_paired) + LANES)
            store(target, row, word, paired_along(values, load(source, row, 2 * word + LANES)) if is_paired else values)
