"""Attention within each block of a packed batch."""

import torch
from torch import Tensor
from torch.nn import functional

from clinmlm.pretraining.model.dropout import draw_mask, dropout
from clinmlm.pretraining.model.tensors import Rows


def attend(
    query: Tensor | None, projected: Tensor, query_rows: Rows, key_rows: Rows, rate: float, training: bool
) -> Tensor:
    """`projected` is (rows, parts, heads, head size). Its parts are queries, unless given apart, keys and values."""
    if projected.is_cpu and training:  # not by requires_grad: a checkpointed layer's two passes must drop the same
        return _written_out(query, projected, query_rows, key_rows, rate)
    *queries, key, value = projected.unbind(1)
    query = queries[0] if query is None else query
    if _has_flash(query):
        # A private operator, as the public variable-length one has no dropout. The check at start guards it.
        return torch.ops.aten._flash_attention_forward(
            query, key, value, query_rows.bounds, key_rows.bounds, query_rows.longest, key_rows.longest,
            rate, False, False,
        )[0]  # fmt: skip
    # Elsewhere, padding around this one call is faster than nested tensors.
    attended = functional.scaled_dot_product_attention(
        query_rows.pad(query).transpose(1, 2),
        key_rows.pad(key).transpose(1, 2),
        key_rows.pad(value).transpose(1, 2),
        attn_mask=None if key_rows.is_full else key_rows.real[:, None, None, :],
        dropout_p=rate,
    )
    return query_rows.unpad(attended.transpose(1, 2))


def _written_out(query: Tensor | None, projected: Tensor, query_rows: Rows, key_rows: Rows, rate: float) -> Tensor:
    """With dropout, torch has no fused attention for a CPU, and its plain one makes more passes than this."""
    *queries, key, value = key_rows.pad(projected).permute(2, 0, 3, 1, 4).contiguous()
    query = queries[0] if query is None else query_rows.pad(query).transpose(1, 2)
    scores = (query * query.shape[-1] ** -0.5) @ key.mT
    if not key_rows.is_full:
        scores += torch.where(key_rows.real, 0.0, -torch.inf)[:, None, None]
    shares = scores.softmax(-1).flatten(0, 2)
    return query_rows.unpad((dropout(shares, draw_mask(shares, rate)).view_as(scores) @ value).transpose(1, 2))


def _has_flash(query: Tensor) -> bool:
    fits = query.is_cuda and query.dtype != torch.float32 and query.shape[-1] % 8 == 0
    return fits and torch.cuda.get_device_capability(query.device) >= (8, 0)
