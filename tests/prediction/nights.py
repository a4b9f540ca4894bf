"""Made-up notes by their ids, and a findings folder as its readers see it."""

import hashlib
import json
import random
from pathlib import Path

import pyarrow.parquet as pq

from tests.finetuning.made_up import write_table

SENTENCES = ["She denies {}.", "History of {}.", "Mother has {}.", "Possible {} since Monday.", "We spoke at length."]
TERMS = ["fever", "gout", "asthma", "chest pain", "diabetes", "cough"]


def text_of(seed, sentences=3):
    draws = random.Random(seed)
    return " ".join(draws.choice(SENTENCES).format(draws.choice(TERMS)) for _ in range(sentences))


def notes_of(ids, sentences=3):
    """Each id's patient and text. A patient has three notes."""
    return {number: (f"p{number // 3}", text_of(number, sentences)) for number in ids}


def write_notes(path, notes):
    return write_table(Path(path), ["note_id", "patient", "text"], [(number, *own) for number, own in notes.items()])


def manifest_of(folder):
    return json.loads(Path(folder, "_manifest.json").read_text())


def in_order(rows):
    return sorted(rows, key=lambda row: json.dumps(row, default=str))


def rows_in(paths):
    return in_order(row for path in paths for row in pq.ParquetFile(path).read().to_pylist())


def by_glob(folder):
    return rows_in(Path(folder).rglob("*.parquet"))


def by_manifest(folder, table="entities"):
    stored = [part[table] for part in manifest_of(folder)["parts"]]
    for own in stored:
        assert hashlib.sha256(Path(folder, own["file"]).read_bytes()).hexdigest() == own["sha256"]
    return rows_in(Path(folder, own["file"]) for own in stored)


def whole_table(folder):
    """Its rows, once the folder is seen to hold the manifest's files and nothing else."""
    parts = manifest_of(folder)["parts"]
    listed = {part[table]["file"] for part in parts for table in ("entities", "links", "notes") if table in part}
    present = {str(path.relative_to(folder)) for path in Path(folder).rglob("*") if path.is_file()}
    assert present == {"_manifest.json", *listed} and not list(Path(folder).glob(".*"))
    rows = by_manifest(folder)
    assert rows == by_glob(folder)
    return rows


def files_of(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}
