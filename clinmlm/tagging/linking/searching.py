"""The compiled loops that look for a span's nearest names in one lexicon. Its terms and its words go by number."""

from typing import NamedTuple

import numpy as np

from clinmlm.core.kernels import kernel

_POOL = 20_000  # names that are weighed roughly: those with the rarest words
_SHORTLIST = 25  # of those, the names that are scored
_OWN_NAME = 0.15  # the share of a score that depends on the concept's own name
_PER_CLAIM = 0.8  # what is left of a score for each word by which a name says more than the note did
VAGUE, CLAIM, NEGATION = 1, 2, 4  # the bits of a word's kind


class Names(NamedTuple):
    """Term n has the words from term_bounds[n] to term_bounds[n + 1], and so the other way round."""

    term_words: np.ndarray
    term_bounds: np.ndarray
    word_terms: np.ndarray
    word_bounds: np.ndarray
    lengths: np.ndarray  # of the terms in `word_terms`, in bytes, where the search meets them in order
    concepts: np.ndarray  # of the terms
    naming_terms: np.ndarray  # of the concepts
    weights: np.ndarray  # of the words
    kinds: np.ndarray
    rows: np.ndarray  # zeros, which a search may use if it puts them back


@kernel
def maybe_alike(
    word: np.ndarray, letters: np.ndarray, bounds: np.ndarray, least_ratio: float, ending: int
) -> np.ndarray:
    """Of sorted words, in bytes: those that start like `word`, and have its stem or most of its letters in order."""
    low, high = 0, len(bounds) - 1
    while low < high:
        middle = (low + high) // 2
        start = bounds[middle]
        second = letters[start + 1] if bounds[middle + 1] > start + 1 else 0
        if letters[start] < word[0] or (letters[start] == word[0] and second < word[1]):
            low = middle + 1
        else:
            high = middle
    places = np.zeros(256, np.int64)  # for each byte, a bit for each place where the word has it
    for place in range(len(word)):
        places[word[place]] |= 1 << place
    found, count = np.empty(len(bounds) - low, np.int32), 0
    for other in range(low, len(bounds) - 1):
        start, size = bounds[other], bounds[other + 1] - bounds[other]
        stem, shorter = 0, min(size, len(word))
        while stem < shorter and letters[start + stem] == word[stem]:
            stem += 1
        if stem < 2:
            break
        needed, unmatched = least_ratio * (size + len(word)) / 2 - 1e-9, -1
        if shorter >= needed:  # Hyyrö's longest common subsequence, in which a bit falls to zero for each letter
            for at in range(start, start + size):
                matched = unmatched & places[letters[at]]
                unmatched = (unmatched + matched) | (unmatched - matched)
        common, matched = 0, ~unmatched & ((1 << len(word)) - 1)
        while matched:
            common, matched = common + 1, matched & (matched - 1)
        if common >= needed or (stem >= 4 and max(size, len(word)) - stem <= ending):
            found[count] = other
            count += 1
    return found[:count]


@kernel
def nearest(
    names: Names, ours: np.ndarray, alike: np.ndarray, are_few: bool, is_term: bool, least: float
) -> tuple[np.ndarray, np.ndarray]:
    """Some terms, and their scores, which are exact from `least` up.

    A row of `ours` has a word of the span: its weight, its letters, its kind, and how many rows of `alike` are its.
    Each of those has a word of the lexicon, and how like it is: for the search, and for the score.
    """
    likes, words, count, at = np.zeros((2, len(alike) + 1, len(ours))), np.empty(len(alike), np.int64), 0, 0
    for own in range(len(ours)):
        for _ in range(int(ours[own, 3])):
            word = int(alike[at, 0])
            if not names.rows[word]:
                words[count], count = word, count + 1
                names.rows[word] = count
            likes[0, names.rows[word], own], likes[1, names.rows[word], own] = alike[at, 1], alike[at, 2]
            at += 1
    terms = _shortlist(names, ours, likes[0], words[:count])
    scores = np.empty(len(terms))
    for place, term in enumerate(terms):
        scores[place] = _score(names, ours, likes[1], term, are_few, is_term)
        if scores[place] >= least:
            support = _score(names, ours, likes[1], names.naming_terms[names.concepts[term]], are_few, is_term)
            scores[place] *= 1 - _OWN_NAME * (1 - support)
    for word in words[:count]:
        names.rows[word] = 0
    return terms, scores


