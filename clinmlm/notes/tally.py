"""What a reading of notes has seen, and what a user should be told of it."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

from clinmlm.core.errors import ClinmlmError
from clinmlm.core.terminal import say, warn
from clinmlm.notes.filters import NOT_KEPT
from clinmlm.notes.garbling import CAUSES
from clinmlm.notes.note import BAD, NO_INLINE_TEXT, SKIPPED

MAX_EXAMPLES = 10
COLUMNS, PATIENTS = "columns", "patients"
UNREAD_DATES = "unread_dates"
OPT_OUTS = "opt-outs of "  # starts the count of the notes that one list matched
_FIXES = {
    "superseded": "--keep_superseded reads them",
    "older_version": "check --version_column",
    "before_since": "check --since",
    "after_until": "check --until",
    "no_date": "check --date_column",
    "excluded_patient": "check --exclude_patients",
    "excluded_note": "check --exclude_notes",
    "patient_of_excluded_note": "check --exclude_notes",
    "unknown_patient": "--exclude_patients drops notes that name no patient, so check --patient_column",
    "empty": "check --text_column",
    "flagged_as_error": "check the export's ISERROR column or status",
    NO_INLINE_TEXT: "export the attachments inline, as text, HTML or RTF",
    "no_sentence_kept": "check --min_entities, --max_copies and --sample_sentences",
    "too_few_entities": "check --min_entities, or give a --lexicon",
    "surplus_copy": "check --max_copies",
    "not_sampled": "check --sample_sentences",
    BAD: "--max_bad_fraction allows that",
}


class Tally:
    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self.dropped: Counter[str] = Counter()  # records by reason
        self.examples: defaultdict[str, list[str]] = defaultdict(list)  # the first faults, columns and hashed patients
        self.listed = 0  # patients to exclude
        self.matched: set[str] = set()  # those of them that have a note

    def note_example(self, kind: str, example: str) -> None:
        if len(examples := self.examples[kind]) < MAX_EXAMPLES and example not in examples:
            examples.append(example)

    def record(self) -> dict[str, Any]:
        return vars(self) | {"matched": sorted(self.matched)}

    def add(self, record: dict[str, Any]) -> "Tally":
        self.counts.update(record["counts"])
        self.dropped.update(record["dropped"])
        self.listed = record["listed"]
        self.matched.update(record["matched"])
        for kind, examples in record["examples"].items():
            for example in examples:
                self.note_example(kind, example)
        return self

    def too_many_bad(self, max_bad_fraction: float) -> ClinmlmError | None:
        records = self.counts["notes"] + self.dropped.total()
        if (bad := self.dropped[BAD] + self.dropped[NO_INLINE_TEXT]) <= max_bad_fraction * records:
            return None
        return ClinmlmError(
            f"{[*self.examples[BAD], *self.examples[NO_INLINE_TEXT]][0]} ({bad:,} of {records:,} records are bad, more "
            f"than --max_bad_fraction {max_bad_fraction:g} allows; `clinmlm tag` names each)"
        )

    def too_many_garbled(self, max_garbled_fraction: float) -> ClinmlmError | None:
        if sum(self.counts[sign] for sign in CAUSES) <= max_garbled_fraction * self.counts["notes"]:
            return None
        most = max(CAUSES, key=self.counts.__getitem__)
        return ClinmlmError(f"{self._garbled(most)}, or raise --max_garbled_fraction {max_garbled_fraction:g}")

    def _garbled(self, sign: str) -> str:
        return f"{self.examples[sign][0]}: {self.counts[sign]:,} of {self.counts['notes']:,} notes {CAUSES[sign]}"

    def idle_opt_outs(self) -> ClinmlmError | None:
        """A list in other ids than the notes' would leave all its patients in."""
        for name, notes in self.counts.items():
            if name.startswith(OPT_OUTS) and not notes:
                fix = "check that both use the same ids (--patient_column), or take it out of --exclude_patients"
                return ClinmlmError(f"{name.removeprefix(OPT_OUTS)}: no note belongs to a patient in this list; {fix}")
        return None

    def no_notes(self, name: str) -> ClinmlmError:
        if self.dropped["unknown_patient"] and not self.dropped["excluded_patient"]:
            return ClinmlmError("--exclude_patients is given, but no note names its patient; give --patient_column")
        if faults := self.examples[BAD] or (self.examples[SKIPPED] if not +self.dropped else []):
            return ClinmlmError(faults[0])
        reasons = (+self.dropped).most_common()
        fix = next(filter(None, (fix_for(reason) for reason, _ in reasons)), "check --input and --text_column")
        counted = ", ".join(f"{count:,} {reason}" for reason, count in reasons) or "no record"
        return ClinmlmError(f"{name}: holds no note to use ({counted}); {fix}")

    def tell(self) -> None:
        """Says on stderr what was read. The caller tells of bad records, and of rules that dropped most."""
        for columns in self.examples[COLUMNS]:
            say(f"columns: {columns}")
        if self.counts["rows_joined"]:
            say(f"{self.counts['rows_joined']:,} rows were joined into notes")
        if self.counts["markup"]:
            say(f"{self.counts['markup']:,} notes were turned from RTF or HTML into plain text")
        if self.listed:
            say(f"{len(self.matched):,} of the {self.listed:,} ids in --exclude_patients matched a note")
        for warning in self._warnings():
            warn(warning)

    def tell_with_drops(self) -> None:
        self.tell()
        for warning in mostly_dropped(self.counts["notes"], self.dropped):
            warn(warning)

    def _warnings(self) -> Iterator[str]:
        counts = self.counts
        if counts[SKIPPED]:
            yield f"{counts[SKIPPED]:,} of the files were skipped, the first being {self.examples[SKIPPED][0]}"
        yield from (self._garbled(sign) for sign in CAUSES if counts[sign])
        if 2 * counts["with_patient"] < counts["notes"]:
            share = "most notes name no patient" if counts["with_patient"] else "no note names its patient"
            yield f"{share}, so each counts as a patient of its own; if a column has them, give --patient_column"
        elif len(self.examples[PATIENTS]) == 1 and counts["with_patient"] > 2:
            yield "all notes name one patient; if that is a folder's name or a placeholder, check --patient_column"
        if counts[UNREAD_DATES]:
            yield (
                f"{counts[UNREAD_DATES]:,} notes have no date here, since theirs is no day or can be read as two;"
                " give --date_order mdy or dmy, or check --date_column"
            )
        if counts["repeated_ids"]:
            yield "rows repeat a note's id, and each is read as a note; if they are its lines, give --line_column"


def fix_for(reason: str) -> str | None:
    return "check --keep" if reason.startswith(NOT_KEPT) else _FIXES.get(reason)


def mostly_dropped(kept: int, dropped: Mapping[str, int], unit: str = "notes") -> Iterator[str]:
    """Where rules drop most of the input, alone or together, a warning for each that had a large share in it."""
    by_rule = {reason: count for reason, count in dropped.items() if fix_for(reason)}
    total = kept + sum(by_rule.values())
    for reason, count in by_rule.items():
        if 2 * kept < total <= 5 * count:
            yield f"{count:,} of {total:,} {unit} were dropped ({reason.replace('_', ' ')}); {fix_for(reason)}"
