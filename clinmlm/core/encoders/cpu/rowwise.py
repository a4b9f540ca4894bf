"""What is done to each row alone: dropout, GELU, the norm, and a softmax's loss. All of it is computed in fp32."""

import math
from typing import Any

import torch
from torch import Tensor

from clinmlm.core.encoders.cpu.launching import dense, inlined, launch, parts_for, share, take, window
from clinmlm.core.encoders.cpu.vectors import (
    LANES,
    Matrix,
    as_exponents,
    filled,
    integer,
    kept,
    largest,
    load,
    load_or,
    number,
    prefetch,
    store,
    total,
    where_less,
)

_LEAST_EXPONENT = -60  # below it exp gives 0, since values near the least float slow some cores down
_ROUNDER = 1.5 * 2**23 + 127  # added to a float, it leaves the nearest integer in the lowest bits, as an exponent


@inlined
def _exp(x: Any) -> Any:
    """For x up to 0, within 2e-7 of its value: a power of two, times Taylor's series for the rest."""
    shifted = x * 1.4426950408889634 + _ROUNDER
    twos = shifted - _ROUNDER
    r = x - twos * 0.693359375 + twos * 2.12194440e-4  # log(2) in two parts, of which the first multiplies exactly
    square = r * r  # in pairs, since the core would wait for each term of one long chain
    series = 1 + r + square * (1 / 2 + r * (1 / 6) + square * (1 / 24 + r * (1 / 120) + square * (1 / 720)))
    return where_less(x, _LEAST_EXPONENT, 0, series * as_exponents(shifted))


@inlined
def exponentials(scores: Matrix, row: int, scale: float, target: Matrix) -> tuple[float, float]:
    """Fills the first row of `target` with exp(scale * (score - top)). Gives the row's top score, and their sum."""
    tops, sums = filled(-math.inf), filled(0)
    for column in range(0, scores.columns, LANES):
        values = load_or(scores, row, column, -math.inf)
        tops = where_less(tops, values, values, tops)
    top = largest(tops)
    for column in range(0, scores.columns, LANES):
        values = _exp((load_or(scores, row, column, -math.inf) - top) * scale)
        sums += values
        prefetch(scores, row + 1, column)
        store(target, 0, column, values)
    return top, total(sums)


@inlined
def dropped(values: Any, mask: tuple[Matrix, ...], row: int, column: int) -> Any:
    """`mask` has the fields of a dropout `Mask`, or four empty ones."""
    rows, columns, least, scale = mask
    if not rows.columns:
        return values
    return kept(values * number(scale, 0), integer(rows, row), load(columns, 0, column), integer(least, 0))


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
    """Or, given a gradient, its backward pass. The normal tail is Abramowitz and Stegun's 7.1.26, good to 1e-7."""
    part, parts, (result, rows, gradient) = take(job, 3)
    for row in share(rows.rows, part, parts):
        for column in range(0, rows.columns, LANES):
            x = load(rows, row, column)
            prefetch(rows, row + 1, column)
            bell, t = _exp(x * x * -0.5), 1 / (1 + where_less(x, 0, 0 - x, x) * (0.3275911 / 2**0.5))
            series = 0.254829592 + t * (-0.284496736 + t * (1.421413741 + t * (-1.453152027 + t * 1.061405429)))
            tail = 0.5 * t * series * bell
            below = where_less(x, 0, tail, 1 - tail)
            if gradient.columns:
                store(result, row, column, load(gradient, row, column) * (below + x * bell * (2 * math.pi) ** -0.5))
            else:
                store(result, row, column, x * below)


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
    part, parts, (to_rows, to_weight, to_bias, gradient, rows, weight, epsilon) = take(job, 7)
    for row in share(rows.rows, part, parts):
        mean, scale = _mean_and_scale(rows, row, number(epsilon, 0))
        sums, products = filled(0), filled(0)
        for column in range(0, rows.columns, LANES):
            normed, given = (load(rows, row, column) - mean) * scale, load(gradient, row, column)
            store(to_weight, part, column, load(to_weight, part, column) + given * normed)
            store(to_bias, part, column, load(to_bias, part, column) + given)
            given *= load(weight, 0, column)
            sums, products = sums + given, products + given * normed
        level, slope = total(sums) / rows.columns, total(products) / rows.columns * scale
        for column in range(0, rows.columns, LANES):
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
        parts, to_rows = parts_for(rows.numel()), torch.empty_like(rows)
        to_weight, to_bias = torch.zeros(2, parts, len(weight))
        launch(_norm_backward, parts, to_rows, to_weight, to_bias, gradient.contiguous(), rows, weight, ctx.epsilon)
        return to_rows, to_weight.sum(0), to_bias.sum(0) if ctx.needs_input_grad[2] else None, None, None


def _column_sums(job: Any) -> None:
    part, parts, (sums, rows) = take(job, 2)
    for group in share(-(-rows.rows // 8), part, parts):
        own = window(rows, 8 * group, 8, 0, rows.columns)
        for column in range(0, rows.columns, LANES):
            values = load(sums, part, column)
            for row in range(own.rows):
                values += load(own, row, column)
                prefetch(own, row + 8, column)
            store(sums, part, column, values)


def column_sums(rows: Tensor) -> Tensor:
    """In fp32."""
    sums = torch.zeros(parts_for(rows.numel()), rows.shape[1])
    launch(_column_sums, len(sums), sums, rows.contiguous())
    return sums.sum(0)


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
    losses, scratch = torch.empty(len(logits)), torch.empty(parts_for(logits.numel()), logits.shape[1])
    launch(_cross_entropy, len(scratch), losses[:, None], logits, labels.int(), scratch)
    return losses


def _like(rows: Tensor, kernel: Any, *more: Tensor | None) -> Tensor:
    result = torch.empty(rows.shape, dtype=rows.dtype)
    launch(kernel, parts_for(rows.numel()), result, rows.contiguous(), *more)
    return result
