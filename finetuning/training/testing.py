"""Scores a seed's chosen trials on the test sets, beside the baselines, and writes their predictions and cards."""

import shutil
from collections import defaultdict
from pathlib import Path
from typing import Any

from clinmlm.core.formats.model_card import write_card
from clinmlm.core.formats.results import FORMAT_VERSION, LOSES_TO_RULE
from clinmlm.core.storage import make_folder
from clinmlm.core.storage.records import read_versioned, write_json
from clinmlm.core.terminal import say
from clinmlm.finetuning.readers.anafora import write_links
from clinmlm.finetuning.training.plan import Trial
from clinmlm.finetuning.training.precisions import score_precisions
from clinmlm.finetuning.training.runner import MODEL_FOLDER, TRIAL_FILE, Runner
from clinmlm.models.annotations import Annotation
from clinmlm.models.heads import head_of
from clinmlm.models.mixing.mix import Mix
from clinmlm.models.scoring.predictions import write_predictions
from clinmlm.models.tasks.base import Task
from clinmlm.models.usage import usage_sections

RUN_FILE = "run.json"
_UNCARDED = ("seeds", "file_pattern")  # a pattern may spell out notes' names
_FALLBACK = "It lost to the context rules on dev, so `clinmlm predict` uses them in its place, unless `--no_fallback`."
Answers = list[list[Annotation]]  # for each note


def score_trials(runner: Runner, trials: list[Trial]) -> None:
    """`trials` are one seed's, one for each fold. Their predictions are pooled."""
    experiment = runner.experiment
    # Test scores are those that `predict` gives by default, unless the user named a precision.
    named = None if experiment.precision in ("auto", "fastest") else experiment.precision
    predicted: dict[str, Answers] = {name: [] for name in experiment.tests}
    others: dict[str, dict[str, Answers]] = {name: defaultdict(list) for name in experiment.tests}
    cards = []
    for fold, trial in enumerate(trials):
        dev, saved = experiment.split(trial).dev, experiment.trial_folder(trial) / MODEL_FOLDER
        model, precision, scores = score_precisions(saved, dev, runner.instances(dev), runner.device.name, named)
        told = ", ".join(f"{score:.4f} in {each}" for each, score in scores.items())
        say(f"{experiment.title}{trial.name}: dev is {told}; testing in {precision}")
        cards.append((model.task, model.mix, precision, scores))  # each with its own threshold
        for name, test in experiment.tests.items():
            notes, instances = test.folds[fold], runner.instances(test.folds[fold])
            logits = model.logits_of(instances)
            predicted[name] += model.decode(notes, instances, logits)
            for kind, baseline in runner.baselines.of(experiment.split(trial)).items():
                others[name][kind] += map(baseline, notes)
            if model.mix:
                others[name]["encoder"] += model.decode_alone(notes, instances, logits)
    folder = experiment.run_folder(trials[0].seed)
    shutil.rmtree(folder, ignore_errors=True)  # of a setting that is no longer the best
    make_folder(str(folder))
    tests = {name: _keep(runner, name, items, others[name], trials, folder) for name, items in predicted.items()}
    for trial, card in zip(trials, cards, strict=True):
        _write_card(runner, trial, tests, *card)
    write_json(folder / RUN_FILE, {"version": FORMAT_VERSION, "cells": [c.name for c in trials], "tests": tests})


def _write_card(
    runner: Runner,
    trial: Trial,
    tests: dict[str, dict[str, Any]],
    task: Task,
    mix: Mix | None,
    precision: str,
    dev: dict[str, float],
) -> None:
    experiment = runner.experiment
    folder, split = experiment.trial_folder(trial), experiment.split(trial)
    record = read_versioned(folder / TRIAL_FILE, FORMAT_VERSION)
    scores = {"dev": record["dev"]} | ({"dev, rule alone": record["rule_dev"]} if "rule_dev" in record else {})
    scores |= {f"dev, in {each}": score for each, score in dev.items()} | {"precision of the tests": precision}
    for number, test in enumerate(tests.values(), 1):  # not by name, which comes from a path
        scores |= {f"test set {number}": test["score"], f"test set {number}, majority": test["majority"]}
        scores |= {f"test set {number}, {kind} alone": score for kind, score in test["baselines"].items()}
    settings = {name: value for name, value in experiment.settings.record().items() if name not in _UNCARDED}
    sections: dict[str, Any] = {
        **usage_sections(task, runner.builder.max_length),
        **({"Fallback": _FALLBACK} if record.get(LOSES_TO_RULE) else {}),
        "Markers": " ".join(f"`{marker}`" for marker in head_of(task).markers) or "None.",
        **(mix.card_sections() if mix else {}),
        "Texts": {part: len(notes) for part, notes in split._asdict().items()},
        f"Results, as {task.metric}": scores,
        "Settings": {name: value for name, value in (settings | trial._asdict()).items() if value not in (None, [])},
    }
    write_card(folder / MODEL_FOLDER, f"An encoder fine-tuned for {task.name}", experiment.model, sections)


def _keep(
    runner: Runner, name: str, predicted: Answers, baselines: dict[str, Answers], trials: list[Trial], folder: Path
) -> dict[str, Any]:
    """Writes one test set's predictions, and gives its scores."""
    experiment, task, test = runner.experiment, runner.task, runner.experiment.tests[name]
    notes = [note for fold in test.folds for note in fold]
    scored = task.beside_gold(notes, predicted)
    path = folder / f"{name}.predictions.jsonl"
    write_predictions(path, task.name, scored)
    if task.name == "pubmedqa":
        write_json(folder / f"{name}.pubmedqa.json", {note.id: note.predicted[0].label for note in scored})
    if task.name == "tlink":
        for note, links in zip(notes, predicted, strict=True):
            write_links(folder / f"{name}.anafora", note, links)

    constant = []
    for split, fold in zip(map(experiment.split, trials), test.folds, strict=True):
        answer = task.majority(runner.flat(split.train))
        constant += [task.answer(*pair, answer) for pair in zip(fold, runner.instances(fold), strict=True)]
    perfect = task.beside_gold(notes, [task.answer(*pair) for pair in zip(notes, runner.instances(notes), strict=True)])
    keys = [({item.key for item in note.gold}, {item.key for item in note.predicted}) for note in perfect]
    scores, majority = task.score(scored), task.score(task.beside_gold(notes, constant))
    instances = runner.flat(notes)
    return {
        "score": scores[task.metric],
        "fingerprint": test.fingerprint,
        "majority": majority[task.metric],
        "baselines": {kind: task.headline(task.beside_gold(notes, own)) for kind, own in baselines.items()},
        "ceiling": task.score(perfect)[task.metric],
        "unreachable": sum(len(gold - reached) for gold, reached in keys) / sum(len(gold) for gold, _ in keys),
        "texts": len(notes),
        "texts_in_train": test.texts_in_train,
        "instances": len(instances),
        "truncated": sum(instance.truncated for instance in instances),
        "predictions": path.relative_to(experiment.folder).as_posix(),
        "scores": scores,
        "majority_scores": {name: value for name, value in majority.items() if isinstance(value, float)},
    }
