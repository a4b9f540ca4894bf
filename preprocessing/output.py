"""The corpus folder: claimed before the job, and filled only after it, with the manifest last."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict
from importlib.metadata import version
from typing import Any

from clinmlm.core import storage
from clinmlm.core.errors import ClinmlmError
from clinmlm.core.formats.corpus import BLOCKS_FOLDER, INDEX, MANIFEST, SPLITS, TOKENIZER_FOLDER
from clinmlm.core.formats.corpus_writing import write_manifest
from clinmlm.core.storage.records import read_json
from clinmlm.core.terminal import say
from clinmlm.notes.note import SKIPPED
from clinmlm.notes.tally import Tally
from clinmlm.pipelines.resuming import can_go_on, job_workspace, remove_workspace, workspaces_in
from clinmlm.pipelines.staging import staged_lexicons
from clinmlm.pipelines.workspace import NOT_SHARED, PREFIX, Workspace
from clinmlm.preprocessing.canaries import draw_canaries
from clinmlm.preprocessing.settings import PreprocessSettings
from clinmlm.preprocessing.steps.intake import shard_plans
from clinmlm.preprocessing.steps.patient_counts import same_patient_chances
from clinmlm.preprocessing.steps.type_numbers import corpus_types
from clinmlm.pseudonyms.launching import replaced_by_kind
from clinmlm.tagging.lexicons import LEXICON_FILE, store_lexicon

_OURS = re.compile(
    rf"(train|heldout)-\d{{5,}}\.tar|{TOKENIZER_FOLDER}|{LEXICON_FILE}|{INDEX}|{BLOCKS_FOLDER}|{MANIFEST}"
)
_PUBLISHING = "publishing"  # a mark: the old corpus is gone, and what lies in the output is this job's
_TOTALS = ("notes", "sentences", "tokens", "entities", "entity_tokens")


def finished_by_a_stopped_job(output: str, settings: PreprocessSettings) -> dict[str, Any] | None:
    """The counts of a corpus whose job, of these settings, was killed in its clean-up. That is then finished."""
    if settings.overwrite or MANIFEST not in storage.names_in(output):
        return None
    workspaces = (Workspace(folder, PreprocessSettings) for folder in workspaces_in(output))
    if not (left := [work for work in workspaces if work.has_mark(_PUBLISHING) or not work.is_in_use()]):
        return None
    for work in left:
        remove_workspace(work.folder)
    manifest = read_json(f"{output}/{MANIFEST}")
    if manifest.get("settings") != _recorded(settings):
        return None
    say(f"{settings.output}: a stopped job had finished this corpus; to make it again, give --overwrite")
    return manifest["counts"]


@contextmanager
def corpus_workspace(
    output: str, settings: PreprocessSettings, stage: Callable[[Workspace], None]
) -> Iterator[Workspace]:
    """The job's workspace in the claimed folder, which has a manifest only while it has a whole corpus."""
    names = storage.names_in(output)
    if MANIFEST in names and not settings.overwrite:
        raise ClinmlmError(f"{settings.output}: holds a finished corpus; give another --output, or --overwrite")
    is_ours = any(name.startswith(PREFIX) for name in names) or {MANIFEST, TOKENIZER_FOLDER} <= names
    if any(not name.startswith(".") and not (is_ours and _OURS.fullmatch(name)) for name in names):
        raise ClinmlmError(f"{settings.output}: holds files that are no corpus; give a new or empty --output")
    with job_workspace(output, settings, stage) as work:
        try:
            yield work
        except BaseException:
            with suppress(OSError):  # the first error is the one to tell
                # A workspace that is not in use means that the folder is another job's.
                if work.is_in_use() and not can_go_on(work) and MANIFEST not in storage.names_in(output):
                    _remove_corpus(output)
            raise


def _remove_corpus(output: str) -> None:
    for name in sorted(storage.names_in(output), key=lambda name: name != MANIFEST):
        if _OURS.fullmatch(name):
            storage.remove(f"{output}/{name}")


