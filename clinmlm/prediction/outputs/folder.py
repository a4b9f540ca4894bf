"""A table as a folder of Parquet parts, which each night's job updates.

An update takes effect with one write of the manifest, which at first names the new parts where they wait. Only then do
they get their own names, and the manifest is written again. So a manifest's files are always one whole table, and no
note is ever in two `*.parquet` files. A job that finds this half done finishes it before anything else.
"""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from importlib.metadata import version
from typing import Any

from clinmlm.core import storage
from clinmlm.core.errors import ClinmlmError
from clinmlm.core.terminal import printable, warn
from clinmlm.notes.files.sources import Source
from clinmlm.prediction.outputs.manifest import (
    FILES,
    MANIFEST,
    NOTES,
    PART_NAME,
    Manifest,
    Part,
    part_number,
    part_update,
    read_manifest,
    write_manifest,
)
from clinmlm.prediction.outputs.pending import PENDING
from clinmlm.prediction.rows import ENTITIES, LINKS
from clinmlm.prediction.settings import PredictSettings

_OURS = re.compile("|".join(re.escape(name).replace(r"\{\}", PART_NAME) for name in FILES.values()))
_INNER = [name.partition("/")[0] for name in FILES.values() if "/" in name]


class Folder:
    def __init__(self, settings: PredictSettings) -> None:
        assert settings.output
        self._settings, self._name = settings, settings.output
        self.workplace = settings.output  # the folder that the job claims

    def open(self, folder: str) -> Manifest | None:
        """Checks the claimed folder, and gives the manifest of the table that it holds."""
        self._folder, manifest = folder, None
        try:
            manifest = read_manifest(folder)
        except ClinmlmError as error:
            if not self._settings.overwrite:
                raise ClinmlmError(f"{error}, or start afresh with --overwrite") from None
        names = {name for name in storage.names_in(folder) if not name.startswith(".")} - {MANIFEST, *_INNER}
        others = sorted(name for name in names if not _OURS.fullmatch(name))
        if others and not manifest:
            raise ClinmlmError(f"{self._name}: holds files that are no table of findings; give a new or empty --output")
        if names and not manifest and not self._settings.overwrite:
            raise ClinmlmError(f"{self._name}: has lost its {MANIFEST}; restore it, or start afresh with --overwrite")
        for name in map(printable, others):
            if name.lower().endswith(".parquet"):
                raise ClinmlmError(f"{self._name}{name}: is no part of the table, but would be read as one; move it")
            if not name.startswith("_"):
                warn(f"{self._name}{name}: pandas and Spark will try to read it as a part of the table; move it")
        if manifest and (unknown := self._unknown_part(manifest)):
            if not self._settings.overwrite:
                raise ClinmlmError(
                    f"{self._name}{unknown}: is of a later update than {MANIFEST}, or of another table; move it,"
                    " restore the manifest that lists it, or start afresh with --overwrite"
                )
        elif manifest:
            self._settle(manifest)
            if manifest.clinmlm != version("clinmlm") and not self._settings.overwrite:
                warn(f"{self._name}: keeps rows that clinmlm {manifest.clinmlm} found; --overwrite finds all again")
        return manifest

    def first_free_part(self) -> int:
        return max((part_number(path) + 1 for path in self._own_files()), default=0)

    def among_notes(self, sources: Iterable[Source]) -> Iterable[Source]:
        return sources  # the whole folder is left out of the input

    def publish(self, manifest: Manifest, is_changed: bool) -> dict[str, int]:
        """Gives the rows of each table, by its path from the folder's parent."""
        if is_changed:
            write_manifest(self._folder, manifest)
            self._settle(manifest)
        name = self._name.rstrip("/").rpartition("/")[2]
        shown = {ENTITIES: f"{name}/", LINKS: f"{name}/_links/"}
        return {shown[table]: manifest.rows(table) for table in manifest.parts[0].files() if table != NOTES}

    def close(self, about: dict[str, Any]) -> None:
        """The manifest has said it all."""

    def _own_files(self) -> Iterator[str]:
        for inner in ("", *(f"{name}/" for name in _INNER)):
            paths = (inner + name for name in storage.names_in(f"{self._folder}/{inner}".rstrip("/")))
            yield from filter(_OURS.fullmatch, paths)

    def _outdated(self, manifest: Manifest) -> set[str]:
        current = {FILES[table].format(part.name) for part in manifest.parts for table in part.files()}
        return set(self._own_files()) - current

    def _unknown_part(self, manifest: Manifest) -> str | None:
        """A file that no update of this manifest can have left behind, so that removing it might lose rows."""
        if _waiting(manifest):  # a table that had lost its manifest counts its updates from the start
            return None
        return max((path for path in self._outdated(manifest) if part_update(path) >= manifest.update), default=None)

    def _settle(self, manifest: Manifest) -> None:
        """Makes the folder's files those of the manifest, which then names them all by their own names."""
        folder, waiting = self._folder, _waiting(manifest)
        by_number = {part_number(part.name): part for part in waiting}
        replaced: dict[str, list[str]] = {part.name: [] for part in waiting}
        gone: list[str] = []
        for path in self._outdated(manifest):
            successor = by_number.get(part_number(path))
            (replaced[successor.name] if successor else gone).append(path)
        storage.parallel_map(storage.remove_file, [f"{folder}/{path}" for path in gone], folder)
        # A changed note leaves one part for another. Those that gain notes are the last to be replaced, and new ones.
        rewritten, new = ([part for part in waiting if bool(replaced[part.name]) == own] for own in (True, False))
        for turn in (rewritten[:-1], rewritten[-1:], new):
            storage.parallel_map(lambda part: self._place(part, replaced[part.name]), turn, folder)
        for inner in ("", *_INNER):
            storage.remove_partial_files(f"{folder}/{inner}")
        if waiting:
            write_manifest(folder, manifest)

    def _place(self, part: Part, replaced: list[str]) -> None:
        for table, own in part.files().items():
            target = f"{self._folder}/{(name := FILES[table].format(part.name))}"
            storage.make_folder(target.rpartition("/")[0])
            for old in (f"{self._folder}/{path}" for path in replaced if _table_of(path) == table):
                # A disk renames at once, so there a part's other notes are never missing.
                storage.remove_file(old) if storage.is_remote(old) else storage.move(old, target)
            with suppress(FileNotFoundError):  # someone deleted it after a kill, so it is made again as a damaged one
                storage.link(f"{self._folder}/{own.file}", target)
            own.file = name


def _waiting(manifest: Manifest) -> list[Part]:
    return [part for part in manifest.parts if part.entities.file.startswith(PENDING)]


def _table_of(path: str) -> str:
    return next(table for table, name in FILES.items() if path.endswith(name.rpartition("}")[2]))
