"""Other ways to write a name, and how alike two words are."""

import re
from collections import defaultdict
from difflib import SequenceMatcher
from functools import lru_cache
from itertools import combinations
from os.path import commonprefix
from typing import NamedTuple

from clinmlm.tagging.folding import fold_word, read_wordlist_lines
from clinmlm.tagging.lexicons.lexicon import Lexicon
from clinmlm.tagging.lexicons.names import name_words

SHORT_LIST = 10_000  # terms. Fewer say little of what is rare, and seldom hold the span's own concept
REWORDED = 0.95  # the share of its score that a name keeps in other words
BROADER = 0.8  # the score of a name that lacks some of the span's qualifiers
_SYNONYM, _SAME_STEM = 0.85, 0.9  # what such a word counts for
LEAST_RATIO = 0.8  # of letters in common, for two spellings of one word
_STRICT_RATIO = 0.92  # which keeps `prednisolone` from `prednisone` where no lexicon has both
SYNONYMS: defaultdict[str, set[str]] = defaultdict(set)
for _line in read_wordlist_lines("synonyms"):
    for _word in _line:
        SYNONYMS[fold_word(_word)].update(map(fold_word, _line))
_ENDINGS = re.compile(
    r"(a[lnr]?|ant|ated?|ation|[ao]ry|es?|ed|enc[ey]|ent|ia[ln]?|t?ic|ical|ing|ion|s?is|ism|ity|ive|o?us|um|y)?"
)
LONGEST_ENDING = len("ation")
_ROOTS = {
    "nephro": "kidney",
    "hepato": "liver",
    "cardio": "heart",
    "neuro": "nervous system",
    "encephalo": "brain",
    "myo": "muscle",
    "myelo": "bone marrow",
    "oto": "hearing",
    "retino": "retina",
    "vasculo": "vascular",
    "angio": "vascular",
    "arterio": "artery",
    "arthro": "joint",
    "osteo": "bone",
    "gastro": "stomach",
    "entero": "intestine",
    "immuno": "immune",
}
_COMPOUND = re.compile(rf"\b({'|'.join(_ROOTS)})(?=(?:path(?:y|ies|ic)|toxic(?:ity)?|deficiency)\b)")
# What narrows a concept, and makes no other of it as `gestational` or `pulmonary` does.
_QUALIFIER = re.compile(
    r"(?i)\b(?:mellitus|(?:type|stage|grade)[\s-]++(?:\d|i+|iv)[ab]?|acute|chronic|recurrent|essential|congestive"
    r"|mild|moderate|severe|left|right|bilateral|uncontrolled|(?:poorly|well)[\s-]++controlled)\b"
)
_MOST_QUALIFIERS = 4
_GAP = re.compile(r"(?<=[^\W\d_])[\s-](?=[^\W\d_])")
_OPPOSITE = re.compile(r"hyper|hypo|micro|macro|inter|intra|ante|anti|endo|ecto|exo|osis|itis|ostomy|otomy|ectomy")


class Candidate(NamedTuple):
    score: float
    lexicon: Lexicon
    term: int


def joined(name: str) -> list[str]:
    """`clubfoot` for `club foot`."""
    return [name[: gap.start()] + name[gap.end() :] for gap in _GAP.finditer(name)]


def broader(name: str) -> list[str]:
    """`type 2 diabetes`, `diabetes mellitus` and `diabetes` for `type 2 diabetes mellitus`; the most words first."""
    found = _QUALIFIER.findall(name)[:_MOST_QUALIFIERS]
    dropped = (each for count in range(len(found)) for each in combinations(found, count + 1))
    names = (re.sub(rf"\b(?:{'|'.join(each)})\b", "", name).split() for each in dropped)
    return [" ".join(words) for words in sorted(filter(None, names), key=len, reverse=True)]


def narrows_otherwise(name: str, other: str) -> bool:
    """Whether `other` has a qualifier that `name` lacks, as `type 2 diabetes` has beside `type 1 diabetes`."""
    return not set(name_words(" ".join(_QUALIFIER.findall(other)))) <= set(name_words(f"{name} mellitus"))


def in_plain_words(name: str) -> list[tuple[str, float]]:
    """`kidney disease` for `nephropathy` or, less surely, for `kidney damage`; each with its share of the score."""
    plain = _COMPOUND.sub(lambda root: f"{_ROOTS[root[1]]} ", name.lower())
    start, _, last = plain.rpartition(" ")
    if start and last in ("pathy", "pathies", "pathic"):
        return [(f"{start} disease", REWORDED)]
    if start and last in ("toxic", "toxicity"):
        return [(f"drug induced {start} disease", REWORDED), (f"{start} disease", REWORDED**2)]
    if start and last in ("injury", "damage", "involvement", "lesion", "lesions"):
        return [(f"{start} disease", REWORDED**4)]
    return [(plain, REWORDED)] if plain != name.lower() else []


@lru_cache(maxsize=1 << 18)
def likeness(a: str, b: str, is_strict: bool = False) -> float:
    """From 0 to 1, of two folded words: the same, synonyms, forms of one stem, or spelt alike."""
    if a == b:
        return 1.0
    if b in SYNONYMS.get(a, ()):
        return _SYNONYM
    stem = len(commonprefix([a, b]))  # noqa: RUF071, since these are no paths
    if min(len(a), len(b)) < 4 or stem < 2 or not a.isalpha():
        return 0.0
    if (ours := _OPPOSITE.findall(a)) and (theirs := _OPPOSITE.findall(b)) and ours != theirs:
        return 0.0  # `hypokalemia` is no misspelling of `hyperkalemia`
    if any(_ENDINGS.fullmatch(a, cut) and _ENDINGS.fullmatch(b, cut) for cut in range(max(stem - 3, 4), stem + 1)):
        return _SAME_STEM
    ratio = SequenceMatcher(None, a, b, autojunk=False).ratio()
    return ratio**2 if ratio >= (_STRICT_RATIO if is_strict else LEAST_RATIO) else 0.0
