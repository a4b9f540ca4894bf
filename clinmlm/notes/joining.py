"""Notes from their parts, which come in any order. They wait in sorted spills, so that memory has a bound."""

import json
import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from operator import attrgetter, itemgetter

import pyarrow as pa

from clinmlm.core.storage.shuffle import SpillWriter, hash_key, rows_of
from clinmlm.notes.formats.fhir import SAME_ATTACHMENT
from clinmlm.notes.note import BAD, Dropped, Note, Part
from clinmlm.notes.patients import patient_key
from clinmlm.notes.tables.seams import Seams

RANGE_BYTES = 32_000_000  # of parts that are joined at once
_TEXT = pa.large_string()
PART_SCHEMA = pa.schema(
    [
        *((name, pa.int64()) for name in ("key", "arrival")),
        *zip(Part._fields, (_TEXT, _TEXT, _TEXT, _TEXT, _TEXT, pa.int64(), pa.float64(), *[_TEXT] * 3), strict=True),
    ]
)
Joined = tuple[str, Note | Dropped]  # with the place of its first part
_Gathered = tuple[str, Note | Dropped, list[str]]  # and with the rows that are to be its text


class PartWriter(SpillWriter):
    def __init__(self, path_of: Callable[[int], str], secret: bytes | None = None) -> None:
        super().__init__(PART_SCHEMA, path_of, secret)

    def add_part(self, part: Part) -> None:
        self.add((hash_key(part.group.encode()), self.size, *part), len(part.text) + len(part.place) + 400)


def count_ranges(size: int) -> int:
    return math.ceil(size / RANGE_BYTES)


def join_parts(table: pa.Table, joiner: str, counts: Counter[str]) -> Iterator[Joined]:
    """The table holds whole groups. Their notes come in the order in which their first parts were read."""
    joined = []
    for _, group in groupby(rows_of(table.sort_by([("group", "ascending"), ("arrival", "ascending")])), itemgetter(2)):
        arrivals, parts = zip(*((row[1], Part(*row[2:])) for row in group), strict=True)
        is_report = parts[0].group.startswith(SAME_ATTACHMENT)
        joined += [(arrivals[0], *each) for each in (_reports(parts) if is_report else _rows(parts))]
    seams = Seams([rows for *_, rows in joined], joiner)
    for _, place, note, rows in sorted(joined, key=itemgetter(0)):
        if rows and isinstance(note, Note):
            counts["rows_joined"] += len(rows)
            note.text = seams.joined(rows)
        yield place, note


def _reports(parts: Sequence[Part]) -> Iterator[_Gathered]:
    """A part with no place marks a DocumentReference that has been read."""
    is_read = not all(part.place for part in parts)
    for part in filter(attrgetter("place"), parts):
        note = Note(part.id, part.patient, part.text, date=part.date)
        yield part.place, Dropped("report_also_a_document") if is_read else note, []


def _rows(parts: Sequence[Part]) -> Iterator[_Gathered]:
    *older, last = sorted({part.version for part in parts})
    parts = sorted((part for part in parts if part.version == last), key=attrgetter("line"))
    place = parts[0].place
    yield from [(place, Dropped("older_version"), [])] * len(older)
    lines: dict[int, str] = {}
    for part in parts:  # a query's joins can repeat a row
        if lines.setdefault(part.line, part.text) != part.text:
            fault = "has the note id and line of a row with other text; give --line_column or --version_column"
            yield place, Dropped(BAD, f"{part.place}: {fault}"), []
            return
    yield place, _note(parts, list(lines)), list(lines.values())


def _note(parts: Sequence[Part], lines: list[int]) -> Note | Dropped:
    """With no text yet."""
    place, reasons = parts[0].place, {part.dropped for part in parts}
    patients = sorted({part.patient for part in parts if part.patient})
    if len(set(map(patient_key, patients))) > 1:
        return Dropped(BAD, f"{place}: this note's rows name several patients; give a unique --id_column")
    if "flagged_as_error" in reasons:
        return Dropped("flagged_as_error", note_id=parts[0].id)
    if "" not in reasons:  # a type or a date may stand in one of the rows only
        return Dropped(min(reasons))
    if lacking := next((due for due, line in enumerate(lines, min(lines[0], 1)) if due != line), None):
        fix = "give --input all its rows, or --line_column none if that column does not count them"
        return Dropped(BAD, f"{place}: this note lacks line {lacking}; {fix}")
    known = sorted({tuple(pair) for text in {part.known for part in parts} if text for pair in json.loads(text)})
    date = min((part.date for part in parts if part.date), default="")  # UNREAD_DATE sorts after any day
    return Note(parts[0].id, patients[0] if patients else None, "", known=known, date=date)
