"""Which notes are to be done, and which stored ones go. A task compares the entries of one range of keys."""

import math
import re
from collections import Counter
from functools import lru_cache

import numpy as np
import pyarrow as pa

from clinmlm.core.errors import ClinmlmError
from clinmlm.core.storage.shuffle import key_range
from clinmlm.notes.note import BAD
from clinmlm.notes.patients import listed_key
from clinmlm.notes.tally import OPT_OUTS, Tally
from clinmlm.pipelines import reading
from clinmlm.pipelines.merging import Shuffle
from clinmlm.pipelines.reading.units import check_unchanged, rows_before
from clinmlm.pipelines.workspace import Workspace
from clinmlm.prediction.job.intake import (
    ENTRIES,
    IDENTITY,
    INPUT,
    NO_PATIENT,
    PART,
    PIECE,
    WITHDRAWN,
    Hasher,
    first_positions,
    number_notes,
)
from clinmlm.prediction.job.stored import basis_of
from clinmlm.prediction.outputs.manifest import NOTES

RANGE_BYTES = 16_000_000
SEGMENT_BITS = 32  # a stored note's position is its segment, and then these for its ordinal
_FEW = 2  # notes that may always go, or a small table could lose none
Entries = dict[str, np.ndarray]


def _comparers(work: Workspace) -> range:
    return range(work.read_once("comparisons"))


# Both go by position.
WANTED = Shuffle(
    "wanted",
    pa.schema({"key": pa.int64(), "size": pa.int32()} | {f"own_{name}": kind for name, kind in IDENTITY.items()}),
    _comparers,
    is_merged=False,
)
DROPPED = Shuffle("dropped", pa.schema({"key": pa.int64(), "size": pa.int32()}), _comparers, is_merged=False)


def plan_comparisons(work: Workspace) -> int:
    check_unchanged(work)  # the input has been read, and may change from here on
    number_notes(work)
    work.write("comparisons", ranges := max(math.ceil(ENTRIES.finish(work) / RANGE_BYTES), 1))
    return ranges


def compare(work: Workspace, task: int) -> None:
    entries, listed = _sorted_entries(work, task), _listed_patients(work)
    is_listed = {path: np.isin(entries["patient"], list(own)) for path, own in listed.items()}
    matched = [own[each] for path, own in listed.items() for each in set(entries["patient"][is_listed[path]].tolist())]
    wanted, dropped, counts = _judge(entries, is_listed, work.settings().append)
    columns = ("position", "size", *IDENTITY)
    for shuffle, chosen in ((WANTED, wanted), (DROPPED, dropped)):
        own = [entries[name][chosen] for name in columns[: len(shuffle.schema)]]
        shuffle.write(work, task, pa.table(own, schema=shuffle.schema))
    work.write(f"{WANTED.name}/counts-{task}", [counts, matched])


@lru_cache(maxsize=1)
def _listed_patients(work: Workspace) -> dict[str, dict[int, str]]:
    """Those of each opt-out list, by their hashes."""
    hashed, lists = Hasher(work), work.read_once("excluded_patients") or {}
    return {path: {hashed.of_patient(each): listed_key(each) for each in ids} for path, ids in lists.items()}


def opt_out_shapes(work: Workspace) -> list[str]:
    """They tell one kind of id from another, with no patient's id on record."""
    listed = (listed_key(each) for ids in (work.read_once("excluded_patients") or {}).values() for each in ids)
    return sorted({re.sub(r"\d", "9", re.sub(r"[^\W\d]", "a", each)) for each in listed})


def _sorted_entries(work: Workspace, task: int) -> Entries:
    table = ENTRIES.read(work, *key_range(task, work.read_once("comparisons")))
    entries = {name: table[name].to_numpy() for name in table.column_names}
    tasks, source, is_input = reading.tasks(work), entries["source"].astype(np.int64), entries["origin"] == INPUT
    reader = np.searchsorted(tasks, source * is_input)
    earlier_rows = np.array([rows_before(work, each) for each in tasks])[reader]
    entries["row"] = entries["row"] + earlier_rows * (is_input & (entries["row"] > 0))
    entries["position"] = np.where(is_input, first_positions(work)[reader], source << SEGMENT_BITS) + entries["ordinal"]
    order = np.lexsort([entries[name] for name in ("position", "origin", "row", "digest", "key")])
    return {name: values[order] for name, values in entries.items()}


