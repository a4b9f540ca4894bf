"""Attention within each block of a packed batch."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from clinmlm.core.encoders.cpu.attention import LONGEST_BLOCK, Attention
from clinmlm.core.encoders.cpu.launching import suits
from clinmlm.core.encoders.dropout import draw_mask
from clinmlm.core.encoders.rows import Rows

QUERIES_TOGETHER = 32  # under local attention, so many share one window of keys


def attend(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    query_rows: Rows,
    key_rows: Rows,
    rate: float,
    window: int | None = None,
) -> Tensor:
    """Each is (rows, heads, head size). With a `window`, every token is a query, and sees so many on each side."""
    if _has_flash(query):
        # A private operator, as the public variable-length one has no dropout. The check at start guards it.
        return torch.ops.aten._flash_attention_forward(
            query, key, value, query_rows.bounds, key_rows.bounds, query_rows.longest, key_rows.longest,
            rate, False, False, window_size_left=window, window_size_right=window,
        )[0]  # fmt: skip
    if window is not None and key_rows.longest > window + 1:
        return _within_window(query, key, value, key_rows, rate, window)
    if not query.is_cpu:  # padding around this one call is faster than nested tensors
        padded = query_rows.pad(query), key_rows.pad(key), key_rows.pad(value)
        return query_rows.unpad(_fused(*padded, rate, None if key_rows.is_full else key_rows.real[:, None, None]))
    if suits(query) and key_rows.longest <= LONGEST_BLOCK:
        height = query_rows.blocks * query.shape[1] * query_rows.longest
        mask = draw_mask(query, rate, key_rows.longest, height) if rate else None
        return Attention.apply(query, key, value, query_rows, key_rows, mask)
    blocks = zip(query_rows.split(query), key_rows.split(key), key_rows.split(value), strict=True)
    return torch.cat([_fused(q[None], k[None], v[None], rate).squeeze(0) for q, k, v in blocks if len(q)])


def _fused(query: Tensor, key: Tensor, value: Tensor, rate: float, visible: Tensor | None = None) -> Tensor:
    """Each is (blocks, rows, heads, head size)."""
    by_head = query.transpose(1, 2), key.transpose(1, 2), value.transpose(1, 2)
    return functional.scaled_dot_product_attention(*by_head, visible, rate).transpose(1, 2)


def _within_window(query: Tensor, key: Tensor, value: Tensor, rows: Rows, rate: float, window: int) -> Tensor:
    """Cuts the packed rows into equal groups, wherever blocks end, and shows each group the keys around it."""
    size, filler = QUERIES_TOGETHER, -rows.total % QUERIES_TOGETHER
    reach = window + -window % size
    owners = (rows.places // rows.longest + 1)[:, None, None]  # each row's block; the filler's is 0

    def groups(values: Tensor) -> Tensor:
        return functional.pad(values, (0, 0, 0, 0, 0, filler)).unflatten(0, (-1, size))

    def windows(values: Tensor) -> Tensor:
        return _Windows.apply(functional.pad(values, (0, 0, 0, 0, reach, filler + reach)), size + 2 * reach, size)

    offsets = torch.arange(-reach, size + reach, device=query.device)
    is_near = (offsets - offsets[reach : reach + size, None]).abs() <= window
    visible = is_near & (groups(owners).view(-1, 1, size, 1) == windows(owners).flatten(1)[:, None, None])
    return _fused(groups(query), windows(key), windows(value), rate, visible).flatten(0, 1)[: rows.total]


class _Windows(torch.autograd.Function):
    """Overlapping views of `length` rows, `step` apart. `unfold`'s own backward pass is many times slower on a CPU."""

    @staticmethod
    def forward(ctx: Any, rows: Tensor, length: int, step: int) -> Tensor:
        ctx.shape, ctx.step = rows.shape, step
        return rows.unfold(0, length, step).movedim(-1, 1)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        total = gradient.new_zeros(ctx.shape).unflatten(0, (-1, ctx.step))
        for shift, part in enumerate(gradient.split(ctx.step, 1)):
            total[shift : shift + len(part)] += part
        return total.flatten(0, 1), None, None


def _has_flash(query: Tensor) -> bool:
    fits = query.is_cuda and query.dtype != torch.float32 and query.shape[-1] % 8 == 0
    return fits and torch.cuda.get_device_capability(query.device) >= (8, 0)
