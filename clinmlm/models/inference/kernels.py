"""An encoder's arithmetic, compiled for this CPU. No row's result depends on another, outside its own sequence.

Arrays have two dimensions. Their widths are multiples of `TILE_COLUMNS`, and their heights of `TILE_ROWS`.
"""

from functools import partial

import numpy as np

from clinmlm.core import kernels
from clinmlm.core.kernels import inlined
from clinmlm.core.simd.arrays import load, multiply_tile, store
from clinmlm.core.simd.functions import exp2, gelu
from clinmlm.core.simd.tiles import TILE_COLUMNS, TILE_ROWS
from clinmlm.core.simd.vectors import larger, largest, smaller, smallest, total

kernel = partial(kernels.kernel, allocates=False)  # counting references costs as much as a tile


@kernel
def multiply(
    rows: np.ndarray, ranges: np.ndarray, panels: np.ndarray, columns: np.ndarray, then_gelu: bool, out: np.ndarray
) -> None:
    """`panels` are the weights, `TILE_COLUMNS` outputs at a time.

    `columns` are each output's bias, scale and sum of weights. Only int8 needs the last two, and has `ranges`.
    """
    for panel in range(len(panels)):
        at = panel * TILE_COLUMNS
        for first in range(0, len(rows), TILE_ROWS):
            multiply_tile(out[first:, at:], rows[first:], panels[panel])
            for row in range(first, first + TILE_ROWS):
                values, bias = load(out, row, at), load(columns, 0, at)
                if len(ranges):
                    values = values * load(columns, 1, at) * ranges[row, 1]
                    bias = bias + load(columns, 2, at) * ranges[row, 0]
                values = values + bias
                store(out, row, at, gelu(values) if then_gelu else values)


@kernel
def to_bf16(rows: np.ndarray, out: np.ndarray) -> None:
    for row in range(len(rows)):
        for at in range(0, rows.shape[1], TILE_COLUMNS):
            store(out, row, at, load(rows, row, at))


@kernel
def to_int8(rows: np.ndarray, out: np.ndarray, ranges: np.ndarray) -> None:
    """Each row has a range of its own: its lowest value, and the step from one byte's value to the next."""
    for row in range(len(rows)):
        low = high = load(rows, row, 0)
        zeros = low * 0.0  # but for a value that is not a number, which the comparisons and the bytes would lose
        for at in range(TILE_COLUMNS, rows.shape[1], TILE_COLUMNS):
            values = load(rows, row, at)
            low, high, zeros = smaller(low, values), larger(high, values), zeros + values * 0.0
        lowest = smallest(low)
        step = (largest(high) - lowest + total(zeros)) / 255 + 1e-30
        ranges[row, 0], ranges[row, 1] = lowest, step
        for at in range(0, rows.shape[1], TILE_COLUMNS):
            store(out, row, at, (load(rows, row, at) - lowest) * (1 / step) + 0.5)


@kernel
def add_and_norm(rows: np.ndarray, added: np.ndarray, weights: np.ndarray, width: int, epsilon: float) -> None:
    """In place. `weights` are the norm's gains and biases. Past `width`, all of these hold zeros."""
    padded = rows.shape[1]
    for row in range(len(rows)):
        sums = squares = load(weights, 0, 0) * 0.0
        for at in range(0, padded, TILE_COLUMNS):
            values = load(rows, row, at) + load(added, row, at)
            store(rows, row, at, values)
            sums, squares = sums + values, squares + values * values
        mean = total(sums) / width
        variance = abs(total(squares) / width - mean * mean) + epsilon
        scale = np.sqrt(variance) / variance  # not a number after an overflow, which must not pass for an answer
        for at in range(0, padded, TILE_COLUMNS):
            store(rows, row, at, (load(rows, row, at) - mean) * scale * load(weights, 0, at) + load(weights, 1, at))


@kernel
def attend(
    projected: np.ndarray, bounds: np.ndarray, heads: int, size: int, scratch: np.ndarray, out: np.ndarray
) -> None:
    """`projected` holds queries, scaled for powers of two, then keys and values. A tile of rows follows the last bound.

    Each lane has one query, so that a softmax runs down a column and needs no mask. `scratch` is a tile wide, and has
    `size` + 2 * `TILE_ROWS` + 1 rows more than the longest sequence.
    """
    tile, totals, queries, odds = (
        scratch,
        scratch[TILE_ROWS:],
        scratch[TILE_ROWS + 1 :][:size],
        scratch[TILE_ROWS + 1 + size :],
    )
    for sequence in range(len(bounds) - 1):
        start, stop = bounds[sequence], bounds[sequence + 1]
        length = stop - start
        for head in range(heads):
            at = head * size
            keys, values = projected[start:, heads * size + at :], projected[start:stop, 2 * heads * size + at :]
            for first in range(start, stop, TILE_COLUMNS):
                count = min(TILE_COLUMNS, stop - first)
                for lane in range(np.uint64(count)):
                    for column in range(np.uint64(size)):
                        queries[column, lane] = projected[np.uint64(first) + lane, np.uint64(at) + column]
                for key in range(0, length, TILE_ROWS):
                    multiply_tile(odds[key:], keys[key:], queries)
                _exponentiate(odds, length, totals)
                for lane in range(0, count, TILE_ROWS):
                    for column in range(0, size, TILE_COLUMNS):
                        multiply_tile(tile, odds[:, lane:].T, values[:, column:])
                        for row in range(min(TILE_ROWS, count - lane)):
                            store(tile, row, 0, load(tile, row, 0) * totals[0, lane + row])
                            if column + TILE_COLUMNS <= size:
                                store(out, first + lane + row, at + column, load(tile, row, 0))
                            else:
                                for each in range(size - column):
                                    out[first + lane + row, at + column + each] = tile[row, each]


@inlined
def _exponentiate(odds: np.ndarray, length: int, shares: np.ndarray) -> None:
    """Each column, in place. `shares` gets what would make it add up to 1."""
    high = load(odds, 0, 0)
    for key in range(1, length):
        high = larger(high, load(odds, key, 0))
    sums = high * 0.0
    for key in range(length):
        values = exp2(load(odds, key, 0) - high)
        store(odds, key, 0, values)
        sums = sums + values
    store(shares, 0, 0, 1.0 / sums)


@kernel
def apply_gelu(rows: np.ndarray) -> None:
    """In place."""
    for row in range(len(rows)):
        for at in range(0, rows.shape[1], TILE_COLUMNS):
            store(rows, row, at, gelu(load(rows, row, at)))
