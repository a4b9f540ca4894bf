"""Files on a disk or in a bucket. What is written is whole or absent."""

import io
import json
import os
import re
import shutil
import uuid
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

from clinmlm.core.storage import buckets, listing

# Nothing for others. The umask decides what the group gets, since a cluster's workers may run as another user.
FILE_MODE, FOLDER_MODE = 0o660, 0o770
Given = TypeVar("Given")
Result = TypeVar("Result")


def is_remote(path: str) -> bool:
    return bool(re.match(r"[a-zA-Z][\w+.-]*://", path))


def absolute(path: str) -> str:
    """The path as a worker in another folder must spell it."""
    return path.rstrip("/") if is_remote(path) else str(Path(os.path.expanduser(path)).absolute())  # noqa: PTH111


def tidy(path: str | Path) -> str:
    return str(path).rstrip("/") if is_remote(str(path)) else str(Path(path))


def parallel_map(function: Callable[[Given], Result], items: Iterable[Given], path: str) -> list[Result]:
    """In threads if `path` is in a bucket, where most of a request's time is waiting."""
    if not is_remote(path):
        return list(map(function, items))
    failures: list[Exception] = []

    def unless_one_failed(item: Given) -> Result:
        """Or a thread that has just given up on a bucket would take the next item, and wait as long again."""
        if failures:
            raise failures[0]
        try:
            return function(item)
        except Exception as error:
            failures.append(error)
            raise

    with ThreadPoolExecutor(buckets.CONNECTIONS) as threads:
        return list(threads.map(unless_one_failed, items))


@contextmanager
def naming(path: str | Path) -> Iterator[None]:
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


def open_file(path: str) -> BinaryIO:
    return io.BufferedReader(buckets.ObjectReader(path)) if is_remote(path) else Path(path).open("rb")


def read_bytes(path: str, start: int = 0, stop: int | None = None) -> bytes:
    """The whole file, or what it has from `start` to `stop`."""
    if is_remote(path):
        return buckets.get(path, start, stop)
    with Path(path).open("rb") as stream:
        stream.seek(start)
        return stream.read(-1 if stop is None else stop - start)


def size_of(path: str) -> int | None:
    """None if it is not there. Its name is never taken for a glob."""
    with suppress(FileNotFoundError):
        return buckets.describe(path)[0] if is_remote(path) else Path(path).stat().st_size
    return None


def read_json(path: str) -> Any:
    return json.loads(read_bytes(path))


@contextmanager
def create(path: str, durable: bool = False, mode: int = FILE_MODE) -> Iterator[BinaryIO]:
    """The one atomic write. Two tries at one task may both write a file; either leaves it whole."""
    if is_remote(path):  # where an object appears only once all of it has come
        yield (held := io.BytesIO())
        buckets.put(path, held.getvalue())
        return
    partial = _partial_name(path)
    try:
        with os.fdopen(os.open(partial, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as stream:
            yield stream
        if durable:
            sync(partial)
        move(str(partial), path)
    except OSError as error:
        error.filename = path if str(error.filename or partial) == str(partial) else error.filename
        raise
    finally:
        partial.unlink(missing_ok=True)


def _partial_name(path: str) -> Path:
    return Path(path).with_name(f".{Path(path).name}.{uuid.uuid4().hex[:12]}.partial")


def write_bytes(path: str, data: bytes, durable: bool = False) -> None:
    with create(path, durable) as stream:
        stream.write(data)


def make_folder(path: str) -> None:
    if not is_remote(path):
        Path(path).mkdir(FOLDER_MODE, parents=True, exist_ok=True)


def move(source: str, target: str) -> None:
    if is_remote(source):
        buckets.copy(source, target)
        remove_file(source)
    else:
        Path(source).replace(target)


def link(source: str, target: str) -> None:
    """A second name for a file that never changes. It takes the place of any `target` at once."""
    if is_remote(source):
        buckets.copy(source, target)
        return
    partial = _partial_name(target)
    try:
        partial.hardlink_to(source)
    except OSError:  # some network disks have no links
        with open_file(source) as reader, create(target, durable=True) as writer:
            shutil.copyfileobj(reader, writer)
    else:
        move(str(partial), target)
        partial.unlink(missing_ok=True)  # a rename does nothing between two links to one file


def copy_folder(source: str, target: str) -> None:
    for path, _ in list_files(source):
        copy = target + path.removeprefix(source)
        make_folder(copy.rpartition("/")[0])
        with open_file(path) as reader, create(copy, durable=True) as writer:
            shutil.copyfileobj(reader, writer)


def remove(path: str) -> None:
    """A file or a whole folder, if it is there."""
    if is_remote(path):
        parallel_map(remove_file, [name for name, *_ in buckets.each_object(f"{path}/")] or [path], path)
    elif Path(path).is_dir():
        shutil.rmtree(path, ignore_errors=True)
    else:
        remove_file(path)


def remove_file(path: str) -> None:
    with suppress(FileNotFoundError):
        buckets.delete(path) if is_remote(path) else Path(path).unlink()


def remove_partial_files(folder: str) -> None:
    """What a kill left of `create`'s writes. Only for the one job that may write there."""
    if not is_remote(folder):
        for path in Path(folder).glob(".*.partial"):
            remove_file(str(path))


def names_in(folder: str) -> set[str]:
    """Its files and folders. A folder that is not there has none."""
    if is_remote(folder):
        return {path[len(folder) + 1 :].partition("/")[0] for path, *_ in buckets.each_object(f"{folder}/")}
    return {path.name for path in Path(folder).iterdir()} if Path(folder).is_dir() else set()


def each_file(pattern: str) -> Iterator[listing.File]:
    """Those that a file's name, a folder's name or a glob stands for, however many."""
    return listing.in_bucket(pattern) if is_remote(pattern) else listing.on_disk(pattern)


def list_files(pattern: str) -> list[tuple[str, int]]:
    """Their paths and sizes, sorted."""
    return sorted((file.path, file.size) for file in each_file(pattern))
