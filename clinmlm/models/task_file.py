"""The file that says what a fine-tuned model is for. Reading it needs neither torch nor the weights."""

from dataclasses import asdict, fields
from pathlib import Path
from typing import Any, NamedTuple

from clinmlm.core.encoders.pretrained import weights_checksum
from clinmlm.core.errors import ClinmlmError
from clinmlm.core.formats.results import TASK_FILE
from clinmlm.core.settings.stored import completed
from clinmlm.core.storage.records import read_json, read_versioned, write_json
from clinmlm.models.tasks import TASKS
from clinmlm.models.tasks.base import Task
from clinmlm.models.tasks.documents import with_chunks_as_read
from clinmlm.tagging.lexicons import LEXICON_FILE

FORMAT_VERSION = 3
ONNX_FILE = "model.onnx"
PRECISIONS = "precisions"  # a key of the file


class TaskFile(NamedTuple):
    task: Task
    max_length: int
    labels: list[str]
    costs: dict[str, float]  # what each precision that was tried took off the dev score


def read_task_file(folder: Path) -> TaskFile:
    """It also checks that the weights are those that were saved."""
    record = completed(read_versioned(folder / TASK_FILE, FORMAT_VERSION), Task)
    try:
        if record["version"] < 3:  # which has no checksum
            record = with_chunks_as_read(record)
        elif record["checksum"] != _checksum(folder):
            raise ClinmlmError(
                f"{folder}: its weights or its lexicon are not those that were saved; restore them or fine-tune again"
            )
        task = TASKS[record["task"]](**{option.name: record[option.name] for option in fields(Task)})
        scored = record.get(PRECISIONS, {}).items()
        costs = {precision: float(each["cost"]) for precision, each in scored if each["cost"] is not None}
        return TaskFile(task, record["max_length"], record.get("labels") or _labels_in_config(folder), costs)
    except (KeyError, TypeError, ValueError, AttributeError):
        raise ClinmlmError(f"{folder / TASK_FILE}: is damaged; restore it or fine-tune again") from None


def write_task_file(folder: Path, task: Task, max_length: int, labels: list[str], **more: Any) -> None:
    """After the weights."""
    record = {"version": FORMAT_VERSION, "task": task.name, **asdict(task), "max_length": max_length}
    write_json(folder / TASK_FILE, record | {"labels": labels, "checksum": _checksum(folder)} | more)


def store_precisions(folder: Path, scores: dict[str, dict[str, float | None]]) -> None:
    """A cost of None is one that the dev set could not show."""
    write_json(folder / TASK_FILE, read_json(folder / TASK_FILE) | {PRECISIONS: scores})


def _labels_in_config(folder: Path) -> list[str]:
    named = read_json(folder / "config.json")["id2label"]
    return [named[column] for column in sorted(named, key=int)]


def _checksum(folder: Path) -> str:
    return weights_checksum(folder, LEXICON_FILE)
