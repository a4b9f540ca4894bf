"""The names in some lexicons that are most like a span's. Words count by their rarity, and may match in part."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from clinmlm.tagging.lexicons.keys import is_core_term
from clinmlm.tagging.lexicons.lexicon import Lexicon
from clinmlm.tagging.lexicons.names import WORD_COLUMNS, name_words, word_index
from clinmlm.tagging.linking import searching
from clinmlm.tagging.linking.variants import LEAST_RATIO, LONGEST_ENDING, SHORT_LIST, SYNONYMS, Candidate, likeness

_MOST_BYTES = 62  # of a word that may be misspelt, so that each has a bit of one number
# A name that adds a number, a letter, a rarer word or a claim says more than the note did.
_KINDS = {
    searching.VAGUE: ["disease", "disorder", "syndrome", "type", "and", "with", "in", "to", "by"],
    searching.CLAIM: ["left", "right", "acute", "chronic", "benign", "malignant", "primary", "secondary"],
    searching.NEGATION: ["non", "no", "not", "without"],
}
_KIND_OF_WORD = {word: kind for kind, words in _KINDS.items() for word in words}


class NearestNames:
    def __init__(self, lexicons: Sequence[Lexicon]) -> None:
        self._terms = max(sum(map(len, lexicons)), SHORT_LIST)
        self._are_few = self._terms == SHORT_LIST
        self._indices = {lexicon: word_index(lexicon) for lexicon in lexicons}
        self._counts = {lexicon: np.diff(lexicon.columns["word_bounds"]) for lexicon in lexicons}  # of terms, by word
        self._names = {lexicon: self._arrays(lexicon) for lexicon in lexicons}
        self._described = lru_cache(1 << 16)(self._describe)

    def scored(self, name: str, least: float) -> list[Candidate]:
        """Of the few that are worth a close look, those that score this much."""
        # In a short list, the nearest name to a term such as `diabetes insipidus` is that of another concept.
        words, is_term, least = name_words(name), self._are_few and is_core_term(name), float(least)
        found = []
        for lexicon, names in self._names.items():
            ours, alike = zip(*(self._described(lexicon, word) for word in words), strict=True)
            terms, scores = searching.nearest(
                names, np.array(ours), np.concatenate(alike), self._are_few, is_term, least
            )
            pairs = zip(scores.tolist(), terms.tolist(), strict=True)
            found += [Candidate(score, lexicon, term) for score, term in pairs if score >= least]
        return found

    def _weights(self, counts: np.ndarray, kinds: np.ndarray) -> np.ndarray:
        return np.log(1 + self._terms / (counts + 10)) * np.where(kinds & searching.VAGUE, 0.1, 1)

    def _arrays(self, lexicon: Lexicon) -> searching.Names:
        words, counts = lexicon.columns["name_words"], self._counts[lexicon]
        for other in self._counts.keys() - {lexicon}:
            places = pc.index_in(words, other.columns["name_words"]).fill_null(-1)
            counts = counts + np.append(self._counts[other], 0)[places]
        kinds = np.asarray(pc.or_(pc.equal(pc.utf8_length(words), 1), pc.utf8_is_digit(words))) * searching.CLAIM
        for kind, own in _KINDS.items():
            kinds |= np.asarray(pc.is_in(words, pa.array(own))) * kind
        columns = {name: lexicon.columns[name].to_numpy() for name in WORD_COLUMNS}
        return searching.Names(
            **columns,
            lengths=np.diff(_bounds(lexicon.columns["text"])).clip(1, 255).astype(np.uint8)[columns["word_terms"]],
            concepts=lexicon.columns["concept"].to_numpy(),
            naming_terms=lexicon.columns["names"].to_numpy(),
            weights=self._weights(counts, kinds),
            kinds=kinds.astype(np.uint8),
            rows=np.zeros(len(words), np.int32),
        )

    def _describe(self, lexicon: Lexicon, word: str) -> tuple[np.ndarray, np.ndarray]:
        """Its row of `ours`, and its rows of `alike`, as `searching.nearest` takes them."""
        words, index, spelt = lexicon.columns["name_words"], self._indices[lexicon], word.encode(errors="replace")
        others = {number: other for other in (word, *SYNONYMS.get(word, ())) for number in index.get(other)}
        if 4 <= len(spelt) <= _MOST_BYTES and len(words):
            arrays = np.frombuffer(spelt, np.uint8), np.frombuffer(words.buffers()[2], np.uint8), _bounds(words)
            numbers = searching.maybe_alike(*arrays, LEAST_RATIO, LONGEST_ENDING).tolist()
            others |= {number: words[number].as_py() for number in numbers}
        alike = [
            (number, like, likeness(word, other, True) if self._are_few else like)
            for number, other in sorted(others.items())
            if (like := likeness(word, other))
        ]
        count = sum(self._counts[each][number] for each, own in self._indices.items() for number in own.get(word))
        kind = _KIND_OF_WORD.get(word, 0)
        [weight] = self._weights(np.array([count]), np.array([kind]))
        return np.array([weight, len(word) + 1, kind, len(alike)]), np.array(alike, float).reshape(-1, 3)


def _bounds(strings: pa.Array) -> np.ndarray:
    return np.frombuffer(strings.buffers()[1], np.int64, len(strings) + 1)
