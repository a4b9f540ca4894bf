"""The heads of `clinmlm.models.heads` in arrays. Each is a linear readout of tokens, and then a step of its own."""

from abc import ABC, abstractmethod
from typing import cast

import numpy as np

from clinmlm.models.inference import kernels
from clinmlm.models.inference.linear import Linear, padded
from clinmlm.models.inference.readouts import Readout
from clinmlm.models.inference.weights import Weights
from clinmlm.models.inputs import InputBuilder
from clinmlm.models.tasks.base import Instance, Task
from clinmlm.models.tasks.tlink import Tlink
from clinmlm.models.tasks.windows import BOUNDS, FEATURE_VALUES, FEATURES, ROLES, Window


class ArrayHead(ABC):
    readout: Readout
    roles: np.ndarray | None = None  # embeddings that it adds to the words'

    def sequences(self, instance: Instance) -> list[np.ndarray]:
        return instance.rows

    @abstractmethod
    def lines(self, instance: Instance, outputs: list[np.ndarray]) -> np.ndarray:
        """From the readout of each of the instance's sequences."""


class TokenHead(ArrayHead):
    """It reads at each word's first token, at the opening markers, or at an entity's own tokens."""

    def __init__(self, task: Task, builder: InputBuilder, weights: Weights, labels: int) -> None:
        self.readout = Readout(Linear(*weights.pair("classifier", labels, weights.width)), False)
        self._task, self._markers = task, builder.token_ids(task.markers[::2])

    def lines(self, instance: Instance, outputs: list[np.ndarray]) -> np.ndarray:
        [logits] = outputs
        if self._task.head == "tokens":
            return logits.take(instance.positions, axis=0)
        if self._task.pooling == "entity":
            return logits[slice(*instance.entity)].mean(0, keepdims=True)
        return logits[(instance.rows[0][:, None] == self._markers).any(1)].mean(0, keepdims=True)


class TextHead(ArrayHead):
    def __init__(self, task: Task, weights: Weights, labels: int) -> None:
        family, width = weights.family, weights.width
        self.readout = Readout(Linear(*weights.pair(family.pooler, width, width)), True)
        self._classifier = Linear(*weights.pair(family.text_classifier, labels, width))
        self._is_distilled = weights.is_distilled
        self._over_chunks = np.maximum if task.head == "multilabel" else np.logaddexp

    def lines(self, instance: Instance, outputs: list[np.ndarray]) -> np.ndarray:
        pooled = np.concatenate(outputs)
        logits = self._classifier.of_plain(np.maximum(pooled, 0) if self._is_distilled else np.tanh(pooled))
        with np.errstate(invalid="ignore"):  # `finite_logits` says it in one line
            return self._over_chunks.reduce(logits, keepdims=True)


class CandidateHead(ArrayHead):
    def __init__(self, task: Task, weights: Weights, labels: int) -> None:
        self._features = weights.table("features", FEATURES * FEATURE_VALUES)
        width = self._features.shape[1]
        self.readout = Readout(Linear(*weights.pair("project", BOUNDS * width, weights.width)), False)
        self._mix = Linear(*weights.pair("mix", width, 2 * width))
        self._classify = Linear(*weights.pair("classify", labels, width))
        if isinstance(task, Tlink):  # no other task marks any
            self.roles = weights.table("roles", ROLES, weights.width)

    def sequences(self, instance: Instance) -> list[np.ndarray]:
        if self.roles is None:
            return instance.rows
        return [np.stack([instance.rows[0], cast(Window, instance).roles])]

    def lines(self, instance: Instance, outputs: list[np.ndarray]) -> np.ndarray:
        table, projected = cast(Window, instance).table, outputs[0].reshape(len(outputs[0]), BOUNDS, -1)
        left, right = (projected[table[:, n], n] + projected[table[:, n + 1], n + 1] for n in (0, 2))
        facts = self._features[table[:, BOUNDS:] + np.arange(FEATURES) * FEATURE_VALUES].sum(1)
        pair = np.hstack([_gelu(left + right + facts), left * right])
        return self._classify.of_plain(_gelu(self._mix.of_plain(pair) + facts)).copy()


def array_head(task: Task, builder: InputBuilder, weights: Weights, labels: int) -> ArrayHead:
    if task.one_pass:
        return CandidateHead(task, weights, labels)
    return TokenHead(task, builder, weights, labels) if task.reads_tokens else TextHead(task, weights, labels)


def _gelu(rows: np.ndarray) -> np.ndarray:
    kernels.apply_gelu(whole := padded(rows))
    return whole[:, : rows.shape[1]]
