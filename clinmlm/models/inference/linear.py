"""A linear layer in one of three precisions, with its weights laid out for the kernels."""

import math

import numpy as np

from clinmlm.core.simd.tiles import TILE_COLUMNS, TILE_ROWS
from clinmlm.models.inference import kernels

_CACHE_LINE = 64
_NO_RANGES = np.zeros((0, 2), np.float32)


def aligned(*shape: int, dtype: type = np.float32) -> np.ndarray:
    """Not yet filled. It starts on a cache line, or else every vector in it would lie across two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.empty(size + _CACHE_LINE, np.uint8)
    return np.ndarray(shape, dtype, memory, -memory.__array_interface__["data"][0] % _CACHE_LINE)


def padded(array: np.ndarray, rows: int = 1) -> np.ndarray:
    """With zeros, to a multiple of `TILE_COLUMNS` columns and of `rows` rows."""
    height, width = array.shape
    whole = aligned(height + -height % rows, width + -width % TILE_COLUMNS)
    whole[:height, :width], whole[:height, width:], whole[height:] = array, 0, 0
    return whole


class Linear:
    """int8 has a scale for each output's weights and a range for each row of input, and so none for a batch."""

    def __init__(self, weight: np.ndarray, bias: np.ndarray, precision: str = "fp32") -> None:
        self.outputs, self._precision = len(weight), precision
        weight = padded(weight, TILE_COLUMNS)
        self._columns = padded(np.stack([bias] * 3))
        if precision == "int8":
            scales = np.maximum(np.abs(weight).max(1), 1e-30) / 127
            weight = np.rint(weight / scales[:, None]).astype(np.int8)
            self._columns[1:] = scales, weight.sum(1) * scales
            weight = weight.view(np.int32)
        elif precision == "bf16":
            weight = _as_bf16(weight)
        self._panels = aligned(len(weight) // TILE_COLUMNS, weight.shape[1], TILE_COLUMNS, dtype=weight.dtype.type)
        self._panels[:] = weight.reshape(-1, TILE_COLUMNS, weight.shape[1]).transpose(0, 2, 1)

    def __call__(self, rows: np.ndarray, then_gelu: bool = False) -> np.ndarray:
        """From padded rows to padded rows."""
        ranges, out = _NO_RANGES, aligned(len(rows), self._columns.shape[1])
        if self._precision == "int8":
            ranges, narrow = np.empty((len(rows), 2), np.float32), aligned(*rows.shape, dtype=np.uint8)
            kernels.to_int8(rows, narrow, ranges)
            rows = narrow.view(np.int32)
        elif self._precision == "bf16":
            rows = _as_bf16(rows)
        if len(rows) % TILE_ROWS or rows.shape[1] != self._panels.shape[1]:  # the kernel checks no bounds
            raise ValueError(f"rows of shape {rows.shape} do not fit weights of shape {self._panels.shape}")
        kernels.multiply(rows, ranges, self._panels, self._columns, then_gelu, out)
        return out

    def of_plain(self, rows: np.ndarray) -> np.ndarray:
        """From rows of any number and width, with no padding."""
        return self(padded(rows, TILE_ROWS))[: len(rows), : self.outputs]


def _as_bf16(rows: np.ndarray) -> np.ndarray:
    narrow = aligned(*rows.shape, dtype=np.uint16)
    kernels.to_bf16(rows, narrow)
    return narrow.view(np.uint32)
