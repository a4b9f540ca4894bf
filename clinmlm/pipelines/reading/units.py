"""Who reads what. A unit is some whole files, or one slice of a large file.

The launcher plans those of plain files, and a task that unpacks a file plans that file's. They get their numbers after.
"""

import math
import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import islice, pairwise
from typing import Any, NamedTuple

from clinmlm.core import storage
from clinmlm.core.errors import ClinmlmError
from clinmlm.core.storage import shuffle
from clinmlm.core.storage.shuffle import hash_key
from clinmlm.notes.files.slices import Slice, slices_of
from clinmlm.notes.files.sources import STANDARD_INPUT, Source, text_bytes
from clinmlm.notes.files.streams import HEAD_BYTES, is_plain
from clinmlm.pipelines.reading.unpacking import Unpacked
from clinmlm.pipelines.workspace import Workspace

MIN_UNIT_BYTES, MIN_SLICE_BYTES = 250_000, 500_000
ENOUGH_UNITS = 16  # they grow only once there are this many, which need no merge
FILES_AT_ONCE = 10_000
_FILE_BYTES = 2_000  # opening a file takes about as long as reading this much
_IN_SLICE = re.compile(r" \[slice (\d+)\](?:(, (?:row|line) )(\d+))?")


class Unit(NamedTuple):
    sources: list[Source]
    slice: Slice | None = None
    unpacked_by: int | None = None  # that task

    @classmethod
    def read(cls, work: Workspace, number: int) -> "Unit":
        names = work.read_once("units/names")
        sources, own, unpacked_by = work.read(names[number] if number < len(names) else f"units/again-{number}")
        return cls(list(map(Source._make, sources)), own and Slice(*own), unpacked_by)


class InputPlan(NamedTuple):
    text_bytes: int  # a guess where files are packed, as is the next
    units: int
    packed: int  # files that are unpacked first
    has_slices: bool  # or may have, once they are

    @classmethod
    def read(cls, work: Workspace) -> "InputPlan":
        return cls(*work.read_once("units/plan"))


def plan_input(work: Workspace, sources: Iterable[Source]) -> InputPlan:
    """For the launcher, which holds only a few of the files at a time."""
    size = digest = packed = packed_size = 0
    large: list[Source] = []

    def listed() -> Iterator[Source]:
        nonlocal size, digest
        for source in sources:
            if source.path != STANDARD_INPUT:
                source = source._replace(path=storage.absolute(source.path))
            size += text_bytes([source])
            digest += hash_key(ascii(source).encode())  # a sum, since a large folder lists its files in any order
            yield source

    def is_put_aside(source: Source) -> bool:
        nonlocal packed, packed_size
        if is_plain(storage.read_bytes(source.path, 0, HEAD_BYTES)):
            large.append(source)
            return False
        work.write(f"units/packed-{packed}", source)
        packed, packed_size = packed + 1, packed_size + text_bytes([source])
        return True

    starts = _write_units(work, "plain", _units(work, listed(), is_put_aside))
    work.write("input", digest)
    work.write("units/large", large)
    units = len(starts) + math.ceil(packed_size / _unit_bytes(size))
    work.write("units/plan", plan := InputPlan(size, units, packed, bool(packed) or 0 in starts))
    return plan


def check_unchanged(work: Workspace) -> None:
    """For the launcher, at the end. A large file is read in slices over hours, which must be of one version of it."""

    def check(source: Source) -> None:
        for now in islice(storage.each_file(source.path), 1):  # one that has gone was read before that
            if now.path == source.path and not now.has_same_bytes(source.size, source.stamp):
                raise ClinmlmError(f"{source.path}: was changed while the job ran; run the job again")

    storage.parallel_map(check, map(Source._make, work.read("units/large")), work.settings().input[0])


def packed_source(work: Workspace, task: int) -> Source:
    return Source(*work.read(f"units/packed-{task}"))


def unpack(work: Workspace, unpacked: Unpacked) -> None:
    files = unpacked.unpack(packed_source(work, unpacked.task), work.settings())
    _write_units(work, str(unpacked.task), _units(work, files, lambda _: False, unpacked))


