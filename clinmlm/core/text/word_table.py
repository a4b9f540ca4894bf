"""What is worked out once for each distinct word, kept in arrays so that it is gathered for many words at a time."""

from collections.abc import Callable, Hashable, Sequence
from itertools import repeat
from typing import Generic, TypeVar

import numpy as np

Word = TypeVar("Word", bound=Hashable)
_MAX_BYTES = 128 << 20
_BYTES_OF_ENTRY = 160  # in a dictionary, without the word's letters


def ranges(firsts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """The numbers of each range, end to end."""
    ends = np.cumsum(lengths)
    return np.repeat(firsts - (ends - lengths), lengths) + np.arange(ends[-1] if len(ends) else 0)


class WordTable(Generic[Word]):
    """`describe` gives some new words' rows, end to end, and how many each has. A table that is full starts again."""

    def __init__(self, describe: Callable[[list[Word]], tuple[np.ndarray, np.ndarray]]) -> None:
        self._describe = describe
        self._forget()

    def _forget(self) -> None:
        self._entries: dict[Word, int] = {}
        self._bounds, self._bytes = np.zeros(1, np.int32), 0  # entry n has the rows from _bounds[n] to _bounds[n + 1]
        self.rows = self._describe([])[0]

    def entries(self, words: Sequence[Word]) -> np.ndarray:
        """Each word's number, which holds until the next call. Where each word has one row, it is that row's."""
        if self._bytes > _MAX_BYTES:
            self._forget()
        entries = np.fromiter(map(self._entries.get, words, repeat(-1)), np.int32, len(words))
        if len(missing := np.flatnonzero(entries < 0)):
            new = [words[index] for index in missing.tolist()]
            self._learn(list(dict.fromkeys(new)))
            entries[missing] = list(map(self._entries.__getitem__, new))
        return entries

    def gather(self, entries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Their rows, end to end, and how many each has."""
        firsts = self._bounds[entries]
        lengths = self._bounds[entries + 1] - firsts
        return self.rows.take(ranges(firsts, lengths), axis=0), lengths

    def _learn(self, words: list[Word]) -> None:
        rows, lengths = self._describe(words)
        known, used = len(self._entries), self._bounds[len(self._entries)]
        self.rows = _written(self.rows, used, rows)
        self._bounds = _written(self._bounds, known + 1, used + np.cumsum(lengths))
        self._entries.update(zip(words, range(known, known + len(words)), strict=True))
        self._bytes += rows.nbytes + _BYTES_OF_ENTRY * len(words) + sum(map(len, map(str, words)))


def _written(array: np.ndarray, start: int, values: np.ndarray) -> np.ndarray:
    """It doubles when it must grow."""
    if (stop := start + len(values)) > len(array):
        array = np.concatenate([array[:start], np.empty((2 * stop - start, *array.shape[1:]), array.dtype)])
    array[start:stop] = values
    return array
