"""A job's scratch folder inside its output: all that the launcher tells the workers, and they each other."""

import json
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from cryptography.exceptions import InvalidTag

from clinmlm.core import storage
from clinmlm.core.errors import ClinmlmError
from clinmlm.core.storage.shuffle import decrypt, encrypt, new_secret

PREFIX = ".unfinished-"
NOT_SHARED = "give an --output on a disk or in a bucket that the launcher and all workers share"
IN_USE, SPOILT = "in-use", "spoilt"  # marks: the first file to go, and that the job cannot go on


class SetUpError(ClinmlmError):
    """The fault of one worker, and not of the job, which can go on once that is mended."""


@dataclass(frozen=True)
class Workspace:
    """Its records and spills are encrypted. The key reaches the workers inside the pipeline, and is in no file here."""

    folder: str
    settings_type: type
    secret: bytes = field(default_factory=new_secret, repr=False)

    @property
    def output(self) -> str:
        return self.folder.rpartition("/")[0]

    @property
    def id(self) -> str:
        return self.folder.rpartition(PREFIX)[2]

    def path(self, name: str) -> str:
        return f"{self.folder}/{name}"

    def make_folders(self, *names: str) -> None:
        """For the launcher. Tasks make none, so on a disk a late one cannot bring a removed workspace back."""
        for name in names:
            storage.make_folder(self.path(name))

    def read_bytes(self, name: str) -> bytes:
        return decrypt(storage.read_bytes(self.path(f"{name}.record")), self.secret)

    def read(self, name: str) -> Any:
        return json.loads(self.read_bytes(name))

    @lru_cache(maxsize=16)  # noqa: B019
    def read_once(self, name: str) -> Any:
        """For a record that every task needs, and that no longer changes."""
        return self.read(name)

    def read_each(self, names: Iterable[str]) -> list[Any]:
        return storage.parallel_map(self.read, names, self.folder)

    def write_bytes(self, name: str, data: bytes) -> None:
        """Forced to disk, as is all that a task leaves, so that it outlasts the machine if the task's mark does."""
        storage.write_bytes(self.path(f"{name}.record"), encrypt(data, self.secret), durable=True)

    def write(self, name: str, record: Any) -> None:
        self.write_bytes(name, json.dumps(record, default=os.fspath).encode())

    def mark(self, name: str) -> None:
        """An empty file, which says all by its name and needs no key."""
        storage.write_bytes(self.path(name), b"")

    def has_mark(self, name: str) -> bool:
        with suppress(FileNotFoundError):
            storage.read_bytes(self.path(name))
            return True
        return False

    @lru_cache(maxsize=2)  # noqa: B019
    def settings(self) -> Any:
        return self.settings_type(**self.read_once("settings"))

    def is_in_use(self) -> bool:
        return self.has_mark(IN_USE)

    def leave_if_removed(self) -> None:
        """For a task that has written its last. If it outlived the job's clean-up, nobody else knows of its files."""
        if not self.is_in_use():
            storage.remove(self.folder)
            raise SetUpError(f"{self.output}: a worker does not see what the launcher wrote there; {NOT_SHARED}")

    @contextmanager
    def spoilt_by_faults(self) -> Iterator[None]:
        """Round work that judges the notes. The same command would meet its fault again, so nothing is kept."""
        try:
            yield
        except SetUpError:
            raise
        except (ClinmlmError, InvalidTag) as error:
            with suppress(OSError):
                self.mark(SPOILT)
            if isinstance(error, InvalidTag):
                raise ClinmlmError(f"{self.folder}: a scratch file is damaged; run the job again") from None
            raise


@contextmanager
def setting_up() -> Iterator[None]:
    """Round a worker's loading of what the launcher has checked."""
    try:
        yield
    except ClinmlmError as error:
        raise SetUpError(str(error)) from None
