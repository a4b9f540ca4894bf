"""`clinmlm study`."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import filelock
from simple_parsing import field

from clinmlm.core import storage
from clinmlm.core.encoders.run_weights import kept_models
from clinmlm.core.errors import ClinmlmError
from clinmlm.core.settings.base import Settings, bounded
from clinmlm.core.terminal import aligned, printable, say
from clinmlm.workflows.report.command import ReportSettings, report
from clinmlm.workflows.studies.design import read_design
from clinmlm.workflows.studies.job import Job
from clinmlm.workflows.studies.layout import REPORT_FILE, Study
from clinmlm.workflows.studies.leakage import keep_test_notes_out
from clinmlm.workflows.studies.local import make_slots, run_jobs
from clinmlm.workflows.studies.planning import plan
from clinmlm.workflows.studies.slurm import write_submission
from clinmlm.workflows.studies.tagger_scores import write_tagger_scores


@dataclass
class StudySettings(Settings):
    """Runs a whole experiment from one YAML file, over corpora, kinds of model, seeds and tasks, and writes its report.
    The same command goes on where it stopped.

    $ clinmlm study experiment.yaml --output experiment --dry_run
    """

    file: str = field(positional=True)
    """A study's YAML file, or the name of one that ships with clinmlm."""
    output: Path | None = None
    """The study's folder; by default the file's name, without .yaml."""
    paths: list[str] = field(default_factory=list)
    """NAME=PATH for each of the file's `paths` to fill in or override."""
    jobs: int | None = bounded(None, ge=1, le=1024)
    """How many jobs run at once, dividing the cores and GPUs. By default one for each GPU, or else one."""
    slurm: bool = field(default=False, action="store_true")
    """Run nothing, and write a script that submits the unfinished jobs."""
    dry_run: bool = field(default=False, action="store_true")
    """Print the plan and each unfinished job's command, and write nothing."""


def run_study(settings: StudySettings) -> tuple[str, ClinmlmError | None]:
    """Gives a summary, and the fault of any job that failed. The report is written even so."""
    design = read_design(settings.file, settings.paths)
    study, jobs = plan(design, settings.output or Path(design.path.stem))
    if settings.dry_run:
        commands = (printable(job.command) for job in jobs if not job.is_finished())
        return "\n".join([_describe(study, jobs), "", *commands]), None
    say(_describe(study, jobs) + "\n")
    storage.make_folder(str(study.folder))
    try:
        lock = filelock.FileLock(study.folder / ".lock").acquire(blocking=False)
    except filelock.Timeout:
        raise ClinmlmError(f"{study.folder}: another command runs this study; stop it, or wait for it") from None
    with lock, kept_models([arm.model for arm in study.arms], study.folder, lambda _: True) as models:
        for job in jobs:
            job.load_from(models)
        study = keep_test_notes_out(design, study)
        study.save()
        write_tagger_scores(design, study)
        if settings.slurm:
            return f"To submit the jobs: bash {write_submission(study, jobs, design.slurm)}", None
        failed = run_jobs(study, jobs, make_slots(settings.jobs))
        return _summary(study), _fault(study, jobs, failed)


def _describe(study: Study, jobs: list[Job]) -> str:
    axes = [
        ("models", [arm.name for arm in study.arms]),
        ("seeds", list(map(str, study.seeds))),
        ("checkpoints", list(map(str, study.checkpoints))),
        ("tasks", study.tasks),
    ]
    lines = [[name, ", ".join(values)] for name, values in axes if values]
    finished = Counter(job.stage for job in jobs if job.is_finished())
    stages = Counter(job.stage for job in jobs)
    return aligned([*lines, *([stage, f"{finished[stage]} of {n} jobs finished"] for stage, n in stages.items())])


def _summary(study: Study) -> str:
    answer, *sections = report(ReportSettings([study.folder], study.folder / REPORT_FILE)).sections
    shown = [each.as_text() for each in sections if each.title in ("Scores", "Annotation", "Comparisons")]
    return "\n\n".join([*shown, answer.as_text(), f"The report is {study.folder / REPORT_FILE}"])


def _fault(study: Study, jobs: list[Job], failed: list[Job]) -> ClinmlmError | None:
    if failed:
        log = study.log(failed[0].name)
        return ClinmlmError(
            f"{log}: this job and {len(failed) - 1} more failed; mend the cause, and run the study again"
        )
    if diverged := [job for job in jobs if job.has_diverged()]:
        place = f"{diverged[0].output}: the loss was not finite in this fine-tuning and {len(diverged) - 1} more"
        return ClinmlmError(f"{place}; give the task a lower learning_rate and a new name")
    return None
