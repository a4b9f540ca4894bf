"""Rows that are done but not yet in their table. A piece is one batch's tables, in one file.

Pieces lie outside the job's workspace, and name their notes. So a later job takes them up even if the input has grown
or the workspace's key is lost.
"""

import io
import json
import zipfile
from datetime import datetime
from typing import Any

import pyarrow as pa
import pydantic

from clinmlm.core import storage
from clinmlm.core.errors import ClinmlmError
from clinmlm.core.storage.records import json_digest, read_versioned

FORMAT_VERSION = 1
PENDING = ".pending"
_RECORD = ".pending.json"  # the first to be written, and the last to go
Tables = dict[str, pa.Table]


class Begun(pydantic.BaseModel):
    """What a job that has not ended was begun with."""

    version: int = FORMAT_VERSION
    settings: dict[str, Any]
    time: datetime
    overwrites: int | None  # the update of the table that it is to replace


def read_begun(folder: str) -> Begun | None:
    """A damaged record counts as none, since the pieces' names tell their settings."""
    try:
        return Begun.model_validate(read_versioned(f"{folder}/{_RECORD}", FORMAT_VERSION))
    except (FileNotFoundError, ClinmlmError, pydantic.ValidationError):
        return None


def begin(folder: str, begun: Begun, job: str) -> None:
    """Of an earlier job's files only pieces of the same settings can serve, unless this is that `job` going on."""
    for name in storage.names_in(f"{folder}/{PENDING}"):
        if not (name.endswith(_ending(begun.settings)) or name.startswith(job)):
            storage.remove_file(f"{folder}/{PENDING}/{name}")
    storage.write_bytes(f"{folder}/{_RECORD}", json.dumps(begun.model_dump(mode="json")).encode(), durable=True)
    storage.make_folder(f"{folder}/{PENDING}")


def end(folder: str) -> None:
    storage.remove(f"{folder}/{PENDING}")
    storage.remove_file(f"{folder}/{_RECORD}")


def pieces_in(folder: str, settings: dict[str, Any]) -> list[str]:
    """Their paths within it, in the order of the input."""
    ending = _ending(settings)
    return sorted(f"{PENDING}/{name}" for name in storage.names_in(f"{folder}/{PENDING}") if name.endswith(ending))


def piece_name(first_note: int, job: str, settings: dict[str, Any]) -> str:
    return f"{PENDING}/{first_note:012d}-{job}{_ending(settings)}"


def _ending(settings: dict[str, Any]) -> str:
    """A task may outlive its job, and write its piece among those of another model."""
    return f"-{json_digest(sorted(settings.items()))[:16]}.piece"


def write_piece(path: str, tables: Tables) -> None:
    with storage.create(path, durable=True) as stream, zipfile.ZipFile(stream, "w") as archive:
        for name, table in tables.items():
            sink, options = pa.BufferOutputStream(), pa.ipc.IpcWriteOptions(compression="zstd", use_threads=False)
            with pa.ipc.new_stream(sink, table.schema, options=options) as writer:
                writer.write_table(table.combine_chunks())
            archive.writestr(name, sink.getvalue().to_pybytes())


def read_piece(path: str, names: list[str]) -> Tables | None:
    """None if it is missing, or fails the archive's checksums."""
    try:
        data = storage.read_bytes(path)
    except FileNotFoundError:
        return None
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            return {name: pa.ipc.open_stream(archive.read(name)).read_all() for name in names}
    except (zipfile.BadZipFile, KeyError, ValueError, EOFError, NotImplementedError, RuntimeError):
        return None
