"""A job's workspace outlasts a stop, and the same command goes on in it.

Every start stages a new workspace. If a stopped job's was staged with the same bytes, that one takes its place. So all
that a job stages is compared, and nothing has to be listed here.
"""

import hashlib
import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from typing import Any

from cryptography.exceptions import InvalidTag

from clinmlm.core import storage
from clinmlm.core.errors import ClinmlmError
from clinmlm.core.storage.records import file_digest, json_digest
from clinmlm.core.terminal import say, warn
from clinmlm.pipelines.dataflow.record import read_record
from clinmlm.pipelines.job_keys import forget_key, keep_key, kept_key, key_path
from clinmlm.pipelines.same_code import code_digests
from clinmlm.pipelines.steps import PROGRESS, count_finished
from clinmlm.pipelines.workspace import IN_USE, PREFIX, SPOILT, Workspace

_BASIS = "basis"  # a digest of each thing that decides the result; written last, so staging is whole
_FREE_SETTINGS = ("output", "overwrite")
_NOT_COMPARED = ("settings", "units")  # how the work is divided decides no result
_AFRESH = "a stopped job's work is deleted, and this one starts afresh"
_LIBRARIES = ("numpy", "pyarrow", "tokenizers", "webdataset", "faker", "torch", "transformers")


@contextmanager
def job_workspace(
    output: str, settings: Any, stage: Callable[[Workspace], None], if_lost: str = _AFRESH
) -> Iterator[Workspace]:
    """In a folder that this job has claimed. It is removed at the end, unless the job stops and can go on.

    `if_lost` tells what it means that a stopped job's workspace cannot be used.
    """
    earlier = workspaces_in(output)
    work = Workspace(f"{output}/{PREFIX}{secrets.token_hex(6)}", type(settings))
    try:
        work.make_folders("", PROGRESS)
        work.mark(IN_USE)
        work.write("settings", asdict(settings))
        stage(work)  # a mistake in the command ends here, and costs a stopped job nothing
        basis = _basis(work)
        usable = (_stopped_job(folder, type(settings), basis, if_lost) for folder in earlier)
        if stopped := next(filter(None, usable), None):
            earlier.append(work.folder)
            work = stopped
        else:
            keep_key(work)
            work.write(_BASIS, basis)
        for folder in set(earlier) - {work.folder}:
            remove_workspace(folder)
        yield work
    except BaseException as error:
        if (told := _after_a_stop(work, error)) is error:
            raise
        raise told from None
    remove_workspace(work.folder)


def workspaces_in(output: str) -> list[str]:
    return [f"{output}/{name}" for name in sorted(storage.names_in(output)) if name.startswith(PREFIX)]


def remove_workspace(folder: str) -> None:
    with suppress(OSError):
        storage.remove_file(f"{folder}/{IN_USE}")
        forget_key(folder)
        for _ in range(3):  # a task that still runs can add a file meanwhile
            storage.remove(folder)
            if not storage.names_in(folder):
                return
    warn(f"{folder}: could not be removed, and may hold notes; delete it")


def can_go_on(work: Workspace) -> bool:
    return bool(kept_key(work.folder) and _finished_tasks(work))


def _basis(work: Workspace) -> dict[str, str]:
    def digest(path: str) -> tuple[str, str]:
        name = path.removeprefix(work.path(""))
        if name.endswith(".record"):
            return name, hashlib.sha256(work.read_bytes(name.removesuffix(".record"))).hexdigest()
        return name, file_digest(path)

    staged: dict[str, list[tuple[str, str]]] = {}
    for name in sorted(storage.names_in(work.folder)):
        if (title := name.partition(".")[0]) not in _NOT_COMPARED:
            paths = [path for path, _ in storage.list_files(work.path(name))]
            staged.setdefault(title.replace("_", " "), []).extend(storage.parallel_map(digest, paths, work.folder))
    flags = {f"--{name}": value for name, value in work.read("settings").items() if name not in _FREE_SETTINGS}
    return {name: json_digest(value) for name, value in (flags | staged).items()} | _versions()


@cache
def _versions() -> dict[str, str]:
    """Ours goes by the package's files, since an install from git has the number of the last release."""
    found = {"clinmlm": json_digest(code_digests())}
    for name in _LIBRARIES:
        with suppress(PackageNotFoundError):
            found[name] = version(name)
    return {f"the version of {name}": own for name, own in found.items()}


def _stopped_job(folder: str, settings_type: type, basis: dict[str, str], if_lost: str) -> Workspace | None:
    """If this job can go on from it. Where work is lost, it says why."""
    stopped = Workspace(folder, settings_type, kept_key(folder) or b"")
    if not (finished := _finished_tasks(stopped)):
        return None
    try:
        before = stopped.read(_BASIS)
    except (InvalidTag, ValueError, FileNotFoundError):
        cause = "its files are damaged" if stopped.secret else f"its key, {key_path(folder)}, is not there"
    else:
        if not (changed := [name for name in basis | before if basis.get(name) != before.get(name)]):
            say(f"{stopped.output}: going on from a stopped job, {finished:,} of whose tasks had finished")
            return stopped
        cause = f"these have changed: {', '.join(changed)}"
    warn(f"{stopped.output}: {if_lost}, since {cause}")
    return None


def _finished_tasks(work: Workspace) -> int:
    return count_finished(work) if work.is_in_use() and not work.has_mark(SPOILT) else 0


def _after_a_stop(work: Workspace, error: BaseException) -> BaseException:
    """Removes the workspace, or says that it stays. Gives the error to raise."""
    with suppress(OSError):  # the storage is out of reach, so what it holds stays
        if read_record(work.output):  # a Dataflow job may still use it, and the error says so
            return error
        if isinstance(error, ClinmlmError | FileNotFoundError) and not work.is_in_use():
            error = ClinmlmError(f"{work.folder}: was removed while the job ran; run the job again")
        if not can_go_on(work):
            remove_workspace(work.folder)
            return error
    advice = f"the finished tasks are kept: run the same command to go on, or delete {work.folder}"
    if isinstance(error, OSError) and error.filename:
        error = ClinmlmError(f"{error.filename}: {error.strerror}; check the path, its permissions and free space")
    if isinstance(error, ClinmlmError):
        return ClinmlmError(f"{error}; {advice}")
    say(f"the job has stopped; {advice}")
    return error
