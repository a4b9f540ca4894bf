"""What a match's neighbours, and the note's own abbreviations, say about it."""

from collections.abc import Iterable

from clinmlm.tagging.folding import COMMON_KEYS, fold_word, read_wordlist
from clinmlm.tagging.forms import HEADS
from clinmlm.tagging.words import Word

Span = tuple[int, int, str, str]  # first word, the word after the last, type and code

_POSITIONS = frozenset(read_wordlist("positions"))
_HEADING_KEYS = frozenset(map(fold_word, read_wordlist("headings")))
_HEADING_OR_COMMON = _HEADING_KEYS | COMMON_KEYS
_MAX_HEADING_WORDS = 7
_SERVICES = frozenset(("clinic", "department", "team", "ward"))  # `epilepsy clinic` is a place, and no finding
_JOINED_TYPES = ("anatomical_site", "procedure")  # `femoral artery`, `Doppler examination`
_MAX_JOINED_WORDS = 8


def in_context(matches: Iterable[tuple[int, int, str | None, str]], words: list[Word]) -> list[Span]:
    """`words` has a blank before each sentence and at its end, so every match has a neighbour on both sides."""
    spans: list[Span] = []
    defined: dict[str, tuple[str, str]] = {}
    last_first = last_stop = 0
    last_type, last_code = None, ""
    for first, stop, entity_type, code in matches:
        word = words[first]
        if word.needs_context and stop == first + 1:
            if word.key in HEADS:
                is_next = first == last_stop and stop - last_first <= _MAX_JOINED_WORDS
                if is_next and last_type in ("anatomical_site", "disease_disorder", "procedure"):
                    first, entity_type = spans.pop()[0], HEADS[word.key]
                    code = last_code if entity_type == last_type else ""
                elif first > last_stop and _is_name(words, first - 1):
                    first, entity_type, code = first - 1, HEADS[word.key], ""
            else:
                if last_type and first == last_stop + 1 and _abbreviates(words, last_first, first):
                    defined[word.text] = last_type, last_code
                entity_type, code = defined.get(word.text) or (entity_type, code)
                if word.key in COMMON_KEYS and _is_shouted(words, first):
                    continue
        if entity_type is None or words[stop].key in _SERVICES:
            continue
        if word.key in _HEADING_KEYS and _is_heading(words, first, stop, last_stop):
            continue
        if entity_type == "anatomical_site":
            while first > last_stop and words[first - 1].key in _POSITIONS and stop - first < _MAX_JOINED_WORDS:
                first -= 1
        goes_on = first == last_stop and entity_type == last_type and entity_type in _JOINED_TYPES
        if goes_on and stop - last_first <= _MAX_JOINED_WORDS and not (code and last_code):  # each keeps its code
            first, code = spans.pop()[0], code or last_code
        last_first, last_stop, last_type, last_code = span = (first, stop, entity_type, code)
        spans.append(span)
    return spans


def _is_heading(words: list[Word], first: int, stop: int, last_stop: int) -> bool:
    """Whether these words only name a part of the note, as in `DRUG ALLERGIES:` but not in `Penicillin allergy:`."""
    start, end = first, stop
    while words[end].key in _HEADING_OR_COMMON and end - first < _MAX_HEADING_WORDS:
        end += 1
    if words[end].text.strip(" :"):
        return False
    while words[start - 1].text.strip() and end - start <= _MAX_HEADING_WORDS:
        start -= 1
    if end - start > _MAX_HEADING_WORDS or last_stop > start:
        return False
    if len(words[first].key) <= 2 and end - start > 1:  # `History of PE:` is about an embolism
        return False
    if words[end].text == ":":
        return all(word.key in _HEADING_KEYS for word in words[first:stop])
    # With no colon, all of it must be such words, and it has a capital and no full stop.
    is_title = len(words[first].key) > 2 and words[start].text[0].isupper()
    return is_title and all(word.key in _HEADING_KEYS for word in words[start:end])


def _is_name(words: list[Word], index: int) -> bool:
    """A capital tells nothing at the start of a sentence, or where the next word has one too."""
    text = words[index].text
    if not text[:1].isupper() or words[index].key in COMMON_KEYS or not words[index + 1].text.islower():
        return False
    return not text[1:].islower() or "'" in text or bool(words[index - 1].text.strip())


def _abbreviates(words: list[Word], first: int, index: int) -> bool:
    """As in `alveolar hemorrhage (DAH)`: in brackets, with the initial of the entity's first or last word."""
    if words[index - 1].text != "(" or words[index + 1].text != ")":
        return False
    letters = words[index].key
    return words[first].key[:1] == letters[0] or words[index - 2].key[:1] in letters[1:]


def _is_shouted(words: list[Word], index: int) -> bool:
    """`ALL` in `ALL SYSTEMS NEGATIVE`, in `ALL: none` or alone as a heading is no leukemia."""
    before, after = words[index - 1].text, words[index + 1].text
    return (
        after == ":"
        or not (before + after).strip()
        or any(len(text) > 1 and text.isupper() for text in (before, after))
    )
