"""Which field of a row or a JSON object is the note, which its patient, and so on; and the note that they make."""

import json
import math
import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any, NamedTuple

from clinmlm.core.errors import ClinmlmError
from clinmlm.core.formats.tagged_lines import from_record, labelled_spans
from clinmlm.notes.files.detection import NoNotesError
from clinmlm.notes.filters import Filters
from clinmlm.notes.formats.record import Record
from clinmlm.notes.note import BAD, Dropped, Note, Part
from clinmlm.notes.patients import ROUNDED, is_rounded
from clinmlm.notes.settings import NO_COLUMN, NoteSettings
from clinmlm.notes.tables import columns
from clinmlm.notes.tables.columns import find_column, identifier, is_null, plain_name, wanted

SPAN_NAMES = ("sentences", "entities", "version", "identifiers")
_OF_FINDINGS = frozenset(("start", "end", "text", "type", "probability"))
_LINE = re.compile(r"(\d{1,9})(?:\.0+)?")


class Fields(NamedTuple):
    text: str
    patient: str | None
    id: str | None
    line: str | None
    version: str | None
    date: str | None

    @classmethod
    def among(cls, names: Collection[str], settings: NoteSettings) -> "Fields | None":
        def find(asked: str | None, usual: Sequence[str]) -> str | None:
            return None if asked == NO_COLUMN else find_column(names, wanted(asked, usual))

        if not (text := find_column(names, wanted(settings.text_column, columns.TEXT))):
            return None
        line, version = find(settings.line_column, columns.LINE), find(settings.version_column, columns.VERSION)
        note_id = find(settings.id_column, columns.JOINING_ID)
        if version == note_id or settings.line_column == NO_COLUMN:
            version = None
        if not (note_id and (line or version)):
            note_id, line, version = find(settings.id_column, columns.ID), None, None
        needs_date = settings.since or settings.until or settings.keeps_origin
        date = find(settings.date_column, columns.DATE) if needs_date else None
        return cls(text, find(settings.patient_column, columns.PATIENT), note_id, line, version, date)

    def check(self, name: str, names: Collection[str], settings: NoteSettings) -> None:
        """A column that a flag names must be there."""
        if not settings.text_column and _OF_FINDINGS.issubset(names):  # as `predict` may have left among the notes
            raise NoNotesError(f"{name}: is a table of findings; give --text_column text to read its rows as notes")
        for role, asked in settings.named_columns().items():
            if not find_column(names, wanted(asked, ())):
                raise ClinmlmError(f"{name}: has no column or key named {asked}; check --{role}_column")
            if role in ("line", "version") and not self.id:
                raise ClinmlmError(f"{name}: has no note_id to join its rows by; name that column with --id_column")

    def described(self) -> str:
        return describe_columns(**self._asdict())

    def read(self, record: Record, filters: Filters, identifier_columns: Sequence[str] | None) -> Note | Part | Dropped:
        """With no `identifier_columns`, not even an empty list, the record's identifiers are passed over."""
        place, values, _ = record
        is_error = identifier(values.get("iserror")).lower() in ("1", "1.0", "true")
        dropped = Dropped("flagged_as_error", note_id=identifier(self.id and values[self.id])) if is_error else None
        dropped = dropped or (filters.verdict(place, values, self.date) if filters else None)
        is_part = self.line or self.version
        if dropped and (dropped.fault or not is_part):
            return dropped
        text = values[self.text]
        may_be_cut_out = is_part and isinstance(text, str) and not text.strip(" \t\r\nanul")  # as `nan` of a word
        text = "" if is_null(text) and not may_be_cut_out else text
        if not isinstance(text, str):
            return Dropped(BAD, f"{place}: its text is not a string; make it one")
        ids = [values[column] if column else None for column in (self.id, self.patient)]
        if any(isinstance(value, list | dict) for value in ids):
            return Dropped(BAD, f"{place}: its id or patient is not a string or a number; make it one")
        note_id, patient = map(identifier, ids)
        if is_rounded(patient):
            return Dropped(BAD, f"{place}: {ROUNDED}")
        note = Note(note_id, patient or None, text, date=filters.date_of(values[self.date]) if self.date else "")
        if identifier_columns is not None:
            cells = ((column, values.get(column)) for column in identifier_columns)
            listed = ((column, each) for column, cell in cells for each in (cell if isinstance(cell, list) else [cell]))
            note.known = [(column, value) for column, each in listed if (value := identifier(each))]
            if not is_null(values.get("identifiers")):
                try:
                    note.identifiers = labelled_spans(values["identifiers"], text, place)
                except ClinmlmError as error:
                    return Dropped(BAD, str(error))
        if note.identifiers and is_part:
            return Dropped(BAD, f"{place}: has identifiers' offsets, which joining would move; give --line_column none")
        if isinstance(values.get("entities"), list) or isinstance(values.get("sentences"), list):
            return _with_spans(note, record)
        return self._part(note, record, dropped.reason if dropped else "") if is_part else note

    def _part(self, note: Note, record: Record, dropped: str) -> Part | Dropped:
        place, values, _ = record
        if not note.id or is_rounded(note.id):
            return Dropped(BAD, f"{place}: its {self.id} is empty or rounded, so it joins no note; export it as text")
        line = _LINE.fullmatch(identifier(values[self.line]) or "1" if self.line else "1")
        if not line:
            return Dropped(BAD, f"{place}: its {self.line} is no whole number; mend it, or give --line_column none")
        version = _version(values[self.version]) if self.version else 0.0
        if not math.isfinite(version):
            return Dropped(BAD, f"{place}: its {self.version} is no whole number or ISO time; check --version_column")
        if not f"{note.id}{note.patient}".isascii() or not note.text.isascii():
            try:
                f"{note.id}{note.patient}{note.text}".encode()
            except UnicodeEncodeError:
                return Dropped(BAD, f"{place}: has half of a UTF-16 surrogate pair; export it again")
        name = plain_name(note.id)
        return Part(
            f"{self.id} {name}",
            place,
            name,
            note.patient,
            note.text,
            int(line[1]),
            version,
            dropped,
            json.dumps(note.known) if note.known else "",
            note.date,
        )


def describe_columns(**roles: str | None) -> str:
    """Such as `text from note_text, patient from pat_id`."""
    return ", ".join(f"{role} from {column}" for role, column in roles.items() if column)


def _with_spans(note: Note, record: Record) -> Note | Dropped:
    given = {name: record.values[name] for name in SPAN_NAMES if name in record.values}
    try:
        spans = from_record({"text": note.text, **given}, record.place)
    except ClinmlmError as error:
        return Dropped(BAD, str(error))
    return replace(note, sentences=spans.sentences, entities=spans.entities, tagged=given.get("entities") is not None)


def _version(value: Any) -> float:
    """Later versions are greater. Not a number, where it cannot be told."""
    cell = identifier(value) or "0"
    try:
        if re.fullmatch(r"\d{1,15}(\.\d+)?", cell):
            return float(cell)
        time = datetime.fromisoformat(cell)
        return time.replace(tzinfo=time.tzinfo or UTC).timestamp()
    except ValueError:
        return math.nan
