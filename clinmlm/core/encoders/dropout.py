"""Dropout that costs one multiplication an element, for fused kernels, where a full generator costs more than the rest.

Each row and each column draws 32 random bits, and an element is kept by the top bits of their product. With the
column's bits made odd this is multiply-shift hashing, so each element is uniform.
"""

from functools import cache
from typing import NamedTuple

import torch
from torch import Tensor

from clinmlm.core.encoders.cpu.launching import suits
from clinmlm.core.encoders.cpu.rowwise import Dropout


class Mask(NamedTuple):
    """The rate is data, so the check at start, which has no dropout, runs the very code that trains."""

    rows: Tensor
    columns: Tensor
    least: Tensor  # the least product that keeps an element
    scale: Tensor


def draw_mask(like: Tensor, rate: float, width: int | None = None, height: int | None = None) -> Mask:
    sizes = height or len(like), width or like.shape[1]
    rows, columns = (torch.randint(-(2**31), 2**31, [n], dtype=torch.int32, device=like.device) for n in sizes)
    return Mask(rows, columns, *_limits(rate, like.device))


def dropout(rows: Tensor, mask: Mask | None) -> Tensor:
    if mask is None or (not torch.compiler.is_compiling() and rows.is_cpu and mask.scale == 1):
        return rows
    if suits(rows):
        return Dropout.apply(rows, mask)
    return torch.where(mask.rows[:, None] * (mask.columns | 1) >= mask.least, rows * mask.scale, 0)


@cache
def _limits(rate: float, device: torch.device) -> tuple[Tensor, Tensor]:
    least = torch.tensor(int(rate * 2**32) - 2**31, dtype=torch.int32, device=device)
    return least, torch.tensor(1 / (1 - rate), device=device)
