"""A note's words: runs of letters and digits, and single signs."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from functools import cached_property
from itertools import pairwise
from operator import itemgetter

import numpy as np

from clinmlm.core.text.document import Span

_WORD = r"(?:[^\W_]++|[\u0300-\u036f\xad])++|[^\s\ufeff]"  # combining accents and soft hyphens stay in their word
_COMMONEST = r"[a-zA-Z]++(?=[ ,.])|"  # first, for speed
_WORDS = re.compile(f"({_COMMONEST}{_WORD})")
_WORDS_AND_LINE_BREAKS = re.compile(rf"({_COMMONEST}{_WORD}|\r?\n)")
_START, _END = itemgetter(0), itemgetter(1)


def touching(spans: list[Span], span: Span) -> range:
    """The numbers of those that overlap the span."""
    first = bisect_right(spans, span[0], key=_END)
    return range(first, bisect_left(spans, span[1], first, key=_START))


class Words:
    def __init__(self, text: str, bounds: np.ndarray, texts: list[str]) -> None:
        self._text, self.bounds, self.texts = text, bounds, texts
        self.starts, self.ends = bounds.T

    @classmethod
    def of(cls, text: str, cuts: Iterable[int] = (), line_breaks: bool = False) -> "Words":
        """No word crosses an offset in `cuts`."""
        pattern = _WORDS_AND_LINE_BREAKS if line_breaks else _WORDS
        parts = [""]  # the words, each between two gaps
        for start, end in pairwise(sorted({0, len(text), *cuts})):
            own = pattern.split(text[start:end])
            own[0] = parts.pop() + own[0]
            parts += own
        offsets = np.fromiter(map(len, parts), np.int64, len(parts) - 1).cumsum()
        return cls(text, offsets.reshape(-1, 2), parts[1::2])

    @classmethod
    def at(cls, text: str, spans: list[Span]) -> "Words":
        return cls(text, np.array(spans, np.int64).reshape(-1, 2), [text[start:end] for start, end in spans])

    def __len__(self) -> int:
        return len(self.texts)

    @cached_property
    def spans(self) -> list[Span]:
        return list(zip(self.starts.tolist(), self.ends.tolist(), strict=True))

    def touching(self, span: Span) -> range:
        """The numbers of the words that overlap the span."""
        return touching(self.spans, span)

    def covering(self, firsts: np.ndarray, stops: np.ndarray) -> Iterable[Span]:
        """The offsets of some runs of words."""
        return zip(self.starts[firsts].tolist(), self.ends[stops - 1].tolist(), strict=True)

    def spaced(self) -> list[str]:
        """Each with one leading space if white space or nothing comes before it, as byte-level BPE needs."""
        before, starts = f" {self._text}", self.starts.tolist()
        return [f" {word}" if before[start].isspace() else word for start, word in zip(starts, self.texts, strict=True)]
