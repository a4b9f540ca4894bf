"""`clinmlm finetune`: train every trial, choose on dev, score test once, and write the results."""

import shutil
from collections import defaultdict
from statistics import fmean
from typing import Any

from filelock import FileLock

from clinmlm.core.formats.results import FORMAT_VERSION, RESULTS_FILE
from clinmlm.core.formats.run import trained_steps
from clinmlm.core.storage import make_folder
from clinmlm.core.storage.records import read_versioned, write_json
from clinmlm.core.terminal import say
from clinmlm.finetuning.baselines.rule import rules_checksum
from clinmlm.finetuning.training.experiment_file import READ_FROM, claim_folder
from clinmlm.finetuning.training.plan import Experiment, Trial
from clinmlm.finetuning.training.runner import MODEL_FOLDER, TRIAL_FILE
from clinmlm.finetuning.training.testing import RUN_FILE
from clinmlm.finetuning.training.workers import Assignment, Workers
from clinmlm.models.classifier import make_builder
from clinmlm.models.devices import find_devices

Record = dict[str, Any]


def run_grid(experiments: list[Experiment]) -> list[Record]:
    """Gives each experiment's results; or none, while other parts of the grid are still at work."""
    settings = experiments[0].settings
    workers = Workers(experiments, [device.name for device in find_devices(settings.devices, settings.precision)])
    # A misspelt name should not wait for the models before it.
    for model in dict.fromkeys(experiment.model for experiment in experiments):
        make_builder(model, experiments[0].task, 0, settings.keep_case)
    rules = {"context_rules": rules_checksum(settings.context_rules)}
    make_folder(str(settings.output))
    with FileLock(settings.output / ".lock"):
        for experiment in experiments:
            places = experiment.identity() | rules | {READ_FROM: experiment.read_from()}
            claim_folder(experiment.folder, experiment.settings, places, experiment.derived)

    for experiment in experiments:
        shown = [name for name in ("learning_rate", "batch_size", "max_length") if name in experiment.derived]
        if flags := " ".join(f"--{name} {str(getattr(experiment.settings, name)).strip('[]')}" for name in shown):
            say(f"{experiment.title or experiment.data}: chose {flags}")

    trials = [(index, trial) for index, experiment in enumerate(experiments) for trial in experiment.trials()]

    def unfinished(share: list[tuple[int, Trial]]) -> list[Assignment]:
        return [
            Assignment(i, trial) for i, trial in share if not (experiments[i].trial_folder(trial) / TRIAL_FILE).exists()
        ]

    own = trials[settings.part :: settings.parts]
    jobs = unfinished(own)
    say(f"{len(jobs)} of {len(own)} trials to train")
    workers.do(jobs)
    if waiting := unfinished(trials):
        say(f"{len(waiting)} trials of other parts are unfinished; the part that ends last writes the results")
        return []

    with FileLock(settings.output / ".results.lock"):
        chosen = [choose(experiment) for experiment in experiments]
        untested = [
            (index, run)
            for index, experiment in enumerate(experiments)
            for run in chosen[index].values()
            if _trained(experiment, run) and not _tested(experiment, run)
        ]
        # With more seeds a setting can win whose models were deleted when it lost.
        for index, run in untested:
            for folder in map(experiments[index].trial_folder, run):
                if not (folder / MODEL_FOLDER).exists():
                    (folder / TRIAL_FILE).unlink()
        workers.do(unfinished(trials))
        workers.do([Assignment(index, run) for index, run in untested])
        return [_conclude(experiment, runs) for experiment, runs in zip(experiments, chosen, strict=True)]


def choose(experiment: Experiment) -> dict[int, list[Trial]]:
    """Each seed's trials, fold by fold, at the setting with the best mean dev score. A diverged trial counts as 0.

    Each fold chooses for itself, since one fold's dev notes are another's test notes.
    """
    scores: dict[int | None, dict[tuple[float, int], list[float]]] = defaultdict(lambda: defaultdict(list))
    for trial in experiment.trials():
        dev = _trial_record(experiment, trial)["dev"]
        scores[trial.fold][trial.learning_rate, trial.batch_size].append(-1e-9 if dev is None else dev)
    best = {fold: max(tried, key=lambda setting: fmean(tried[setting])) for fold, tried in scores.items()}
    return {seed: [Trial(*best[fold], seed, fold) for fold in best] for seed in experiment.settings.seeds}


def _trial_record(experiment: Experiment, trial: Trial) -> Record:
    return read_versioned(experiment.trial_folder(trial) / TRIAL_FILE, FORMAT_VERSION)


def _trained(experiment: Experiment, run: list[Trial]) -> bool:
    return all(_trial_record(experiment, trial)["dev"] is not None for trial in run)


def _tested(experiment: Experiment, run: list[Trial]) -> Record | None:
    """The stored scores of these very trials on these very test sets."""
    path = experiment.run_folder(run[0].seed) / RUN_FILE
    if not path.exists() or not all((experiment.trial_folder(trial) / MODEL_FOLDER).exists() for trial in run):
        return None
    record = read_versioned(path, FORMAT_VERSION)
    stored = {name: test["fingerprint"] for name, test in record["tests"].items()}
    wanted = {name: test.fingerprint for name, test in experiment.tests.items()}
    return record["tests"] if record["cells"] == [trial.name for trial in run] and stored == wanted else None


def _run_record(experiment: Experiment, seed: int, run: list[Trial]) -> Record:
    if not _trained(experiment, run) or not (tests := _tested(experiment, run)):
        return {"seed": seed, "dev": None, "test": None, "tests": {}, "failure": "the loss was not finite"}
    return {
        "seed": seed,
        "dev": fmean(_trial_record(experiment, trial)["dev"] for trial in run),
        "test": fmean(tests[name]["score"] for name in experiment.headline),
        "majority": fmean(tests[name]["majority"] for name in experiment.headline),
        "train_texts": fmean(len(experiment.split(trial).train) for trial in run),
        "models": [f"cells/{trial.name}/{MODEL_FOLDER}" for trial in run],
        "tests": tests,
    }


def _conclude(experiment: Experiment, chosen: dict[int, list[Trial]]) -> Record:
    results = {
        "version": FORMAT_VERSION,
        "task": experiment.task.name,
        "metric": experiment.task.metric,
        "model": experiment.model_name,
        "model_step": trained_steps(experiment.model),
        "data": experiment.data,
        "headline": experiment.headline,
        **({"terms": str(experiment.terms)} if experiment.task.name == "ner" else {}),
        "chosen": [
            {"fold": trial.fold, "learning_rate": trial.learning_rate, "batch_size": trial.batch_size}
            for trial in next(iter(chosen.values()))
        ],
        "runs": [_run_record(experiment, seed, run) for seed, run in chosen.items()],
        "settings": experiment.settings.record(),
        "cells": [_trial_record(experiment, trial) for trial in experiment.trials()],
    }
    write_json(experiment.folder / RESULTS_FILE, results)
    for trial in experiment.trials():
        if trial not in chosen[trial.seed]:
            shutil.rmtree(experiment.trial_folder(trial) / MODEL_FOLDER, ignore_errors=True)
    return results
