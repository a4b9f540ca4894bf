"""`--dry_run`: the hours and the size that the whole input would take, from a random sample of its notes."""

import os
import random
import tempfile
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any
from unittest.mock import patch

import pyarrow as pa

from clinmlm.core import storage
from clinmlm.core.errors import ClinmlmError
from clinmlm.core.processes import usable_cores
from clinmlm.core.terminal import aligned
from clinmlm.notes.files.sources import Source, each_source
from clinmlm.notes.note import Note
from clinmlm.notes.patients import OptOuts, read_patients
from clinmlm.notes.reader import PseudonymContext
from clinmlm.notes.sampling import SamplingReader, read_sample
from clinmlm.pipelines.launching import Runner
from clinmlm.prediction.description import describe_chain
from clinmlm.prediction.job.worker import count_gpus
from clinmlm.prediction.outputs.encoding import PARQUET, Encoder
from clinmlm.prediction.outputs.manifest import NOTES, read_manifest
from clinmlm.prediction.outputs.pending import Tables
from clinmlm.prediction.outputs.tables import TableMaker, table_schemas
from clinmlm.prediction.reading import CHARACTERS_AT_ONCE
from clinmlm.prediction.rows import ENTITIES
from clinmlm.prediction.settings import PredictSettings
from clinmlm.pseudonyms.key import keyed_ids
from clinmlm.pseudonyms.launching import prepare, without_secrets
from clinmlm.pseudonyms.replacing import Pseudonymiser

SAMPLE_CHARS, SECONDS = 10_000_000, 10.0  # read, and spent on as much of that as the models get through
_SLICED_BYTES = 200_000_000  # more is not read whole, since no note of the sample is kept
_FIRST_CHARS = 5_000
_LISTED_BYTES = 24  # of a note, in its part's list of notes
_SCRATCH_SHARE = 0.35  # what text shrinks to in the workspace
_READING_SECONDS_A_MB = 0.04


def estimate(settings: PredictSettings, beam_options: Sequence[str]) -> dict[str, Any]:
    Runner(beam_options, "predict", settings, settings.output or "")
    if settings.has_pipe:
        raise ClinmlmError("--dry_run cannot tell the size of a pipe; give --input as files")
    table = read_manifest(storage.absolute(settings.output)) if settings.output and settings.is_folder else None
    chain = describe_chain(settings, table.settings.get("precision", ()) if table and not settings.overwrite else ())
    schemas = table_schemas(settings, chain)
    on_gpu = count_gpus(settings, chain) or (settings.device or "").startswith("cuda")
    # One thread, as in a worker. Threads that wait for each other would count as work.
    with _with_a_key(settings) as keyed, patch.dict(os.environ, OMP_NUM_THREADS="1"):
        prepare(keyed, _sources(keyed))
        pseudonymise = Pseudonymiser(keyed) if keyed.pseudonymise else None
        new_reader = partial(_sampling_reader, keyed, read_patients(keyed.exclude_patients, keyed), pseudonymise)
        reader, notes = read_sample(new_reader, partial(_sources, keyed), SAMPLE_CHARS)
        if not notes:
            raise reader.tally.no_notes(settings.input[0])
        random.Random(0).shuffle(notes)
        shown, make = keyed_ids(keyed.pseudonym_key), TableMaker(keyed, chain, datetime.now())

        def tables_of(group: list[Note]) -> Tables:
            return make([shown(pseudonymise(note, Counter())) for note in group] if pseudonymise else group)

        trial = _Trial(notes, tables_of, time.perf_counter if on_gpu else time.process_time)
    all_notes = reader.tally.counts["notes"] / reader.share
    chars = all_notes * _chars(notes) / len(notes)
    suffix = PurePosixPath(settings.output).suffix.lower() if settings.output and not settings.is_folder else PARQUET
    start = time.process_time()
    size = sum(_whole_size(trial.table(name).cast(schemas[name]), suffix, chars / trial.chars) for name in schemas)
    writing = (time.process_time() - start) / 1.5 / trial.chars  # `_whole_size` writes all, and half again
    hours = chars * (trial.seconds_a_char + writing + _READING_SECONDS_A_MB / 1e6) / 3600
    workers = max(count_gpus(settings, chain), 1) if on_gpu else usable_cores()
    return {
        "notes": round(all_notes),
        "characters": round(chars),
        "rows": round(len(trial.table(ENTITIES)) * chars / trial.chars),
        "bytes": round(size + _LISTED_BYTES * all_notes * (settings.is_folder or not settings.output)),
        "scratch_bytes": round(_SCRATCH_SHARE * chars + 3 * size),
        "worker": "GPU" if on_gpu else "core",
        "worker_hours": hours,
        "workers": workers,
        "hours": hours / workers,
        "precision": [model.precision for model in chain.models],
        "sample_notes": trial.notes,
        "stored_notes": table.rows(NOTES) if table and not settings.overwrite else 0,
    }


