"""The files that `--input` stands for."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from clinmlm.core import storage
from clinmlm.core.errors import ClinmlmError
from clinmlm.core.storage.listing import File, Pattern

# Hidden files, an office program's lock files, and what Spark and macOS leave beside data.
_CLUTTER = re.compile(r"(^|/)(\.(?!\.?/)|~\$|_SUCCESS$|__MACOSX/|Thumbs\.db$|desktop\.ini$)")
_ABOUT_THE_DATA = re.compile(
    r"(?i:readme\b.*|(licen[cs]e|notice|sha256sums|changelog)(\.\w+)?)|LICEN[CS]E[-.][A-Za-z][\w.]*"
)
_PACKED = (".gz", ".bz2", ".xz", ".zst", ".zip", ".tgz", ".parquet")
_COMPRESSION = 4  # about what text shrinks by
STANDARD_INPUT = "-"


class Source(NamedTuple):
    path: str
    size: int
    named: bool  # by itself, so it must hold notes; in a folder, a file of something else is only skipped
    stamp: str = ""  # changes whenever its bytes do
    unpacked_at: int | None = None  # if a job has unpacked it: where it starts among the files that were packed with it

    @property
    def is_packed(self) -> bool:
        return self.unpacked_at is None and self.path.lower().endswith(_PACKED)


def text_bytes(sources: list[Source]) -> int:
    return sum(source.size * (_COMPRESSION if source.is_packed else 1) for source in sources)


def is_clutter(relative_path: str) -> bool:
    return bool(_CLUTTER.search(relative_path))


def is_about_the_data(file_name: str) -> bool:
    """`NOTICE.txt` is, and `notice-of-discharge.txt` is a note."""
    return bool(_ABOUT_THE_DATA.fullmatch(file_name))


def find_sources(patterns: Sequence[str], without: str | None = None) -> list[Source]:
    """Each file once, however many patterns match it. None lies in the folder `without`."""
    return list(each_source(patterns, without, sorted))


def each_source(
    patterns: Sequence[str], without: str | None = None, order: Callable[[Iterator[File]], Iterable[File]] = iter
) -> Iterator[Source]:
    """The same, for any number of files, since none is remembered."""
    earlier: dict[str, list[Pattern]] = {}  # by their roots
    count = 0
    for text in dict.fromkeys(patterns):
        if text == STANDARD_INPUT:
            count += 1
            yield Source(text, 0, named=True)
            continue
        text = text if storage.is_remote(text) else os.path.expanduser(text)  # noqa: PTH111
        pattern, itself, path = Pattern.of(text, storage.is_remote(text)), _identity(text), None
        root = _identity(pattern.root).rstrip("/")
        left_out = _spellings(without, root) if without else ()
        for path, size, stamp in order(storage.each_file(text)) if text else ():
            identity = _identity(path)
            # Clutter is looked for below the pattern's plain start only, which may itself be in a hidden folder.
            if not (is_clutter(identity[len(root) :]) or identity.startswith(left_out) or _is_among(earlier, identity)):
                count += 1
                yield Source(path, size, identity == itself, stamp)
        if path is None:
            raise ClinmlmError(f"{text}: no such file, or no file in it; check --input")
        earlier.setdefault(root, []).append(pattern)
        earlier.setdefault(itself, []).append(Pattern(itself))  # an object's name may look like a glob
    if not count:
        raise ClinmlmError(f"{patterns[0]}: holds only hidden files or the output; check --input")


def _spellings(folder: str, root: str) -> tuple[str, ...]:
    """How the paths of its files may start, for a walk from `root`. Either may be named through a link."""
    found = [folder := _identity(storage.absolute(folder))]
    if not (storage.is_remote(folder) or storage.is_remote(root)):
        with suppress(ValueError):  # it lies elsewhere
            found.append(str(root / Path(os.path.realpath(folder)).relative_to(os.path.realpath(root))))
    return tuple(f"{each}/" for each in found)


def _is_among(patterns: dict[str, list[Pattern]], identity: str) -> bool:
    roots = (identity[: end.start()] for end in re.finditer("/|$", identity)) if patterns else ()
    below = ((pattern, identity[len(root) :]) for root in roots for pattern in patterns.get(root, ()))
    return any(pattern.matches(path) and not is_clutter(path) for pattern, path in below)


def _identity(path: str) -> str:
    return path.rstrip("/") if storage.is_remote(path) else os.path.abspath(path)  # noqa: PTH100
