"""The built-in tagger: the longest term or time at each word, left to right."""

import re
from collections.abc import Iterator, Sequence
from itertools import accumulate

from clinmlm.core.text.document import Entity
from clinmlm.core.text.term_words import PIECE
from clinmlm.core.text.times import find_times
from clinmlm.tagging.lexicons import open_lexicons
from clinmlm.tagging.lexicons.lexicon import Lexicon
from clinmlm.tagging.lexicons.matching import Matcher
from clinmlm.tagging.neighbours import in_context
from clinmlm.tagging.words import Word, Words

_CANDIDATE = re.compile("[tTob](?:(?<=[tT])|(?=[sbT]))")  # finds the few words that are worth a look, by their roles


class Pieces:
    """What taggers can share of their work on a note, whatever their lexicons."""

    def __init__(self, text: str, sentences: Sequence[tuple[int, int]]) -> None:
        self.text, self.texts = text, list[str]()
        position = 0
        for start, end in sentences:
            self.texts.append(" " * (start - position))  # keeps the offsets, and no term or time matches across it
            self.texts += PIECE.findall(text, start, end)
            position = end
        self.texts.append("")
        self.offsets = list(accumulate(map(len, self.texts), initial=0))
        self.times: dict[int, tuple[int, str]] | None = None  # the first tagger finds them


class Tagger:
    """Tags with the given lexicon files, the core lexicon and word forms. Build one per process and keep it."""

    def __init__(self, lexicons: Sequence[str] | Sequence[Lexicon] = ()) -> None:
        self._words = Words(Matcher(open_lexicons(lexicons)))

    def entities(self, text: str, sentences: Sequence[tuple[int, int]]) -> list[Entity]:
        """In order, not overlapping, and each inside one sentence."""
        return self.entities_in(Pieces(text, sentences))

    def entities_in(self, pieces: Pieces) -> list[Entity]:
        self._words.forget_if_full()
        words, offsets = list(map(self._words.__getitem__, pieces.texts)), pieces.offsets
        new = tuple.__new__  # Entity(...) would be a call into Python, and a twentieth of all the time
        return [
            new(Entity, (offsets[first], offsets[stop - 1] + len(words[stop - 1].text), entity_type, code, (), ()))
            for first, stop, entity_type, code in in_context(self._matches(words, pieces), words)
        ]

    def _matches(self, words: list[Word], pieces: Pieces) -> Iterator[tuple[int, int, str | None, str]]:
        """Ranges of words. One without a type is a word that its context may yet make an entity."""
        both = "".join([word.roles for word in words])
        if pieces.times is None:
            pieces.times = find_times(both[::2], pieces.text, pieces.offsets)
        times, roles = pieces.times, both[1::2]
        free = 0
        for first in sorted([*times, *map(re.Match.start, _CANDIDATE.finditer(roles))]):
            if first < free:
                continue
            word = words[first]
            entity_type, code, longer = word.type, word.code, word.longer
            free = after = first + 1
            while longer is not None and roles[after] in "sbT":
                longer_type, longer_code, longer = longer[words[after].key]
                after += 1
                if longer_type:
                    free, entity_type, code = after, longer_type, longer_code
            if first in times and times[first][0] >= free:
                (free, entity_type), code = times[first], ""
            if entity_type or word.needs_context:
                yield first, free, entity_type, code
