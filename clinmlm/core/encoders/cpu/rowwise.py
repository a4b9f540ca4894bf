"""What is done to each row alone: dropout, GELU, the norm, and a softmax's loss. All of it is computed in fp32."""

import math
from typing import Any

import torch
from numba import types
from torch import Tensor

from clinmlm.core.encoders.cpu.launching import floats, launch, parts_for, share, take
from clinmlm.core.kernels import inlined
from clinmlm.core.simd.functions import LOG2_E, exp2, gelu, gelu_slope
from clinmlm.core.simd.matrices import Matrix, dense, integer, load, load_or, number, prefetch, store, window
from clinmlm.core.simd.vectors import FLOATS, LANES, WORDS, Vector, filled, instruction, larger, largest, spread, total

_ROWS_TOGETHER = 64  # a fixed number, so that no sum's order depends on the threads


@inlined
def exponentials(scores: Matrix, row: int, scale: float, target: Matrix) -> tuple[float, float]:
    """Fills the first row of `target` with exp(scale * (score - top)). Gives the row's top score, and their sum."""
    tops, sums = filled(-math.inf), filled(0)
    for column in range(0, scores.columns, LANES):
        tops = larger(load_or(scores, row, column, -math.inf), tops)
    top = largest(tops)
    for column in range(0, scores.columns, LANES):
        values = exp2((load_or(scores, row, column, -math.inf) - top) * (scale * LOG2_E))
        sums += values
        prefetch(scores, row + 1, column)
        store(target, 0, column, values)
    return top, total(sums)


@instruction(Vector, Vector, types.int32, Vector, types.int32)
def _kept(builder: Any, values: Any, row_bits: Any, column_bits: Any, least: Any) -> Any:
    """Zero where a dropout `Mask` with these bits drops."""
    odd = builder.or_(builder.bitcast(column_bits, WORDS), WORDS(1))
    is_kept = builder.icmp_signed(">=", builder.mul(spread(builder, row_bits), odd), spread(builder, least))
    return builder.select(is_kept, values, FLOATS(None))


@inlined
def dropped(values: Any, mask: tuple[Matrix, ...], row: int, column: int) -> Any:
    """`mask` has the fields of a dropout `Mask`, or four empty ones."""
    rows, columns, least, scale = mask
    if not rows.columns:
        return values
    return _kept(values * number(scale, 0), integer(rows, row), load(columns, 0, column), integer(least, 0))


def _dropout(job: Any) -> None:
    part, parts, given = take(job, 6)
    result, rows = given[:2]
    for row in share(rows.rows, part, parts):
        for column in range(0, rows.columns, LANES):
            store(result, row, column, dropped(load(rows, row, column), given[2:], row, column))


class Dropout(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, rows: Tensor, mask: tuple[Tensor, ...]) -> Tensor:
        assert rows.shape == (len(mask[0]), len(mask[1]))
        ctx.mask = mask
        return _like(rows, _dropout, *mask)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return _like(gradient, _dropout, *ctx.mask), None


def _gelu(job: Any) -> None:
    """Or, given a gradient, its backward pass."""
    part, parts, (result, rows, gradient) = take(job, 3)
    for row in share(rows.rows, part, parts):
        for column in range(0, rows.columns, LANES):
            x = load(rows, row, column)
            prefetch(rows, row + 1, column)
            store(result, row, column, load(gradient, row, column) * gelu_slope(x) if gradient.columns else gelu(x))


class Gelu(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, rows: Tensor) -> Tensor:
        ctx.save_for_backward(rows)
        return _like(rows, _gelu, None)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        return _like(ctx.saved_tensors[0], _gelu, gradient.contiguous())


@inlined
def _mean_and_scale(rows: Matrix, row: int, epsilon: float) -> tuple[float, float]:
    sums, squares = filled(0), filled(0)
    for column in range(0, rows.columns, LANES):
        sums += load(rows, row, column)
    mean = total(sums) / rows.columns
    for column in range(0, rows.columns, LANES):
        centred = load_or(rows, row, column, mean) - mean
        squares += centred * centred
        prefetch(rows, row + 2, column)
    return mean, 1 / math.sqrt(total(squares) / rows.columns + epsilon)


def _norm(job: Any) -> None:
    part, parts, (result, rows, weight, bias, epsilon) = take(job, 5)
    for row in share(rows.rows, part, parts):
        mean, scale = _mean_and_scale(rows, row, number(epsilon, 0))
        for column in range(0, rows.columns, LANES):
            values = (load(rows, row, column) - mean) * scale * load(weight, 0, column)
            store(result, row, column, values + load(bias, 0, column) if bias.columns else values)