def describe(estimates: dict[str, Any]) -> str:
    worker, workers = estimates["worker"], estimates["workers"]
    rows = [
        ("notes", estimates["notes"]),
        ("rows", estimates["rows"]),
        ("size", _size(estimates["bytes"])),
        ("more while the job runs", _size(estimates["scratch_bytes"])),
        (f"{worker}-hours", _rounded(estimates["worker_hours"])),
        (f"hours on this machine's {workers} {worker}{'s' * (workers > 1)}", _rounded(estimates["hours"])),
        *([("precision", " ".join(estimates["precision"]))] if estimates["precision"] else []),
    ]
    lines = [
        aligned(rows),
        f"Estimated for the whole input, from {estimates['sample_notes']:,} of its notes.",
    ]
    if estimates["stored_notes"]:
        lines.append(f"The table has {estimates['stored_notes']:,} notes, and only new or changed ones would be done.")
    return "\n".join(lines)


class _Trial:
    """Groups grow from a small one, which warms the models up and is not timed unless it is all that there is."""

    def __init__(self, notes: list[Note], tables_of: Any, clock: Any) -> None:
        self._found: list[Tables] = []
        self.notes = self.chars = 0
        turns: list[tuple[float, int]] = []
        wanted = _FIRST_CHARS
        while self.notes < len(notes) and sum(seconds for seconds, _ in turns[1:]) < SECONDS:
            group, chars = [], 0
            while self.notes < len(notes) and chars < wanted:
                group.append(notes[self.notes])
                self.notes, chars = self.notes + 1, chars + len(group[-1].text)
            start = clock()
            self._found.append(tables_of(group))
            turns.append((clock() - start, chars))
            self.chars, wanted = self.chars + chars, min(3 * wanted, CHARACTERS_AT_ONCE)
        seconds, sizes = zip(*turns[len(turns) // 2 :], strict=True)  # a long job runs with warm caches
        self.seconds_a_char = sum(seconds) / sum(sizes)

    def table(self, name: str) -> pa.Table:
        return pa.concat_tables(each[name] for each in self._found)


def _whole_size(table: pa.Table, suffix: str, times: float) -> float:
    """Further rows cost what the second half did, since the first also pays for headers and dictionaries."""
    sizes = []
    for rows in (table[: len(table) // 2], table):
        (encoder := Encoder(table.schema, suffix)).add(rows)
        sizes.append(len(encoder.finish()))
    return sizes[1] + 2 * (sizes[1] - sizes[0]) * max(times - 1, 0)


def _sources(settings: PredictSettings) -> Iterator[Source]:
    return without_secrets(settings, each_source(settings.input, without=settings.output))


def _sampling_reader(
    settings: PredictSettings, excluded: OptOuts, private: PseudonymContext | None, share: float, of: int
) -> SamplingReader:
    reader = SamplingReader(settings, excluded, private, share, of)
    reader.may_slice = of > _SLICED_BYTES
    return reader


@contextmanager
def _with_a_key(settings: PredictSettings) -> Iterator[PredictSettings]:
    """Any key takes as long as another, so a missing one is not made."""
    key = settings.pseudonym_key
    if not key or storage.size_of(key) is not None:
        yield settings
        return
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "key").write_text(os.urandom(32).hex())
        yield settings.but(pseudonym_key=f"{folder}/key")


def _chars(notes: list[Note]) -> int:
    return sum(len(note.text) for note in notes)


def _rounded(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.2g}" if value >= 0.001 else "under 0.001"


def _size(size: float) -> str:
    power, unit = next((p, u) for p, u in ((12, "TB"), (9, "GB"), (6, "MB"), (3, "kB")) if size >= 10**p or p == 3)
    return f"{_rounded(size / 10**power)} {unit}"
