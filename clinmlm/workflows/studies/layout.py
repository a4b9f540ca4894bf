"""A study's folder, and study.json: what the study holds, for the report and for the next start.

Beside it lie corpora/CORPUS, runs/CORPUS-ARM/seedN, results/MODEL/TASK/seedN, curves/MODEL/stepN/TASK/seedN and logs/.
MODEL is `base` or CORPUS-ARM.
"""

import re
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from clinmlm.core import storage
from clinmlm.core.errors import ClinmlmError
from clinmlm.core.settings.stored import added_setting, completed
from clinmlm.core.storage.records import read_versioned, write_json

FORMAT_VERSION = 1
STUDY_FILE = "study.json"
REPORT_FILE = "report.html"
TEST_NOTES_FILE = "test_notes.jsonl"
MADE_UP_FOLDER = "made_up"  # the demo's inputs, beside its corpus, run and results
SEED_FOLDER = re.compile(r"seed\d+")


@dataclass(frozen=True)
class Arm:
    """One kind of model that is scored: a masking on a corpus, or a model left untouched."""

    name: str
    model: str  # where it starts from
    corpus: str | None  # None: it is not pretrained
    against: list[str]  # the arms that it is compared with, its base model first


@dataclass(frozen=True)
class Study:
    folder: Path
    name: str
    arms: list[Arm]
    seeds: list[int]
    pretrain_once: bool
    checkpoints: list[int]
    corpora: list[str]
    tasks: list[str]
    control_tasks: list[str]
    settings: dict[str, dict[str, list[str]]]  # each job's, by its name
    task_models: dict[str, list[str]] = added_setting({}, before={})  # the only arms that a task scores, if not all
    # By corpus and task: the `checksum` of the task's test and dev notes, and how many were `found` in the corpus.
    test_notes: dict[str, dict[str, dict[str, Any]]] = added_setting({}, before={})
    earlier_defaults: dict[str, dict[str, Any]] | None = added_setting({}, before=None)  # None: yet to be read

    @classmethod
    def load(cls, folder: Path) -> "Study":
        record = completed(read_versioned(folder / STUDY_FILE, FORMAT_VERSION), cls)
        try:
            del record["version"]
            return cls(folder=folder, **{**record, "arms": [Arm(**arm) for arm in record["arms"]]})
        except (KeyError, TypeError):
            raise ClinmlmError(f"{folder / STUDY_FILE}: is damaged; restore it, or start a new study") from None

    def save(self) -> None:
        record = {name: value for name, value in asdict(self).items() if name != "folder"}
        write_json(self.folder / STUDY_FILE, {"version": FORMAT_VERSION, **record})

    @property
    def pretrained(self) -> list[Arm]:
        return [arm for arm in self.arms if arm.corpus]

    def tasks_of(self, arm: Arm) -> list[str]:
        return [task for task in self.tasks if arm.name in self.task_models.get(task, [arm.name])]

    def log(self, job: str) -> Path:
        return self.folder / "logs" / f"{job}.log"

    def make_log_folder(self, job: str) -> Path:
        """Gives the job's log. An error in it may name a patient's file."""
        for folder in (self.folder / "logs", self.log(job).parent):
            storage.make_folder(str(folder))
        return self.log(job)

    def corpus(self, name: str) -> Path:
        return self.folder / "corpora" / name

    def run(self, arm: str, seed: int) -> Path:
        return self.folder / "runs" / arm / f"seed{self.seeds[0] if self.pretrain_once else seed}"

    def runs(self, arm: str) -> list[Path]:
        return list(dict.fromkeys(self.run(arm, seed) for seed in self.seeds))

    def results(self, arm: str, step: int | None = None) -> Path:
        """Holds TASK/seedN, for the final model or for a checkpoint."""
        return self.folder / "results" / arm if step is None else self.folder / "curves" / arm / f"step{step}"
