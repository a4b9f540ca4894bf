"""The three stages of a distillation. Each is a plain command, which itself goes on where it stopped.

The student learns the teacher's hard labels. In one try, its probabilities gave the same score to the encoder.
"""

from collections.abc import Sequence
from typing import Any

from clinmlm.core.errors import ClinmlmError
from clinmlm.core.formats.corpus import MANIFEST
from clinmlm.core.formats.run import FINAL_FOLDER
from clinmlm.core.settings.base import setting_names
from clinmlm.core.settings.stored import require_same
from clinmlm.core.storage import make_folder
from clinmlm.core.storage.records import json_digest, read_versioned, write_json, write_whole
from clinmlm.core.terminal import quiet, say
from clinmlm.finetuning import FinetuneSettings, finetune, results_table
from clinmlm.preprocessing import PreprocessSettings, preprocess
from clinmlm.pretraining import PretrainSettings, pretrain
from clinmlm.pretraining.cluster.place import find_place
from clinmlm.pseudonyms.settings import InputSettings
from clinmlm.workflows.distillation.settings import STAGES, DistillSettings
from clinmlm.workflows.distillation.teacher import Teacher
from clinmlm.workflows.scored_notes import as_lines, scored_notes
from clinmlm.workflows.steps import command_line, shown_step

FORMAT_VERSION = 1
RECORD_FILE, SCORED_NOTES_FILE, CORPUS_FOLDER, RUN_FOLDER = "distill.json", "scored_notes.jsonl", "corpus", "run"

Flags = dict[str, Any]


def distill(settings: DistillSettings, beam_options: Sequence[str] = ()) -> str:
    """Gives what the command prints: the student's scores beside the teacher's."""
    _check_launch(settings, beam_options)
    teacher = Teacher.open(settings.teacher)
    flags = _flags(settings, teacher)
    _claim(settings, teacher, flags)
    if settings.dry_run:
        return "\n".join(command_line(each, flags[each], beam_options if each == STAGES[0] else ()) for each in STAGES)
    corpus, model = settings.output / CORPUS_FOLDER, settings.output / RUN_FOLDER / FINAL_FOLDER
    if settings.stage in (None, "preprocess") and not (corpus / MANIFEST).exists():
        preprocess(shown_step("preprocess", PreprocessSettings, beam_options, **flags["preprocess"]), beam_options)
    if not (corpus / MANIFEST).exists():
        raise ClinmlmError(f"{corpus}: is not finished; run --stage preprocess first")
    (settings.output / SCORED_NOTES_FILE).unlink(missing_ok=True)
    if settings.stage == "preprocess":
        return f"The tagged notes are in {corpus}."
    if settings.stage != "finetune":
        outcome = pretrain(shown_step("pretrain", PretrainSettings, **flags["pretrain"]))
        if not outcome.model:
            say(outcome.message)
            raise SystemExit(128 + outcome.signal)
        if settings.stage:
            return outcome.message
    if not model.exists():
        raise ClinmlmError(f"{model.parent}: is not finished; run --stage pretrain first")
    results = finetune(shown_step("finetune", FinetuneSettings, **flags["finetune"]))
    return results_table([teacher.results, *results])


def _check_launch(settings: DistillSettings, beam_options: Sequence[str]) -> None:
    if beam_options:  # a misspelt flag is among them, also where no Beam job is to run
        with quiet():
            from clinmlm.pipelines.runners import parse_options  # Beam takes seconds to import

            parse_options(beam_options, "distill", setting_names(DistillSettings))
    if settings.stage != "pretrain" and (ranks := find_place().size) > 1:
        raise ClinmlmError(
            f"distill was started as {ranks} ranks, and only one of its stages can use them;"
            " give them --stage pretrain, and run the stages before and after it as one process"
        )


def _flags(settings: DistillSettings, teacher: Teacher) -> dict[str, Flags]:
    def given(*names: str) -> Flags:
        return {name: settings.given[name] for name in names if settings.given.get(name) not in (None, [])}

    corpus, run = (str(settings.output / name) for name in (CORPUS_FOLDER, RUN_FOLDER))
    tagging = {"tagger": str(teacher.model), "keep_types": True, "min_entities": 0, "tokenizer": settings.model}
    tagging |= {"sample_notes": settings.sample_notes, "exclude_notes": [str(settings.output / SCORED_NOTES_FILE)]}
    learning = {"recipe": "distill", "corpus": corpus, "model": settings.model}
    task = {"task": "ner", "data": [settings.data], "model": [f"{run}/{FINAL_FOLDER}"]}
    task |= given("test_data", "text_dir") | teacher.student_flags(settings.seeds)
    return {
        "preprocess": given(*setting_names(InputSettings), "exclude_patients") | tagging | {"output": corpus},
        "pretrain": learning | given("epochs", "ds_config") | {"output": run},
        "finetune": task | {"output": settings.output},
    }


def _claim(settings: DistillSettings, teacher: Teacher, flags: dict[str, Flags]) -> None:
    """A finished corpus stands only for the teacher and the notes that it was made with."""
    folder = settings.output
    if folder.is_dir() and any(folder.iterdir()) and not (folder / RECORD_FILE).exists():
        raise ClinmlmError(f"{folder}: holds work that is no distillation; give another --output")
    teacher.require_same_notes(flags["finetune"])
    scored = as_lines(scored_notes(FinetuneSettings(**flags["finetune"])))
    compared = {name: getattr(settings, name) for name in (*setting_names(InputSettings), "exclude_patients")}
    compared |= {"sample_notes": settings.sample_notes, "teacher": teacher.checksum, "data": scored}
    # Checksums, since a path or a value to keep can name a patient.
    record = {"version": FORMAT_VERSION} | {name: json_digest(value) for name, value in compared.items()}
    if (folder / CORPUS_FOLDER / MANIFEST).exists():
        stored = read_versioned(folder / RECORD_FILE, FORMAT_VERSION)
        changed = [name for name in compared if stored.get(name, record[name]) != record[name]]
        require_same(folder, dict.fromkeys(changed, "one"), dict.fromkeys(changed, "another"))
        return
    make_folder(str(folder))
    write_json(folder / RECORD_FILE, record)
    write_whole(folder / SCORED_NOTES_FILE, scored)
