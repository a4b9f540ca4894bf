"""The launcher's part: check the table against the settings, run the steps where they are quickest, and publish."""

import secrets
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import datetime
from functools import partial
from importlib.metadata import version
from itertools import chain as chained
from pathlib import Path
from typing import Any

from clinmlm.core import storage
from clinmlm.core.errors import ClinmlmError
from clinmlm.core.settings.stored import require_same
from clinmlm.core.terminal import say, warn
from clinmlm.notes.files.sources import Source, each_source
from clinmlm.notes.tally import Tally
from clinmlm.pipelines.claim import claimed
from clinmlm.pipelines.launching import Runner
from clinmlm.pipelines.resuming import job_workspace
from clinmlm.pipelines.workspace import NOT_SHARED, Workspace
from clinmlm.prediction.description import ChainDescription, describe_chain
from clinmlm.prediction.job import steps, worker
from clinmlm.prediction.job.batches import batch_reports
from clinmlm.prediction.job.parts import updated_table
from clinmlm.prediction.job.running import run_steps
from clinmlm.prediction.job.stored import Basis, basis_of, segment_sizes
from clinmlm.prediction.outputs import pending
from clinmlm.prediction.outputs.folder import Folder
from clinmlm.prediction.outputs.manifest import NOTES, Manifest
from clinmlm.prediction.outputs.pending import PENDING, Begun
from clinmlm.prediction.outputs.single_file import SingleFile
from clinmlm.prediction.outputs.tables import deciding_settings, table_schemas
from clinmlm.prediction.reading import tell_of_reading
from clinmlm.prediction.settings import PredictSettings
from clinmlm.pseudonyms.launching import prepare

UPDATE = ("new", "changed", "unchanged", "left", "opted_out")
_READ_AGAIN = "the input is read again, though the notes that a stopped job finished are kept"
_AFRESH = "change it back, or start afresh with --overwrite"


def write_table(settings: PredictSettings, beam_options: Sequence[str]) -> dict[str, Any]:
    assert settings.output
    runner = Runner(beam_options, "predict", settings, settings.output)
    output = Folder(settings) if settings.is_folder else SingleFile(settings)
    files = each_source(settings.input, without=output.workplace)
    sources = chained([next(files)], files)  # so a wrong path is told at once
    with claimed(output.workplace) as folder:
        try:
            table = output.open(folder)
            about = _update(settings, runner, output, folder, table, sources)
        except BaseException:
            with suppress(OSError):  # the first error is the one to tell
                if not storage.names_in(f"{folder}/{PENDING}"):
                    pending.end(folder)
            raise
        finally:
            worker.unload()
        pending.end(folder)
    with suppress(OSError):  # a single file's, which a stopped job had made
        Path(folder).rmdir()
    return about


def _update(
    settings: PredictSettings,
    runner: Runner,
    output: Folder | SingleFile,
    folder: str,
    table: Manifest | None,
    sources: Iterable[Source],
) -> dict[str, Any]:
    sources = prepare(settings, output.among_notes(sources), folder)
    stopped = pending.read_begun(folder)
    chain, deciding = _describe(settings, stopped, table)
    table, begun = _starting_point(settings, deciding, table, stopped)
    if stopped and not settings.overwrite and pending.pieces_in(folder, stopped.settings):
        keep_table = f"finish that job with its own command, or delete {folder}/{PENDING} to give it up"
        fix = keep_table if table.parts else _AFRESH
        require_same(f"{output.workplace}: a stopped job's work", stopped.settings, deciding, fix=fix)
    basis = Basis(table, output.first_free_part(), [*table_schemas(settings, chain), NOTES])
    with job_workspace(folder, settings, partial(_stage, sources, basis), _READ_AGAIN) as work:
        pending.begin(folder, begun, work.id)
        run_steps(work, runner, worker.Job(chain, begun.time))
        with work.spoilt_by_faults():
            try:
                updated = updated_table(work)
            except FileNotFoundError:
                raise ClinmlmError(f"{settings.output}: the job ended, but parts are missing; {NOT_SHARED}") from None
            counts = _tell(work)
            about = _about(updated, output.publish(updated, is_changed=updated.update > table.update))
            output.close(about)
    chain.warn_of_cuts(about["truncated"] if counts["new"] or counts["changed"] else 0)
    return about | {"update": {name: counts[name] for name in UPDATE}}


