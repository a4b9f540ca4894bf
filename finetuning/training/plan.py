"""From a command's settings to its experiments: one for each model, training set and sample size."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

from clinmlm.core.encoders.pretrained import load_config, model_fingerprint
from clinmlm.core.errors import ClinmlmError
from clinmlm.core.formats.results import own_and_samples
from clinmlm.core.storage.records import json_digest
from clinmlm.core.terminal import say, warn
from clinmlm.finetuning.readers import read_corpus
from clinmlm.finetuning.settings import FinetuneSettings
from clinmlm.finetuning.training.defaults import precision_for, unset_settings
from clinmlm.finetuning.training.experiment_file import EXPERIMENT_FILE, as_the_output_began, derived_before
from clinmlm.finetuning.training.splits import (
    Split,
    assign_folds,
    count_seen_texts,
    given_test,
    make_splits,
    sample,
    without_overlap,
)
from clinmlm.finetuning.training.terms import Terms
from clinmlm.models.annotations import LabelledNote
from clinmlm.models.tasks import TASKS
from clinmlm.models.tasks.base import Task


class Trial(NamedTuple):
    """One training."""

    learning_rate: float
    batch_size: int
    seed: int
    fold: int | None

    @property
    def name(self) -> str:
        fold = "" if self.fold is None else f"_fold{self.fold}"
        return f"rate{self.learning_rate}_batch{self.batch_size}_seed{self.seed}{fold}"


class TestSet(NamedTuple):
    folds: list[list[LabelledNote]]  # what each fold's model is tested on
    fingerprint: str
    texts_in_train: int


@dataclass(repr=False, eq=False)
class Experiment:
    """A grid of trials."""

    settings: FinetuneSettings  # with one sample size at most
    task: Task
    model_name: str  # as the user gave it
    model: str  # what is loaded: the same, or the kept copy of a run's weights
    data: str
    splits: list[Split]
    tests: dict[str, TestSet]
    headline: list[str]  # the test sets whose mean is a run's `test`
    folder: Path
    title: str  # tells its progress lines from other experiments'
    derived: list[str]  # the settings that were left unset
    precision: str
    terms: Terms

    def trials(self) -> list[Trial]:
        settings = self.settings
        folds = range(settings.folds) if settings.folds else [None]
        return [Trial(*each) for each in product(settings.learning_rate, settings.batch_size, settings.seeds, folds)]

    def split(self, trial: Trial) -> Split:
        whole, [size] = self.splits[trial.fold or 0], self.settings.sample_sizes()
        return whole._replace(train=sample(whole.train, size, trial.seed))

    def trial_folder(self, trial: Trial) -> Path:
        return self.folder / "cells" / trial.name

    def run_folder(self, seed: int) -> Path:
        return self.folder / f"seed{seed}"

    def identity(self) -> dict[str, Any]:
        return {"model": model_fingerprint(self.model), "data": self.data_checksums(), "lexicon": self.terms.checksum}

    def read_from(self) -> dict[str, str]:
        paths = {"data": _named_corpora(self.settings)[self.data], "text_dir": self.settings.text_dir}
        return {name: str(path.absolute()) for name, path in paths.items() if path}

    def data_checksums(self) -> list[str]:
        data = [fingerprint(self.task, notes) for split in self.splits for notes in (split.train, split.dev)]
        if self.settings.train_documents:  # a sample is drawn by the groups' names
            data += [json_digest(sorted([note.group, note.text] for note in split.train)) for split in self.splits]
        return data


def plan(
    settings: FinetuneSettings, models: Mapping[str, str], terms: Mapping[str, Terms] | None = None
) -> list[Experiment]:
    """`models` is what `kept_models` gives."""
    settings = as_the_output_began(settings)
    task = _task(settings)
    names = {path: name for name, path in _named_corpora(settings).items()}
    if inside := [path for path in names if settings.output.resolve().is_relative_to(path.resolve())]:
        raise ClinmlmError(f"{settings.output}: is inside {inside[0]} and would be read as data; give another --output")
    corpora = {name: read_corpus(task.name, path, settings) for path, name in names.items()}
    sources = {
        name: make_splits(corpora[name], name, settings.folds, settings.split_seed)
        for name in (names[path] for path in settings.data)
    }
    test_folds = {
        name: [split.test for split in sources[name]]
        if name in sources
        else assign_folds(given_test(notes), settings.folds or 1, settings.split_seed)
        for name, notes in corpora.items()
    }
    several = len(sources) * len(settings.model) > 1
    if several and any(own_and_samples(settings.output, EXPERIMENT_FILE)):
        raise ClinmlmError(f"{settings.output}: holds the runs of one model and training set; give a new --output")

    experiments = []
    for source, whole in sources.items():
        targets = [name for name in sources if name != source] if task.name == "negation" else []
        others = [*targets, *(name for name in corpora if name not in sources)]
        splits = _ready_splits(task, source, whole, [test_folds[name] for name in others], settings)
        tests = {name: _test_set(task, splits, name, test_folds[name]) for name in [source, *others]}
        named = zip(settings.model, short_names(list(map(Path, settings.model))), strict=True)
        for (model, short), size in product(named, settings.sample_sizes()):
            title = f"{short}/{source}/" * several + f"documents{size}/" * bool(size)
            folder, config, train = settings.output / title, load_config(models[model]), splits[0].train
            share = size / len({note.group for note in train}) if size else 1
            derived = unset_settings(settings, task, config, train, share) | derived_before(folder, settings)
            own = settings.but(**derived, train_documents=[str(size)] if size else [])
            place = (model, models[model], source, splits, tests, targets or [source], folder, title)
            more = list(derived), precision_for(own, config), terms[model] if terms else Terms()
            experiments.append(Experiment(own, _task(own), *place, *more))
    return experiments


def _named_corpora(settings: FinetuneSettings) -> dict[str, Path]:
    paths = list(dict.fromkeys([*settings.data, *settings.test_data]))
    return dict(zip(short_names([path.absolute() for path in paths]), paths, strict=True))


def _task(settings: FinetuneSettings) -> Task:
    options = {option.name: getattr(settings, option.name) for option in fields(Task)}
    return TASKS[settings.task](**{name: value for name, value in options.items() if value is not None})


def _ready_splits(
    task: Task, name: str, whole: list[Split], more_tests: list[list[list[LabelledNote]]], settings: FinetuneSettings
) -> list[Split]:
    """`more_tests` holds the folds of each other test set."""
    splits = whole
    if not settings.keep_overlap:
        splits = [
            without_overlap(split, [note for each in more_tests for note in each[fold]], bool(settings.group_column))
            for fold, split in enumerate(whole)
        ]
    if left_out := sum(map(len, whole[0])) - sum(map(len, splits[0])):
        say(f"{name}: {left_out:,} texts leave train or dev, since dev or a test set has the same text or patient")
    if left_out and not all(split.train and split.dev for split in splits):
        raise ClinmlmError(f"{name}: no text is left for train or dev; give other test texts, or --keep_overlap")
    splits = [split._replace(dev=sample(split.dev, settings.dev_documents, settings.split_seed)) for split in splits]
    _check_splits(task, name, splits)
    _check_samples(task, name, splits, settings)
    return splits


def short_names(paths: Sequence[Path]) -> list[str]:
    """Names for folders: the last part of each path, with as many parents as it takes to tell it from the others."""
    names: list[str] = []
    for path in paths:
        others = [other for other in paths if other is not path]
        depths = range(1, len(path.parts) + 1)
        depth = next((d for d in depths if all(o.parts[-d:] != path.parts[-d:] for o in others)), len(path.parts))
        name = re.sub(r"[^\w.-]+", "_", "-".join(path.parts[-depth:])).strip("._-") or "here"
        names.append(name if name not in names else f"{name}-{len(names)}")
    return names


def fingerprint(task: Task, notes: Sequence[LabelledNote]) -> str:
    """Of the texts and their gold labels, whatever the notes' names and order."""
    return json_digest(sorted(json_digest([note.text, sorted(item.key for item in task.gold(note))]) for note in notes))


