"""The vocabulary projection and its cross-entropy. Each gives the summed loss, and each label's loss with no graph."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from clinmlm.core.encoders.backbone import linear
from clinmlm.core.encoders.cpu import products
from clinmlm.core.encoders.cpu.rowwise import column_sums, cross_entropy_in_place
from clinmlm.pretraining.model.type_head import TypeLoss

VOCABULARY_MULTIPLE = 64
CHUNK_ROWS = 512  # of logits at a time, where no gradient is needed


class Losses(NamedTuple):
    """What an encoder's forward pass gives."""

    total: Tensor  # the masked-LM loss, summed over the labels
    each: Tensor  # each label's, with no graph
    types: TypeLoss | None  # None: the model has no type head


def cross_entropy(logits: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    losses = functional.cross_entropy(logits.float(), labels, reduction="none")
    return losses.sum(), losses.detach()


def padded_vocabulary_loss(hidden: Tensor, weight: Tensor, bias: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    """Tensor cores want a round vocabulary. Only the cast copy is padded, so checkpoints and exports never are."""
    extra = -len(weight) % VOCABULARY_MULTIPLE
    logits = linear(hidden, (functional.pad(weight.to(hidden.dtype), (0, 0, 0, extra)), None))
    logits = logits.float() + functional.pad(bias.float(), (0, extra), value=-torch.inf)
    losses = logits.logsumexp(1) - logits.gather(1, labels[:, None]).squeeze(1)
    return losses.sum(), losses.detach()


def loss_in_place(
    hidden: Tensor, weight: Tensor, bias: Tensor, labels: Tensor, handed_on: list[Tensor] | None
) -> tuple[Tensor, Tensor]:
    """For CPUs, where logits cost more to move than to compute: one buffer holds them, and then their gradient.

    With `handed_on`, the weight's gradient is put there, for the embeddings to finish: see `share_gradient`.
    """
    if torch.is_grad_enabled():
        return _LossInPlace.apply(hidden, weight, bias, labels, handed_on)
    chunks = zip(hidden.split(CHUNK_ROWS), labels.split(CHUNK_ROWS), strict=True)
    losses = torch.cat([_LossInPlace.apply(rows, weight, bias, own, None)[1] for rows, own in chunks])
    return losses.sum(), losses


class _LossInPlace(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, hidden: Tensor, weight: Tensor, bias: Tensor, labels: Tensor, handed_on: Any) -> Any:
        ctx.handed_on = handed_on
        logits = products.product(hidden, weight.T, bias)
        losses = cross_entropy_in_place(logits, labels)
        ctx.save_for_backward(hidden, weight, logits)
        ctx.mark_non_differentiable(losses)
        return losses.sum(), losses

    @staticmethod
    def backward(ctx: Any, scale: Tensor, _: Tensor) -> tuple[Tensor | None, ...]:
        """The scale goes on what is small."""
        hidden, weight, to_logits = ctx.saved_tensors
        needed = ctx.needs_input_grad
        to_hidden = products.product(to_logits, weight, dtype=torch.float32) * scale if needed[0] else None
        to_weight = products.product(to_logits.T, hidden.float() * scale, dtype=weight.dtype) if needed[1] else None
        if to_weight is not None and ctx.handed_on is not None:
            ctx.handed_on.append(to_weight)
            to_weight = None
        return to_hidden, to_weight, column_sums(to_logits) * scale if needed[2] else None, None, None


def share_gradient(words: nn.Embedding) -> list[Tensor]:
    """On a CPU, `words` will add their few rows of gradient into what a tied head leaves in the list.

    Autograd would fill a second table with zeros, and add the two.
    """
    handed_on: list[Tensor] = []
    stock = words.forward

    def look_up(ids: Tensor) -> Tensor:
        return _Lookup.apply(words.weight, ids, words.padding_idx, handed_on) if ids.is_cpu else stock(ids)

    words.forward = look_up  # type: ignore[assignment]
    return handed_on


class _Lookup(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, table: Tensor, ids: Tensor, padding: int | None, handed_on: list[Tensor]) -> Tensor:
        ctx.shape, ctx.ids, ctx.padding, ctx.handed_on = table.shape, ids, padding, handed_on
        return functional.embedding(ids, table)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None, None]:
        if ctx.padding is not None and (is_padding := ctx.ids == ctx.padding).any():
            gradient = gradient.masked_fill(is_padding[:, None], 0)
        whole = ctx.handed_on.pop() if ctx.handed_on else gradient.new_zeros(ctx.shape)
        return whole.index_add_(0, ctx.ids, gradient), None, None, None
