"""A note with surrogates in the place of its identifiers."""

import hashlib
import threading
from bisect import bisect_left, bisect_right
from collections import Counter
from dataclasses import replace
from datetime import date
from itertools import accumulate

from clinmlm.core.storage.shuffle import hash_key
from clinmlm.core.text.context import CONTEXT_VALUES
from clinmlm.core.text.document import DOCTIMEREL, Entity
from clinmlm.notes.note import BAD, Dropped, Note, tidy
from clinmlm.notes.patients import listed_key
from clinmlm.notes.tables.columns import DATE, column_name
from clinmlm.pseudonyms.dates import Calendar
from clinmlm.pseudonyms.finder import Finder
from clinmlm.pseudonyms.key import read_key
from clinmlm.pseudonyms.kinds import NAME_SOURCES, REPLACED, identifying_columns
from clinmlm.pseudonyms.known import has_name
from clinmlm.pseudonyms.locales import load_locale
from clinmlm.pseudonyms.lookalikes import as_typed
from clinmlm.pseudonyms.patterns.search import MIMIC_MARK
from clinmlm.pseudonyms.roster import Roster
from clinmlm.pseudonyms.settings import InputSettings
from clinmlm.pseudonyms.surrogates import Surrogates

_ONE_AT_A_TIME = threading.Lock()  # a process has one Faker, which is seeded for each draw


class IdentifierColumns:
    """A `PseudonymContext` that serves `Reader.peek` alone, and so needs no key."""

    secret = b""

    def __init__(self, settings: InputSettings) -> None:
        self.columns = list(map(column_name, settings.identifier_columns))

    def identifying(self, names: tuple[str, ...]) -> list[str]:
        return identifying_columns(names, tuple(self.columns))

    def refusal(self, note: Note) -> Dropped | None:
        return None


class Pseudonymiser(IdentifierColumns):
    def __init__(self, settings: InputSettings, tagger: str | None = None) -> None:
        super().__init__(settings)
        assert settings.pseudonym_key
        self._settings, self._key = settings, read_key(settings.pseudonym_key)
        self._locale = load_locale(settings.locale)
        self.secret = hashlib.blake2b(key=self._key, person=b"scratch", digest_size=32).digest()
        roster = (
            Roster(settings.roster, settings.patient_column, settings.encoding, settings.quotes)
            if settings.roster
            else None
        )
        self._finder = Finder(settings, roster, tagger)

    def known_of(self, note: Note) -> list[tuple[str, str]]:
        return self._finder.known_of(note)

    def refusal(self, note: Note) -> Dropped | None:
        is_covered = self._settings.patterns_are_enough or self._settings.phi_tagger or note.identifiers is not None
        if is_covered or has_name(self.known_of(note)):
            return None
        return Dropped(BAD, f"{note.place}: no column or roster row gives its patient's name; {NAME_SOURCES}")

    def __call__(self, note: Note, counts: Counter[str]) -> Note:
        with _ONE_AT_A_TIME:
            note = self.replace(note)
        counts.update(REPLACED + span.type for span, _ in note.replaced)
        return note

    def replace(self, note: Note) -> Note:
        """Its sentences and entities follow the text. It stays on its side of the held-out split."""
        found, names = self._finder.find(note)
        original_key = hash_key(tidy(note).text.encode()) if note.patient is None else None
        owner = f"patient {listed_key(note.patient)}" if note.patient is not None else f"note {original_key}"
        surrogates = Surrogates(self._key, owner.encode(errors="replace"), self._locale, names)
        written_on = [value for column, value in note.known if column in DATE]
        dates = [span[:2] for span in found if span.type == "date"]
        calendar = Calendar(note.text, dates, self._locale, self._settings.date_order, written_on)
        new = [_surrogate(note.text, span, surrogates, calendar) for span in found]
        starts, ends = [span.start for span in found], [span.end for span in found]
        shifts = [0, *accumulate(len(word) - (end - start) for word, start, end in zip(new, starts, ends, strict=True))]

        def moved(start: int, end: int) -> tuple[int, int]:
            """A span that ends inside an identifier takes all of its surrogate."""
            first, stop = bisect_right(ends, start), bisect_left(starts, end)
            start, end = (min(start, starts[first]), max(end, ends[stop - 1])) if first < stop else (start, end)
            return start + shifts[first], end + shifts[stop]

        between = [note.text[start:end] for start, end in zip([0, *ends], [*starts, None], strict=True)]
        text = "".join(part for pair in zip(between, [*new, ""], strict=True) for part in pair)
        sentences: list[tuple[int, int]] = []
        for start, end in (moved(*span) for span in note.sentences):  # two that share an identifier become one
            sentences.append((sentences.pop()[0] if sentences and start < sentences[-1][1] else start, end))
        entities = []
        for each in note.entities:
            # A code or an attribute can repeat an identifier, as a normalised date does.
            is_replaced = bisect_right(ends, each.start) < bisect_left(starts, each.end)
            labels = tuple(pair for pair in each.attributes if _is_label(*pair))
            each = each._replace(code="" if is_replaced else each.code, attributes=labels)
            entities.append(each.moved_to(tuple(moved(*part) for part in each.fragments)))
        replaced = [(Entity(*moved(start, end), kind), note.text[start:end]) for start, end, kind, *_ in found]
        note = replace(note, text=text, sentences=sentences, entities=entities, known=[], identifiers=None)
        note.replaced, note.original_key, note.stored = replaced, original_key, None
        if note.date:  # a database's `0001-01-01` cannot move back
            day = date.fromisoformat(note.date).toordinal() + surrogates.days
            note.date = date.fromordinal(day).isoformat() if day > 0 else ""
        return note


def _surrogate(text: str, span: Entity, surrogates: Surrogates, calendar: Calendar) -> str:
    original = text[span.start : span.end]
    if span.type == "date" and (moved := calendar.moved(span[:2], surrogates.days)):
        return moved.removeprefix("[**").removesuffix("**]").strip() if MIMIC_MARK.fullmatch(original) else moved
    return surrogates.of(span.type, as_typed(original))


def _is_label(attribute: str, value: str) -> bool:
    """An annotator's `experiencer` may be a name, and a `temporality` or a `doctimerel` a date."""
    if attribute == DOCTIMEREL:
        return not any(map(str.isdigit, value))
    return value.lower() in CONTEXT_VALUES.get(attribute, ())
