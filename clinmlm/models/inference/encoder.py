"""BERT, RoBERTa and DistilBERT on packed tokens, in the compiled kernels. This needs neither torch nor transformers."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from clinmlm.core.simd.functions import LOG2_E
from clinmlm.core.simd.tiles import TILE_COLUMNS, TILE_ROWS
from clinmlm.models.inference import kernels
from clinmlm.models.inference.linear import Linear, aligned, padded
from clinmlm.models.inference.weights import EncoderWeights, LayerWeights


class PastTableError(IndexError):
    """A token or a position has no embedding."""


class _Layer(NamedTuple):
    projections: Linear
    attention_output: Linear
    attention_norm: np.ndarray
    intermediate: Linear
    output: Linear
    output_norm: np.ndarray


class Encoder:
    """`precision` is that of the layers' weights and their inputs. Attention, sums and norms are in fp32."""

    def __init__(self, weights: EncoderWeights, precision: str) -> None:
        self.width = weights.words.shape[1]
        self._heads, self._size, self._epsilon = weights.heads, self.width // weights.heads, weights.epsilon
        self._words, self._positions, self._roles = map(padded, (weights.words, weights.positions, weights.roles))
        self._norm = padded(np.stack(weights.norm))
        self._layers = [self._layer(each, precision) for each in weights.layers]

    def _layer(self, layer: LayerWeights, precision: str) -> _Layer:
        query = (each * np.float32(LOG2_E / math.sqrt(self._size)) for each in layer.query)
        weight, bias = map(np.concatenate, zip(query, layer.key, layer.value, strict=True))
        return _Layer(
            Linear(weight, bias, precision),
            Linear(*layer.attention_output, precision),
            padded(np.stack(layer.attention_norm)),
            Linear(*layer.intermediate, precision),
            Linear(*layer.output, precision),
            padded(np.stack(layer.output_norm)),
        )

    def __call__(self, sequences: Sequence[np.ndarray]) -> np.ndarray:
        """The last hidden states, end to end and padded. A sequence is its ids, or else two rows: ids and roles."""
        lengths = np.array([each.shape[-1] for each in sequences])
        if lengths.max() > len(self._positions):
            raise PastTableError(f"its max_length is more than the {len(self._positions):,} positions of its weights")
        bounds = np.concatenate([[0], lengths.cumsum()])
        tokens = bounds[-1]
        ids, roles, positions = np.zeros((3, tokens + -tokens % TILE_ROWS + TILE_ROWS), np.int64)
        positions[:tokens] = np.arange(tokens) - bounds[:-1].repeat(lengths)
        hidden, attended = aligned(2, len(ids), self._words.shape[1])
        if len(self._roles):
            ids[:tokens], roles[:tokens] = np.concatenate(sequences, 1)
        else:
            ids[:tokens] = np.concatenate(sequences)
        if ids.max() >= len(self._words):
            raise PastTableError(f"its tokenizer has more tokens than the {len(self._words):,} of its weights")
        hidden[:] = self._words[ids] + self._roles[roles] if len(self._roles) else self._words[ids]
        self._add_and_norm(hidden, self._positions[positions], self._norm)
        scratch = aligned(lengths.max() + self._size + 2 * TILE_ROWS + 1, TILE_COLUMNS)
        scratch[:] = attended[tokens:] = attended[:, self.width :] = 0
        for layer in self._layers:
            kernels.attend(layer.projections(hidden), bounds, self._heads, self._size, scratch, attended)
            self._add_and_norm(hidden, layer.attention_output(attended), layer.attention_norm)
            self._add_and_norm(hidden, layer.output(layer.intermediate(hidden, then_gelu=True)), layer.output_norm)
        return hidden

    def _add_and_norm(self, hidden: np.ndarray, added: np.ndarray, norm: np.ndarray) -> None:
        kernels.add_and_norm(hidden, added, norm, self.width, self._epsilon)
