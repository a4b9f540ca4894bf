"""The one reader of notes: from files to checked, plain notes, with a tally of all that it met."""

import io
import os
import re
import secrets
import tempfile
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack, suppress
from functools import cache, lru_cache, partial
from typing import Any, Protocol

import pyarrow as pa

from clinmlm.core import storage
from clinmlm.core.errors import ClinmlmError
from clinmlm.core.storage.shuffle import hash_key
from clinmlm.core.terminal import printable
from clinmlm.notes.fields import SPAN_NAMES, Fields
from clinmlm.notes.files.detection import (
    Format,
    NoNotesError,
    Reading,
    UnreadNotesError,
    file_name_of,
    format_of,
    no_text_column,
    read_records,
)
from clinmlm.notes.files.slices import ReadRange, Slice, SliceStream
from clinmlm.notes.files.sources import STANDARD_INPUT, Source
from clinmlm.notes.files.streams import explained, files_in
from clinmlm.notes.filters import Filters
from clinmlm.notes.formats.ctakes import read_xmi
from clinmlm.notes.formats.fhir import RESOURCE_TYPE, read_resource
from clinmlm.notes.formats.marked import unmark
from clinmlm.notes.garbling import garbling
from clinmlm.notes.joining import PartWriter, count_ranges, join_parts
from clinmlm.notes.markup import MarkupError, plain_text
from clinmlm.notes.note import BAD, MAX_NOTE_CHARS, SKIPPED, UNREAD_DATE, Dropped, Note, Part, too_long
from clinmlm.notes.patients import OptOuts, listed_key, patient_key
from clinmlm.notes.settings import NoteSettings
from clinmlm.notes.tables import columns
from clinmlm.notes.tables.delimited import MAX_CELL_CHARS
from clinmlm.notes.tally import COLUMNS, OPT_OUTS, PATIENTS, UNREAD_DATES, Tally

_MAX_RECORDS_BEFORE_A_NOTE = 10_000
_IDS_COMPARED = 20_000  # of each file, to notice notes that are cut over rows
_ENCODED_FILE = re.compile(r"%PDF-\d|JVBERi0|e1xydGY|0x(?i:7b5c727466|25504446)")  # PDF and RTF, in base64 and hex
Read = Iterator[tuple[str, Note | Part | Dropped]]  # each with its place


class PseudonymContext(Protocol):
    """How notes are read whose identifiers are to be replaced."""

    columns: list[str]  # that the user named, and that every file must have

    def identifying(self, names: tuple[str, ...]) -> list[str]:
        """Those of a record's columns that hold identifiers."""

    def refusal(self, note: Note) -> Dropped | None:
        """For a note whose patient's name would stay."""