def _check_splits(task: Task, name: str, splits: list[Split]) -> None:
    sizes = ", ".join(f"{len(notes):,} {part}" for part, notes in splits[0]._asdict().items())
    say(f"{name}: texts{' in the first fold' if len(splits) > 1 else ''}: {sizes}")
    for split in splits:
        _require_gold(task, split.train, f"{name}, train")
        _require_gold(task, split.dev, f"{name}, dev")


def _check_samples(task: Task, name: str, splits: list[Split], settings: FinetuneSettings) -> None:
    sizes = sorted(filter(None, settings.sample_sizes()))
    for split in splits if sizes else ():
        if sizes[-1] > (groups := len({note.group for note in split.train})):
            raise ClinmlmError(
                f"{name}: has {groups:,} training patients or documents, not {sizes[-1]:,};"
                " lower --train_documents, or give `all`"
            )
        for seed in settings.seeds:
            if not any(map(task.gold, sample(split.train, sizes[0], seed))):
                raise ClinmlmError(
                    f"{name}: seed {seed}'s sample of {sizes[0]} has no gold {task.name} label; raise --train_documents"
                )


def _require_gold(task: Task, notes: Sequence[LabelledNote], name: str) -> None:
    if not any(map(task.gold, notes)):
        raise ClinmlmError(f"{name}: has no gold {task.name} labels; add some, or try another --split_seed")


def _test_set(task: Task, splits: list[Split], name: str, folds: list[list[LabelledNote]]) -> TestSet:
    notes = [note for fold in folds for note in fold]
    _require_gold(task, notes, f"{name}, test")
    seen = sum(count_seen_texts(split.train, fold) for split, fold in zip(splits, folds, strict=True))
    if seen:
        warn(f"{name}: {seen:,} of {len(notes):,} test texts are also in train, as --keep_overlap allows")
    return TestSet(folds, fingerprint(task, notes), seen)
