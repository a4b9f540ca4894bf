"""A trained conditional random field (CRF): a linear model of each word's features, and of which tag follows which."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from clinmlm.core.kernels import kernel
from clinmlm.core.text.word_table import WordTable
from clinmlm.models.mixing.features import REACH, Channel, Features

PLACES = 2 * REACH + 1


class Crf:
    def __init__(self, features: Sequence[str], weights: np.ndarray, transitions: np.ndarray) -> None:
        """`weights` is (features, PLACES, tags), where the word itself has the middle place."""
        self.features, self.weights, self.transitions = features, weights, transitions
        self._rows = {name: row for row, name in enumerate(features)}
        self._tables: dict[Callable[[Any], Features], WordTable[Any]] = {}

    def scores(self, channels: Sequence[Channel]) -> np.ndarray:
        """Of each tag at each word."""
        total = np.zeros((len(channels[0].numbers) + 2 * REACH, self.weights.shape[2]))
        for values, features, numbers in channels:
            if features not in self._tables:
                self._tables[features] = WordTable(partial(self._summed, features))
            entries = self._tables[features].entries(values)[numbers]
            _add_around(self._tables[features].rows, entries, total)
        return total[REACH:-REACH]

    def _summed(self, features: Callable[[Any], Features], values: list[Any]) -> tuple[np.ndarray, np.ndarray]:
        """A row for each value: the weights of all its features."""
        known = self._rows
        pairs = [(n, known[name]) for n, value in enumerate(values) for name, _ in features(value) if name in known]
        sums = np.zeros((len(values), *self.weights.shape[1:]), np.float32)
        _add_rows(self.weights, np.fromiter(chain.from_iterable(pairs), np.int64).reshape(-1, 2), sums)
        return sums, np.ones(len(values), int)


@kernel
def _add_rows(weights: np.ndarray, pairs: np.ndarray, sums: np.ndarray) -> None:
    for pair in range(len(pairs)):
        for place in range(PLACES):
            for tag in range(sums.shape[2]):
                sums[pairs[pair, 0], place, tag] += weights[pairs[pair, 1], place, tag]


@kernel
def _add_around(table: np.ndarray, entries: np.ndarray, total: np.ndarray) -> None:
    for word in range(len(entries)):
        for place in range(PLACES):
            for tag in range(total.shape[1]):
                total[word + place, tag] += table[entries[word], place, tag]
