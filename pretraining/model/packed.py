"""The losses of a model on packed tokens.

Past its keys and values the last layer runs on masked positions only, and so does the head. A type head needs every
position, so with one the last layer runs whole.
"""

from typing import TYPE_CHECKING

import torch
from torch import Tensor, nn

from clinmlm.core.encoders.backbone import Weights, gelu, linear, norm, weights
from clinmlm.core.encoders.cpu.launching import suits
from clinmlm.core.encoders.families import family_of
from clinmlm.pretraining.model.head import Losses, loss_in_place, padded_vocabulary_loss, share_gradient
from clinmlm.pretraining.model.tensors import Tensors
from clinmlm.pretraining.model.type_head import type_head_of, type_loss

if TYPE_CHECKING:
    from transformers import PreTrainedModel


class PackedEncoder(nn.Module):
    """Takes over `model`: its layers no longer accept padded input."""

    def __init__(self, model: "PreTrainedModel", compiled: bool, recompute: bool) -> None:
        super().__init__()
        family = family_of(model.config)
        assert family
        self.model, self.backbone = model, family(model, compiled, recompute)
        self.backbone.take_over_layers()
        words, self._handed_on = model.get_input_embeddings(), None
        if words.weight is model.get_output_embeddings().weight and not compiled:
            self._handed_on = share_gradient(words)

    def forward(self, batch: Tensors) -> Losses:
        type_head = type_head_of(self.model)
        hidden = self.backbone(batch, batch.masked if type_head is None else None)
        with torch.autocast(hidden.device.type, enabled=False):
            if type_head is None:
                return Losses(*self._head(hidden, batch.labels), None)
            types = type_loss(type_head, hidden, batch)
            return Losses(*self._head(hidden.index_select(0, batch.masked.indices), batch.labels), types)

    def _head(self, hidden: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        dense, last_norm = self.backbone.head_transform()
        transform = weights(dense), weights(last_norm), last_norm.eps
        weight, bias = weights(self.model.get_output_embeddings())
        decoder = weight, weight.new_zeros(len(weight)) if bias is None else bias
        if suits(hidden) and not self.backbone.compiles:
            return loss_in_place(_transform(hidden, *transform), *decoder, labels, self._handed_on)
        return self.backbone.run(_head_loss, hidden, *transform, decoder, labels)


def _transform(hidden: Tensor, dense: Weights, last_norm: Weights, epsilon: float) -> Tensor:
    return norm(gelu(linear(hidden, dense)), last_norm, epsilon, hidden.dtype)


def _head_loss(
    hidden: Tensor, dense: Weights, last_norm: Weights, epsilon: float, decoder: tuple[Tensor, Tensor], labels: Tensor
) -> tuple[Tensor, Tensor]:
    return padded_vocabulary_loss(_transform(hidden, dense, last_norm, epsilon), *decoder, labels)
