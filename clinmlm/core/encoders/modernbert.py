"""ModernBERT: rotary positions, a norm before each part, a gated feed-forward part, and a window on most layers.

The sum that runs through the layers stays in fp32, since a few of its values grow into the thousands.
"""

from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn

from clinmlm.core.encoders.attention import attend
from clinmlm.core.encoders.backbone import PackedBackbone, Weights, gelu, linear, norm, weights
from clinmlm.core.encoders.dropout import Mask, dropout
from clinmlm.core.encoders.rows import Blocks, Chosen

if TYPE_CHECKING:
    from transformers import PretrainedConfig


class ModernBert(PackedBackbone):
    @staticmethod
    def suits(config: "PretrainedConfig") -> bool:
        return (
            config.model_type == "modernbert"
            and config.hidden_activation == config.classifier_activation == "gelu"
            and all(config.rope_parameters[kind]["rope_type"] == "default" for kind in config.layer_types)
        )

    def layers(self) -> Sequence[nn.Module]:
        return self.body.layers

    def embed(self, blocks: Blocks, dtype: torch.dtype) -> Tensor:
        tables = self.body.embeddings
        words = tables.tok_embeddings(blocks.ids)
        return self.run(_embed, words, weights(tables.norm), self.config.norm_eps, self.mask(tables.drop, words))

    def layer(self, layer: Any, hidden: Tensor, blocks: Blocks, chosen: Chosen | None, dtype: torch.dtype) -> Tensor:
        config, attention, feed = self.config, layer.attn, layer.mlp
        kind = config.layer_types[layer.layer_idx]
        window = config.sliding_window if kind == "sliding_attention" else None
        first_norm = weights(layer.attn_norm) if layer.layer_idx else None
        turns = _frequencies(config.rope_parameters[kind]["rope_theta"], attention.head_dim, hidden.device)
        shared = first_norm, weights(attention.Wqkv), turns
        turned, value = self.run(_project, hidden, blocks.positions, shared, config.norm_eps, dtype)
        (query, key), query_rows = turned.unbind(1), blocks.rows
        if chosen and window is None:
            query, query_rows = query.index_select(0, chosen.indices), chosen.rows
        rate = self.rate(attention.out_drop)  # the scores' rate is the same
        attended = attend(query, key, value, query_rows, blocks.rows, rate, window).flatten(1)
        if chosen:
            hidden = hidden.index_select(0, chosen.indices)
            attended = attended if window is None else attended.index_select(0, chosen.indices)
        modules = attention.Wo, layer.mlp_norm, feed.Wi, feed.Wo
        masks = self.mask(attention.out_drop, hidden), self.mask(feed.drop, hidden, config.intermediate_size)
        return self.run(_finish_layer, attended, hidden, *map(weights, modules), config.norm_eps, *masks)

    def finish(self, hidden: Tensor, dtype: torch.dtype) -> Tensor:
        return norm(hidden, weights(self.body.final_norm), self.config.norm_eps, dtype)

    def head_transform(self) -> tuple[nn.Linear, nn.LayerNorm]:
        return self.model.head.dense, self.model.head.norm


@cache
def _frequencies(theta: float, head_size: int, device: torch.device) -> Tensor:
    """Not the model's own copy, which is rounded along with the weights when those are kept in half precision."""
    return (1 / theta ** (torch.arange(0, head_size, 2) / head_size)).to(device)


def _embed(words: Tensor, norm_weights: Weights, epsilon: float, mask: Mask | None) -> Tensor:
    return dropout(norm(words, norm_weights, epsilon), mask)


def _project(
    hidden: Tensor,
    positions: Tensor,
    shared: tuple[Weights | None, Weights, Tensor],
    epsilon: float,
    dtype: torch.dtype,
) -> tuple[Tensor, Tensor]:
    """Queries with keys, each half of a head turned towards the other by its position; and values."""
    first_norm, projection, frequencies = shared
    normed = hidden if first_norm is None else norm(hidden, first_norm, epsilon)
    halves = linear(normed.to(dtype), projection).unflatten(1, (3, -1, 2, len(frequencies)))
    pairs, value = halves.split([2, 1], 1)
    angles = (positions[:, None] * frequencies)[:, None, None, None]
    sines = angles.sin()
    turned = torch.addcmul(pairs * angles.cos(), pairs.flip(3), torch.cat([-sines, sines], 3))
    return turned.flatten(3).to(dtype), value.squeeze(1).flatten(2).contiguous()


def _finish_layer(
    attended: Tensor,
    hidden: Tensor,
    attention_output: Weights,
    feed_norm: Weights,
    intermediate: Weights,
    projection: Weights,
    epsilon: float,
    attention_drop: Mask | None,
    feed_mask: Mask | None,
) -> Tensor:
    hidden = hidden + dropout(linear(attended, attention_output), attention_drop)
    fed, gate = linear(norm(hidden, feed_norm, epsilon, attended.dtype), intermediate).chunk(2, 1)
    return hidden + linear(dropout(gelu(fed) * gate, feed_mask), projection)
