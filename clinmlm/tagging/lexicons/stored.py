"""A compiled lexicon's file. It is mapped into memory, so it opens at once and a machine holds one copy of it.

The file is an Arrow IPC stream, and then a checksum of that. A record batch is a `Lexicon`: one row, with a list for
each column. So files are joined without being compiled again.
"""

import atexit
import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import groupby
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import pyarrow as pa
import xxhash

from clinmlm.core import storage
from clinmlm.core.errors import ClinmlmError
from clinmlm.tagging.lexicons.files import read_lexicons
from clinmlm.tagging.lexicons.keys import key_index
from clinmlm.tagging.lexicons.lexicon import Lexicon
from clinmlm.tagging.lexicons.names import name_index, word_index

LEXICON_FILE = "lexicon.arrow"
# The indices depend on how words are folded. A change there needs a new version, which drops those of older files.
FORMAT_VERSION = 1
_VERSION_KEY = b"clinmlm_lexicon_version"
_ARROW_STREAM = b"\xff" * 4
_CHECKSUM_BYTES = 16


class StoredLexicon(NamedTuple):
    path: str
    sources: list[str]  # the names of the files that it was made from
    terms: int
    types: list[str]

    def __str__(self) -> str:
        return f"{self.terms:,} terms of {', '.join(self.sources)}"

    def card_section(self) -> dict[str, dict[str, object]]:
        """For the card of a model that carries it."""
        licence = "It holds every term of these files. Check their licences, or delete it, before you share the model."
        rows = {"file": LEXICON_FILE, "made from": ", ".join(self.sources), "terms": self.terms, "licence": licence}
        return {"Lexicon": rows}


def open_lexicons(paths: Sequence[str] | Sequence[Lexicon]) -> list[Lexicon]:
    """In the order given. Compiled files are mapped, and each run of others is read into one lexicon."""
    if lexicons := [each for each in paths if isinstance(each, Lexicon)]:  # a tagger and a linker may share them
        return lexicons
    for is_compiled, run in groupby(map(str, paths), _is_compiled):
        if is_compiled:
            lexicons += [lexicon for path in run for lexicon in _read(path)]
        else:
            lexicons.append(Lexicon.of((PurePosixPath(path).name, terms) for path, terms in read_lexicons(list(run))))
    return lexicons


def store_lexicon(paths: Sequence[str], folder: str | Path) -> StoredLexicon | None:
    """Compiles lexicon files of any format into the one that `folder` carries. With no files, it writes nothing."""
    return write_lexicons(open_lexicons(paths), f"{storage.tidy(folder)}/{LEXICON_FILE}") if paths else None


def carried_lexicon(folder: str | Path) -> StoredLexicon | None:
    """That of a corpus, an export or a task model. A model's name on a hub has none."""
    if LEXICON_FILE not in storage.names_in(storage.tidy(folder)):
        return None
    path = f"{storage.tidy(folder)}/{LEXICON_FILE}"
    return _summary(path, list(_read(path)))


def write_lexicons(lexicons: Sequence[Lexicon], path: str) -> StoredLexicon:
    distinct: list[Lexicon] = []
    for lexicon in lexicons:
        key_index(lexicon)
        name_index(lexicon)
        word_index(lexicon)
        if not any(lexicon.columns == other.columns for other in distinct):
            distinct.append(lexicon)
    rows = [
        pa.record_batch({name: pa.LargeListArray.from_arrays([0, len(values)], values) for name, values in columns})
        for columns in (sorted(lexicon.columns.items()) for lexicon in distinct)
    ]
    schema = rows[0].schema.with_metadata({_VERSION_KEY: str(FORMAT_VERSION)})
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, schema) as writer:
        for row in rows:
            writer.write_batch(row)
    with storage.create(path, durable=True) as stream:
        stream.write(data := sink.getvalue())
        stream.write(xxhash.xxh3_128_digest(data))
    return _summary(path, distinct)


def _summary(path: str, lexicons: Sequence[Lexicon]) -> StoredLexicon:
    sources = [name for lexicon in lexicons for name in lexicon.sources]
    types = sorted({name for lexicon in lexicons for name in lexicon.type_names})
    return StoredLexicon(path, sources, sum(map(len, lexicons)), types)


def _is_compiled(path: str) -> bool:
    try:
        return storage.read_bytes(path, 0, len(_ARROW_STREAM)) == _ARROW_STREAM
    except FileNotFoundError:
        raise ClinmlmError(f"{path}: no such lexicon; check the path") from None
    except IsADirectoryError:
        names = f"CONCEPT.csv, MRCONSO.RRF or {LEXICON_FILE}"
        raise ClinmlmError(f"{path}: is a folder; name the lexicon in it, such as {names}") from None


def _read(path: str) -> Iterator[Lexicon]:
    whole = _map_copy(path) if storage.is_remote(path) else _map(path)
    data = whole[:-_CHECKSUM_BYTES]
    damaged = ClinmlmError(f"{path}: is cut off or damaged, or no lexicon; copy or compile it again")
    try:
        reader = pa.ipc.open_stream(data)
        version = int((reader.schema.metadata or {})[_VERSION_KEY])
        if version > FORMAT_VERSION:
            raise ClinmlmError(f"{path}: format version {version} is newer than {FORMAT_VERSION}; upgrade clinmlm")
        if xxhash.xxh3_128_digest(data) != whole[-_CHECKSUM_BYTES:].to_pybytes():
            raise damaged
        for row in reader:
            row.validate(full=True)
            yield Lexicon({name: row[name].values for name in row.column_names})
    except (pa.ArrowException, OSError, KeyError, ValueError):
        raise damaged from None


def _map(path: str) -> pa.Buffer:
    with pa.memory_map(path) as file:
        return file.read_buffer()


def _map_copy(path: str) -> pa.Buffer:
    """A bucket's file, through one copy for all of a user's processes here. It goes when the one that made it ends."""
    [(_, size)] = storage.list_files(path)
    checksum = storage.read_bytes(path, max(size - _CHECKSUM_BYTES, 0), size)
    copy = Path(tempfile.gettempdir(), f"clinmlm-{os.getuid()}-{checksum.hex()}.arrow")
    if shared := _map_if_ours(copy):
        return shared
    with tempfile.NamedTemporaryFile(prefix="clinmlm-") as mine, storage.open_file(path) as stream:
        shutil.copyfileobj(stream, mine, 1 << 24)
        mine.flush()
        with suppress(FileExistsError):  # another worker was quicker
            os.link(mine.name, copy)
            atexit.register(copy.unlink, missing_ok=True)
        return _map_if_ours(copy) or _map(mine.name)


def _map_if_ours(copy: Path) -> pa.Buffer | None:
    with suppress(FileNotFoundError):
        if copy.lstat().st_uid == os.getuid():
            return _map(str(copy))
    return None
