"""A token classifier as a finder of identifiers."""

import re
from collections.abc import Iterator
from pathlib import Path

from clinmlm.core.formats.results import TASK_FILE
from clinmlm.core.storage.records import read_json
from clinmlm.core.text.document import Entity
from clinmlm.models.model_tagger import ModelTagger
from clinmlm.pseudonyms.kinds import kind_of

_JOINS = re.compile(r"[^\S\n]{0,3}")


class PhiTagger:
    """A word is an identifier if its probability of being any of them reaches the threshold."""

    def __init__(self, name: str, threshold: float | None) -> None:
        own = read_json(Path(name, TASK_FILE)) if Path(name, TASK_FILE).is_file() else {}
        self.threshold = threshold or own.get("word_threshold") or 0.5
        self._tagger = ModelTagger(name, self.threshold)

    def find(self, text: str) -> Iterator[tuple[Entity, str]]:
        """Each with the model's own name for its type."""
        found: list[tuple[int, int, str]] = []
        last_end = 0
        for start, end, label in self._tagger.labelled_words(text):
            goes_on = found and found[-1][1] == last_end and _JOINS.fullmatch(text, last_end, start)
            # The parts of a date or an e-mail address stay together, whatever their tags.
            if label and goes_on and (found[-1][2] == label or start == last_end):
                found[-1] = found[-1][0], end, found[-1][2]
            elif label and text[start:end].strip(".,;:()"):
                found.append((start, end, label))
            last_end = end
        for start, end, label in found:
            yield Entity(start, start + len(text[start:end].rstrip(".,;:( ")), kind_of(label)), label
