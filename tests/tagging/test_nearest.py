"""The compiled search for the nearest names, beside a plain one that weighs every name."""

import math
import random

import pytest

from clinmlm.tagging.lexicons.lexicon import Lexicon
from clinmlm.tagging.lexicons.names import name_words
from clinmlm.tagging.lexicons.terms import Term
from clinmlm.tagging.linking import nearest
from clinmlm.tagging.linking.variants import likeness

WORDS = """renal kidney kidneys ulcer ulceration ulcerative pneumonia pneumonnia pneumonitis hyperkalemia hypokalemia
left acute non with disease type 2 b lobe cardiac heart опухоль опухоли fibrosis fibrotic prednisone prednisolone"""
VAGUE, CLAIMS = {"disease", "with", "type"}, {"left", "acute"}


def plain_scores(name, lexicon, everything, are_few):
    ours = name_words(name)

    def weight(word):
        return math.log(1 + nearest.SHORT_LIST / (sum(word in each for each in everything) + 10)) * (
            0.1 if word in VAGUE else 1
        )

    def share(words, others):
        covered = [max(likeness(*pair, are_few) for pair in pairs) for pairs in others]
        return sum(weight(word) * like for word, like in zip(words, covered, strict=True)) / sum(
            map(weight, words)
        ), covered

    def score(theirs):
        our_share, _ = share(ours, [[(a, b) for b in theirs] for a in ours])
        their_share, covered = share(theirs, [[(a, b) for a in ours] for b in theirs])
        added = [word for word, like in zip(theirs, covered, strict=True) if not like]
        claims = sum(len(word) == 1 or word in CLAIMS or weight(word) > max(map(weight, ours)) for word in added)
        claims = len(set(added) - VAGUE) if are_few else claims
        return our_share**0.45 * their_share**0.55 * 0.8**claims * (("non" in ours) == ("non" in theirs))

    def rough(text):
        likes = [(word, max(likeness(word, other) for other in name_words(text))) for word in ours]
        letters = sum(like * (len(word) + 1) for word, like in likes)
        return sum(like * weight(word) for word, like in likes) * min(letters / len(text.encode()), 1)

    roughs = list(map(rough, lexicon.texts()))
    shortlist = sorted((term for term, each in enumerate(roughs) if each), key=lambda term: -roughs[term])[:25]
    names = {term: (lexicon.text(term), lexicon.name(lexicon.concept[term])) for term in shortlist}
    return {
        term: score(name_words(text)) * (0.85 + 0.15 * score(name_words(own))) for term, (text, own) in names.items()
    }


@pytest.mark.slow  # the first to run compiles the kernels
@pytest.mark.parametrize("are_few", [False, True])
def test_it_finds_and_scores_the_same_names(are_few, monkeypatch):
    draw = random.Random(0)
    names = [" ".join(draw.choices(WORDS.split(), k=draw.randint(1, 4))) for _ in range(260)]
    lexicons = [
        Lexicon.of([("", (Term(name, "event", code=f"C{n // 2}") for n, name in enumerate(own)))])
        for own in (names[:200], names[200:240])
    ]
    monkeypatch.setattr(nearest, "SHORT_LIST", 10_000 if are_few else 240)
    monkeypatch.setattr(nearest, "is_core_term", lambda name: False)
    search, everything = nearest.NearestNames(lexicons), [set(name_words(name)) for name in names[:240]]
    search._are_few = are_few
    for name in [*names[240:], "kidny ulcers", "unheard"]:
        found = search.scored(name, 0)
        for lexicon in lexicons:
            ours = {term: score for score, own, term in found if own is lexicon}
            assert ours == pytest.approx(plain_scores(name, lexicon, everything, are_few))
