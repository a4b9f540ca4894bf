"""From a study file to its jobs. Each is a plain `clinmlm` command, which itself goes on where it stopped."""

import dataclasses
import math
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from clinmlm.core.corpus import MANIFEST
from clinmlm.core.errors import ClinmlmError
from clinmlm.core.settings import parse_known_settings
from clinmlm.finetuning import settings as finetuning
from clinmlm.finetuning.plan import RESULTS_FILE
from clinmlm.preprocessing import settings as preprocessing
from clinmlm.pretraining import settings as pretraining
from clinmlm.pretraining.run_files import EXPORTS_FOLDER, FINAL_FOLDER, step_folder
from clinmlm.studies.design import Design, Flags, Section
from clinmlm.studies.layout import STUDY_FILE, Arm, Study

BASE = "base"
MOST_JOBS = 100_000
_SETTINGS = {
    "preprocess": (preprocessing.PreprocessSettings, preprocessing.RECIPES),
    "pretrain": (pretraining.PretrainSettings, pretraining.RECIPES),
    "finetune": (finetuning.FinetuneSettings, finetuning.RECIPES),
}
# These say only how the work runs, so a finished job stands if they change.
_FREE_FLAGS = (pretraining.FREE_SETTINGS | {"devices", "beam"}) - {"recipe", "mix", "export_every"}


@dataclass(frozen=True, eq=False)
class Job:
    stage: str
    name: str  # its folder, from the study's
    output: Path
    settings: Flags  # what decides its result, wherever the study lies
    arguments: list[str]
    needs: "Job | None"
    products: int = 1  # a fine-tuning has a results file for each training set

    @property
    def command(self) -> str:
        return shlex.join(["clinmlm", self.stage, *self.arguments])

    def is_finished(self) -> bool:
        if self.stage == "finetune":
            return len([*self.output.glob(RESULTS_FILE), *self.output.glob(f"*/*/{RESULTS_FILE}")]) == self.products
        return (self.output / (MANIFEST if self.stage == "preprocess" else FINAL_FOLDER)).exists()


def plan(design: Design, folder: Path) -> tuple[Study, list[Job]]:
    """Jobs come seed by seed, so that a study cut short has whole pairs. Every setting and path is checked first."""
    if len(design.corpora) * len(design.arms) * len(design.seeds) * _scorings(design) > MOST_JOBS:
        raise ClinmlmError(f"{design.path}: makes over {MOST_JOBS:,} jobs; divide it into several studies")
    study = Study(
        folder=folder,
        name=design.path.stem,
        arms=_arms(design),
        seeds=design.seeds,
        pretrain_once=design.pretrain_once,
        checkpoints=design.checkpoints,
        corpora=list(design.corpora),
        tasks=list(design.tasks),
        control_tasks=design.control_tasks,
        settings={},
    )
    jobs = list(_jobs(design, study))
    _refuse_changes(jobs, folder)
    # Jobs that have left the file keep their record, since their folders stay.
    earlier = Study.load(folder).settings if (folder / STUDY_FILE).exists() else {}
    return dataclasses.replace(study, settings=earlier | {job.name: job.settings for job in jobs}), jobs


def _scorings(design: Design) -> int:
    return (1 + len(design.checkpoints)) * max(len(design.tasks), 1)


def _arms(design: Design) -> list[Arm]:
    bases = {design.model: BASE}
    for name, corpus in design.corpora.items():
        bases.setdefault(corpus.model, f"{name}-{BASE}")
    arms = [Arm(name, model, None, []) for model, name in bases.items()]
    arms += [Arm(name, model, None, [BASE]) for name, model in design.other_models.items()]
    for name, corpus in design.corpora.items():
        controls = [f"{name}-{arm}" for arm in design.control_arms]
        for arm in design.arms:
            against = [bases[corpus.model], *([] if arm in design.control_arms else controls)]
            arms.append(Arm(f"{name}-{arm}", corpus.model, name, against))
    names = [arm.name for arm in arms]
    if twice := [name for name in names if names.count(name) > 1]:
        raise ClinmlmError(f"{design.path}: two arms would be called {twice[0]}; rename one")
    return arms


