"""The corpus format: tar shards of Arrow pages, their index, a tokenizer and a manifest.

A note's ids are those that the tokenizer gives its whole text, less the sentences that were dropped. An entity covers
every token that it touches; one with no token of its own, or with more than 1,000, is not marked. A time keeps its
own tokens, not its class word.

The manifest's keys:
  version, clinmlm  the format's version, and the release that wrote it
  settings          the job's, without the paths of notes, patient lists and output, or the values of --keep
  entity_types      the built-in twelve, and then any others in the order of their characters
  canaries          each made-up patient's name, condition and repeats
  shards            see `Shard`
  pages_crc32       of pages.bin, which has an `INDEX_ROW` for each page, in the shards' order
  counts            `notes_read` is `notes` plus all `notes_dropped`, which are by reason, and `sentences_found` is
                    `sentences` plus all `sentences_dropped`. `splits` divides the counts between train and heldout.
                    `same_patient_chance`, that two notes of a split are one patient's, is for the audit.
"""

import hashlib
import tarfile
import tempfile
import weakref
import zlib
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from clinmlm.core import storage
from clinmlm.core.errors import ClinmlmError
from clinmlm.core.storage.buckets import patiently
from clinmlm.core.storage.records import read_versioned

FORMAT_VERSION = 2
MANIFEST = "manifest.json"
INDEX = "pages.bin"
INDEX_ROW = np.dtype([("size", "<u4"), ("crc32", "<u4"), ("tokens", "<u2")])  # every rank holds one for each page
TOKENIZER_FOLDER = "tokenizer"
BLOCKS_FOLDER = ".blocks"  # what pretraining has counted
SPLITS = ("train", "heldout")
PAGE_TOKENS = 16_000
MAX_PAGE_TOKENS = 32_768  # a longer note goes on in the next page, so a reader's memory has a bound


class Page(NamedTuple):
    """Some notes' tokens, in order, with no marker or special token. Offsets count tokens and are end-exclusive.

    Sentences are not empty and tile the page; notes end at sentence ends. Entities are not empty, are sorted,
    do not overlap, and lie within one sentence each.
    """

    ids: np.ndarray
    word_starts: np.ndarray  # a bool for each token
    sentence_ends: np.ndarray
    note_ends: np.ndarray
    entity_starts: np.ndarray
    entity_ends: np.ndarray
    entity_types: np.ndarray  # indices into the manifest's `entity_types`
    entity_contexts: np.ndarray = np.frombuffer(b"", np.uint8)  # a `context_byte` each; none in a page of version 1

    def to_bytes(self) -> bytes:
        """An Arrow IPC stream of one row, with a list for each field."""
        id_type = pa.uint16() if self.ids.max() < 2**16 else pa.int32()
        types = [id_type, pa.bool_(), *[pa.int32()] * 4, pa.uint8(), pa.uint8()]
        columns = [
            pa.ListArray.from_arrays([0, len(values)], pa.array(values).cast(kind))
            for values, kind in zip(self, types, strict=True)
        ]
        row = pa.record_batch(columns, names=self._fields)
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, row.schema) as writer:
            writer.write_batch(row)
        return sink.getvalue().to_pybytes()

    @classmethod
    def from_bytes(cls, data: bytes | memoryview) -> "Page":
        row = pa.ipc.open_stream(pa.py_buffer(data)).read_next_batch()
        ids, flags, *offsets = (column.values for column in row.columns)
        # Ten times as fast as Arrow's own conversion of bits.
        word_starts = np.unpackbits(np.frombuffer(flags.buffers()[1], np.uint8), count=len(flags), bitorder="little")
        return cls(_view(ids), word_starts.view(bool), *map(_view, offsets))


def _view(values: pa.Array) -> np.ndarray:
    """As `to_numpy` gives it, which would import pandas wherever that is installed."""
    view = np.from_dlpack(values)
    view.flags.writeable = False  # an empty one too, or the kernel would be compiled a second time
    return view


