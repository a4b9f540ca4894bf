"""The job's steps. A single file takes the same ones as a folder, as a table that has no parts yet.

`intake.py` stores the notes that are read, and an entry for each. `stored.py` gives the entries of those that are done.
`comparing.py` finds from both what is to do and what goes. `batches.py` makes pieces of rows, and `parts.py` parts.
"""

from collections.abc import Iterable, Iterator
from functools import partial

from clinmlm.notes.files.sources import Source
from clinmlm.notes.patients import read_patients
from clinmlm.pipelines import reading
from clinmlm.pipelines.merging import plan_merges
from clinmlm.pipelines.steps import Step
from clinmlm.pipelines.workspace import Workspace
from clinmlm.prediction.job import batches, parts
from clinmlm.prediction.job.comparing import DROPPED, WANTED, compare, plan_comparisons
from clinmlm.prediction.job.intake import ENTRIES, NOTES, stage_typed_paths, store_notes
from clinmlm.prediction.job.stored import PARTS_A_TASK, Basis, list_notes, plan_listing, stage_basis
from clinmlm.prediction.job.worker import Job
from clinmlm.prediction.outputs.tables import table_schemas


def stage(work: Workspace, sources: Iterable[Source], basis: Basis) -> None:
    settings = work.settings()
    work.make_folders(NOTES.name, ENTRIES.name, WANTED.name, DROPPED.name, batches.FOLDER, parts.FOLDER)
    stage_basis(work, basis)
    stage_typed_paths(work, settings.input)
    plan = reading.stage(work, sources, read_patients(settings.exclude_patients, settings))
    widest = min(plan.text_bytes // batches.MIN_BATCH_CHARS, batches.ENOUGH_BATCHES)
    plan_merges(work, max(plan.units + len(basis.table.parts) // PARTS_A_TASK, widest))


def reading_steps(work: Workspace) -> Iterator[Step]:
    sink = reading.Sink(store_notes, pseudonymises_later=True, takes_withdrawn=work.settings().append)
    return reading.steps(work, sink)


def comparing_steps(work: Workspace) -> Iterator[Step]:
    yield Step("listing stored notes", plan_listing, list_notes, is_shown=True)
    yield from ENTRIES.merge_steps(work)
    yield Step("comparing notes", plan_comparisons, compare, is_shown=True)


def predicting_steps(work: Workspace, job: Job) -> Iterator[Step]:
    yield Step("predicting batches", batches.plan_batches, partial(batches.predict_batch, job), is_shown=True)
    write_part = partial(parts.write_part, table_schemas(work.settings(), job.chain))
    yield Step("writing parts", parts.plan_parts, write_part, is_shown=True)