def _jobs(design: Design, study: Study) -> Iterator[Job]:
    def job(stage: str, output: Path, flags: Flags, needs: Job | None, **own: object) -> Job:
        words = [word for each in flags.values() for word in each]
        words += [f"--{name}={value}" for name, value in {**own, "output": output}.items()]
        settings = {name: each for name, each in flags.items() if name == "model" or name not in _FREE_FLAGS}
        return Job(stage, output.relative_to(study.folder).as_posix(), output, settings, words, needs)

    training_sets = {name: _check_task(task) for name, task in design.tasks.items()}

    def finetunings(results: Path, seed: int, model: str | Path, needs: Job | None) -> Iterator[Job]:
        for name, task in design.tasks.items():
            flags, own = (task.flags, {"model": model}) if needs else (task.flags | _flag("model", model), {})
            made = job("finetune", results / name / f"seed{seed}", flags, needs, seeds=seed, **own)
            yield dataclasses.replace(made, products=training_sets[name])

    corpora, runs = {}, {}
    for name, corpus in design.corpora.items():
        corpora[name] = job("preprocess", study.corpus(name), corpus.flags | _flag("tokenizer", corpus.model), None)
        _checked("preprocess", corpus, tokenizer="x")
        yield corpora[name]
    for section in design.arms.values():
        _check_arm(section, design.checkpoints)
    exports = _flag("export_every", math.gcd(*design.checkpoints)) if design.checkpoints else {}
    for seed in design.seeds:
        for arm in study.arms:
            if arm.corpus is None:
                yield from finetunings(study.results(arm.name), seed, arm.model, None)
                continue
            run, corpus_job = study.run(arm.name, seed), corpora[arm.corpus]
            if run not in runs:
                flags = design.arms[arm.name.removeprefix(f"{arm.corpus}-")].flags | exports | _flag("model", arm.model)
                runs[run] = job("pretrain", run, flags, corpus_job, corpus=corpus_job.output, seed=seed)
                yield runs[run]
            yield from finetunings(study.results(arm.name), seed, run / FINAL_FOLDER, runs[run])
            for step in design.checkpoints:
                export = step_folder(run / EXPORTS_FOLDER, step)
                yield from finetunings(study.results(arm.name, step), seed, export, runs[run])


def _flag(name: str, value: object) -> Flags:
    return {name: [f"--{name}={value}"]}


def _checked(stage: str, section: Section, **own: str) -> Any:
    words = [word for each in section.flags.values() for word in each]
    words += [f"--{name}={value}" for name, value in {**own, "output": "x"}.items()]
    kind, recipes = _SETTINGS[stage]
    settings: Any
    try:
        settings, unknown = parse_known_settings(kind, words, stage, recipes)
    except ClinmlmError as error:
        raise section.entry.fault(str(error)) from None
    if extra := [word for word in unknown if word not in section.flags.get("beam", [])]:
        raise section.entry.fault(f"a setting that takes one value also has {extra[0]}; remove that")
    return settings


def _check_arm(arm: Section, checkpoints: list[int]) -> None:
    settings = _checked("pretrain", arm, corpus="x", model="x")
    steps = settings.steps or pretraining.DEFAULT_STEPS
    if checkpoints and (settings.epochs or checkpoints[-1] >= steps):
        raise arm.entry.fault(f"give `steps` above the last checkpoint, {checkpoints[-1]}; the end is always scored")


def _check_task(task: Section) -> int:
    """Returns the number of its training sets."""
    settings = _checked("finetune", task, model="x")
    if missing := [path for path in (*settings.data, *settings.test_data) if not path.exists()]:
        raise task.entry.fault(f"{missing[0]}: no such file or folder; check the path")
    return len(settings.data)


def _refuse_changes(jobs: list[Job], folder: Path) -> None:
    if not (folder / STUDY_FILE).exists():
        if folder.is_dir() and any(job.output.exists() for job in jobs):
            raise ClinmlmError(f"{folder}: holds work but no {STUDY_FILE}; give another --output")
        return
    earlier = Study.load(folder).settings
    for job in jobs:
        before = earlier.get(job.name, job.settings)
        if before != job.settings and job.is_finished():
            name = next(name for name in before | job.settings if before.get(name) != job.settings.get(name))
            was, now = (" ".join(flags.get(name, [f"no --{name}"])) for flags in (before, job.settings))
            raise ClinmlmError(f"{job.output}: was made with {was}, now {now}; change it back, or give a new name")
