"""The note step, which makes a note agree with itself."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from itertools import compress, count

import numpy as np

from clinmlm.models.annotations import Annotation
from clinmlm.models.tasks.ner import annotations_of
from clinmlm.models.tasks.word_spans import Words
from clinmlm.tagging.short_forms import short_forms

_MOST_WORDS = 12  # of a string that is looked for, which keeps the search linear

String = tuple[str, ...]
Place = tuple[int, int]  # a first word and a stop word
Verdict = tuple[str, float]  # a type and its probability


def agreed(runs: Iterable[tuple[int, int, str, float]], text: str, words: Words) -> list[Annotation]:
    """A short form takes its long form's type, and a string that was found at half of its places is found at all.

    A run is a place and a verdict. An entity that is added has the probability of the one that it follows.
    """
    keys = tuple([word if word.isupper() else word.lower() for word in words.texts])
    found: dict[Place, Verdict] = {}
    taken = bytearray(len(keys))

    def add(place: Place, verdict: Verdict) -> None:
        found[place] = verdict
        taken[place[0] : place[1]] = b"\1" * (place[1] - place[0])

    def is_free(place: Place) -> bool:
        return 1 not in taken[place[0] : place[1]]

    for run in runs:
        add(run[:2], run[2:])
    if not found:
        return []
    defined = _defined(found, keys, text, words)
    for string, places in _places(keys, defined).items():
        for place in places:
            if is_free(place) or (place in found and found[place][0] != defined[string][0]):
                add(place, defined[string])

    by_string = defaultdict(list)
    for (first, stop), verdict in found.items():
        by_string[keys[first:stop]].append(verdict)
    for string, places in _places(keys, by_string, taken).items():
        if 0 < sum(map(is_free, places)) <= len(verdicts := by_string[string]):
            [(commonest, _)] = Counter(name for name, _ in verdicts).most_common(1)
            like = min(verdict for verdict in verdicts if verdict[0] == commonest)
            for place in filter(is_free, places):
                add(place, like)
    places = sorted(found)
    return annotations_of(words, *np.array(places).T, *zip(*map(found.__getitem__, places), strict=True))


def _defined(found: dict[Place, Verdict], keys: String, text: str, words: Words) -> dict[String, Verdict]:
    """The short forms whose long forms end where an entity does."""
    pairs = short_forms(text)
    ending_at = {words.ends[stop - 1]: verdict for (_, stop), verdict in found.items()} if pairs else {}
    return {
        string: ending_at[long_end]
        for (_, long_end), (start, end) in pairs
        if long_end in ending_at
        and (string := keys[words.ends.searchsorted(start, "right") : words.starts.searchsorted(end)])
    }


def _places(keys: String, strings: Collection[String], taken: bytearray | None = None) -> dict[String, list[Place]]:
    """Where strings stand, but not from a word that is `taken`. Longer strings come first."""
    lengths, places = defaultdict(set), defaultdict(list)
    for string in strings:
        if len(string) <= _MOST_WORDS:
            lengths[string[0]].add(len(string))
    for first in compress(count(), map(lengths.__contains__, keys)) if lengths else ():
        for length in () if taken and taken[first] else lengths[keys[first]]:
            if first + length <= len(keys) and (string := keys[first : first + length]) in strings:
                places[string].append((first, first + length))
    return {string: places[string] for string in sorted(filter(places.__contains__, strings), key=len, reverse=True)}
