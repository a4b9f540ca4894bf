"""The notes that are done: those of the table's parts, and of the pieces that a stopped job left.

Both are called segments here. A segment lists its notes in a table of their own, with the number of each note's rows,
so a note with no findings is known too.
"""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from clinmlm.core import storage
from clinmlm.pipelines.workspace import Workspace
from clinmlm.prediction.job.intake import ENTRIES, IDENTITY, PART, PIECE, listing_tasks
from clinmlm.prediction.outputs.encoding import ROW_GROUP, DamagedError, checked_bytes, parquet_file
from clinmlm.prediction.outputs.manifest import NOTES, Manifest, Part
from clinmlm.prediction.outputs.pending import pieces_in, read_piece
from clinmlm.prediction.rows import ENTITIES, LINKS

NOTE_LIST = pa.schema(IDENTITY | dict.fromkeys((ENTITIES, LINKS, "truncated"), pa.int32()))
PARTS_A_TASK, _PIECES_A_TASK = 8, 32
Segment = Part | str  # a piece goes by its path in the output


class Basis(NamedTuple):
    """What an update starts from."""

    table: Manifest  # with no parts, if there is none or it is to be overwritten
    first_free_part: int
    tables: list[str]  # that each segment has


def stage_basis(work: Workspace, basis: Basis) -> None:
    work.write("table", [basis.table.model_dump(), *basis[1:]])


@lru_cache(maxsize=1)
def basis_of(work: Workspace) -> Basis:
    table, *rest = work.read("table")
    return Basis(Manifest.model_validate(table), *rest)


def segments(work: Workspace) -> list[Segment]:
    return [*basis_of(work).table.parts, *work.read_once("earlier_pieces")]


def plan_listing(work: Workspace) -> int:
    parts = len(basis_of(work).table.parts)
    work.write("earlier_pieces", pieces := pieces_in(work.output, basis_of(work).table.settings))
    kinds = ((0, parts, PARTS_A_TASK), (parts, parts + len(pieces), _PIECES_A_TASK))
    ranges = [(first, min(first + step, stop)) for start, stop, step in kinds for first in range(start, stop, step)]
    work.write("listings", ranges)
    return len(ranges)


def list_notes(work: Workspace, task: int) -> None:
    """A damaged segment gives no entries, so its notes are done again."""
    entries, known = [ENTRIES.schema.empty_table()], segments(work)
    sizes: list[list[int] | None] = []
    for number in range(*work.read_once("listings")[task]):
        is_part = isinstance(segment := known[number], Part)
        try:
            notes = _checked_notes(work, segment)
        except DamagedError:
            if is_part and work.settings().append:  # its notes are not at hand
                raise
            sizes.append(None)
            continue
        origin, source = (np.full(len(notes), value) for value in (PART if is_part else PIECE, number))
        columns = [*notes.select(list(IDENTITY)).columns, origin, source, np.arange(len(notes)), notes[ENTITIES]]
        entries.append(pa.table(columns, ENTRIES.schema.names).cast(ENTRIES.schema))
        sizes.append([len(notes), int(notes[ENTITIES].to_numpy().sum())])
    ENTRIES.write(work, listing_tasks(work)[task], pa.concat_tables(entries))
    work.write(f"{ENTRIES.name}/sizes-{task}", sizes)


def segment_sizes(work: Workspace) -> list[list[int] | None]:
    """The notes and the rows of each, or None if it is damaged."""
    reports = work.read_each(f"{ENTRIES.name}/sizes-{task}" for task in range(len(listing_tasks(work))))
    return [size for report in reports for size in report]


def _checked_notes(work: Workspace, segment: Segment) -> pa.Table:
    """A job that reads all the notes also reads all the table. One that adds a few only looks at the files' sizes."""
    if isinstance(segment, Part):
        for stored in filter(None, (segment.entities, segment.links)):
            if not work.settings().append:
                checked_bytes(work.output, stored)
            elif storage.size_of(path := f"{work.output}/{stored.file}") != stored.bytes:
                raise DamagedError(path)
    return read_segment(work, segment)[0]


def read_segment(work: Workspace, segment: Segment) -> tuple[pa.Table, dict[str, Iterator[pa.Table]]]:
    """Its list of notes, and each table's rows, some at a time."""
    if isinstance(segment, Part):
        notes = parquet_file(checked_bytes(work.output, segment.notes)).read(use_threads=False)
        return notes, {table: _rows_of_part(work, segment, table) for table in segment.files() if table != NOTES}
    if (tables := read_piece(path := f"{work.output}/{segment}", basis_of(work).tables)) is None:
        raise DamagedError(path)
    return tables.pop(NOTES), {name: iter([table]) for name, table in tables.items()}


def _rows_of_part(work: Workspace, part: Part, table: str) -> Iterator[pa.Table]:
    file = parquet_file(checked_bytes(work.output, part.files()[table]))
    yield from map(pa.table, file.iter_batches(ROW_GROUP, use_threads=False))
