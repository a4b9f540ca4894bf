"""Pieces become parts. Only a part that loses notes is written again, and the smallest, which is filled up first.

So a night's work grows with its own notes, and the number of parts with the table's size and not with its nights.
"""

from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from clinmlm.pipelines.workspace import Workspace
from clinmlm.prediction.job.batches import batch_reports
from clinmlm.prediction.job.comparing import DROPPED, SEGMENT_BITS, opt_out_shapes
from clinmlm.prediction.job.stored import NOTE_LIST, Segment, basis_of, read_segment, segment_sizes, segments
from clinmlm.prediction.outputs.encoding import PARQUET, Encoder, store
from clinmlm.prediction.outputs.manifest import NOTES, Manifest, Part, part_name, part_number
from clinmlm.prediction.outputs.pending import PENDING
from clinmlm.prediction.rows import ENTITIES
from clinmlm.prediction.settings import OMOP

FOLDER = "planned_parts"
PART_ROWS, PART_NOTES = 2_000_000, 50_000  # a part is full at either
FILE_PART_ROWS = 50_000  # for a single file, whose parts only share out the writing
_SEGMENTS_AT_ONCE = 16


class Kept(NamedTuple):
    """A segment, and what it keeps."""

    segment: int | str  # its number, or the path of a new piece
    notes: int
    rows: int
    loses: bool = False


def plan_parts(work: Workspace) -> int:
    table, known = (basis := basis_of(work)).table, segments(work)
    stored = _kept_of_stored(work)
    old = [each for each in stored if each.segment < len(table.parts) and (each.notes or not each.loses)]
    pieces = [each for each in stored if each.segment >= len(table.parts) and each.notes]
    pieces += [Kept(*report[:3]) for report in batch_reports(work)]
    pieces.sort(key=lambda each: each.segment if isinstance(each.segment, str) else known[each.segment])
    most_rows = PART_ROWS if work.settings().is_folder else FILE_PART_ROWS

    def fullness(notes: int, rows: int) -> float:
        return max(notes / PART_NOTES, rows / most_rows)

    smallest = min(old, key=lambda each: fullness(each.notes, each.rows), default=None)
    filled = smallest if pieces and smallest and fullness(smallest.notes, smallest.rows) < 0.5 else None
    groups = [[each] for each in old if each.loses and each != filled] + [[each] for each in [filled] if each]
    notes, rows = (filled.notes, filled.rows) if filled else (PART_NOTES, 0)
    for piece in pieces:
        if fullness(notes, rows) >= 1:
            groups.append([])
            notes = rows = 0
        groups[-1].append(piece)
        notes, rows = notes + piece.notes, rows + piece.rows
    groups = groups if old or groups else [[]]  # an empty table still has its columns
    number, next_id = basis.first_free_part, table.next_note_nlp_id
    for task, group in enumerate(groups):
        is_old = bool(group) and isinstance(group[0].segment, int) and group[0].segment < len(table.parts)
        own = part_number(table.parts[group[0].segment].name) if is_old else (number := number + 1) - 1
        work.write(f"{FOLDER}/{task}", [part_name(own, table.update + 1), next_id, group])
        next_id += sum(each.rows for each in group[is_old:])
    untouched = [each.segment for each in old if not each.loses and each != filled]
    work.write(FOLDER, {"untouched": untouched, "written": len(groups), "next_note_nlp_id": next_id})
    return len(groups)


def _kept_of_stored(work: Workspace) -> list[Any]:
    """Of the segments that are not damaged. It also stores which notes each loses."""
    sizes, sources = segment_sizes(work), []
    DROPPED.finish(work)
    for first in range(0, len(sizes), _SEGMENTS_AT_ONCE):
        dropped = DROPPED.read(work, first << SEGMENT_BITS, (first + _SEGMENTS_AT_ONCE) << SEGMENT_BITS)
        numbers, ordinals = np.divmod(dropped["key"].to_numpy(), 1 << SEGMENT_BITS)
        for number, size in enumerate(sizes[first : first + _SEGMENTS_AT_ONCE], first):
            if size:
                own = numbers == number
                lost_notes, lost_rows = int(own.sum()), int(dropped["size"].to_numpy()[own].sum())
                if 0 < lost_notes < size[0]:
                    work.write(f"{FOLDER}/dropped-{number}", ordinals[own].tolist())
                sources.append(Kept(number, size[0] - lost_notes, size[1] - lost_rows, bool(lost_notes)))
    return sources


def write_part(schemas: dict[str, pa.Schema], work: Workspace, task: int) -> None:
    settings, known = work.settings(), segments(work)
    name, next_id, sources = work.read(f"{FOLDER}/{task}")
    suffix = PARQUET if settings.is_folder else PurePosixPath(settings.output).suffix.lower()
    encoders = {table: Encoder(schema, suffix) for table, schema in schemas.items()}
    encoders[NOTES], truncated = Encoder(NOTE_LIST, PARQUET), 0
    for source in map(Kept._make, sources):
        segment = source.segment if isinstance(source.segment, str) else known[source.segment]
        dropped = work.read(f"{FOLDER}/dropped-{source.segment}") if source.loses else []
        for table, rows in _kept_rows(work, segment, dropped):
            if table == NOTES:
                truncated += int(rows["truncated"].to_numpy().sum())
            elif table == ENTITIES and settings.format == OMOP and not isinstance(segment, Part):
                rows = rows.set_column(0, "note_nlp_id", pa.array(np.arange(next_id, next_id := next_id + len(rows))))
            encoders[table].add(rows.cast(schemas.get(table, NOTE_LIST)))  # Parquet has no times in whole seconds
    files = {table: store(work.output, f"{PENDING}/{work.id}-{task}-{table}", own) for table, own in encoders.items()}
    work.write(f"{FOLDER}/written-{task}", Part(name=name, truncated=truncated, **files).model_dump())


def _kept_rows(work: Workspace, segment: Segment, dropped: list[int]) -> Iterator[tuple[str, pa.Table]]:
    notes, tables = read_segment(work, segment)
    is_kept = np.ones(len(notes), bool)
    is_kept[dropped] = False
    yield NOTES, notes.filter(is_kept) if dropped else notes
    for table, batches in tables.items():
        kept_rows, start = np.repeat(is_kept, notes[table].to_numpy()), 0
        for rows in batches:
            yield table, rows.filter(kept_rows[start : (start := start + len(rows))]) if dropped else rows


def updated_table(work: Workspace) -> Manifest:
    """The new parts are named where they wait."""
    table, plan, settings = basis_of(work).table, work.read(FOLDER), work.settings()
    written = work.read_each(f"{FOLDER}/written-{task}" for task in range(plan["written"]))
    parts = [table.parts[number] for number in plan["untouched"]] + list(map(Part.model_validate, written))
    changes = {"parts": parts, "opt_out_shapes": opt_out_shapes(work)}
    if settings.format == OMOP:
        changes["next_note_nlp_id"] = plan["next_note_nlp_id"]
    is_same = table.model_copy(update=changes) == table
    return table.model_copy(update=changes | {"update": table.update + (not is_same)})
