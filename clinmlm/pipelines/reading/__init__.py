"""A job's first steps: workers read the notes, join those that are cut over rows, and replace their identifiers.

What becomes of a note then is the job's own `Sink`. The job's settings are some kind of `InputSettings`.
"""

import hmac
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext, suppress
from functools import lru_cache, partial
from itertools import chain
from typing import TYPE_CHECKING, NamedTuple

from clinmlm.core.errors import ClinmlmError
from clinmlm.core.storage.shuffle import key_range
from clinmlm.notes.files.detection import Reading
from clinmlm.notes.files.sources import Source
from clinmlm.notes.joining import PART_SCHEMA, PartWriter, count_ranges
from clinmlm.notes.note import Dropped, Note
from clinmlm.notes.patients import OptOuts
from clinmlm.notes.reader import Reader, date_order
from clinmlm.notes.tally import Tally
from clinmlm.pipelines.merging import Shuffle
from clinmlm.pipelines.progress import READING, mark_notes_read
from clinmlm.pipelines.reading import unpacking
from clinmlm.pipelines.reading.units import (
    InputPlan,
    Unit,
    count_units,
    number_units,
    packed_source,
    plan_input,
    plan_second_reading,
    readers,
    slice_name,
    unpack,
    with_true_places,
)
from clinmlm.pipelines.reading.unpacking import Unpacked
from clinmlm.pipelines.staging import stage_model, staged_folder
from clinmlm.pipelines.steps import Step
from clinmlm.pipelines.workspace import Workspace, setting_up
from clinmlm.pseudonyms.key import fingerprints
from clinmlm.pseudonyms.launching import load_pseudonymiser
from clinmlm.pseudonyms.settings import InputSettings

if TYPE_CHECKING:
    from clinmlm.pseudonyms.replacing import Pseudonymiser

_PROGRESS_NOTES = 20_000
_LOADING = threading.Lock()  # a worker's threads share one roster and one model


class Sink(NamedTuple):
    # Takes one task's notes, and may add to its tally. What it stores counts only if the task is among `tasks(work)`.
    store: Callable[[Workspace, int, Iterator[Note], Tally], None]
    reason_to_drop: Callable[[Workspace, Note], str | None] | None = None  # sees a note before it is pseudonymised
    pseudonymises_later: bool = False  # it takes notes with their identifiers, and keeps them under `unreplaced_secret`
    takes_withdrawn: bool = False  # a record that withdraws a note comes as a note with that id and no text


def unreplaced_secret(work: Workspace) -> bytes:
    """For text that still has its identifiers. A runner may keep the pipeline, so the key in that is not enough."""
    pseudonymiser = pseudonymiser_of(work)
    return hmac.digest(pseudonymiser.secret, work.secret, "sha256") if pseudonymiser else work.secret


PARTS = Shuffle("parts", PART_SCHEMA, readers, unreplaced_secret)


def stage(work: Workspace, sources: Iterable[Source], excluded: OptOuts | None = None) -> InputPlan:
    """For the launcher. `excluded` are the patients whose notes are left out."""
    settings: InputSettings = work.settings()
    work.make_folders("units", "read", unpacking.FOLDER, PARTS.name)
    work.write("excluded_patients", excluded)
    if settings.phi_tagger:
        from clinmlm.pseudonyms.finder import Finder

        Finder(settings)
        stage_model(work, settings.phi_tagger, "phi_tagger")
    if settings.pseudonymise:
        work.write("key_or_roster", fingerprints(settings))
    return plan_input(work, sources)


def steps(work: Workspace, sink: Sink) -> Iterator[Step]:
    plan = InputPlan.read(work)
    if plan.packed:
        yield Step("unpacking", _count_packed, _unpack, is_shown=True)
    yield Step(READING, number_units, partial(_read_unit, sink))
    if plan.has_slices:
        yield Step("reading again", plan_second_reading, partial(_read_again, sink))
    yield from PARTS.merge_steps(work)
    yield Step("joining rows", _plan_joins, partial(_join_range, sink))


def first_joiner(work: Workspace) -> int:
    """The number of a task that every job has. Those of the readers, first and second, are lower."""
    return 2 * count_units(work)


def tasks(work: Workspace) -> list[int]:
    """Those that, together, stored each note once."""
    return [*readers(work), *range(first := first_joiner(work), first + work.read_once("joins"))]


def total_tally(work: Workspace) -> Tally:
    tally = Tally()
    for record in work.read_each(f"read/tally-{task}" for task in tasks(work)):
        tally.add(record)
    for kind, examples in tally.examples.items():
        tally.examples[kind] = list(with_true_places(work, examples))
    return tally


def _count_packed(work: Workspace) -> int:
    return InputPlan.read(work).packed


