"""A table as one file. Workers write its parts in the file's own format, and the launcher joins them."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePosixPath
from typing import Any

from clinmlm.core import storage
from clinmlm.core.errors import ClinmlmError
from clinmlm.core.storage.records import read_versioned
from clinmlm.core.terminal import say
from clinmlm.notes.files.sources import Source
from clinmlm.prediction.outputs.encoding import checked_bytes, join_parts
from clinmlm.prediction.outputs.manifest import Manifest
from clinmlm.prediction.outputs.pending import PENDING, read_begun
from clinmlm.prediction.rows import ENTITIES, LINKS
from clinmlm.prediction.settings import PredictSettings

FORMAT_VERSION = 2  # 1 had no date, section, code, context by rule or stored offsets
_STATE_OF_VERSION_1 = "state.json"
_WORK_OF_VERSION_1 = ("entities.jsonl", "links.jsonl", "lock", "table-")


class SingleFile:
    def __init__(self, settings: PredictSettings) -> None:
        assert settings.output
        self._settings, name = settings, settings.output
        self._suffix = PurePosixPath(name).suffix
        path = storage.absolute(name)
        self._paths = {ENTITIES: path, LINKS: f"{path.removesuffix(self._suffix)}.links{self._suffix}"}
        self._about = f"{path}.json"
        self.workplace = f"{name}.unfinished"  # the folder that the job claims

    def open(self, folder: str) -> None:
        """Checks the file's place, once the folder is claimed."""
        self._folder, self._earlier, name = folder, self._earlier_files(), self._settings.output
        if is_of_version_1 := _STATE_OF_VERSION_1 in storage.names_in(folder):
            say(f"{self.workplace}: an earlier release began this table; it is made again, with this one's columns")
        self._was_stopped = is_of_version_1 or bool(read_begun(folder))  # perhaps while its files were moved
        if Path(self._paths[ENTITIES]).is_dir():
            raise ClinmlmError(f"{name}: is a folder; end it with / to write parts there, or give another --output")
        taken = [path for path in (*self._paths.values(), self._about) if storage.size_of(path) is not None]
        if taken and not (self._settings.overwrite or self._was_stopped):
            fix = "give another --output, or --overwrite; an --output that ends in / is updated with what is new"
            raise ClinmlmError(f"{taken[0]}: is there already; {fix}")

    def _earlier_files(self) -> list[str]:
        """Of a table of this name. Where its record is damaged, no file is known to be ours."""
        try:
            rows = read_versioned(self._about, FORMAT_VERSION)["rows"]
            return [self._about, *(path for path in self._paths.values() if _name(path) in rows)]
        except (ClinmlmError, FileNotFoundError, KeyError, TypeError):
            return []

    def first_free_part(self) -> int:
        return 0

    def among_notes(self, sources: Iterable[Source]) -> Iterator[Source]:
        """Less the table's own files, if it lies among the notes."""
        ours = {_real(path): path for path in (*self._paths.values(), self._about)}
        names = set(map(_name, [*ours, *ours.values()]))
        for source in sources:
            own = ours.get(_real(source.path)) if source.named or _name(source.path) in names else None
            if not own:
                yield source
            elif own not in self._earlier and not self._was_stopped:
                raise ClinmlmError(f"{self._settings.output}: would replace a file of --input; give another --output")

    def publish(self, manifest: Manifest, is_changed: bool) -> dict[str, int]:
        """Gives the rows of each file, by its name."""
        tables = [table for table in self._paths if table in manifest.parts[0].files()]
        whole = {table: f"{self._folder}/{PENDING}/whole-{table}" for table in tables}
        for table, path in whole.items():
            parts = (checked_bytes(self._folder, part.files()[table]) for part in manifest.parts)
            with storage.create(path, durable=True) as stream:
                join_parts(parts, self._suffix.lower(), stream)
        if LINKS not in whole and self._paths[LINKS] in self._earlier:
            storage.remove_file(self._paths[LINKS])  # of the table that is replaced
        for table in reversed(whole):
            storage.move(whole[table], self._paths[table])
        return {_name(self._paths[table]): manifest.rows(table) for table in tables}

    def close(self, about: dict[str, Any]) -> None:
        record = json.dumps({"version": FORMAT_VERSION} | about, indent=1) + "\n"
        storage.write_bytes(whole := f"{self._folder}/{PENDING}/whole-about", record.encode(), durable=True)
        storage.move(whole, self._about)
        for name in storage.names_in(self._folder):
            if name.startswith((_STATE_OF_VERSION_1, *_WORK_OF_VERSION_1)) or name.endswith(".partial"):
                storage.remove_file(f"{self._folder}/{name}")


def _name(path: str) -> str:
    return path.rpartition("/")[2]


def _real(path: str) -> str:
    return path if storage.is_remote(path) else str(Path(path).resolve())
