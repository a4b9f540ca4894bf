"""A document as the JSON line that `clinmlm tag` prints, and back."""

import json
import re
from bisect import bisect_left
from functools import cached_property
from typing import Any

from clinmlm.core.document import ENTITY_TYPES, Document, Entity
from clinmlm.core.errors import ClinmlmError

FORMAT_VERSION = 1


def to_line(document: Document) -> str:
    """Without a line break. All ASCII, so no note can break the line or steer a terminal."""
    return json.dumps(
        {
            "id": document.id,
            "patient": document.patient,
            "text": document.text,
            "sentences": document.sentences,
            "entities": [entity._asdict() for entity in document.entities],
            "version": FORMAT_VERSION,
        }
    )


def from_line(line: str, place: str) -> Document:
    """`place` names the file and line in errors, and is the id of a record that has none."""
    try:
        record = json.loads(line.removeprefix("\ufeff"))
    except (ValueError, RecursionError):
        raise ClinmlmError(f"{place}: not valid JSON; write one object a line") from None
    return from_record(record, place)


def from_record(record: Any, place: str) -> Document:
    """Only `text` is required. Sentences must be in order; entities come back sorted, and may overlap.

    An entity may quote its `text`. Its offsets must then fit the quote, as they are or counted with the other kind
    of line break.
    """
    if not isinstance(record, dict) or not isinstance(text := record.get("text"), str):
        raise ClinmlmError(f'{place}: has no "text" string; write each note as {{"text": "..."}}')
    if record.get("version") != FORMAT_VERSION and type(record.get("version")) is int and "sentences" in record:
        raise ClinmlmError(f"{place}: its format version is not {FORMAT_VERSION}; upgrade clinmlm")
    note_id, patient = (_identifier(record, key, place) for key in ("id", "patient"))
    sentences = _sentences(_list(record, "sentences", place), len(text), place)
    breaks = _LineBreaks(text)
    entities = [
        _entity(fields, breaks, f"{place}, entity {number}")
        for number, fields in enumerate(_list(record, "entities", place), 1)
    ]
    return Document(note_id or place, patient, text, sentences, sorted(entities))


def _identifier(record: dict[str, Any], key: str, place: str) -> str | None:
    value = record.get(key)
    if isinstance(value, list | dict):
        raise ClinmlmError(f'{place}: "{key}" is not a string or a number; make it one')
    return None if value in (None, "") else str(value)


def _list(record: dict[str, Any], key: str, place: str) -> list[Any]:
    value = record.get(key)
    if not isinstance(value, list | None):
        raise ClinmlmError(f'{place}: "{key}" is not a list; make it one')
    return value or []


def _offset(value: Any) -> int:
    """-1 for what is no offset. A whole float counts, as pandas writes them."""
    return int(value) if type(value) is int or (type(value) is float and value.is_integer()) else -1


def _sentences(pairs: list[Any], length: int, place: str) -> list[tuple[int, int]]:
    sentences: list[tuple[int, int]] = []
    for number, pair in enumerate(pairs, 1):
        start, end = map(_offset, pair) if isinstance(pair, list) and len(pair) == 2 else (-1, -1)
        if not (sentences[-1][1] if sentences else 0) <= start < end <= length:
            raise ClinmlmError(f"{place}, sentence {number}: must be [start, end], in the text and after the last one")
        sentences.append((start, end))
    return sentences


class _LineBreaks:
    """Moves offsets that were counted after a tool had turned every line break into LF, or into CRLF."""

    def __init__(self, text: str) -> None:
        self.text = text

    @cached_property
    def _shifts(self) -> list[tuple[list[int], int]]:
        crlf = [match.start() - seen for seen, match in enumerate(re.finditer("\r\n", self.text))]
        lf = [match.start() + seen for seen, match in enumerate(re.finditer("(?<!\r)\n", self.text))]
        return [(crlf, 1), (lf, -1)]

    def realign(self, start: int, end: int, quote: str) -> tuple[int, int] | None:
        if self.text[start:end].split() == quote.split():
            return start, end
        for breaks, step in self._shifts:
            left, right = (offset + step * bisect_left(breaks, offset) for offset in (start, end))
            if self.text[left:right].split() == quote.split():
                return left, right
        return None


def _entity(fields: Any, breaks: _LineBreaks, place: str) -> Entity:
    if not isinstance(fields, dict):
        raise ClinmlmError(f'{place}: must be an object with "start", "end" and "type"')
    kind = str(fields.get("type")).strip().lower()
    if kind not in ENTITY_TYPES:
        raise ClinmlmError(f'{place}: unknown "type"; use one of {", ".join(ENTITY_TYPES)}')
    start, end = _offset(fields.get("start")), _offset(fields.get("end"))
    if 0 <= start < end and isinstance(quote := fields.get("text"), str):
        if not (span := breaks.realign(start, end, quote)):
            raise ClinmlmError(f'{place}: its offsets do not fit its "text"; count characters of the note as stored')
        start, end = span
    if not 0 <= start < end <= len(breaks.text):
        raise ClinmlmError(f'{place}: "start" and "end" must be whole numbers, in order and within the text')
    return Entity(start, end, kind)
