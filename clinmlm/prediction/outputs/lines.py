"""`clinmlm predict` with one model and no table: a JSON line for each note, on standard output."""

from collections.abc import Generator
from contextlib import closing
from pathlib import Path

from clinmlm.core.errors import ClinmlmError
from clinmlm.models.annotations import with_unique_ids
from clinmlm.models.scoring.predictions import to_line
from clinmlm.notes.files.sources import find_sources
from clinmlm.notes.formats import pubmedqa
from clinmlm.notes.note import BAD, Note
from clinmlm.notes.patients import read_patients
from clinmlm.prediction.chain import Chain
from clinmlm.prediction.description import describe_chain
from clinmlm.prediction.reading import groups, tell_of_reading
from clinmlm.prediction.settings import PredictSettings
from clinmlm.pseudonyms.launching import read_input


def print_lines(settings: PredictSettings) -> None:
    description = describe_chain(settings)
    chain, task, all_truncated = Chain(settings, description), description.models[0].task.name, 0
    with closing(_read_notes(settings)) as notes:
        for group in groups(with_unique_ids(notes)):
            for note, annotations, truncated in chain(group):
                [predicted] = annotations.values()
                print(to_line(task, note.id, predicted, truncated=truncated))
                all_truncated += truncated
    description.warn_of_cuts(all_truncated)


def _read_notes(settings: PredictSettings) -> Generator[Note, None, None]:
    sources = find_sources(settings.input)
    questions = [each for each in sources if not settings.pseudonymise and pubmedqa.holds_questions(each.path)]
    for source in questions:
        for place, pmid, entry in pubmedqa.entries(Path(source.path)):
            yield Note(pmid, None, pubmedqa.question_text(place, entry))
    excluded = read_patients(settings.exclude_patients, settings)
    reader, notes = read_input(settings, [each for each in sources if each not in questions], excluded)
    tally = reader.tally
    for note in notes:
        if isinstance(note, Note):
            yield note
        elif note.reason == BAD and not settings.max_bad_fraction:
            raise ClinmlmError(f"{note.fault} (--max_bad_fraction lets such records be left out)")
    if error := tally.too_many_bad(settings.max_bad_fraction) or tally.idle_opt_outs():
        raise error
    if not tally.counts["notes"] and not questions:
        raise tally.no_notes(settings.input[0])
    tell_of_reading(tally, settings)