@kernel
def _shortlist(names: Names, ours: np.ndarray, likes: np.ndarray, words: np.ndarray) -> np.ndarray:
    """By the weight of our words that a term has, times the share of its letters that they make up."""
    term_words, term_bounds, word_terms, word_bounds, lengths = names[:5]
    rows, is_done, best = names.rows, np.zeros(len(likes), np.bool_), np.empty(len(ours))
    terms, roughs, kept, pooled = np.zeros(_SHORTLIST + 1, np.int64), np.zeros(_SHORTLIST + 1), 0, 0
    for turn in range(len(words)):
        rarest, fewest = 0, len(word_terms) + 1
        best[:] = 0
        for word in words:
            if not is_done[rows[word]]:
                count = word_bounds[word + 1] - word_bounds[word]
                for own in range(len(ours)):
                    best[own] = max(best[own], likes[rows[word], own])
                if count < fewest:
                    rarest, fewest = word, count
        pooled += fewest
        if pooled >= _POOL and turn:
            break
        most_weight = most_letters = 0.0  # that a term can have which has none of the rarer words
        for own in range(len(ours)):
            most_weight, most_letters = most_weight + best[own] * ours[own, 0], most_letters + best[own] * ours[own, 1]
        for at in range(word_bounds[rarest], word_bounds[rarest + 1]):
            term, length, least = word_terms[at], lengths[at], roughs[_SHORTLIST - 1]
            if most_weight * min(most_letters, length) < (least - 1e-9) * length:
                continue
            weight, letters, is_met = 0.0, 0.0, False
            for own in range(len(ours)):
                like = 0.0
                for place in range(term_bounds[term], term_bounds[term + 1]):
                    row = rows[term_words[place]]
                    like, is_met = max(like, likes[row, own]), is_met | is_done[row]
                weight, letters = weight + like * ours[own, 0], letters + like * ours[own, 1]
            rough, place = weight * min(letters / length, 1), kept
            if is_met or rough < least:
                continue
            while place and (roughs[place - 1] < rough or (roughs[place - 1] == rough and terms[place - 1] > term)):
                terms[place], roughs[place] = terms[place - 1], roughs[place - 1]
                place -= 1
            terms[place], roughs[place], kept = term, rough, min(kept + 1, _SHORTLIST)
        is_done[rows[rarest]] = True
    return terms[:kept]


@kernel
def _score(names: Names, ours: np.ndarray, likes: np.ndarray, term: int, are_few: bool, is_term: bool) -> float:
    """A geometric mean of how much of each name the other covers. To add a word costs more than to drop one."""
    theirs, rows = names.term_words[names.term_bounds[term] : names.term_bounds[term + 1]], names.rows
    our_whole = our_part = their_whole = their_part = rarest = 0.0
    claims = our_kinds = their_kinds = 0
    for own in range(len(ours)):
        weight, kind, like = ours[own, 0], int(ours[own, 2]), 0.0
        for word in theirs:
            like = max(like, likes[rows[word], own])
        our_whole, our_part, rarest, our_kinds = (
            our_whole + weight,
            our_part + weight * like,
            max(rarest, weight),
            our_kinds | kind,
        )
        claims += is_term and not like and not kind & VAGUE
    for place, word in enumerate(theirs):
        weight, kind, like = names.weights[word], names.kinds[word], 0.0
        for own in range(len(ours)):
            like = max(like, likes[rows[word], own])
        their_whole, their_part, their_kinds = their_whole + weight, their_part + weight * like, their_kinds | kind
        if not like and are_few:
            claims += not kind & VAGUE and (place == 0 or theirs[place - 1] != word)
        elif not like:
            claims += kind & CLAIM != 0 or weight > rarest
    if not their_part or (our_kinds ^ their_kinds) & NEGATION:
        return 0.0
    return (our_part / our_whole) ** 0.45 * (their_part / their_whole) ** 0.55 * _PER_CLAIM**claims