def _norm_backward(job: Any) -> None:
    """`to_weights` gets a row for each group of rows: its gradient of the weight, and then of the bias."""
    part, parts, (to_rows, to_weights, gradient, rows, weight, epsilon) = take(job, 6)
    width, groups = rows.columns, share(to_weights.rows, part, parts)
    for row in range(groups.start * _ROWS_TOGETHER, min(groups.stop * _ROWS_TOGETHER, rows.rows)):
        group = row // _ROWS_TOGETHER
        to_weight, to_bias = window(to_weights, group, 1, 0, width), window(to_weights, group, 1, width, width)
        mean, scale = _mean_and_scale(rows, row, number(epsilon, 0))
        sums, products = filled(0), filled(0)
        for column in range(0, width, LANES):
            normed, given = (load(rows, row, column) - mean) * scale, load(gradient, row, column)
            store(to_weight, 0, column, load(to_weight, 0, column) + given * normed)
            store(to_bias, 0, column, load(to_bias, 0, column) + given)
            given *= load(weight, 0, column)
            sums, products = sums + given, products + given * normed
        level, slope = total(sums) / width, total(products) / width * scale
        for column in range(0, width, LANES):
            given = load(gradient, row, column) * load(weight, 0, column)
            store(to_rows, row, column, (given - level - (load(rows, row, column) - mean) * slope) * scale)


class Norm(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, rows: Tensor, weight: Tensor, bias: Tensor | None, epsilon: float, dtype: Any) -> Tensor:
        assert weight.shape == rows.shape[1:] and (bias is None or bias.shape == weight.shape)
        rows, result, ctx.epsilon = rows.contiguous(), torch.empty(rows.shape, dtype=dtype), float(epsilon)
        ctx.save_for_backward(rows, weight)
        launch(_norm, parts_for(rows.numel()), result, rows, weight, bias, ctx.epsilon)
        return result

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        rows, weight = ctx.saved_tensors
        assert weight.shape == rows.shape[1:]  # ZeRO-3 empties a weight between its uses
        to_rows, to_weights = torch.empty_like(rows), floats(-(-len(rows) // _ROWS_TOGETHER), 2 * len(weight)).zero_()
        parts = parts_for(rows.numel())
        launch(_norm_backward, parts, to_rows, to_weights, gradient.contiguous(), rows, weight, ctx.epsilon)
        to_weight, to_bias = column_sums(to_weights).chunk(2)
        return to_rows, to_weight, to_bias if ctx.needs_input_grad[2] else None, None, None


def _column_sums(job: Any) -> None:
    """Each part takes whole columns, so that no sum's order depends on the threads."""
    part, parts, (sums, rows) = take(job, 2)
    vectors = share(-(-rows.columns // LANES), part, parts)
    for first in range(0, rows.rows, 8):
        own = window(rows, first, 8, 0, rows.columns)
        for column in range(vectors.start * LANES, vectors.stop * LANES, LANES):
            values = load(sums, 0, column)
            for row in range(own.rows):
                values += load(own, row, column)
                prefetch(own, row + 8, column)
            store(sums, 0, column, values)


def column_sums(rows: Tensor) -> Tensor:
    """In fp32."""
    sums = floats(rows.shape[1]).zero_()
    launch(_column_sums, parts_for(rows.numel()), sums, rows.contiguous())
    return sums


def _cross_entropy(job: Any) -> None:
    part, parts, (losses, logits, labels, scratch) = take(job, 4)
    own = dense(scratch.address + part * scratch.row_step, 1, logits.columns)
    for row in share(logits.rows, part, parts):
        top, whole = exponentials(logits, row, 1.0, own)
        label = integer(labels, row)
        logit, share_of_label = window(logits, row, 1, label, 1), window(own, 0, 1, label, 1)
        store(losses, row, 0, top - load(logit, 0, 0) + math.log(whole))
        store(share_of_label, 0, 0, load(share_of_label, 0, 0) - whole)
        for column in range(0, logits.columns, LANES):
            store(logits, row, column, load(own, 0, column) * (1 / whole))


def cross_entropy_in_place(logits: Tensor, labels: Tensor) -> Tensor:
    """Gives each row's loss, and leaves the gradient of that loss where the logits were."""
    assert logits.is_contiguous() and labels.shape == logits.shape[:1]
    assert labels.min() >= 0 and labels.max() < logits.shape[1]
    losses, scratch = floats(len(logits)), floats(parts_for(logits.numel()), logits.shape[1])
    launch(_cross_entropy, len(scratch), losses[:, None], logits, labels.int(), scratch)
    return losses


def _like(rows: Tensor, kernel: Any, *more: Tensor | None) -> Tensor:
    result = torch.empty(rows.shape, dtype=rows.dtype)
    launch(kernel, parts_for(rows.numel()), result, rows.contiguous(), *more)
    return result
