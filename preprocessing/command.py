"""The launcher's part of the job: check and stage what the workers need, run the pipeline, publish the corpus."""

import tempfile
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

from clinmlm.core import storage
from clinmlm.core.terminal import quiet, warn
from clinmlm.models.taggers import NO_TAGGER
from clinmlm.notes.files.sources import Source, each_source
from clinmlm.notes.note import BAD
from clinmlm.notes.patients import read_patients
from clinmlm.notes.tally import Tally, mostly_dropped
from clinmlm.pipelines import reading
from clinmlm.pipelines.claim import claimed
from clinmlm.pipelines.launching import Runner
from clinmlm.pipelines.merging import plan_merges
from clinmlm.pipelines.reading.units import InputPlan, check_unchanged
from clinmlm.pipelines.staging import stage_context_rules, stage_tagger
from clinmlm.pipelines.workspace import Workspace
from clinmlm.preprocessing import output, pipeline
from clinmlm.preprocessing.settings import PreprocessSettings
from clinmlm.preprocessing.steps.excluded_notes import ExcludedNotes
from clinmlm.preprocessing.steps.intake import ENOUGH_SHARDS, count_shards, refusal
from clinmlm.pseudonyms.launching import prepare, tell

_WORKER_BYTES = 4_000_000  # less text than this takes less time than a worker process takes to start


def preprocess(settings: PreprocessSettings, beam_options: Sequence[str] = ()) -> dict[str, Any]:
    """Writes the corpus and returns its counts. Raises ClinmlmError for a fault that the user can mend."""
    runner = Runner(beam_options, "preprocess", settings, settings.output)
    files = each_source(settings.input, without=settings.output)
    sources = prepare(settings, chain([next(files)], files), settings.output)  # so a wrong path is told at once
    with claimed(settings.output) as folder:
        if counts := output.finished_by_a_stopped_job(folder, settings):
            return counts
        return _make_corpus(folder, settings, sources, runner)


def _make_corpus(
    folder: str, settings: PreprocessSettings, sources: Iterable[Source], runner: Runner
) -> dict[str, Any]:
    with output.corpus_workspace(folder, settings, partial(_stage, settings, sources)) as work:
        runner.run(work, list(pipeline.steps(work)), _most_workers(settings, InputPlan.read(work).text_bytes))
        with work.spoilt_by_faults():
            if not storage.list_files(work.path("plan.record")):
                raise output.shards_missing(settings)
            check_unchanged(work)
            tally = Tally().add(work.read("tally"))
            if error := refusal(tally, settings):
                raise error
            counts = output.publish(work, settings, tally)["counts"]
    tally.tell()
    tell(settings, tally.counts)
    for warning in _warnings(tally, counts, settings):
        warn(warning)
    return counts


def _most_workers(settings: PreprocessSettings, text_bytes: int) -> int:
    if settings.tags_with_model or settings.phi_tagger:
        return 1  # a model uses every core, or the GPU, from one process
    return min(max(1, text_bytes // _WORKER_BYTES), ENOUGH_SHARDS)


@quiet()
def _stage(settings: PreprocessSettings, sources: Iterable[Source], work: Workspace) -> None:
    from clinmlm.preprocessing.tokenizing.tokenizer_files import save_tokenizer  # also run as a script

    excluded = read_patients(settings.exclude_patients, settings) if settings.exclude_patients else None
    if settings.exclude_notes:
        work.write("excluded_notes", vars(ExcludedNotes.read(settings.exclude_notes)))
    work.make_folders(*pipeline.FOLDERS)
    stage_tagger(work, settings.tagger, settings.lexicon, settings.keep_types)
    stage_context_rules(work, settings.context_rules)
    with tempfile.TemporaryDirectory() as folder:
        save_tokenizer(settings.tokenizer, settings.tagger != NO_TAGGER, settings.keep_case, Path(folder))
        storage.copy_folder(folder, work.folder)
    plan = reading.stage(work, sources, excluded)
    plan_merges(work, max(plan.units, count_shards(plan.text_bytes) if settings.max_copies else 0))


def _warnings(tally: Tally, counts: dict[str, Any], settings: PreprocessSettings) -> Iterator[str]:
    yield from tally.examples[BAD]
    if tally.dropped[BAD] > len(tally.examples[BAD]):
        yield f"{tally.dropped[BAD]:,} bad records were left out in all; `clinmlm tag` names each"
    yield from mostly_dropped(counts["notes"], counts["notes_dropped"])
    yield from mostly_dropped(counts["sentences"], counts["sentences_dropped"], "sentences")
    if settings.heldout_fraction and not counts["splits"]["heldout"]["tokens"]:
        yield "no note was held out; to evaluate, raise --heldout_fraction or give more patients' notes"
