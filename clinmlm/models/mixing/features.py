"""What the CRF knows of each word: its spelling, the tagger's matches, and the same of its neighbours."""

import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from clinmlm.core.kernels import kernel
from clinmlm.core.text.document import Entity
from clinmlm.models.annotations import LabelledNote
from clinmlm.models.tasks.base import sentences_of
from clinmlm.models.tasks.ner import OUTSIDE, words_of
from clinmlm.models.tasks.word_spans import Words
from clinmlm.tagging import Tagger
from clinmlm.tagging.lexicons import StoredLexicon
from clinmlm.tagging.tagger import Pieces

REACH = 2  # the farthest neighbour that a word sees
_LONGEST_SPELT = 40
_PLACES = "BIES"
_REPEATS = re.compile(r"(.)\1+")

Features = Sequence[tuple[str, int]]  # each with how many words away it is seen


class Channel(NamedTuple):
    """Each word has one of some values. Values repeat, so their features need working out only once."""

    values: Sequence[Any]
    features: Callable[[Any], Features]
    numbers: np.ndarray  # of each word's value


class Matches:
    """The tagger, with a lexicon and without. The two often differ, and the CRF learns which to trust."""

    def __init__(self, lexicon: StoredLexicon | None) -> None:
        self.lexicon = lexicon
        self.taggers = [Tagger([lexicon.path]), Tagger()] if lexicon else [Tagger()]

    def channels(self, note: LabelledNote) -> list[Channel]:
        words, pieces = words_of(note), Pieces(note.text, sentences_of(note))
        tags = [_tags(tagger.entities_in(pieces), words) for tagger in self.taggers]
        (full, full_numbers), (built_in, built_in_numbers) = tags[0], tags[-1]
        pairs, numbers = np.unique(full_numbers * len(built_in) + built_in_numbers, return_inverse=True)
        both = [(full[pair // len(built_in)], built_in[pair % len(built_in)]) for pair in pairs.tolist()]
        return [Channel(words.texts, _of_word, np.arange(len(words))), Channel(both, _of_tags, numbers)]


def _tags(entities: list[Entity], words: Words) -> tuple[list[str], np.ndarray]:
    """Some BIOES tags, and the number of each word's."""
    starts, ends, types, *_ = zip(*entities, strict=True) if entities else ((), (), ())
    firsts = {name: 1 + len(_PLACES) * number for number, name in enumerate(dict.fromkeys(types))}
    runs = np.array(
        [words.ends.searchsorted(starts, "right"), words.starts.searchsorted(ends), [*map(firsts.get, types)]], np.int64
    )
    return [OUTSIDE, *(f"{place}-{name}" for name in firsts for place in _PLACES)], _placed(runs, len(words))


@kernel
def _placed(runs: np.ndarray, words: int) -> np.ndarray:
    """A column of `runs` has an entity's first word, its stop word and the number of its type's B tag."""
    tags = np.zeros(words, np.int64)
    for run in range(runs.shape[1]):
        first, stop = runs[0, run], runs[1, run]
        for word in range(first, stop):
            tags[word] = runs[2, run] + (word > first) + (word == stop - 1) + 2 * (first == stop - 1)
    return tags


def _of_word(word: str) -> Features:
    word = word[:_LONGEST_SPELT]
    lower = word.lower()
    shape = "".join("A" if s.isupper() else "a" if s.isalpha() else "0" if s.isdigit() else s for s in word)
    own = [f"start={lower[:3]}", f"start={lower[:4]}", f"end2={lower[-2:]}", f"end4={lower[-4:]}"]
    own += [f"length={min(len(word), 12) // 3}", *(f"part={lower[at : at + 4]}" for at in range(len(lower) - 3))]
    near = [f"end3={lower[-3:]}", "shape=" + _REPEATS.sub(r"\1", shape)]
    return [(f"word={lower}", REACH), *((name, 1) for name in near), *((name, 0) for name in dict.fromkeys(own))]


def _of_tags(tags: tuple[str, str]) -> Features:
    full, built_in = tags
    near = f"type={full[2:]}", f"built_in={built_in}", f"both={full} {built_in}"
    return [("bias", 0), (f"tag={full}", REACH), *((name, 1) for name in near)]