class PageEntry(NamedTuple):
    """Where a page's Arrow bytes lie in their shard."""

    offset: int
    size: int
    crc32: int
    tokens: int


@dataclass(frozen=True, eq=False)
class Shard:
    """One tar file, as the manifest lists it under `shards`."""

    file: str
    split: str
    size: int
    sha256: str
    pages: np.ndarray  # its rows of the index

    def entry(self, number: int) -> PageEntry:
        """In a tar file, each member has one block of header, and is padded to whole blocks."""
        filled = int(((self.pages["size"][:number] + (tarfile.BLOCKSIZE - 1)) // tarfile.BLOCKSIZE).sum())
        return PageEntry((filled + number + 1) * tarfile.BLOCKSIZE, *self.pages[number].item())


class SplitPages:
    """A split's pages in order, as a sequence of (shard, entry) that makes each pair only when it is asked for."""

    def __init__(self, shards: list[Shard]) -> None:
        self.shards = shards
        self.firsts = [0, *accumulate(len(shard.pages) for shard in shards)]  # of each shard, and then the end

    def __len__(self) -> int:
        return self.firsts[-1]

    def __getitem__(self, number: int) -> tuple[Shard, PageEntry]:
        number = range(len(self))[number]
        at = bisect_right(self.firsts, number) - 1
        return self.shards[at], self.shards[at].entry(number - self.firsts[at])

    @cached_property
    def tokens(self) -> int:
        return sum(int(shard.pages["tokens"].sum()) for shard in self.shards)

    @cached_property
    def most_tokens(self) -> int:
        return max(int(shard.pages["tokens"].max(initial=0)) for shard in self.shards)


def _with_index_rows(record: dict[str, Any]) -> dict[str, Any]:
    """Version 1 lists each shard's pages in the manifest. As lists, those of a large corpus would fill a gigabyte."""
    if isinstance(listed := record.get("pages"), list):
        with suppress(TypeError, ValueError, OverflowError):
            record["pages"] = np.array([(size, crc32, tokens) for _, size, crc32, tokens in listed], INDEX_ROW)
    return record


class Corpus:
    """A finished corpus, in a folder or a bucket. Every read is checked against the manifest."""

    def __init__(self, folder: str | Path) -> None:
        self.folder = storage.tidy(folder)
        path = self.path(MANIFEST)
        if not storage.is_remote(self.folder) and not Path(folder).is_dir():
            raise ClinmlmError(f"{folder}: no such corpus folder; give the --output of `clinmlm preprocess`")
        try:
            self.manifest: dict[str, Any] = read_versioned(path, FORMAT_VERSION, _with_index_rows)
        except (FileNotFoundError, IsADirectoryError):
            fault = f"has no {MANIFEST}, so it is no finished corpus; run `clinmlm preprocess`"
            raise ClinmlmError(f"{folder}: {fault}") from None
        try:
            self.entity_types: list[str] = self.manifest["entity_types"]
            self.counts: dict[str, Any] = self.manifest["counts"]
            listed = self.manifest.pop("shards")
            pairs = zip(listed, self._index_rows(listed), strict=True)
            self.shards = [Shard(**shard | {"pages": rows}) for shard, rows in pairs]
        except (KeyError, TypeError, ValueError):
            raise ClinmlmError(f"{path}: is damaged; restore it or run `clinmlm preprocess` again") from None
        self._pages = {split: SplitPages([shard for shard in self.shards if shard.split == split]) for split in SPLITS}
        self._type_numbers: np.ndarray | None = None  # by stored number

    def _index_rows(self, shards: list[dict[str, Any]]) -> list[np.ndarray]:
        if self.manifest["version"] == 1:
            return [np.frombuffer(shard["pages"], INDEX_ROW) for shard in shards]
        with suppress(FileNotFoundError):
            if zlib.crc32(index := storage.read_bytes(self.path(INDEX))) == self.manifest["pages_crc32"]:
                sizes = [shard["pages"] for shard in shards]
                return np.split(np.frombuffer(index, INDEX_ROW).reshape(sum(sizes)), list(accumulate(sizes)))[:-1]
        fix = "copy it again or run `clinmlm preprocess` again"
        raise ClinmlmError(f"{self.path(INDEX)}: is missing, or does not match the manifest; {fix}")

    def renumber_types(self, types: list[str]) -> None:
        """Pages are then read with indices into `types`. A type that it lacks is read as `event`."""
        if types != (stored := self.manifest["entity_types"]):
            numbers = [types.index(name if name in types else "event") for name in stored]
            self.entity_types, self._type_numbers = types, np.array(numbers, np.uint8)

    def path(self, name: str) -> str:
        return f"{self.folder}/{name}"

    @cached_property
    def tokenizer_folder(self) -> str:
        """transformers reads no bucket, so from one this is a private copy, which goes when the corpus does."""
        if not storage.is_remote(self.folder):
            return self.path(TOKENIZER_FOLDER)
        copy = tempfile.mkdtemp(prefix="clinmlm-")
        weakref.finalize(self, storage.remove, copy)
        patiently(lambda: storage.copy_folder(self.path(TOKENIZER_FOLDER), copy))
        return copy

    @cached_property
    def fingerprint(self) -> str:
        """The same for the same shards, wherever they lie."""
        return hashlib.sha256("".join(shard.split + shard.sha256 for shard in self.shards).encode()).hexdigest()

    def pages(self, split: str) -> SplitPages:
        return self._pages[split]

    def check_sizes(self) -> None:
        """From one listing."""
        sizes = {path.rpartition("/")[2]: size for path, size in patiently(lambda: storage.list_files(self.folder))}
        for shard in self.shards:
            self._check_size(shard, sizes.get(shard.file))

    def _check_size(self, shard: Shard, size: int | None) -> None:
        if size is None:
            raise self._damaged(shard, "is missing")
        if size != shard.size:
            raise self._damaged(shard, f"has {size} bytes where the manifest says {shard.size}")

    def read_shard(self, shard: Shard) -> Iterator[Page]:
        """Every page, from one read of the file, after checking all its bytes."""
        data = memoryview(self._read(shard))
        self._check_size(shard, len(data))
        if hashlib.sha256(data).hexdigest() != shard.sha256:
            raise self._damaged(shard, "does not match its checksum")
        for entry in map(shard.entry, range(len(shard.pages))):
            yield self.decode(shard, entry, data[entry.offset : entry.offset + entry.size])

    def read_page(self, shard: Shard, entry: PageEntry) -> Page:
        return self.decode(shard, entry, self._read(shard, entry.offset, entry.offset + entry.size))

    def _read(self, shard: Shard, start: int = 0, stop: int | None = None) -> bytes:
        try:
            return storage.read_bytes(self.path(shard.file), start, stop)
        except FileNotFoundError:
            raise self._damaged(shard, "is missing") from None

    def decode(self, shard: Shard, entry: PageEntry, data: bytes | memoryview) -> Page:
        if zlib.crc32(data) != entry.crc32:
            raise self._damaged(shard, f"does not match its checksum in the page at byte {entry.offset}")
        page = Page.from_bytes(data)
        if self._type_numbers is None:
            return page
        types = self._type_numbers[page.entity_types]
        types.flags.writeable = False  # as Arrow's are, or the kernel would be compiled a second time
        return page._replace(entity_types=types)

    def _damaged(self, shard: Shard, fault: str) -> ClinmlmError:
        if not storage.list_files(self.path(MANIFEST)) or Corpus(self.folder).fingerprint != self.fingerprint:
            return ClinmlmError(f"{self.folder}: was replaced or removed while it was being read; put it back to go on")
        return ClinmlmError(
            f"{self.path(shard.file)}: the shard {fault}; copy it again or run `clinmlm preprocess` again"
        )
