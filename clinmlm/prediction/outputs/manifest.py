"""A findings folder's manifest: what decided its rows, and the files of its parts."""

import json
from pathlib import Path
from typing import Annotated, Any, Self

import pydantic

from clinmlm.core import storage
from clinmlm.core.errors import ClinmlmError
from clinmlm.core.storage.records import read_versioned
from clinmlm.prediction.rows import ENTITIES, LINKS

FORMAT_VERSION = 1
MANIFEST = "_manifest.json"  # Spark, pyarrow and pandas pass over a name that starts with _ or a dot
NOTES = "notes"  # a part's third table, which lists its notes
PART_NAME = r"part-(\d{5,})-\d+"  # its number, and the update that wrote it. So no name ever gets other bytes
FILES = {ENTITIES: "{}.parquet", LINKS: "_links/{}.links", NOTES: "_notes/{}.notes"}  # all are Parquet


class StoredFile(pydantic.BaseModel):
    file: Annotated[str, pydantic.Field(pattern=r"^([._]\w+/)?\w[\w.-]*$")]  # within the folder
    rows: pydantic.NonNegativeInt
    bytes: pydantic.NonNegativeInt
    sha256: str


class Part(pydantic.BaseModel):
    name: Annotated[str, pydantic.Field(pattern=f"^{PART_NAME}$")]
    truncated: pydantic.NonNegativeInt
    entities: StoredFile
    links: StoredFile | None = None
    notes: StoredFile

    def files(self) -> dict[str, StoredFile]:
        return {table: own for table in FILES if (own := getattr(self, table))}


class Manifest(pydantic.BaseModel):
    version: int = FORMAT_VERSION
    clinmlm: str  # the release that began the table
    update: pydantic.NonNegativeInt
    settings: dict[str, Any]
    opt_out_shapes: list[str]  # of the ids in the last job's --exclude_patients, such as `a999`
    next_note_nlp_id: pydantic.NonNegativeInt
    parts: list[Part]

    @pydantic.model_validator(mode="after")
    def _is_one_table(self) -> Self:
        if len({part.links is None for part in self.parts}) > 1 or not isinstance(self.settings.get("precision"), list):
            raise ValueError
        return self

    def rows(self, table: str) -> int:
        return sum(part.files()[table].rows for part in self.parts)


def part_name(number: int, update: int) -> str:
    return f"part-{number:05d}-{update}"


def part_number(name: str) -> int:
    return int(name.split("-")[1])


def part_update(name: str) -> int:
    return int(name.split("-")[2].partition(".")[0])


def read_manifest(folder: str) -> Manifest | None:
    path = f"{folder}/{MANIFEST}"
    try:
        return Manifest.model_validate(read_versioned(path, FORMAT_VERSION))
    except FileNotFoundError:
        return None
    except pydantic.ValidationError:
        raise ClinmlmError(f"{path}: is damaged; restore it") from None


def write_manifest(folder: str, manifest: Manifest) -> None:
    text = json.dumps(manifest.model_dump(exclude_none=True), indent=1) + "\n"
    _sync(folder, manifest)  # so that a crash of the machine cannot keep it and lose the names in it
    storage.write_bytes(f"{folder}/{MANIFEST}", text.encode(), durable=True)
    _sync(folder, manifest)


def _sync(folder: str, manifest: Manifest) -> None:
    if not storage.is_remote(folder):
        inner = {own.file.rpartition("/")[0] for part in manifest.parts for own in part.files().values()}
        for path in filter(Path.exists, (Path(folder, name) for name in {"", *inner})):
            storage.sync(path)