def _describe(
    settings: PredictSettings, stopped: Begun | None, table: Manifest | None
) -> tuple[ChainDescription, dict[str, Any]]:
    """A table keeps its precision, and so does a stopped job that goes on."""
    earlier = stopped if settings.overwrite or not table else table
    chain = describe_chain(settings, earlier.settings.get("precision", ()) if earlier else ())
    deciding = deciding_settings(settings, chain)
    if stopped and earlier is stopped and deciding != stopped.settings:
        return _describe(settings, None, None)
    return chain, deciding


def _starting_point(
    settings: PredictSettings, deciding: dict[str, Any], table: Manifest | None, stopped: Begun | None
) -> tuple[Manifest, Begun]:
    """The table to update, which has no parts if it is new or to be overwritten; and the record of this job."""
    is_same_job = stopped and stopped.settings == deciding
    begun = stopped if stopped and is_same_job else Begun(settings=deciding, time=datetime.now(), overwrites=None)
    last_update = table.update if table else 0
    has_overwritten = begun.overwrites is not None and begun.overwrites < last_update  # and was killed in its clean-up
    if table and (has_overwritten or not settings.overwrite):
        require_same(settings.output, table.settings, deciding, fix=_AFRESH)
        if table.opt_out_shapes and not settings.exclude_patients:
            raise ClinmlmError(
                f"{settings.output}: was made with --exclude_patients, whose patients would come back;"
                " give that list, or start afresh with --overwrite"
            )
        return table, begun
    empty = Manifest(
        clinmlm=version("clinmlm"),
        update=last_update,
        settings=deciding,
        opt_out_shapes=table.opt_out_shapes if table else [],
        next_note_nlp_id=settings.first_note_nlp_id,
        parts=[],
    )
    return empty, begun.model_copy(update={"overwrites": last_update if settings.overwrite else None})


def _stage(sources: Iterable[Source], basis: Basis, work: Workspace) -> None:
    if work.settings().has_pipe:
        work.write("pipe", secrets.token_hex())  # nothing tells whether it holds the notes that it held before
    steps.stage(work, sources, basis)


def _tell(work: Workspace) -> Counter[str]:
    """Says what was read and what was out of the ordinary, and gives the comparison's counts."""
    settings, counts, tally = work.settings(), Counter(work.read("counts")), Tally().add(work.read("tally"))
    for *_, replaced in batch_reports(work):
        tally.counts.update(replaced)
    tell_of_reading(tally, settings)
    if counts["resumed"]:
        say(f"{counts['resumed']:,} notes had been done by a stopped job")
    if counts["copies"]:
        say(f"{counts['copies']:,} records repeat a note, with its id and its text, and give no more rows")
    if counts["sharing_an_id"] and not tally.counts["repeated_ids"]:
        warn(
            f"{counts['sharing_an_id']:,} notes share their id with another, and each has its rows; if they are"
            " versions or lines of one note, give --version_column or --line_column, or else check --id_column"
        )
    if counts["with_no_id"] and settings.is_folder:
        warn(
            f"{counts['with_no_id']:,} notes have no id, and go by their file and row, so one that moves is done again"
            " and --append replaces none; if a column has their ids, give --id_column"
        )
    for part, size in zip(basis_of(work).table.parts, segment_sizes(work), strict=False):
        if not size:
            warn(f"{settings.output}{part.entities.file}: was missing or damaged, so its notes were done again")
    return counts


def _about(table: Manifest, rows: dict[str, int]) -> dict[str, Any]:
    told = {name: table.settings[name] for name in ("format", "precision", "lexicon", "context_rules")}
    counts = {"notes": table.rows(NOTES), "truncated": sum(part.truncated for part in table.parts), "rows": rows}
    return {"models": table.settings["model"]} | told | counts
