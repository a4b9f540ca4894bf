"""Prediction files: JSON Lines, a line for each note, with offsets and labels and no text.

A line has `version`, `task`, `id` and a list `predicted`. Those that `finetune` keeps add `gold`, and a `group` number
that one patient's notes share. An item has a `label` and a `probability`, with `start` and `end` as Python indices into
the note as it was read, and `pieces` if it is discontinuous. A link has such a `source` and `target` instead.
"""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from clinmlm.core.errors import ClinmlmError
from clinmlm.core.storage.records import write_whole
from clinmlm.core.text.document import Fragments, extent
from clinmlm.models.annotations import Annotation, ScoredNote
from clinmlm.models.tasks import ONE_ENTITY_TASKS, TASKS
from clinmlm.notes.formats.json_records import json_lines

FORMAT_VERSION = 1


def to_line(task: str, note_id: str, predicted: Iterable[Annotation], **more: Any) -> str:
    record = {"version": FORMAT_VERSION, "task": task, "id": note_id, **more}
    return json.dumps(record | {"predicted": list(map(item_record, predicted))})


def write_predictions(path: Path, task: str, notes: Iterable[ScoredNote]) -> None:
    lines = (to_line(task, n.id, n.predicted, group=n.group, gold=list(map(item_record, n.gold))) for n in notes)
    write_whole(path, "".join(f"{line}\n" for line in lines))


def read_predictions(path: Path, need_gold: bool) -> tuple[str, list[ScoredNote]]:
    """The task, and the notes."""
    task = None
    notes: dict[str, ScoredNote] = {}
    for place, record in json_lines(path):
        try:
            if record["version"] > FORMAT_VERSION:
                raise ClinmlmError(f"{place}: its format version is newer than {FORMAT_VERSION}; upgrade clinmlm")
            task = task or record["task"]
            if task != record["task"] or task not in TASKS:
                raise ClinmlmError(f"{place}: the task is unknown or not that of the first line; give one task's lines")
            if need_gold and "gold" not in record:
                raise ClinmlmError(f"{place}: holds no gold labels; give them with --data")
            gold, predicted = ([_item(i, task) for i in side] for side in (record.get("gold", []), record["predicted"]))
            note = ScoredNote(str(record["id"]), record.get("group", len(notes)), gold, predicted)
        except (KeyError, TypeError, ValueError, AttributeError, OverflowError):
            raise ClinmlmError(f"{place}: not a line that finetune or predict wrote; restore the file") from None
        if notes.setdefault(note.id, note) is not note:
            raise ClinmlmError(f"{place}: repeats the id of an earlier line; keep one line for each note")
    if not task:
        raise ClinmlmError(f"{path}: holds no predictions; check the path")
    return task, list(notes.values())


def item_record(item: Annotation) -> dict[str, Any]:
    record: dict[str, Any] = {"label": item.label}
    if item.probability is not None:
        record["probability"] = round(item.probability, 6)
    if len(item.arguments) == 2:
        record["source"], record["target"] = map(_offsets, item.arguments)
    elif item.arguments:
        record |= _offsets(item.arguments[0])
    optional = {"sentence_distance": item.sentence_distance, "words": item.words}
    return record | {name: value for name, value in optional.items() if value is not None}


def _offsets(fragments: Fragments) -> dict[str, Any]:
    start, end = extent(fragments)
    return {"start": start, "end": end} | ({"pieces": fragments} if len(fragments) > 1 else {})


def _item(record: dict[str, Any], task: str) -> Annotation:
    # A whole note's label may come with the note's own offsets, which say nothing.
    spans = [record] if task in (*ONE_ENTITY_TASKS, "ner") else []
    if task == "tlink":
        spans = [record["source"], record["target"]]
    arguments = tuple(
        tuple((int(start), int(end)) for start, end in span.get("pieces") or [(span["start"], span["end"])])
        for span in spans
    )
    words = tuple(map(int, record["words"])) if "words" in record else None
    return Annotation(
        str(record["label"]), arguments, record.get("probability"), record.get("sentence_distance"), words
    )
