"""`clinmlm score --pseudonymise`: how many of the identifiers in annotated notes a set-up would replace."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import simple_parsing

from clinmlm.core.errors import ClinmlmError
from clinmlm.finetuning.readers import read_corpus
from clinmlm.finetuning.readers.settings import ReadingSettings
from clinmlm.finetuning.scoring.score_files import chosen_split
from clinmlm.models.tasks.word_spans import Words
from clinmlm.notes.note import Note
from clinmlm.pseudonyms.finder import Finder
from clinmlm.pseudonyms.roster import Roster
from clinmlm.pseudonyms.settings import PseudonymSettings

FORMAT_VERSION = 1


@dataclass(kw_only=True)
class IdentifierScoreSettings(PseudonymSettings, ReadingSettings):
    """Counts the annotated identifiers' words that --pseudonymise would replace, and the other words that it would.

    $ clinmlm score --pseudonymise --data annotated-identifiers/ --phi_tagger phi-results
    """

    data: Path
    """Notes with their identifiers annotated, in any format of `ner`. Its test or dev split is scored, or else all."""
    split: str | None = simple_parsing.choice("train", "dev", "test", "all", default=None)
    """Score this given split of --data instead."""
    json: bool = simple_parsing.field(default=False, action="store_true")
    """Print JSON instead of a table."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.check_pseudonyms(needs_key=False)
        if self.identifier_columns:
            raise ClinmlmError("--identifier_columns: annotated notes keep no columns; give them as a --roster")


def score_identifiers(settings: IdentifierScoreSettings) -> dict[str, Any]:
    """A word is a run of letters and digits, and counts as replaced if all of it lies in a replaced span."""
    notes = chosen_split(read_corpus("ner", Path(settings.data), settings), settings.split, settings.data)
    roster = (
        Roster(settings.roster, settings.group_column, settings.encoding, settings.quotes) if settings.roster else None
    )
    finder, total = Finder(settings, roster), Counter[str]()
    by_type: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for note in notes:
        covered, words = bytearray(len(note.text)), Words.of(note.text)
        for start, end, *_ in finder.find(Note(note.id, note.group if roster else None, note.text))[0]:
            covered[start:end] = b"\1" * (end - start)
        types = {
            word: each.type
            for each in note.mentions
            for fragment in each.fragments
            for word in words.touching(fragment)
        }
        missed = 0
        for number, (start, end) in enumerate(words.spans):
            if number in types and note.text[start].isalnum():
                by_type[types[number]].update(words=1, replaced=all(covered[start:end]))
                missed += not all(covered[start:end])
            elif note.text[start].isalnum():
                total["others_replaced"] += any(covered[start:end])
        total["notes_with_a_miss"] += bool(missed)
    found = sum(by_type.values(), Counter[str]())
    if not found["words"]:
        raise ClinmlmError(f"{settings.data}: has no annotated identifier in that split; choose another --split")
    return {
        "version": FORMAT_VERSION,
        "notes": len(notes),
        "notes_with_a_miss": total["notes_with_a_miss"],
        "words": found["words"],
        "recall": found["replaced"] / found["words"],
        "precision": found["replaced"] / max(found["replaced"] + total["others_replaced"], 1),
        "types": {
            kind: {"words": own["words"], "recall": own["replaced"] / own["words"]}
            for kind, own in sorted(by_type.items())
        },
    }