def _unit_bytes(total: int) -> int:
    return min(max(total // ENOUGH_UNITS, MIN_UNIT_BYTES), shuffle.SPILL_BYTES * 3 // 4)  # so that it makes one spill


def _units(
    work: Workspace, sources: Iterator[Source], is_put_aside: Callable[[Source], bool], unpacked: Unpacked | None = None
) -> Iterator[Unit]:
    """Their size follows all that has been seen so far. `is_put_aside` is asked of each large file."""
    settings, task = work.settings(), unpacked.task if unpacked else None
    least_total = InputPlan.read(work).text_bytes if unpacked else 0
    group: list[Source] = []
    total = held = 0
    while files := list(islice(sources, FILES_AT_ONCE)):
        total += text_bytes(files) + _FILE_BYTES * len(files)
        slice_size = max(size := _unit_bytes(max(total, least_total)), MIN_SLICE_BYTES)
        for source in files:
            if (own := text_bytes([source])) >= 2 * slice_size and is_put_aside(source):
                continue
            slices = slices_of(source, slice_size, settings, partial(unpacked.read, source) if unpacked else None)
            if len(slices) > 1:
                yield from (Unit([source], each, task) for each in slices)
                continue
            group.append(source)
            if (held := held + own + _FILE_BYTES) >= size:
                yield Unit(group, None, task)
                group, held = [], 0
    if group:
        yield Unit(group, None, task)


def _write_units(work: Workspace, planner: str, units: Iterable[Unit]) -> list[int | None]:
    """Gives, and stores, where each unit starts in its file, if it is a slice."""
    starts: list[int | None] = []
    waiting: dict[str, Unit] = {}

    def write() -> None:
        storage.parallel_map(lambda each: work.write(*each), waiting.items(), work.folder)
        waiting.clear()

    for number, unit in enumerate(units):
        starts.append(unit.slice.start if unit.slice else None)
        waiting[f"units/{planner}-{number}"] = unit
        if not unit.slice:  # it may name many files
            write()
    write()
    work.write(f"units/{planner}", starts)
    return starts


def number_units(work: Workspace) -> int:
    """Slices come first, file by file. Returns the number of units."""
    planners = [f"units/{planner}" for planner in ("plain", *range(InputPlan.read(work).packed))]
    planned = zip(planners, work.read_each(planners), strict=True)
    starts = {f"{planner}-{number}": start for planner, own in planned for number, start in enumerate(own)}
    work.write("units/names", sorted(starts, key=lambda name: starts[name] is None))
    work.write("units/slice_starts", [start for start in starts.values() if start is not None])
    return len(starts)


def count_units(work: Workspace) -> int:
    return len(work.read_once("units/names"))


def readers(work: Workspace) -> list[int]:
    """The units that, together, hold each record once."""
    return work.read_once("units/readers") if InputPlan.read(work).has_slices else list(range(count_units(work)))


def slice_name(source: Source, unit: int) -> str:
    """A slice counts its rows from its own start, so its places bear this name until `with_true_places` mends them."""
    return f"{source.path} [slice {unit}]"


def plan_second_reading(work: Workspace) -> int:
    """From a file's first slice that failed, one new unit reads to its end. Returns the number of tasks."""
    count, starts = count_units(work), work.read("units/slice_starts")
    reports = work.read_each([f"read/slice-{number}" for number in range(len(starts))])
    earlier_rows: dict[int, int] = {}
    void: list[int] = []
    again: list[Unit] = []
    for first, stop in pairwise([*(number for number, start in enumerate(starts) if not start), len(starts)]):
        numbers, rows = range(first, stop), 0
        for number in numbers:
            if reports[number] is None:
                failed, last = Unit.read(work, number), Unit.read(work, numbers[-1]).slice
                assert failed.slice and last
                rest = failed.slice._replace(stop=last.stop) if failed.slice.start else None
                earlier_rows[count + len(again)] = rows
                again.append(failed._replace(slice=rest))
                void += range(number, numbers[-1] + 1)
                break
            earlier_rows[number], rows = rows, rows + reports[number]
    for number, unit in enumerate(again, count):
        work.write(f"units/again-{number}", unit)
    work.write("units/rows_before", earlier_rows)
    work.write("units/readers", sorted(set(range(count + len(again))).difference(void)))
    return len(again)


def rows_before(work: Workspace, unit: int) -> int:
    """In its file, if it is a slice."""
    has_slices = InputPlan.read(work).has_slices
    return work.read_once("units/rows_before").get(str(unit), 0) if has_slices else 0


def with_true_places(work: Workspace, messages: list[str]) -> Iterator[str]:
    def mended(match: Any) -> str:
        return f"{match[2]}{int(match[3]) + rows_before(work, int(match[1]))}" if match[2] else ""

    return (_IN_SLICE.sub(mended, message) for message in messages)
