"""A fine-tuned model's answers on its dev notes, and those notes, read again and checked against its record."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean
from typing import Any

from clinmlm.core.errors import ClinmlmError
from clinmlm.core.formats.results import DEV_PREDICTIONS, FORMAT_VERSION, RESULTS_FILE, best_run
from clinmlm.core.settings.base import setting_names
from clinmlm.core.settings.stored import completed
from clinmlm.core.storage.records import read_versioned
from clinmlm.core.terminal import warn
from clinmlm.finetuning.readers import read_corpus
from clinmlm.finetuning.readers.settings import ReadingSettings
from clinmlm.finetuning.settings import FinetuneSettings
from clinmlm.finetuning.training import experiment_file
from clinmlm.finetuning.training.plan import fingerprint
from clinmlm.finetuning.training.splits import make_splits, sample, without_overlap
from clinmlm.models.annotations import LabelledNote, ScoredNote
from clinmlm.models.scoring.predictions import read_predictions
from clinmlm.models.tasks import TASKS
from clinmlm.models.tasks.base import Task


@dataclass(repr=False)
class DevSet:
    folder: Path
    results: dict[str, Any]
    run: dict[str, Any]
    folds: list[list[ScoredNote]]  # one, without --folds
    notes: dict[str, LabelledNote] = field(default_factory=dict)  # of dev and train, by id; never only of test

    @property
    def task(self) -> Task:
        return TASKS[self.results["task"]]()

    @property
    def scored(self) -> list[ScoredNote]:
        return [note for fold in self.folds for note in fold]

    @property
    def score(self) -> float:
        return fmean(map(self.task.headline, self.folds))


def read_dev_set(
    path: Path, seed: int | None = None, data: Path | None = None, text_dir: Path | None = None, need_text: bool = True
) -> DevSet:
    """Unless `need_text`, stored answers are given also where their notes are gone or have changed."""
    folder = _results_folder(path)
    results = read_versioned(folder / RESULTS_FILE, FORMAT_VERSION)
    if results.get("task") not in TASKS or not results.keys() >= {"metric", "data", "settings"}:
        raise ClinmlmError(f"{folder / RESULTS_FILE}: is damaged; delete it and run `clinmlm finetune` again")
    run = best_run(folder)
    if seed is not None:
        runs = {each["seed"]: each for each in results["runs"] if each.get("models")}
        if seed not in runs:
            raise ClinmlmError(f"{folder}: has no model of seed {seed}; give one of {', '.join(map(str, runs))}")
        run = runs[seed]
    files = [(folder / model).with_name(DEV_PREDICTIONS) for model in run["models"]]
    stored = [read_predictions(file, True)[1] for file in files] if all(map(Path.exists, files)) else []
    dev = DevSet(folder, results, run, stored)
    try:
        folds = _read_notes(dev, data, text_dir)
    except ClinmlmError as error:
        if need_text or data or not stored:
            raise
        warn(str(error))
        return dev
    if not stored:
        dev.folds = [_answer(dev, folder / model, notes) for model, notes in zip(run["models"], folds, strict=True)]
    return dev


def _results_folder(path: Path) -> Path:
    if (path / RESULTS_FILE).is_file():
        return path
    folders = [file.parent for file in sorted(path.rglob(RESULTS_FILE))]
    if not folders:
        raise ClinmlmError(f"{path}: holds no {RESULTS_FILE}; give the --output of `clinmlm finetune`")
    if folders[1:]:
        raise ClinmlmError(
            f"{path}: holds {len(folders)} sets of results; give one, such as {folders[0]} or {folders[-1]}"
        )
    return folders[0]


def _read_notes(dev: DevSet, data: Path | None, text_dir: Path | None) -> list[list[LabelledNote]]:
    """Fills `dev.notes`, and gives each fold's dev notes."""
    record = read_versioned(dev.folder / experiment_file.EXPERIMENT_FILE, experiment_file.FORMAT_VERSION)
    places = record.get(experiment_file.READ_FROM, {})
    data = data or _find_data(dev, places.get("data"))
    settings = completed(dev.results["settings"], FinetuneSettings)
    settings["text_dir"] = text_dir or places.get("text_dir")
    reading = ReadingSettings(**{name: settings[name] for name in setting_names(ReadingSettings)})
    task, seed = dev.task, settings["split_seed"]
    splits = make_splits(read_corpus(task.name, data, reading), dev.results["data"], settings["folds"], seed)
    if not settings["keep_overlap"]:
        splits = [without_overlap(split, has_patient_column=bool(reading.group_column)) for split in splits]
    folds = []
    for fold, split in enumerate(splits):
        if dev.folds:  # further test sets may have taken some of its notes
            by_id = {note.id: note for note in split.dev}
            notes = [by_id[each.id] for each in dev.folds[fold] if _is_same(task, each, by_id.get(each.id))]
        else:
            notes = sample(split.dev, settings["dev_documents"], seed)
        if fingerprint(task, notes) != record["data"][2 * fold + 1]:
            raise ClinmlmError(
                f"{data}: its dev notes or their labels have changed since {dev.folder} was fine-tuned;"
                " give the earlier copy as --data, or fine-tune again with a new --output"
            )
        folds.append(notes)
    trains = [split.train for split in splits]
    if [fingerprint(task, train) for train in trains] != record["data"][: 2 * len(trains) : 2]:
        differ = f"{data}: its training notes or labels differ from those of {dev.folder}"
        if len(dev.run["tests"]) > 1:
            warn(f"{differ}, perhaps by notes that another test set has, so only its dev notes are looked at")
            trains = []
        else:
            warn(f"{differ}, but its dev notes are the same")
    dev.notes = {note.id: note for notes in (*folds, *trains) for note in notes}
    return folds


def _is_same(task: Task, scored: ScoredNote, note: LabelledNote | None) -> bool:
    return note is not None and {item.key for item in scored.gold} == {item.key for item in task.gold(note)}


def _find_data(dev: DevSet, recorded: str | None) -> Path:
    """Results of dee5c98 and earlier hold only the name of their data."""
    name = dev.results["data"]
    places = [Path(recorded)] if recorded else [Path(name), dev.folder.parent / name]
    if found := next(filter(Path.exists, places), None):
        return found
    fault = f"its annotated notes are no longer at {recorded}" if recorded else f"does not say where {name} is"
    raise ClinmlmError(f"{dev.folder}: {fault}; give the annotated notes as --data")


def _answer(dev: DevSet, model: Path, notes: Sequence[LabelledNote]) -> list[ScoredNote]:
    """For results that hold no answers on dev."""
    from clinmlm.models.classifier import Classifier
    from clinmlm.models.devices import find_devices

    [device, *_] = find_devices([], "fastest" if dev.results["settings"]["precision"] == "fastest" else "auto")
    classifier = Classifier.load(model, device)
    instances = [classifier.task.instances(note, classifier.builder) for note in notes]
    return dev.task.beside_gold(notes, classifier.predict(notes, instances))
