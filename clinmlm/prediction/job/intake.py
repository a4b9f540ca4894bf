"""The notes that were read wait in the workspace, in their order, and each gets an entry that stands for it.

An entry has a `key`, which is the note's name, and a `digest` of all that decides its rows. A note with no id of its
own is called after its file and row. That is no lasting name, so its key is its content, and its row is kept apart.
"""

import hashlib
import json
import re
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from clinmlm.core import storage
from clinmlm.core.storage.listing import Pattern
from clinmlm.core.storage.shuffle import KEY_BITS, SpillWriter, rows_of
from clinmlm.core.text.document import Entity
from clinmlm.notes.note import Note
from clinmlm.notes.patients import listed_key
from clinmlm.notes.tables.columns import plain_name
from clinmlm.notes.tally import Tally
from clinmlm.pipelines import reading
from clinmlm.pipelines.merging import Shuffle
from clinmlm.pipelines.reading.units import with_true_places
from clinmlm.pipelines.workspace import Workspace

PART, PIECE, INPUT, WITHDRAWN = range(4)  # where an entry's note is, or that the input withdraws it
NO_PATIENT = -1
IDENTITY = dict.fromkeys(("key", "digest", "row", "patient"), pa.int64())
_SPILL_CHARS = 4_000_000
_NOTE_CHARS = 100  # a note costs about as much as this much more text
_NEAR = 64  # notes between two wanted ones that are quicker to read than to skip
_PLACE = re.compile(r"(?: \[slice \d+\])?, (?:row|line) (\d+)(, record \d+)?$|(, record \d+)$")


def listing_tasks(work: Workspace) -> range:
    """The numbers of those that give the entries of stored notes."""
    return range(first := reading.tasks(work)[-1] + 1, first + len(work.read_once("listings")))


NOTES = Shuffle(
    "notes",
    pa.schema({"key": pa.int64(), "text": pa.large_string(), "rest": pa.large_string()}),
    reading.tasks,
    reading.unreplaced_secret,
)
# `source` is a reading task, a part or a piece. `size` counts the characters of a note that was read, or else its rows.
ENTRIES = Shuffle(
    "entries",
    pa.schema(IDENTITY | {"origin": pa.int8()} | dict.fromkeys(("source", "ordinal", "size"), pa.int32())),
    lambda work: [*reading.tasks(work), *listing_tasks(work)],
)


class Hasher:
    """Under --pseudonymise it is keyed, or a table's list of notes would give the real ids away."""

    def __init__(self, work: Workspace) -> None:
        pseudonymiser = reading.pseudonymiser_of(work)
        self._start = hashlib.sha256(b"findings " + pseudonymiser.secret if pseudonymiser else b"")

    def __call__(self, text: str) -> int:
        (digest := self._start.copy()).update(text.encode(errors="surrogatepass"))
        return int.from_bytes(digest.digest()[:8]) >> (64 - KEY_BITS)

    def of_name(self, name: str) -> int:
        """One night's export may write 12.0 for another's 12."""
        return self(f"note {plain_name(name)}")

    def of_patient(self, patient: str | None) -> int:
        return NO_PATIENT if patient is None else self(f"patient {listed_key(patient)}")


def stage_typed_paths(work: Workspace, patterns: Sequence[str]) -> None:
    """Workers read by absolute paths, but a note that is called after its file keeps the spelling of --input."""
    relative = (text for text in patterns if not (storage.is_remote(text) or text.startswith(("/", "~"))))
    roots = [storage.absolute(Pattern.of(text, False).root) for text in relative]
    work.write("working_folder", [str(Path.cwd()).rstrip("/") + "/" if roots else "", roots])


def store_notes(work: Workspace, task: int, notes: Iterator[Note], _: Tally) -> None:
    hashed, pseudonymiser = Hasher(work), reading.pseudonymiser_of(work)
    working_folder, roots = work.read_once("working_folder")
    texts = SpillWriter(NOTES.schema, partial(NOTES.path, work, task), NOTES.secret(work))
    entries = SpillWriter(ENTRIES.schema, partial(ENTRIES.path, work, task), ENTRIES.secret(work))
    count = written = 0
    for note in notes:
        name = note.id.removeprefix(working_folder) if note.id.startswith(tuple(roots)) else note.id
        if not note.text:
            entries.add((hashed.of_name(name), 0, 0, NO_PATIENT, WITHDRAWN, task, 0, 0), 400)
            continue
        fields = json.dumps(_fields(note))
        known = pseudonymiser.known_of(note) if pseudonymiser else ""  # a roster's row decides what is replaced
        content = hashed(f"{fields}{known}{note.text}")
        if place := note.id == note.place and _PLACE.search(name):
            key, row = content, int(place[1] or 1)
            digest = hashed(f"{content} {name[: place.start()]}{place[2] or place[3] or ''}")
        else:
            key, row, digest = hashed.of_name(name), 0, hashed(f"{content} {name}")
        size = len(note.text) + _NOTE_CHARS
        entries.add((key, digest, row, hashed.of_patient(note.patient), INPUT, task, count, size), 400)
        texts.add((count, note.text, f"[{json.dumps([name, note.place])},{fields}]"), size + len(fields))
        count += 1
        if texts.size - written > _SPILL_CHARS:
            written = texts.size
            texts.write()
    NOTES.report(work, task, texts.write())
    ENTRIES.report(work, task, entries.write())
    work.write(f"{NOTES.name}/count-{task}", count)


def _fields(note: Note) -> list[Any]:
    """All but its name and its text. A change here would make every stored note a changed one."""
    given = note.entities if note.tagged else None
    return [note.patient, note.date, note.stored, note.sentences, given, note.known, note.identifiers]


def number_notes(work: Workspace) -> None:
    """A note's position counts all the notes that were read before it."""
    counts = work.read_each(f"{NOTES.name}/count-{task}" for task in reading.tasks(work))
    work.write("first_positions", np.cumsum([0, *counts]).tolist())


def first_positions(work: Workspace) -> np.ndarray:
    """Of each reading task's notes, and then the number of all."""
    return np.array(work.read_once("first_positions"))


def notes_at(work: Workspace, positions: np.ndarray) -> Iterator[Note]:
    """`positions` are in order."""
    firsts, tasks = first_positions(work), reading.tasks(work)
    numbers = firsts.searchsorted(positions, "right") - 1
    cuts = np.flatnonzero((np.diff(numbers) > 0) | (np.diff(positions) > _NEAR)) + 1
    for run, start in zip(np.split(positions - firsts[numbers], cuts), [0, *cuts], strict=True):
        table = NOTES.read_from(work, tasks[numbers[start]], int(run[0]), int(run[-1]) + 1)
        for _, text, rest in rows_of(table.take(run - run[0])):
            names, fields = json.loads(rest)
            yield _note(*with_true_places(work, names), text, *fields)


def _note(name: str, place: str, text: str, patient: str | None, date: str, stored: str | None, *lists: Any) -> Note:
    sentences, entities, known, identifiers = lists
    note = Note(name, patient, text, list(map(tuple, sentences)), _entities(entities or []), entities is not None)
    note.place, note.date, note.stored, note.known = place, date, stored, list(map(tuple, known))
    note.identifiers = identifiers and _entities(identifiers)
    return note


def _entities(records: list[list[Any]]) -> list[Entity]:
    return [Entity._make([*each[:4], *(tuple(map(tuple, pairs)) for pairs in each[4:])]) for each in records]
