"""A linear layer in each precision, in plain numpy. It imports no torch, so that a second process starts quickly."""

import numpy as np

from clinmlm.models.inference.linear import TILE_COLUMNS, Linear

__all__ = ["TILE_COLUMNS", "check_products"]


def as_bf16(values):
    return ((values.view(np.uint32) + 0x8000) & 0xFFFF0000).view(np.float32)


def as_int8(rows, weight):
    low, scales = rows.min(1, keepdims=True), abs(weight).max(1, keepdims=True) / 127
    steps = (rows.max(1, keepdims=True) - low) / 255
    return np.round((rows - low) / steps) * steps + low, np.round(weight / scales) * scales


def check_products():
    random = np.random.default_rng(0)
    rows, weight, bias = (random.normal(size=shape).astype(np.float32) for shape in ((13, 130), (70, 130), 70))
    rows[0] *= 1000  # which must not coarsen the others
    rounded = {"fp32": (rows, weight), "bf16": (as_bf16(rows), as_bf16(weight)), "int8": as_int8(rows, weight)}
    for precision, (left, right) in rounded.items():
        gaps = Linear(weight, bias, precision).of_plain(rows) - (left.astype(float) @ right.T + bias)
        assert (abs(gaps).max(1) < 1e-4 * abs(rows).max(1)).all(), precision
        spoiled = np.where(np.eye(130), np.nan, rows[1])  # wherever it lies in its row
        assert np.isnan(Linear(weight, bias, precision).of_plain(spoiled)).all(), precision
