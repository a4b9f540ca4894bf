"""The vocabulary projection and its cross-entropy. Each gives the summed loss, and each label's loss with no graph."""

from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from clinmlm.core.encoders.onednn import linear, product
from clinmlm.pretraining.model.type_head import TypeLoss

VOCABULARY_MULTIPLE = 64
CHUNK_ROWS = 512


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
    logits = linear(hidden, functional.pad(weight.to(hidden.dtype), (0, 0, 0, extra)))
    logits = logits.float() + functional.pad(bias.float(), (0, extra), value=-torch.inf)
    losses = logits.logsumexp(1) - logits.gather(1, labels[:, None]).squeeze(1)
    return losses.sum(), losses.detach()


def chunked_losses(hidden: Tensor, weight: Tensor, bias: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    """`ChunkedLoss` with no gradient, for scoring."""
    weight, bias = weight.to(hidden.dtype), bias.to(hidden.dtype)
    chunks = zip(hidden.tensor_split(parts := -(-len(labels) // CHUNK_ROWS)), labels.tensor_split(parts), strict=True)
    losses = torch.cat([_probabilities(rows, weight, bias, truth)[1] for rows, truth in chunks])
    return losses.sum(), losses


def _probabilities(hidden: Tensor, weight: Tensor, bias: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    """And each label's loss. The floor caps that at 87; a gradient stays exact."""
    scores = product(hidden, weight, bias)
    torch.softmax(scores, 1, out=scores)
    return scores, -scores[torch.arange(len(scores)), labels].float().clamp(min=torch.finfo(scores.dtype).tiny).log()


class ChunkedLoss(torch.autograd.Function):
    """For CPUs, where logits cost more to move than to compute: one buffer holds them, then their gradient."""

    @staticmethod
    def forward(ctx: Any, hidden: Tensor, weight: Tensor, bias: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        losses, to_hidden, to_decoder = torch.empty(len(hidden)), torch.empty_like(hidden), None
        weight, bias = weight.to(hidden.dtype), bias.to(hidden.dtype)
        for first in range(0, len(hidden), CHUNK_ROWS):
            chunk = slice(first, first + CHUNK_ROWS)
            scores, losses[chunk] = _probabilities(hidden[chunk], weight, bias, labels[chunk])
            scores[torch.arange(len(scores)), labels[chunk]] -= 1
            torch.mm(scores, weight, out=to_hidden[chunk])  # oneDNN rounds too much over so long a sum
            # A column of ones gives the bias's gradient in the same pass as the weight's.
            part = product(functional.pad(hidden[chunk], (0, 1), value=1).T, scores.T)
            to_decoder = part.float() if to_decoder is None else to_decoder.add_(part)
        assert to_decoder is not None
        ctx.gradients = to_hidden, to_decoder[:-1].T.contiguous(), to_decoder[-1].clone()
        ctx.mark_non_differentiable(losses)
        return losses.sum(), losses

    @staticmethod
    def backward(ctx: Any, scale: Tensor, _: Tensor) -> tuple[Tensor | None, ...]:
        gradients, ctx.gradients = ctx.gradients, None
        return *(gradient.mul_(scale) for gradient in gradients), None
