"""The notes to do are cut into batches of equal size, in their order. A task takes one through the models."""

from collections import Counter

import numpy as np
import pyarrow as pa

from clinmlm.core.storage.shuffle import Spill, read_range, write_spill
from clinmlm.pipelines import reading
from clinmlm.pipelines.workspace import Workspace
from clinmlm.prediction.job.comparing import WANTED, sum_up
from clinmlm.prediction.job.intake import IDENTITY, first_positions, notes_at
from clinmlm.prediction.job.stored import NOTE_LIST, basis_of
from clinmlm.prediction.job.worker import Job, tables_of
from clinmlm.prediction.outputs.manifest import NOTES
from clinmlm.prediction.outputs.pending import piece_name, write_piece
from clinmlm.prediction.reading import groups
from clinmlm.prediction.rows import ENTITIES
from clinmlm.pseudonyms.key import keyed_ids

FOLDER = "batches"
MIN_BATCH_CHARS, MAX_BATCH_CHARS = 200_000, 4_000_000  # a kill loses one batch for each worker
ENOUGH_BATCHES = 128  # they grow only once there are this many
POSITIONS_AT_ONCE = 500_000


def plan_batches(work: Workspace) -> int:
    """Their size counts a stopped job's notes too, so that the batches left are those that it would have made."""
    chars = min(max(sum_up(work)["fresh_chars"] // ENOUGH_BATCHES, MIN_BATCH_CHARS), MAX_BATCH_CHARS)
    WANTED.finish(work)
    spills: list[Spill] = []
    batches = []
    for low in range(0, first_positions(work)[-1], POSITIONS_AT_ONCE):
        table = WANTED.read(work, low, low + POSITIONS_AT_ONCE).sort_by("key")
        spills += write_spill(_spill_path(work, len(spills)), table, work.secret)
        positions, ends = table["key"].to_numpy(), np.cumsum(table["size"].to_numpy(), dtype=np.int64)
        first, before = 0, 0
        while first < len(positions):
            last = min(int(ends.searchsorted(before + chars)), len(positions) - 1)
            batches.append((len(spills) - 1, int(positions[first]), int(positions[last]) + 1))
            first, before = last + 1, ends[last]
    work.write(FOLDER, {"chars": chars, "spills": spills, "batches": batches})
    return len(batches)


def batch_chars(work: Workspace) -> int:
    return work.read_once(FOLDER)["chars"]


def _spill_path(work: Workspace, number: int) -> str:
    return work.path(f"{FOLDER}/{number}.spill")


def predict_batch(job: Job, work: Workspace, task: int) -> None:
    plan = work.read_once(FOLDER)
    number, low, high = plan["batches"][task]
    spill = Spill(_spill_path(work, number), *plan["spills"][number][1:])
    wanted = read_range([spill], WANTED.schema, low, high, work.secret)
    notes, replaced = notes_at(work, wanted["key"].to_numpy()), Counter[str]()
    if pseudonymise := reading.pseudonymiser_of(work):
        shown = keyed_ids(work.settings().pseudonym_key)
        notes = (shown(pseudonymise(note, replaced)) for note in notes)
    found = [tables_of(job, work, group) for group in groups(notes)]
    tables = {name: pa.concat_tables(each[name] for each in found) for name in found[0]}
    tables[NOTES] = pa.table([*(wanted[f"own_{name}"] for name in IDENTITY), *tables[NOTES].columns], schema=NOTE_LIST)
    piece = piece_name(low, work.id, basis_of(work).table.settings)
    write_piece(f"{work.output}/{piece}", tables)
    work.write(f"{FOLDER}/{task}", [piece, len(wanted), len(tables[ENTITIES]), replaced])


def batch_reports(work: Workspace) -> list[tuple[str, int, int, dict[str, int]]]:
    """Each one's piece, with its notes and rows, and the identifiers that were replaced."""
    return work.read_each(f"{FOLDER}/{task}" for task in range(len(work.read_once(FOLDER)["batches"])))
