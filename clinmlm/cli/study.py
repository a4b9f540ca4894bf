import signal
import sys
from dataclasses import dataclass
from pathlib import Path

from simple_parsing import field

from clinmlm.core.settings import parse_settings
from clinmlm.studies.design import read_design
from clinmlm.studies.jobs import plan
from clinmlm.studies.local import make_slots, run_jobs


@dataclass
class StudySettings:
    file: str = field(positional=True)
    output: Path | None = None
    paths: list[str] = field(default_factory=list)
    jobs: int | None = None


def run(argv: list[str]) -> None:
    settings = parse_settings(StudySettings, argv, "study")
    design = read_design(settings.file, settings.paths)
    study, jobs = plan(design, settings.output or Path(design.path.stem))
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    study.folder.mkdir(mode=0o750, parents=True, exist_ok=True)
    study.save()
    run_jobs(jobs, make_slots(settings.jobs), study.folder / "logs")
