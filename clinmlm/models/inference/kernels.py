"""An encoder's arithmetic, compiled for this CPU. No row's result depends on another, outside its own sequence.

Arrays have two dimensions. Their widths are multiples of `LANES`, and their heights of `TILE_ROWS`.
"""

import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numba import njit

from clinmlm.core import kernels
from clinmlm.models.inference import simd
from clinmlm.models.inference.cpu import features
from clinmlm.models.inference.simd import (
    LANES,
    TILE_ROWS,
    larger,
    largest,
    load,
    multiply_tile,
    power_of_two,
    smaller,
    smallest,
    store,
    total,
)

_INSTRUCTIONS = zlib.crc32(Path(simd.__file__).read_bytes() + "".join(features()).encode())
inlined = njit(inline="always")


def kernel(function: Callable[..., None]) -> Any:
    function.__qualname__ += f"_{_INSTRUCTIONS:x}"  # numba's cache would miss a change in that other file
    return kernels.kernel(function, _nrt=False)  # it allocates nothing, and counting references costs as much as a tile


@inlined
def _gelu(x: Any) -> Any:
    """With erf from Abramowitz and Stegun's 7.1.28, to within 1e-6."""
    size = smaller(abs(x), 8.0)
    z = size * 0.7071067812
    p = (((z * 0.0000430638 + 0.0002765672) * z + 0.0001520143) * z + 0.0092705272) * z + 0.0422820123
    p = (p * z + 0.0705230784) * z + 1.0
    p = p * p
    p = p * p
    p = p * p
    return larger(0.0, x) - size * 0.5 / (p * p)


@inlined
def _exp2(x: Any) -> Any:
    """Of numbers up to 0. It stops short of results that are too small for a CPU to multiply at full speed."""
    x = larger(-80.0, x)
    whole = round(x)
    z = x - whole
    p = (((z * 0.0001540353 + 0.0013333558) * z + 0.0096181291) * z + 0.0555041087) * z + 0.2402265070
    return ((p * z + 0.6931471806) * z + 1.0) * power_of_two(whole)


@kernel
def multiply(
    rows: np.ndarray, ranges: np.ndarray, panels: np.ndarray, columns: np.ndarray, then_gelu: bool, out: np.ndarray
) -> None:
    """`panels` are the weights, `LANES` outputs at a time. `columns` are each output's bias, scale and sum of weights.

    Only int8 has `ranges`, and needs the scales and the sums.
    """
    for panel in range(len(panels)):
        at = panel * LANES
        for first in range(0, len(rows), TILE_ROWS):
            multiply_tile(rows[first:], panels[panel], out[first:, at:])
            for row in range(first, first + TILE_ROWS):
                values, bias = load(out, row, at), load(columns, 0, at)
                if len(ranges):
                    values = values * load(columns, 1, at) * ranges[row, 1]
                    bias = bias + load(columns, 2, at) * ranges[row, 0]
                values = values + bias
                store(out, row, at, _gelu(values) if then_gelu else values)


@kernel
def to_bf16(rows: np.ndarray, out: np.ndarray) -> None:
    for row in range(len(rows)):
        for at in range(0, rows.shape[1], LANES):
            store(out, row, at, load(rows, row, at))


@kernel
def to_int8(rows: np.ndarray, out: np.ndarray, ranges: np.ndarray) -> None:
    """Each row has a range of its own: its lowest value, and the step from one byte's value to the next."""
    for row in range(len(rows)):
        low = high = load(rows, row, 0)
        for at in range(LANES, rows.shape[1], LANES):
            values = load(rows, row, at)
            low, high = smaller(low, values), larger(high, values)
        lowest = smallest(low)
        step = (largest(high) - lowest) / 255 + 1e-30
        ranges[row, 0], ranges[row, 1] = lowest, step
        for at in range(0, rows.shape[1], LANES):
            store(out, row, at, (load(rows, row, at) - lowest) * (1 / step) + 0.5)


@kernel
def add_and_norm(rows: np.ndarray, added: np.ndarray, weights: np.ndarray, width: int, epsilon: float) -> None:
    """In place. `weights` are the norm's gains and biases. Past `width`, all of these hold zeros."""
    padded = rows.shape[1]
    for row in range(len(rows)):
        sums = squares = load(weights, 0, 0) * 0.0
        for at in range(0, padded, LANES):
            values = load(rows, row, at) + load(added, row, at)
            store(rows, row, at, values)
            sums, squares = sums + values, squares + values * values
        mean = total(sums) / width
        variance = abs(total(squares) / width - mean * mean) + epsilon
        scale = np.sqrt(variance) / variance  # not a number after an overflow, which must not pass for an answer
        for at in range(0, padded, LANES):
            store(rows, row, at, (load(rows, row, at) - mean) * scale * load(weights, 0, at) + load(weights, 1, at))


@kernel
def attend(
    projected: np.ndarray, bounds: np.ndarray, heads: int, size: int, scratch: np.ndarray, out: np.ndarray
) -> None:
    """`projected` holds queries, scaled for powers of two, then keys and values. A tile of rows follows the last bound.

    Each lane has one query, so that a softmax runs down a column and needs no mask. `scratch` has `LANES` columns, and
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
            for first in range(start, stop, LANES):
                count = min(LANES, stop - first)
                for lane in range(np.uint64(count)):
                    for column in range(np.uint64(size)):
                        queries[column, lane] = projected[np.uint64(first) + lane, np.uint64(at) + column]
                for key in range(0, length, TILE_ROWS):
                    multiply_tile(keys[key:], queries, odds[key:])
                _exponentiate(odds, length, totals)
                for lane in range(0, count, TILE_ROWS):
                    for column in range(0, size, LANES):
                        multiply_tile(odds[:, lane:].T, values[:, column:], tile)
                        for row in range(min(TILE_ROWS, count - lane)):
                            store(tile, row, 0, load(tile, row, 0) * totals[0, lane + row])
                            if column + LANES <= size:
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
        values = _exp2(load(odds, key, 0) - high)
        store(odds, key, 0, values)
        sums = sums + values
    store(shares, 0, 0, 1.0 / sums)


@kernel
def gelu(rows: np.ndarray) -> None:
    """In place."""
    for row in range(len(rows)):
        for at in range(0, rows.shape[1], LANES):
            store(rows, row, at, _gelu(load(rows, row, at)))
