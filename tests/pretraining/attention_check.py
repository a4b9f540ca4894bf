"""The Triton attention kernel beside the textbook formula, on a GPU or in Triton's interpreter."""

from itertools import pairwise

import torch

from clinmlm.pretraining.model.dropout import draw, least_kept
from clinmlm.pretraining.model.tensors import Rows


def attention_gap(lengths, all_queries, rate, device, dtype, heads=2, size=64):
    """The largest relative gap in the output or a gradient. Without `all_queries`, short blocks have no query."""
    from clinmlm.pretraining.model.triton_attention import Attention

    def rows_of(counts):
        bounds = torch.tensor([0, *counts], device=device).cumsum(0).int()
        return Rows(bounds, sum(counts), max(counts))

    def random(*shape):
        return torch.randn(*shape, heads, size, device=device).to(dtype).requires_grad_()

    torch.manual_seed(0)
    key_rows, query_rows = rows_of(lengths), rows_of(lengths if all_queries else [n // 2 for n in lengths])
    query = None if all_queries else random(query_rows.total)
    projected, weights = random(key_rows.total, 2 + all_queries), random(query_rows.total)
    torch.manual_seed(1)
    found = Attention.apply(query, projected, query_rows, key_rows, rate)

    torch.manual_seed(1)
    row_bits, column_bits = (draw(heads, rows.total, device=device) for rows in (query_rows, key_rows))
    q, k, v = (
        t.double().transpose(0, 1) for t in (projected[:, 0] if all_queries else query, *projected.unbind(1)[-2:])
    )
    parts = []
    for rows, columns in zip(
        *([slice(*ends) for ends in pairwise(r.bounds.tolist())] for r in (query_rows, key_rows)), strict=True
    ):
        kept = row_bits[:, rows, None] * (column_bits[:, None, columns] | 1) >= least_kept(rate)
        shares = (q[:, rows] @ k[:, columns].mT / size**0.5).softmax(-1)
        parts.append(shares * kept / (1 - rate) @ v[:, columns])
    expected = torch.cat(parts, 1).transpose(0, 1)

    def results(out):
        *to_query, to_projected = torch.autograd.grad(
            (out * weights).sum(), [projected] if all_queries else [query, projected]
        )
        return [tensor.double() for tensor in (out.detach(), *to_query, *to_projected.unbind(1))]

    return max(float((a - b).norm() / b.norm()) for a, b in zip(results(found), results(expected), strict=True))
