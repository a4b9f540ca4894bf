"""The indices that the linker searches: concepts by code, terms by normalised name, and terms by word."""

import re
from array import array
from collections.abc import Iterator
from functools import lru_cache

import numpy as np
import pyarrow as pa

from clinmlm.tagging.folding import fold_word
from clinmlm.tagging.lexicons.index import Entry, HashIndex
from clinmlm.tagging.lexicons.lexicon import NO_CONCEPT, Lexicon

CODE, BARE_CODE, NAME = "C", "B", "N"  # each goes before its kind of key
WORD_COLUMNS = ("term_words", "term_bounds", "word_terms", "word_bounds")
_WORD = re.compile(r"\d+|(?:[^\W\d_]|[\u0300-\u036f])+(?:['’][sS]\b)?")
_SPELLINGS = dict.fromkeys(["of", "the", "nos"], "")
_SPELLINGS |= {"i": "1", "ii": "2", "iii": "3", "iv": "4", "vi": "6", "vii": "7", "viii": "8", "ix": "9"}
_SPELLINGS |= {"α": "alpha", "β": "beta", "γ": "gamma", "δ": "delta", "κ": "kappa"}


def name_words(name: str) -> list[str]:
    """Folded and sorted, so `Diabetes Mellitus, Type II` has the words of `type 2 diabetes mellitus`."""
    return sorted(filter(None, map(_folded, _WORD.findall(name))))


@lru_cache(maxsize=1 << 18)
def _folded(word: str) -> str:
    key = fold_word(word)
    return _SPELLINGS.get(key, key)


def name_index(lexicon: Lexicon) -> HashIndex:
    return lexicon.index("name", _names)


def _names(lexicon: Lexicon) -> Iterator[Entry]:
    for concept, code in enumerate(lexicon.columns["codes"].to_pylist()):
        yield CODE + code, concept
        if bare := code.partition(":")[2]:
            yield BARE_CODE + bare, concept
    for term, text in enumerate(lexicon.texts()):
        if lexicon.concept[term] != NO_CONCEPT:
            yield NAME + " ".join(name_words(text)), term


def word_index(lexicon: Lexicon) -> HashIndex:
    """Each word's row in `name_words`, a sorted column. It comes with that and with `WORD_COLUMNS`."""
    return lexicon.index("word", _words)


def _words(lexicon: Lexicon) -> Iterator[Entry]:
    first_seen: dict[str, int] = {}
    seen, bounds = array("i"), array("q", [0])
    for term, text in enumerate(lexicon.texts()):
        if lexicon.concept[term] != NO_CONCEPT:
            seen.extend([first_seen.setdefault(word, len(first_seen)) for word in name_words(text)])
        bounds.append(len(seen))
    words = sorted(first_seen)
    term_words = np.argsort([first_seen[word] for word in words]).astype(np.int32)[np.asarray(seen)]
    pairs = np.sort(term_words.astype(np.int64) << 32 | np.arange(len(lexicon)).repeat(np.diff(bounds)))
    pairs = pairs[np.diff(pairs, prepend=-1) > 0]
    columns = (
        term_words,
        np.asarray(bounds),
        pairs.astype(np.int32),
        pairs.searchsorted(np.arange(len(words) + 1) << 32),
    )
    lexicon.columns.update(zip(WORD_COLUMNS, map(pa.array, columns), strict=True))
    lexicon.columns["name_words"] = pa.array(words, pa.large_string())
    return zip(words, range(len(words)), strict=True)
