"""A note's identifiers, from every source together."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable

from clinmlm.core.text.document import Entity
from clinmlm.notes.note import Note
from clinmlm.pseudonyms.kinds import kind_of
from clinmlm.pseudonyms.known import Known
from clinmlm.pseudonyms.locales import load_locale
from clinmlm.pseudonyms.lookalikes import EPONYMS, INVISIBLE, LETTERS, as_typed, folded, is_eponym
from clinmlm.pseudonyms.patterns.anchors import AnchorFinder
from clinmlm.pseudonyms.patterns.search import find_by_pattern
from clinmlm.pseudonyms.patterns.words import Rank, rank_of
from clinmlm.pseudonyms.roster import Roster
from clinmlm.pseudonyms.settings import PseudonymSettings

_CONTENT = re.compile(r"[^\W_](?:.*[^\W_])?", re.DOTALL)
_LEAST_ID_CHARS = 5  # a shorter patient id is as likely a dose or a year


class Finder:
    def __init__(self, settings: PseudonymSettings, roster: Roster | None = None, tagger: str | None = None) -> None:
        """`tagger` is where the settings' own has been copied to, if it has."""
        self._locale, self._roster = load_locale(settings.locale), roster
        self._anchors = AnchorFinder(self._locale.dates)
        self._kept = set(map(str.casefold, settings.phi_keep))
        self._tagger = None
        if settings.phi_tagger:
            from clinmlm.pseudonyms.model import PhiTagger  # only a job with a model needs its imports

            self._tagger = PhiTagger(tagger or settings.phi_tagger, settings.phi_threshold)

    def known_of(self, note: Note) -> list[tuple[str, str]]:
        """Columns of its record and of the roster, with their values."""
        return [*note.known, *(self._roster.of(note.patient) if self._roster else ())]

    def find(self, note: Note) -> tuple[list[Entity], list[str]]:
        """Spans in order that do not overlap, each with its kind; and the words of the patient's known names."""
        text, hidden = _as_seen(note.text)
        own_id = [("mrn", note.patient)] if note.patient and len(note.patient) >= _LEAST_ID_CHARS else []
        known = Known((column, _as_seen(value)[0]) for column, value in (*self.known_of(note), *own_id))
        patients_names = list(known.names)
        given = [
            Entity(start - bisect_left(hidden, start), end - bisect_left(hidden, end), kind_of(label))
            for start, end, label, *_ in note.identifiers or ()
        ]
        found = [span for span in self._find(text, known, given) if span.type not in self._kept]
        seen_before = [offset - number for number, offset in enumerate(hidden)]
        return [
            Entity(start + bisect_right(seen_before, start), end + bisect_left(seen_before, end), kind)
            for start, end, kind, *_ in found
        ], patients_names

    def _find(self, text: str, known: Known, given: list[Entity]) -> list[Entity]:
        plain, anchors = folded(text), self._anchors.find(text)
        matched, guessed = list(find_by_pattern(text, plain, self._locale, anchors)), []
        for span, label in self._tagger.find(text) if self._tagger else ():
            if not (self._kept & {label.casefold(), span.type} or is_eponym(text, span.start, span.end)):
                guessed.append(span)
        # A name that was found once is looked for in the rest of its note.
        for word in _words_of_names(text, (*given, *guessed)):
            known.add_name(word)
        for word in _words_of_names(text, matched):
            is_term = folded(word) in EPONYMS or (word.isupper() and len(word) < 5)
            # The list of ordinary words is English, so another language's show only by their lower case.
            if rank_of(word) and not is_term and (rank_of(word) != Rank.UNKNOWN or f" {word.lower()} " not in text):
                known.add_name(word)
        return _apart(text, [*given, *known.find(text, plain, anchors.words), *matched], guessed)


def _words_of_names(text: str, spans: Iterable[Entity]) -> list[str]:
    names = (text[start:end] for start, end, kind, *_ in spans if kind == "name" and text[start] != "[")
    words = dict.fromkeys(word for name in names for word in LETTERS.findall(name))
    return [word for word in words if word[0].isupper() and len(word) > 2]


def _as_seen(text: str) -> tuple[str, list[int]]:
    """Without the signs that nobody sees, and with plain hyphens and spaces; and where those signs were."""
    if text.isascii():
        return text, []
    return as_typed(text), [sign.start() for sign in INVISIBLE.finditer(text)]


def _is_whole_date(text: str, span: Entity) -> bool:
    return span.type == "date" and not text[span.start : span.end].isalnum()


def _apart(text: str, sure: list[Entity], guessed: list[Entity]) -> list[Entity]:
    """Of spans that overlap, the longer stays whole and the other keeps what is left, so no letter or digit is let go.

    Any span gives way to a date's pattern, whose bounds suit a shift, and to a MIMIC mark. A year or a month alone
    may be part of a number, an address or a name, and so takes its turn.
    """
    first = [span for span in sure if _is_whole_date(text, span) or text.startswith("[**", span.start)]
    ranked = [span for own in (first, sure + guessed) for span in sorted(own, key=lambda span: span.start - span.end)]
    taken, kept = bytearray(len(text)), []
    for span in ranked:
        start = span.start
        while (start := taken.find(0, start, span.end)) >= 0:
            stop = span.end if (found := taken.find(1, start, span.end)) < 0 else found
            taken[start:stop] = b"\1" * (stop - start)
            if content := _CONTENT.search(text, start, stop):
                kept.append(span if (start, stop) == span[:2] else Entity(*content.span(), span.type))
            start = stop
    return sorted(kept)