class Reader:
    def __init__(
        self,
        settings: NoteSettings,
        excluded: OptOuts | None = None,
        private: PseudonymContext | None = None,
    ):
        self._private, self._identifier_columns = private, private.columns if private else []
        self.settings, self.tally = settings, Tally()
        self._excluded = {path: set(map(listed_key, patients)) for path, patients in (excluded or {}).items()}
        self.tally.listed = len(set().union(*self._excluded.values()))
        self.tally.counts.update({OPT_OUTS + path: 0 for path in self._excluded})
        self._filters = Filters(settings)
        self._fields_among = lru_cache(64)(partial(Fields.among, settings=settings))

    def read_all(
        self, sources: Iterable[Source], on_error: Callable[[Source, Exception], None] | None = None
    ) -> Iterator[Note | Dropped]:
        """In this process. Joined notes come last; many wait in temporary files, whose key only this process has."""
        with ExitStack() as stack:
            folder = cache(lambda: stack.enter_context(tempfile.TemporaryDirectory(prefix="clinmlm-")))
            parts = PartWriter(lambda number: f"{folder()}/{number}.spill", secrets.token_bytes(32))
            for source in sources:
                try:
                    yield from self.read(source, parts)
                except (ClinmlmError, FileNotFoundError, PermissionError) as error:
                    if not on_error:
                        raise
                    on_error(source, error)
            for table in parts.ranges(count_ranges(parts.size)):
                yield from self.join(table)

    def read(self, source: Source, parts: PartWriter) -> Iterator[Note | Dropped]:
        """A file that cannot be read to its end is an error."""
        self.take_date_order_from(partial(date_order, source, self.settings))
        with explained(source.path, self.settings.encoding):
            if source.is_packed and not source.size:
                raise EOFError
            for name, stream in files_in(source.path):
                named = source.named and not name.startswith(f"{source.path}/")
                yield from self.read_file(name, stream, named, parts)

    def read_file(
        self, name: str, stream: io.BufferedReader, named: bool, parts: PartWriter
    ) -> Iterator[Note | Dropped]:
        """One that is not packed."""
        try:
            with explained(name, self.settings.encoding):
                yield from self._sorted(self._file(name, stream, named), parts)
        except NoNotesError as error:
            # A shell expands `*.csv.gz` to MIMIC-IV's detail tables too.
            if named and not file_name_of(name).endswith("_detail.csv"):
                raise
            yield self._counted(name, Dropped(BAD if isinstance(error, UnreadNotesError) else SKIPPED, str(error)))

    def peek(self, source: Source) -> Iterator[Note | Part]:
        """A file's records as they are, for a check at the start. Its faults are left for `read` to report."""
        with suppress(ClinmlmError, OSError), explained(source.path, self.settings.encoding):
            for name, stream in files_in(source.path):
                with suppress(NoNotesError):
                    yield from (item for _, item in self._file(name, stream, False) if not isinstance(item, Dropped))

    def take_date_order_from(self, find: Callable[[], str | None]) -> None:
        """For the notes that follow. `find` is asked only when a date can be read as two days."""
        self._filters.order_in_file = cache(find)

    def read_slice(
        self, path: str, name: str, own: Slice, parts: PartWriter, reading: Reading, read: ReadRange | None = None
    ) -> Iterator[Note | Dropped]:
        """Its places bear `name`, and count rows as if no other slice came before."""
        read = read or partial(storage.read_bytes, path)
        stream: Any = storage.open_file(path) if own.kind == "parquet" else io.BufferedReader(SliceStream(read, own))
        with explained(name, self.settings.encoding), stream:
            yield from self._sorted(self._records(name, stream, own.kind, reading), parts)

    def _sorted(self, read: Read, parts: PartWriter) -> Iterator[Note | Dropped]:
        for place, item in read:
            if isinstance(item, Part):
                parts.add_part(item)
            else:
                yield self._counted(place, item)

    def join(self, parts: pa.Table) -> Iterator[Note | Dropped]:
        for place, note in join_parts(parts, self.settings.line_joiner, self.tally.counts):
            yield self._counted(place, note)

    def tell(self) -> None:
        self.tally.tell_with_drops()

    def _file(self, name: str, stream: io.BufferedReader, named: bool) -> Read:
        if name == os.devnull:  # it stands for no notes, and not for an empty one
            return
        kind = format_of(name, stream.peek(), named, self.settings)
        if kind not in ("xmi", "text"):
            yield from self._records(name, stream, kind)
        elif self._filters:
            raise NoNotesError(f"{name}: has no columns for --keep, --since or --until; remove those, or this file")
        elif self._identifier_columns:
            raise UnreadNotesError(f"{name}: has no columns for --identifier_columns; remove that, or this file")
        elif kind == "xmi":
            yield name, read_xmi(name, stream)
        else:
            text = io.TextIOWrapper(stream, self.settings.encoding, newline="").read(MAX_CELL_CHARS + 2)
            yield name, Note(name, None, text.removeprefix("\ufeff"))

    def _records(self, name: str, stream: io.BufferedReader, kind: Format, reading: Reading | None = None) -> Read:
        settings = self.settings

        def needed(names: Sequence[str]) -> Collection[str | None]:
            if not (fields := Fields.among(names, settings)):
                raise no_text_column(name, settings.text_column)
            fields.check(name, names, settings)
            asked = map(columns.column_name, settings.named_columns().values())
            return {
                *fields,
                *asked,
                *SPAN_NAMES,
                *self._filters.kept,
                "iserror",
                *(self._private.identifying(tuple(names)) if self._private else ()),
            }

        textless: list[str] = []  # bad records if the file has a note, and else a file of something else
        texts: dict[str, int] = {}  # hashed, by note id
        taken, number, is_first = None, 0, not reading or reading.is_first
        records = read_records(
            name, stream, kind, settings, settings.text_column, settings.patient_column, needed, reading
        )
        for number, record in enumerate(records, 1):
            place, values, fault = record
            if fault:
                yield place, Dropped(BAD, f"{place}: {fault}")
            elif RESOURCE_TYPE in values and kind != "table":
                self._require_identifier_columns(name, ())
                yield from ((place, item) for item in read_resource(record, settings, self._filters))
            elif fields := self._fields_among(tuple(values)):
                if fields != taken:
                    if (is_first and not taken) or kind == "table":  # a JSON object may leave out what it lacks
                        fields.check(name, values, settings)
                        self._require_identifier_columns(name, values)
                    self.tally.note_example(COLUMNS, printable((taken := fields).described()))
                identifying = self._private.identifying(tuple(values)) if self._private else None
                if isinstance(item := fields.read(record, self._filters, identifying), Note):
                    if fields.id == "note_id" and item.id and number < _IDS_COMPARED and not settings.line_column:
                        self._compare_with_earlier_rows(item, place, texts)
                    item.id = item.id or place
                yield place, item
            else:
                textless.append(place)
                if len(textless) > _MAX_RECORDS_BEFORE_A_NOTE and not taken:
                    break
        if (textless and not taken) or (is_first and not number and kind.startswith("json")):
            raise no_text_column(name, settings.text_column)
        for place in textless:
            fault = f"has no {settings.text_column or 'text'} key; add it, or remove the record"
            yield place, Dropped(BAD, f"{place}: {fault}")

    def _compare_with_earlier_rows(self, note: Note, place: str, texts: dict[str, int]) -> None:
        if texts.setdefault(note.id, hash(note.text)) != hash(note.text):
            self.tally.counts["repeated_ids"] += 1
            if self._private:  # a name that is cut in two would stay
                fix = "name the column that numbers its rows with --line_column, or give --line_column none"
                raise ClinmlmError(f"{place}: has the note_id of an earlier row; {fix}")

    def _require_identifier_columns(self, name: str, names: Collection[str]) -> None:
        """Or its notes would keep their names, in silence."""
        if missing := [column for column in self._identifier_columns if column not in names]:
            raise ClinmlmError(f"{name}: has no column or key named {missing[0]}; check --identifier_columns")

    def _counted(self, place: str, note: Note | Dropped) -> Note | Dropped:
        tally = self.tally
        if isinstance(note, Note):
            note = self._checked(note, place)
        if isinstance(note, Note) and self._excluded:
            if note.patient is None:
                note = Dropped("unknown_patient", note_id=note.id)  # it may be an excluded one's
            elif lists := [path for path, keys in self._excluded.items() if listed_key(note.patient) in keys]:
                tally.matched.add(listed_key(note.patient))
                tally.counts.update(OPT_OUTS + path for path in lists)
                note = Dropped("excluded_patient", note_id=note.id)
        if isinstance(note, Note):
            note.place = place
            note = (self._private and self._private.refusal(note)) or note
        if isinstance(note, Dropped):
            (tally.counts if note.reason == SKIPPED else tally.dropped)[note.reason] += 1
            if note.fault:
                tally.note_example(note.reason, note.fault)
            return note
        tally.counts["notes"] += 1
        tally.counts["tagged"] += note.tagged
        if note.date == UNREAD_DATE:
            tally.counts[UNREAD_DATES] += 1
            note.date = ""
        if sign := garbling(note.text, self.settings.keep_markup):
            tally.counts[sign] += 1
            tally.note_example(sign, place)
        if note.patient is not None:
            tally.counts["with_patient"] += 1
            if len(tally.examples[PATIENTS]) < 2:
                tally.note_example(PATIENTS, str(hash_key(patient_key(note.patient).encode(errors="replace"))))
        return note

    def _checked(self, note: Note, place: str) -> Note | Dropped:
        """What holds for a note of any format."""
        if len(note.text) > MAX_CELL_CHARS:  # markup may be many times as long as its text
            return too_long(place)
        if _ENCODED_FILE.match(note.text):
            return Dropped(BAD, f"{place}: holds an encoded file in place of text; export the note's text")
        stored = note.text
        if not (
            self.settings.keep_markup or note.tagged or note.sentences or note.identifiers
        ):  # offsets count the text as it is
            try:
                plain = plain_text(note.text)
            except MarkupError as error:
                return Dropped(BAD, f"{place}: {error}; export it again, or as plain text")
            self.tally.counts["markup"] += plain is not note.text
            note.text = plain
        if len(note.text) > MAX_NOTE_CHARS:
            return too_long(place)
        if self.settings.marked and not note.tagged:
            if note.identifiers:
                return Dropped(BAD, f"{place}: has identifiers' offsets, which --marked would move; give entities")
            try:
                note = unmark(note, place)
            except ClinmlmError as error:
                return Dropped(BAD, str(error))
        if self.settings.keeps_origin and note.text != stored:
            note.stored = stored
        if not note.text or note.text.isspace():
            return Dropped("empty", note_id=note.id)
        try:
            note.text.isascii() or note.text.encode()
        except UnicodeEncodeError:
            return Dropped(BAD, f"{place}: the text has half of a UTF-16 surrogate pair; export it again")
        return note


def date_order(source: Source, settings: NoteSettings) -> str | None:
    """By a file's first date that only one order can read. A pipe cannot be read again."""
    if source.path == STANDARD_INPUT or not source.size:
        return None
    readers = (Reader(settings.but(date_order=order, since=None, until=None)) for order in ("mdy", "dmy"))
    for month_first, day_first in zip(*(reader.peek(source) for reader in readers), strict=False):
        if (month_first.date == UNREAD_DATE) != (day_first.date == UNREAD_DATE):
            return "mdy" if day_first.date == UNREAD_DATE else "dmy"
    return None
