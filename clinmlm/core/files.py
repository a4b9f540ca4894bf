"""Files that are whole or absent, and stored records that carry a version."""

import contextlib
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from clinmlm.core.errors import ClinmlmError


@contextlib.contextmanager
def naming(path: Path) -> Iterator[None]:
    """Puts `path` in an OSError. A failed write, as on a full disk, names no file by itself."""
    try:
        yield
    except OSError as error:
        error.filename = str(path)
        raise


def sync(path: Path) -> None:
    """Forces a file, or a folder's list of names, to disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        with naming(path):
            os.fsync(descriptor)
    finally:
        os.close(descriptor)


def write_whole(path: Path, text: str) -> None:
    partial = path.with_name(f".{path.name}.partial")
    try:
        with naming(path):
            partial.write_text(text, encoding="utf-8", newline="")
            sync(partial)
            partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_json(path: Path, record: Any) -> None:
    write_whole(path, json.dumps(record, indent=1) + "\n")


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except json.JSONDecodeError as error:
        raise ClinmlmError(f"{path}, line {error.lineno}: not valid JSON ({error.msg}); mend or restore it") from None
    except UnicodeDecodeError:
        raise ClinmlmError(f"{path}: not UTF-8 text; save it as UTF-8 or restore it") from None
    except (RecursionError, ValueError):
        raise ClinmlmError(f"{path}: has JSON nested too deep, or a number too long; mend or restore it") from None


def read_versioned(path: Path, newest: int) -> dict[str, Any]:
    """Reads a JSON record of ours, refusing one from a later release."""
    record = read_json(path)
    if not isinstance(record, dict) or not isinstance(record.get("version"), int):
        raise ClinmlmError(f"{path}: has no format version, so clinmlm did not write it; check the path")
    if record["version"] > newest:
        raise ClinmlmError(f"{path}: format version {record['version']} is newer than {newest}; upgrade clinmlm")
    return record