def _unpack(work: Workspace, task: int) -> None:
    unpack(work, Unpacked(work, task, unreplaced_secret(work)))


def _read_unit(sink: Sink, work: Workspace, number: int) -> None:
    """A slice may have been cut inside a row, so its failure only means that it is read again."""
    unit = Unit.read(work, number)
    if not unit.slice:
        _read(sink, work, number, unit)
        return
    pseudonymiser_of(work)  # a fault of this worker's is no reason to read again
    rows = None
    with suppress(ClinmlmError):
        reading = _read(sink, work, number, unit)
        rows = None if reading.changed_header else reading.rows
    work.write(f"read/slice-{number}", rows)


def _read_again(sink: Sink, work: Workspace, task: int) -> None:
    _read(sink, work, number := count_units(work) + task, Unit.read(work, number))


def _read(sink: Sink, work: Workspace, number: int, unit: Unit) -> Reading:
    reader, secret = _reader(work), unreplaced_secret(work)
    parts, reading = PartWriter(partial(PARTS.path, work, number), secret), Reading(True)
    unpacked = None if unit.unpacked_by is None else Unpacked(work, unit.unpacked_by, secret)
    if unpacked or unit.slice:
        whole = packed_source(work, unpacked.task) if unpacked else unit.sources[0]
        reader.take_date_order_from(partial(_date_order, work, whole))
    if own := unit.slice:
        [source], reading = unit.sources, Reading(not own.start, range(own.start, own.stop))
        read = partial(unpacked.read, source) if unpacked else None
        notes = reader.read_slice(source.path, slice_name(source, number), own, parts, reading, read)
    elif unpacked:
        files = (reader.read_file(each.path, unpacked.open(each), each.named, parts) for each in unit.sources)
        notes = chain.from_iterable(files)
    else:
        notes = chain.from_iterable(reader.read(source, parts) for source in unit.sources)
    try:
        _hand_over(sink, work, number, notes, reader.tally)
    except ClinmlmError as error:
        is_final = number >= count_units(work)
        raise ClinmlmError(*with_true_places(work, [str(error)])) if is_final else error from None
    PARTS.report(work, number, parts.write())
    return reading


@lru_cache(maxsize=64)
def _date_order(work: Workspace, source: Source) -> str | None:
    """It may take a reading of the whole file, so a worker does not repeat it for each slice."""
    return date_order(source, work.settings())


def _plan_joins(work: Workspace) -> int:
    """Even with nothing to join there is one task, which is `first_joiner`."""
    work.write("joins", ranges := max(count_ranges(PARTS.finish(work)), 1))
    return ranges


def _join_range(sink: Sink, work: Workspace, number: int) -> None:
    reader = _reader(work)
    notes = reader.join(PARTS.read(work, *key_range(number, work.read_once("joins"))))
    _hand_over(sink, work, first_joiner(work) + number, notes, reader.tally)


def _hand_over(sink: Sink, work: Workspace, task: int, read: Iterable[Note | Dropped], tally: Tally) -> None:
    pseudonymise = None if sink.pseudonymises_later else pseudonymiser_of(work)

    def notes() -> Iterator[Note]:
        count = 0
        for note in read:
            if isinstance(note, Dropped):
                if sink.takes_withdrawn and note.note_id:
                    yield Note(note.note_id, None, "")
                continue
            if sink.reason_to_drop and (reason := sink.reason_to_drop(work, note)):
                tally.counts.subtract({"notes": 1, "with_patient": note.patient is not None, "tagged": note.tagged})
                tally.dropped[reason] += 1
            else:
                yield pseudonymise(note, tally.counts) if pseudonymise else note
            if (count := count + 1) % _PROGRESS_NOTES == 0:
                mark_notes_read(work, task, count)

    sink.store(work, task, notes(), tally)
    work.write(f"read/tally-{task}", tally.record())
    mark_notes_read(work, task, tally.counts["notes"])


def _reader(work: Workspace) -> Reader:
    return Reader(work.settings(), work.read_once("excluded_patients"), private=pseudonymiser_of(work))


def pseudonymiser_of(work: Workspace) -> "Pseudonymiser | None":
    with _LOADING, setting_up():
        return _load_pseudonymiser(work) if work.settings().pseudonymise else None


@lru_cache(maxsize=1)
def _load_pseudonymiser(work: Workspace) -> "Pseudonymiser":
    """From the user's own files, which must be those that the launcher saw."""
    settings, expected = work.settings(), work.read("key_or_roster")
    if other := [name for name, found in fingerprints(settings).items() if found != expected[name]]:
        raise ClinmlmError(f"{other[0]}: is not the same on a worker as on the launcher; make it so")
    with staged_folder(work, "phi_tagger") if settings.phi_tagger else nullcontext() as folder:
        return load_pseudonymiser(settings, folder)
