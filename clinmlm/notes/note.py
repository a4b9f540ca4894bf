"""What a reader yields for each record: a note, a part of one, or the reason why it is none."""

import re
from bisect import bisect_left
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from clinmlm.core.text.document import Document, Entity

MAX_NOTE_CHARS = 5_000_000  # some 800,000 words
BAD, SKIPPED, NO_INLINE_TEXT = "bad_record", "skipped_file", "no_inline_text"
UNREAD_DATE = "?"  # for a cell that is no day, or can be read as two, until the reader has counted it


@dataclass(repr=False)
class Note(Document):
    tagged: bool = False  # it came with its entities, even if there are none
    place: str = field(default="", compare=False)  # its file and row, for messages
    known: list[tuple[str, str]] = field(default_factory=list)  # identifying columns of its record, with their values
    identifiers: list[Entity] | None = None  # spans that its record marks as such
    replaced: list[tuple[Entity, str]] = field(default_factory=list)  # each surrogate, and the text that it replaced
    original_key: int | None = None  # the hash of its text before that was pseudonymised
    date: str = ""  # as 2019-01-31. This and the next are for a command that `keeps_origin`
    stored: str | None = None  # its text with the markup or markers, where those were taken out


class Dropped(NamedTuple):
    reason: str
    fault: str = ""  # for a bad record: its file, its row and the fix, never its words
    note_id: str = ""  # if the record withdraws a note, of which an earlier export may have held a version


class Part(NamedTuple):
    """A record whose meaning depends on others, which may lie in any file: those with the same `group`."""

    group: str
    place: str
    id: str = ""
    patient: str | None = None
    text: str = ""
    line: int = 1
    version: float = 0.0
    dropped: str = ""  # the reason, if a filter would drop this record
    known: str = ""  # as JSON
    date: str = ""

    def __repr__(self) -> str:
        return f"Part({self.place})"  # the rest is patient data


def too_long(place: str) -> Dropped:
    return Dropped(BAD, f"{place}: a note passes {MAX_NOTE_CHARS:,} characters; store one note a file, row or line")


def with_plain_lines(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def untagged(note: Note) -> Note:
    return replace(note, entities=[], tagged=False)


def tidy(note: Note) -> Note:
    """Trimmed and with LF line breaks, so that the corpus does not depend on how a file was saved."""
    text = with_plain_lines(note.text)
    indent = len(text) - len(text.lstrip())
    text = text.strip()
    if len(text) == len(note.text) or not (note.sentences or note.entities):
        return replace(note, text=text)
    returns = [match.start() for match in re.finditer("\r\n", note.text)]

    def moved(offset: int) -> int:
        return min(max(offset - bisect_left(returns, offset) - indent, 0), len(text))

    sentences = [(moved(start), moved(end)) for start, end in note.sentences]
    entities = [each._replace(start=moved(each.start), end=moved(each.end)) for each in note.entities]
    return replace(note, text=text, sentences=sentences, entities=entities)
