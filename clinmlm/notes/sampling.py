"""A random share of the notes, for which little of the input is read. Every note has the same chance.

Files are drawn first. What is read in bulk, a file or a row group, is drawn more often the larger it is, and gives a
share of its patients. Only where that would take too long does a plain table give short slices, since a slice has
neither whole patients, nor all the rows of a note, nor the header of an export that was joined to the first.
"""

import math
import random
from collections.abc import Callable, Iterator
from functools import partial

import pyarrow as pa

from clinmlm.core import storage
from clinmlm.core.errors import ClinmlmError
from clinmlm.core.storage.shuffle import KEYS, hash_key
from clinmlm.notes.files.detection import Reading
from clinmlm.notes.files.slices import Slice, chosen_slices, slices_of
from clinmlm.notes.files.sources import Source, text_bytes
from clinmlm.notes.joining import PartWriter
from clinmlm.notes.note import BAD, Dropped, Note, Part
from clinmlm.notes.patients import OptOuts, patient_key
from clinmlm.notes.reader import PseudonymContext, Read, Reader
from clinmlm.notes.settings import NoteSettings

SLICE_BYTES = 32_000  # short, since a table's neighbouring rows are often one patient's
BULK_BYTES = 5_000_000_000  # of input, which are read in about two minutes
FILES, BULKS = 500, 50  # about how many of each a sample comes from, where there are more
_STRETCH_CHARS = 10_000_000  # patients are drawn afresh in each, so that no placeholder id can fill a sample
_NOTE_CHARS = 500  # what a note takes in memory, besides its text


class SamplingReader(Reader):
    def __init__(
        self, settings: NoteSettings, excluded: OptOuts | None, private: PseudonymContext | None, share: float, of: int
    ) -> None:
        """`of` is the size of the whole input, as `text_bytes` counts it."""
        super().__init__(settings, excluded, private)
        self.share, self._total = share, of
        self._patient_share, self._chars = 1.0, 0
        self.may_slice = may_slice(of, excluded)

    def read(self, source: Source, parts: PartWriter) -> Iterator[Note | Dropped]:
        size = text_bytes([source])
        if _draw("file", source.path) >= (chance := self._chance(size, FILES)):
            return
        self._patient_share, slices = 1.0, None
        if chance > self.share and source.size > 2 * SLICE_BYTES and self.may_slice:
            count = source.size // SLICE_BYTES
            drawn = math.floor(count * self.share / chance + _draw("slices", source.path))
            numbers = random.Random(hash_key(source.path.encode(errors="replace"))).sample(range(count), drawn)
            slices = chosen_slices(source, SLICE_BYTES, self.settings, sorted(numbers))
        if slices is not None:
            yield from self._read_slices(source.path, slices, parts)
            return
        is_parquet = chance > self.share and storage.read_bytes(source.path, 0, 4) == b"PAR1"
        groups = slices_of(source, SLICE_BYTES, self.settings) if is_parquet else []
        parts_or_whole: list[Slice | None] = [*groups] or [None]
        for group in parts_or_whole:
            own = self._chance(size * (group.stop - group.start) / groups[-1].stop if group else size, BULKS)
            if _draw("bulk", source.path, group) < own / chance:
                self._patient_share = self.share / own
                if group:
                    name, reading = f"{source.path}, from row group {group.start}", Reading(True, range(*group[1:3]))
                    yield from self.read_slice(source.path, name, group, parts, reading)
                else:
                    yield from super().read(source, parts)

    def join(self, parts: pa.Table) -> Iterator[Note | Dropped]:
        """A note that lacks a row is no fault of the input, since that row may not have been drawn."""
        bad, examples = self.tally.dropped[BAD], self.tally.examples[BAD][:]
        yield from super().join(parts)
        if self.share < 1:
            self.tally.dropped[BAD], self.tally.examples[BAD] = bad, examples

    def _chance(self, size: float, enough: int) -> float:
        return min(max(self.share, enough * size / self._total if self._total else 1), 1)

    def _read_slices(self, path: str, slices: list[Slice], parts: PartWriter) -> Iterator[Note | Dropped]:
        header = storage.read_bytes(path, 0, max((own.header_bytes for own in slices), default=0))
        failed = 0
        for first in range(0, len(slices), 100):
            some = slices[first : first + 100]
            bodies = storage.parallel_map(lambda own: storage.read_bytes(path, own.start, own.stop), some, path)
            for own, body in zip(some, bodies, strict=True):
                if own.kind == "table" and self.settings.quotes != "literal" and body.count(b'"') % 2:
                    continue  # a cut fell inside a note
                name, read = f"{path}, from byte {own.start}", partial(_from_memory, header, body, own.start)
                try:
                    yield from list(self.read_slice(path, name, own, parts, Reading(not own.start), read))
                except ClinmlmError:  # both cuts did, unless the fault is all over the file
                    if (failed := failed + 1) > max(len(slices) // 10, 1):
                        raise

    def _sorted(self, read: Read, parts: PartWriter) -> Iterator[Note | Dropped]:
        return super()._sorted(((place, item) for place, item in read if self._is_drawn(item)), parts)

    def _is_drawn(self, item: Note | Part | Dropped) -> bool:
        """Asked before markup is turned into text, which takes far longer than reading it."""
        if self._patient_share == 1:
            return True
        if isinstance(item, Part):  # all the rows of a note go together, and some may name no patient
            return _draw(item.group) < self._patient_share
        self._chars += len(item.text) if isinstance(item, Note) else 1
        patient = patient_key(item.patient) if isinstance(item, Note) and item.patient else self._chars
        return _draw(patient, self._chars // _STRETCH_CHARS) < self._patient_share


def may_slice(size: int, excluded: OptOuts | None) -> bool:
    """Under the wrong header, a slice's notes would get another column as their patient, and escape an opt-out."""
    return size > BULK_BYTES and not excluded


def _draw(*names: object) -> float:
    return hash_key(ascii(names).encode()) / KEYS


def _from_memory(header: bytes, body: bytes, body_start: int, start: int, stop: int) -> bytes:
    return header[start:stop] if start < body_start else body[start - body_start : stop - body_start]


def read_sample(
    new_reader: Callable[[float, int], SamplingReader], sources: Callable[[], Iterator[Source]], chars: int
) -> tuple[SamplingReader, list[Note]]:
    """Notes of about `chars` characters in all, or all that there are, and the reader that has their tally."""
    total = sum(text_bytes([source]) for source in sources())
    share = chars / max(total, chars)
    while True:
        reader = new_reader(share, total)
        notes, held = _at_most(2 * chars, reader.read_all(sources()))
        if share == 1 or 4 * held >= chars:
            return reader, notes
        share = min(share * chars / max(held, chars / 30), 1)  # filters, markup or other columns took the rest


def _at_most(chars: int, read: Iterator[Note | Dropped]) -> tuple[list[Note], int]:
    """Every other note goes whenever there are too many, as when a file was packed more tightly than is usual."""
    notes: list[Note] = []
    held, step = 0, 1
    for number, note in enumerate(note for note in read if isinstance(note, Note)):
        if number % step == 0:
            notes.append(note)
            if (held := held + _size(note)) > chars and len(notes) > 1:
                notes, step = notes[::2], 2 * step
                held = sum(map(_size, notes))
    return notes, held


def _size(note: Note) -> int:
    return len(note.text) + _NOTE_CHARS
