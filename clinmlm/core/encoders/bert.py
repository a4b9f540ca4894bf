"""BERT, RoBERTa and DistilBERT: learned positions, and a norm after each sum."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import torch
from torch import Tensor, nn

from clinmlm.core.encoders.attention import attend
from clinmlm.core.encoders.backbone import PackedBackbone, Weights, gelu, linear, norm, weights
from clinmlm.core.encoders.dropout import Mask, dropout
from clinmlm.core.encoders.pretrained import first_position
from clinmlm.core.encoders.rows import Blocks, Chosen

if TYPE_CHECKING:
    from transformers import PretrainedConfig


class Layer(NamedTuple):
    """A layer's modules, whatever the family calls them."""

    query: nn.Linear
    key: nn.Linear
    value: nn.Linear
    scores_dropout: nn.Dropout
    attention_output: nn.Linear
    attention_dropout: nn.Dropout | None
    attention_norm: nn.LayerNorm
    intermediate: nn.Linear
    output: nn.Linear
    output_dropout: nn.Dropout
    output_norm: nn.LayerNorm


class Bert(PackedBackbone):
    @staticmethod
    def suits(config: "PretrainedConfig") -> bool:
        is_kin = config.model_type in ("bert", "roberta", "xlm-roberta")
        return is_kin and config.hidden_act == "gelu" and not config.is_decoder

    def layers(self) -> Sequence[nn.Module]:
        return self.body.encoder.layer

    @staticmethod
    def parts(layer: Any) -> Layer:
        inner, outer, output = layer.attention.self, layer.attention.output, layer.output
        attention = inner.query, inner.key, inner.value, inner.dropout, outer.dense, outer.dropout, outer.LayerNorm
        return Layer(*attention, layer.intermediate.dense, output.dense, output.dropout, output.LayerNorm)

    def embed(self, blocks: Blocks, dtype: torch.dtype) -> Tensor:
        tables = self.body.embeddings
        words = tables.word_embeddings(blocks.ids)
        positions = tables.position_embeddings(blocks.positions + first_position(self.model))
        token_types = tables.token_type_embeddings.weight if hasattr(tables, "token_type_embeddings") else None
        shared, mask = (token_types, weights(tables.LayerNorm)), self.mask(tables.dropout, words)
        return self.run(_embed, words, positions, shared, tables.LayerNorm.eps, mask, dtype)

    def layer(self, layer: Any, hidden: Tensor, blocks: Blocks, chosen: Chosen | None, dtype: torch.dtype) -> Tensor:
        parts = self.parts(layer)
        projections = weights(parts.query), weights(parts.key), weights(parts.value)
        if chosen:
            key, value = self._projected(hidden, projections[1:])
            hidden = hidden.index_select(0, chosen.indices)
            query = linear(hidden, projections[0]).unflatten(1, (self.config.num_attention_heads, -1))
        else:
            query, key, value = self._projected(hidden, projections)
        rows = (chosen or blocks).rows, blocks.rows
        attended = attend(query, key, value, *rows, self.rate(parts.scores_dropout)).flatten(1)
        modules = parts.attention_output, parts.attention_norm, parts.intermediate, parts.output, parts.output_norm
        masks = (drop and self.mask(drop, hidden) for drop in (parts.attention_dropout, parts.output_dropout))
        return self.run(_finish_layer, attended, hidden, *map(weights, modules), parts.output_norm.eps, *masks)

    def _projected(self, hidden: Tensor, projections: tuple[Weights, ...]) -> Sequence[Tensor]:
        """A GPU gains from one product with the weights joined. A CPU would only lose the time to join them."""
        heads = self.config.num_attention_heads
        if hidden.is_cpu and not self.compiles:
            return [linear(hidden, each).unflatten(1, (heads, -1)) for each in projections]
        return self.run(_project, hidden, projections, heads).unbind(1)

    def head_transform(self) -> tuple[nn.Linear, nn.LayerNorm]:
        if self.config.model_type == "bert":
            transform = self.model.cls.predictions.transform
            return transform.dense, transform.LayerNorm
        return self.model.lm_head.dense, self.model.lm_head.layer_norm


class DistilBert(Bert):
    """BERT under other names, with no token types and no dropout after attention."""

    @staticmethod
    def suits(config: "PretrainedConfig") -> bool:
        return config.model_type == "distilbert" and config.activation == "gelu"

    def layers(self) -> Sequence[nn.Module]:
        return self.body.transformer.layer

    @staticmethod
    def parts(layer: Any) -> Layer:
        inner, feed = layer.attention, layer.ffn
        attention = inner.q_lin, inner.k_lin, inner.v_lin, inner.dropout, inner.out_lin, None, layer.sa_layer_norm
        return Layer(*attention, feed.lin1, feed.lin2, feed.dropout, layer.output_layer_norm)

    def head_transform(self) -> tuple[nn.Linear, nn.LayerNorm]:
        return self.model.vocab_transform, self.model.vocab_layer_norm


def _embed(
    words: Tensor,
    positions: Tensor,
    shared: tuple[Tensor | None, Weights],
    epsilon: float,
    mask: Mask | None,
    dtype: torch.dtype,
) -> Tensor:
    token_types, norm_weights = shared
    typed = words if token_types is None else words + token_types[0]
    return dropout(norm(typed + positions, norm_weights, epsilon), mask).to(dtype)


def _project(hidden: Tensor, projections: tuple[tuple[Tensor, Tensor], ...], heads: int) -> Tensor:
    weight, bias = (torch.cat(tensors) for tensors in zip(*projections, strict=True))
    return linear(hidden, (weight, bias)).unflatten(1, (len(projections), heads, -1))


def _finish_layer(
    attended: Tensor,
    hidden: Tensor,
    attention_output: Weights,
    attention_norm: Weights,
    intermediate: Weights,
    projection: Weights,
    output_norm: Weights,
    epsilon: float,
    attention_drop: Mask | None,
    output_mask: Mask | None,
) -> Tensor:
    hidden = hidden + dropout(linear(attended, attention_output), attention_drop)
    hidden = norm(hidden, attention_norm, epsilon, attended.dtype)
    fed = linear(gelu(linear(hidden, intermediate)), projection)
    return norm(hidden + dropout(fed, output_mask), output_norm, epsilon, attended.dtype)