def _judge(
    entries: Entries, is_listed: dict[str, np.ndarray], appends: bool
) -> tuple[np.ndarray, np.ndarray, dict[str, int]]:
    """Marks the notes to do and the stored ones to drop, and counts. Equal entries come with the stored ones first."""
    key, row, patient = entries["key"], entries["row"], entries["patient"]
    in_part, in_piece, in_input, withdraws = (entries["origin"] == each for each in (PART, PIECE, INPUT, WITHDRAWN))
    is_first = _starts(key, entries["digest"], row)
    names, versions = np.cumsum(_starts(key)), np.cumsum(is_first)
    is_excluded = np.any([np.zeros_like(in_part), *is_listed.values()], axis=0)
    opted_out = in_part & is_excluded
    stays, is_named = _in_any(versions, in_input), _in_any(names, in_input | withdraws)
    if appends:  # a note that names no patient may be an excluded one's, as when it is read
        is_replaced = is_named & (row == 0)
        stays |= in_part & ~is_replaced & ~opted_out & ~((patient == NO_PATIENT) & bool(is_listed))
    kept = is_first & stays
    gone = in_part & ~kept & ~opted_out
    fresh = kept & ~in_part
    changed = fresh & _in_any(names, gone)
    former_patient = np.zeros(len(key) + 1, np.int64)
    former_patient[names[gone]] = patient[gone]
    present = is_first & _in_any(versions, in_input)
    marks = {
        "new": fresh & ~changed,
        "changed": changed,
        "unchanged": present & in_part,
        "left": gone & ~_in_any(names, fresh),
        "opted_out": opted_out,
        "kept": kept,
        "resumed": fresh & ~in_input,
        "abandoned": is_first & in_piece & ~is_excluded & ~is_named,
        "other_patient": changed & (former_patient[names] != patient) & (former_patient[names] != NO_PATIENT),
        "sharing_an_id": present & (row == 0) & (np.bincount(names, present)[names] > 1),
        "with_no_id": present & (row > 0),
        **{OPT_OUTS + path: in_part & own for path, own in is_listed.items()},
    }
    counts = {name: int(marked.sum()) for name, marked in marks.items()}
    counts |= {"copies": int(in_input.sum() - present.sum())}
    counts |= {"fresh_chars": int(entries["size"][in_input & _in_any(versions, fresh)].sum(dtype=np.int64))}
    return kept & in_input, ~kept & (in_part | in_piece), counts


def _starts(*columns: np.ndarray) -> np.ndarray:
    """Of the runs of equal rows."""
    return np.any([np.diff(values, prepend=-1) != 0 for values in columns], axis=0)


def _in_any(groups: np.ndarray, marked: np.ndarray) -> np.ndarray:
    """Whether each entry's group has a marked one."""
    return np.bincount(groups, marked)[groups] > 0


def sum_up(work: Workspace) -> Counter[str]:
    """Stores the tally and the counts, or refuses the update."""
    counts: Counter[str] = Counter()
    tally = reading.total_tally(work)
    for own, matched in work.read_each(f"{WANTED.name}/counts-{task}" for task in _comparers(work)):
        counts.update(own)
        tally.matched.update(matched)
    tally.counts.update({name: count for name, count in counts.items() if name.startswith(OPT_OUTS)})
    if error := _fault_of_input(work, tally) or _too_great_a_loss(work, counts):
        raise error
    work.write("tally", tally.record())
    work.write("counts", counts)
    return counts


def _fault_of_input(work: Workspace, tally: Tally) -> ClinmlmError | None:
    """A night may bring no note. And a list in ids that have matched may not again, since its patients have gone."""
    settings, table = work.settings(), basis_of(work).table
    may_be_empty = table.parts and not (tally.dropped[BAD] or tally.dropped["unknown_patient"])
    return (
        tally.too_many_bad(settings.max_bad_fraction)
        or (None if tally.counts["notes"] or may_be_empty else tally.no_notes(settings.input[0]))
        or (None if set(table.opt_out_shapes) & set(opt_out_shapes(work)) else tally.idle_opt_outs())
    )


def _too_great_a_loss(work: Workspace, counts: Counter[str]) -> ClinmlmError | None:
    settings, stored = work.settings(), basis_of(work).table.rows(NOTES)
    share, allow = settings.max_removed_fraction, "--max_removed_fraction 1 if that is meant"
    lost = max(counts["left"], stored - counts["opted_out"] - counts["kept"])  # also those of a damaged part
    if lost > max(share * stored, min(_FEW, counts["kept"])):
        return ClinmlmError(
            f"{settings.output}: {lost:,} of its {stored:,} notes would lose their rows, so nothing was changed;"
            f" give the whole input, or --append for a day's notes alone, or {allow}"
        )
    if settings.append and counts["abandoned"] and share < 1:  # its day would be missing from the table for good
        return ClinmlmError(
            f"{settings.output}: a stopped job had begun on notes that this input lacks; first run its command again,"
            f" or give its notes too, or {allow}"
        )
    read = counts["new"] + counts["changed"] + counts["unchanged"]
    if counts["other_patient"] > max(share * read, _FEW):
        return ClinmlmError(
            f"{settings.output}: {counts['other_patient']:,} of the {read:,} notes read would replace another patient's"
            f" note of the same id, so nothing was changed; give an --id_column of lasting ids, or {allow}"
        )
    return None
