"""Where each family of encoders keeps its weights, by the names that transformers gives them."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import xxhash

Pair = tuple[np.ndarray, np.ndarray]  # a weight and a bias


class LayerWeights(NamedTuple):
    query: Pair
    key: Pair
    value: Pair
    attention_output: Pair
    attention_norm: Pair
    intermediate: Pair
    output: Pair
    output_norm: Pair


class EncoderWeights(NamedTuple):
    heads: int
    epsilon: float
    words: np.ndarray
    positions: np.ndarray  # from a sequence's first, and with the embedding of the first token type
    roles: np.ndarray  # what a model of links in one pass adds to the tokens of entities; no rows for any other
    norm: Pair
    layers: list[LayerWeights]

    def digest(self) -> bytes:
        digest = xxhash.xxh3_128(repr(self[:2]).encode())
        for array in self._arrays():
            digest.update(np.ascontiguousarray(array).data)
        return digest.digest()

    def _arrays(self) -> Iterator[np.ndarray]:
        yield from (self.words, self.positions, self.roles, *self.norm)
        yield from (array for layer in self.layers for pair in layer for array in pair)


class Family(NamedTuple):
    prefix: str
    layer: str
    parts: str  # of a layer, in the order of `LayerWeights`
    pooler: str  # the layer between the first token and the classifier of a whole text
    text_classifier: str


_BERT_PARTS = (
    "attention.self.query attention.self.key attention.self.value attention.output.dense attention.output.LayerNorm"
    " intermediate.dense output.dense output.LayerNorm"
)
_DISTILBERT_PARTS = (
    "attention.q_lin attention.k_lin attention.v_lin attention.out_lin sa_layer_norm"
    " ffn.lin1 ffn.lin2 output_layer_norm"
)
_ROBERTA = Family("roberta.", "encoder.layer", _BERT_PARTS, "classifier.dense", "classifier.out_proj")
FAMILIES = {
    "bert": Family("bert.", "encoder.layer", _BERT_PARTS, "bert.pooler.dense", "classifier"),
    "roberta": _ROBERTA,
    "xlm-roberta": _ROBERTA,
    "camembert": _ROBERTA,
    "distilbert": Family("distilbert.", "transformer.layer", _DISTILBERT_PARTS, "pre_classifier", "classifier"),
}


def has_kernels(config: Mapping[str, Any]) -> bool:
    is_plain = not config.get("is_decoder") and config.get("position_embedding_type") in (None, "absolute")
    return (
        config.get("model_type") in FAMILIES
        and is_plain
        and config.get("hidden_act", config.get("activation")) == "gelu"
    )


class Weights:
    """A model's arrays. One that is missing is a `KeyError`, and one of the wrong shape a `ValueError`."""

    def __init__(self, config: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> None:
        self.family, self._config, self.arrays = FAMILIES[config["model_type"]], config, arrays
        self.is_distilled = config["model_type"] == "distilbert"
        self.width: int = config["dim" if self.is_distilled else "hidden_size"]

    def pair(self, name: str, *shape: int | None) -> Pair:
        """None in the weight's shape stands for any size."""
        weight, bias = self.arrays[f"{name}.weight"], self.arrays[f"{name}.bias"]
        sizes = zip(shape, weight.shape, strict=True)
        if bias.shape != weight.shape[:1] or any(due not in (None, size) for due, size in sizes):
            raise ValueError(name)
        return weight, bias

    def table(self, name: str, rows: int, width: int | None = None) -> np.ndarray:
        """Of embeddings."""
        table = self.arrays[f"{name}.weight"]
        if table.shape != (rows, width or table.shape[-1]):
            raise ValueError(name)
        return table

    def encoder(self, roles: np.ndarray | None = None) -> EncoderWeights:
        config, family, width = self._config, self.family, self.width
        prefix = family.prefix if any(name.startswith(family.prefix) for name in self.arrays) else ""
        words, positions = (
            self.arrays[f"{prefix}embeddings.{name}_embeddings.weight"] for name in ("word", "position")
        )
        if self.is_distilled:
            layers, heads, inner, epsilon = config["n_layers"], config["n_heads"], config["hidden_dim"], 1e-12
        else:
            layers, heads = config["num_hidden_layers"], config["num_attention_heads"]
            inner, epsilon = config["intermediate_size"], config["layer_norm_eps"]
            first = config["pad_token_id"] + 1 if family is _ROBERTA else 0
            positions = positions[first:] + self.arrays[f"{prefix}embeddings.token_type_embeddings.weight"][0]
        if words.shape[1:] != (width,) or positions.shape[1:] != (width,):
            raise ValueError("embeddings")
        if not isinstance(heads, int) or heads < 1 or width % heads:  # the kernels would read other columns
            raise ValueError("attention")
        if any(name.startswith(f"{prefix}{family.layer}.{layers}.") for name in self.arrays):
            raise ValueError(prefix + family.layer)
        shapes = [*[(width, width)] * 4, (width,), (inner, width), (width, inner), (width,)]
        parts = list(zip(family.parts.split(), shapes, strict=True))
        return EncoderWeights(
            heads,
            float(epsilon),
            words,
            positions,
            words[:0] if roles is None else roles,
            self.pair(f"{prefix}embeddings.LayerNorm", width),
            [
                LayerWeights(*(self.pair(f"{prefix}{family.layer}.{n}.{part}", *shape) for part, shape in parts))
                for n in range(layers)
            ],
        )
