"""The built-in tagger: the longest term or time at each word, left to right."""

from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

from clinmlm.core.document import Entity
from clinmlm.preprocessing.tagging.forms import type_from_form
from clinmlm.preprocessing.tagging.lexicon import COMMON_KEYS, Lexicon
from clinmlm.preprocessing.tagging.lexicon_files import read_lexicons
from clinmlm.preprocessing.tagging.times import code_of, find_times
from clinmlm.preprocessing.tagging.words import PIECE, key_of, word_of

_MAX_CACHED_PIECES = 200_000


class _Word(NamedTuple):
    text: str
    key: str
    time_code: str
    type: str | None  # as a term on its own
    opens_term: bool


class _Words(dict[str, _Word]):
    """All that can be known of a piece out of context, worked out when it is first seen."""

    def __init__(self, lexicon: Lexicon) -> None:
        self._lexicon = lexicon

    def __missing__(self, piece: str) -> _Word:
        if len(self) >= _MAX_CACHED_PIECES:
            self.clear()
        text = word_of(piece)
        if text == piece:
            key, lexicon = key_of(text), self._lexicon
            entity_type = lexicon.acronyms.get(text.removesuffix("s")) or lexicon.acronyms.get(text)
            if entity_type is None and key not in COMMON_KEYS:
                entity_type = lexicon.terms.get(key) or type_from_form(key, lexicon.terms)
            word = _Word(text, key, code_of(text), entity_type, key in lexicon.prefixes)
        else:
            word = self[text]
        self[piece] = word
        return word


class Tagger:
    """Tags with the given lexicon files, then the core lexicon, then word forms. Build one per process and keep it."""

    def __init__(self, lexicons: Sequence[str] = ()) -> None:
        self._lexicon = Lexicon()
        self._lexicon.add(read_lexicons(lexicons))
        self._lexicon.add_core()
        self._words = _Words(self._lexicon)

    def entities(self, text: str, sentences: Sequence[tuple[int, int]]) -> list[Entity]:
        """In order, not overlapping, and each inside one sentence."""
        entities = []
        look_up = self._words.__getitem__
        for start, end in sentences:
            pieces = PIECE.findall(text, start, end)
            words = list(map(look_up, pieces))
            if spans := self._spans(words):
                offsets = list(accumulate(map(len, pieces), initial=0))
                start = end - offsets[-1]  # past any white space that leads the sentence
                for first, stop, entity_type in spans:
                    last_end = offsets[stop - 1] + len(words[stop - 1].text)
                    entities.append(Entity(start + offsets[first], start + last_end, entity_type))
        return entities

    def _spans(self, words: list[_Word]) -> list[tuple[int, int, str]]:
        """A sentence's entities, as ranges of words."""
        terms, prefixes = self._lexicon.terms, self._lexicon.prefixes
        times = find_times("".join([word.time_code for word in words]))
        spans = []
        free = 0
        for first, (_, key, _, entity_type, opens_term) in enumerate(words):
            if not (entity_type or opens_term or first in times) or first < free:
                continue
            stop = first + 1
            if opens_term:
                for last in range(stop, len(words)):
                    key = f"{key} {words[last].key}"
                    if key in terms:
                        stop, entity_type = last + 1, terms[key]
                    if key not in prefixes:
                        break
            if first in times and times[first][0] >= stop:
                stop, entity_type = times[first]
            if entity_type:
                spans.append((first, stop, entity_type))
                free = stop
        return spans
