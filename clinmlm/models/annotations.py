"""A labelled note, whatever corpus it came from, and the items that are predicted and scored."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from clinmlm.core.text.document import TIME_CLASSES, Document, Entity, Fragments, Span
from clinmlm.core.text.times import time_class

if TYPE_CHECKING:
    from clinmlm.models.tasks.word_spans import Words

EVENT = "EVENT"
_TIME_TYPES = {**{kind: kind for kind in TIME_CLASSES}, "frequency": "set", "timex": None, "timex3": None}


class Annotation(NamedTuple):
    """One gold or predicted label: of a note (no arguments), an entity (one) or a link (source and target)."""

    label: str
    arguments: tuple[Fragments, ...] = ()
    probability: float | None = None
    sentence_distance: int | None = None  # between a link's arguments
    words: tuple[int, ...] | None = None  # which of the note's words a named entity covers

    @property
    def key(self) -> tuple[str, tuple[Fragments, ...]]:
        return self.label, self.arguments


@dataclass(repr=False, eq=False)  # a repr would carry patient data into logs and tracebacks
class LabelledNote:
    id: str
    text: str
    group: str  # the patient, or else the document: what a split never divides
    split: str | None = None  # train, dev or test, where the corpus says
    labels: list[str] = field(default_factory=list)
    mentions: list[Entity] = field(default_factory=list)
    links: list[Annotation] | None = None  # None: not annotated, which is not the same as having none
    sentences: list[Span] | None = None  # these three are None unless the corpus gives them
    sections: list[Span] | None = None
    words: list[Span] | None = None
    stored_fragments: dict[Fragments, Fragments] = field(default_factory=dict)  # as the file had them, if realigned

    @property
    def is_grouped_by_name(self) -> bool:
        """Whether its group is only its own name, less the number that `with_unique_ids` may have added."""
        return self.group == self.id.partition("#")[0]

    id_in_predict: str = ""  # of a table's row, which the reader of notes may name otherwise
    cut_words: "Words | None" = field(default=None, init=False)  # kept by `words_of`


class ScoredNote(NamedTuple):
    """All that scoring needs, and no text."""

    id: str
    group: int  # shared by the notes of one patient or document
    gold: list[Annotation]
    predicted: list[Annotation]


def temporal_type(kind: str, words: str, time_types: Sequence[str] = ()) -> str:
    """For an entity of a user's own type: its time class, or EVENT."""
    name = kind.casefold()
    if name not in (map(str.casefold, time_types) if time_types else _TIME_TYPES):
        return EVENT
    return _TIME_TYPES.get(name) or time_class(words)


AnyNote = TypeVar("AnyNote", bound=LabelledNote | Document)


def with_unique_ids(notes: Iterable[AnyNote]) -> Iterator[AnyNote]:
    """The second note called `a` becomes `a#2`."""
    repeats: Counter[str] = Counter()
    for note in notes:
        repeats[note.id] += 1
        if repeats[note.id] > 1:
            note.id += f"#{repeats[note.id]}"
        yield note