def publish(work: Workspace, settings: PreprocessSettings, tally: Tally) -> dict[str, Any]:
    """Checks that every planned shard is there, moves them into place, and returns the manifest's head."""
    output = work.output
    reports = _reports(work, settings)
    splits = [shard.split for shard in shard_plans(work)]
    if not any(report["shard"] for report, split in zip(reports, splits, strict=True) if split == "train"):
        splits = ["train"] * len(splits)  # a corpus this small needs all it has
    counts = _counts(tally, [report["counts"] for report in reports], splits)
    if settings.pseudonymise:
        counts["identifiers_replaced"] = replaced_by_kind(tally.counts)
    if not counts["tokens"]:
        raise ClinmlmError(
            f"none of the {counts['sentences_found']:,} sentences has tokens and {settings.min_entities} or more "
            "entities; lower --min_entities, give a --lexicon, or use --tagger none"
        )
    shards: list[dict[str, Any]] = []
    numbers: Counter[str] = Counter()
    scratch_paths = []
    for number, (report, split) in enumerate(zip(reports, splits, strict=True)):
        if report["shard"]:
            shards.append({"file": f"{split}-{numbers[split]:05d}.tar", "split": split, **report["shard"]})
            numbers[split] += 1
            scratch_paths.append(work.path(f"shards/{number}.tar"))
    _place_shards(work, settings, dict(zip(scratch_paths, shards, strict=True)))
    storage.copy_folder(work.path(TOKENIZER_FOLDER), f"{output}/{TOKENIZER_FOLDER}")
    store_lexicon(staged_lexicons(work), output)
    manifest = {
        "clinmlm": version("clinmlm"),
        **({"faker": version("faker")} if settings.pseudonymise or settings.canaries else {}),
        "settings": _recorded(settings),
        "entity_types": corpus_types(work),
        "counts": counts,
        **(
            {"canaries": [each._asdict() for each in draw_canaries(settings.locale, settings.seed)]}
            if settings.canaries
            else {}
        ),
    }
    write_manifest(output, manifest, shards)
    return manifest


def _reports(work: Workspace, settings: PreprocessSettings) -> list[dict[str, Any]]:
    try:
        return work.read_each(f"shards/{number}" for number in range(len(shard_plans(work))))
    except FileNotFoundError:
        raise shards_missing(settings) from None


def shards_missing(settings: PreprocessSettings) -> ClinmlmError:
    return ClinmlmError(f"{settings.output}: the job ended, but shards are missing there; {NOT_SHARED}")


def _place_shards(work: Workspace, settings: PreprocessSettings, shards: dict[str, dict[str, Any]]) -> None:
    """`shards` go by their paths in the workspace. A job that was stopped here has moved some already."""
    output, has_begun = work.output, work.has_mark(_PUBLISHING)
    sizes = dict(storage.list_files(output if has_begun else work.path("shards")))
    targets = {path: f"{output}/{shard['file']}" for path, shard in shards.items()}
    if any(sizes.get(path, sizes.get(targets[path])) != shard["size"] for path, shard in shards.items()):
        raise shards_missing(settings)
    if not has_begun:
        _remove_corpus(output)
        work.mark(_PUBLISHING)
    storage.parallel_map(lambda path: storage.move(path, targets[path]), filter(sizes.__contains__, shards), output)
    for folder in (output, f"{output}/{TOKENIZER_FOLDER}"):
        storage.remove_partial_files(folder)


def _counts(tally: Tally, by_shard: list[dict[str, int]], splits: list[str]) -> dict[str, Any]:
    by_split: dict[str, Counter[str]] = {split: Counter() for split in SPLITS}
    for counts, split in zip(by_shard, splits, strict=True):
        by_split[split].update(counts)
    total = sum(by_split.values(), Counter[str]())

    def group(name: str) -> dict[str, int]:
        return {key.partition(".")[2]: count for key, count in sorted(total.items()) if key.startswith(f"{name}.")}

    read = tally.counts
    dropped = Counter(dict(sorted(tally.dropped.items()))) + Counter(
        outside_sample=read["notes"] + read["canary_notes"] - total["notes_sampled"],
        no_sentence_kept=total["notes_sampled"] - total["notes"],
    )
    return {
        "files_skipped": read[SKIPPED],
        "notes_read": total["notes"] + dropped.total(),
        "notes_with_patient": read["with_patient"],
        "same_patient_chance": same_patient_chances(read),
        "notes_with_own_entities": read["tagged"],
        "notes_from_markup": read["markup"],
        "rows_joined": read["rows_joined"],
        "notes_dropped": dict(dropped),
        "sentences_found": total["sentences_found"],
        "sentences_dropped": group("sentences_dropped"),
        **{name: total[name] for name in _TOTALS},
        "entities_by_type": group("entities_by_type"),
        "entities_by_context": group("entities_by_context"),
        "splits": {split: {name: counts[name] for name in _TOTALS} for split, counts in by_split.items()},
    }


def _recorded(settings: PreprocessSettings) -> dict[str, Any]:
    """Without the paths of notes and of patient lists, or the values to keep, which can name patients."""
    record = asdict(settings)
    record |= {name: bool(record[name]) for name in ("exclude_patients", "exclude_notes", "pseudonym_key", "roster")}
    record["keep"] = sorted({rule.partition("=")[0] for rule in settings.keep})
    return {name: value for name, value in record.items() if name not in ("input", "output", "overwrite")}
