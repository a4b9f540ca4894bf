"""What a task supplies to the one training loop: instances, a head, decoding and a scorer."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np

from clinmlm.core.settings.stored import added_setting
from clinmlm.core.text.document import Fragments, Span
from clinmlm.core.text.sentences import split_sentences
from clinmlm.models.annotations import Annotation, LabelledNote, ScoredNote
from clinmlm.models.inputs import InputBuilder
from clinmlm.models.scoring.metrics import Scores, single_label_scores


@dataclass(slots=True, repr=False, eq=False)
class Instance:
    """The model gives a line of probabilities for each of `positions`, or else one line for the instance."""

    rows: list[np.ndarray]  # token ids; several rows only for the chunks of a long note
    targets: Sequence[str | None]  # one a line, None where unknown; for a multilabel head, all the labels
    arguments: tuple[Fragments, ...] = ()
    truncated: bool = False
    positions: Sequence[int] | np.ndarray = ()  # where each word's first token is in the row
    first_word: int = 0
    entity: Span = (0, 0)  # its first and stop token in the row, where no marker shows it

    @property
    def length(self) -> int:
        return sum(map(len, self.rows))

    @property
    def lines(self) -> int:
        return len(self.positions) or 1

    @property
    def arguments_by_line(self) -> Sequence[tuple[Fragments, ...]]:
        return [self.arguments]


@dataclass(frozen=True)
class Task(ABC):
    """Its fields are the settings of the same names, and are saved with a model."""

    window: int = 60
    max_chunks: int | None = None
    pooling: str = "cls"
    threshold: float = 0.5
    one_pass: bool = added_setting(False, before=False)
    time_types: Sequence[str] = added_setting((), before=())  # prediction must take the same types for times
    attribute: str | None = added_setting(None, before=None)

    name: ClassVar[str]
    metric: ClassVar[str]  # the headline: a key of what `score` returns
    head: ClassVar[Literal["sequence", "tokens", "multilabel"]] = "sequence"
    markers: ClassVar[tuple[str, ...]] = ()  # each opening marker, then its closing one

    def __post_init__(self) -> None:
        object.__setattr__(self, "time_types", tuple(self.time_types))  # a task is a key in dictionaries

    @property
    def column(self) -> str:
        """The name of what it gives, in findings and among an entity's attributes."""
        return self.attribute or self.name

    @property
    def reads_tokens(self) -> bool:
        """Whether a stock head would read at some of the tokens, and not at the first for the whole text."""
        return self.head == "tokens" or self.pooling == "entity" or (bool(self.markers) and self.pooling == "markers")

    @abstractmethod
    def gold(self, note: LabelledNote) -> list[Annotation]: ...

    @abstractmethod
    def instances(self, note: LabelledNote, builder: InputBuilder) -> list[Instance]: ...

    def decode(
        self, note: LabelledNote, instances: list[Instance], lines: list[np.ndarray], labels: list[str]
    ) -> list[Annotation]:
        """`lines` holds each instance's probabilities, with a column for each of `labels`."""
        return [
            Annotation(labels[line.argmax()], arguments, float(line.max()))
            for instance, own in zip(instances, lines, strict=True)
            for arguments, line in zip(instance.arguments_by_line, own, strict=True)
        ]

    def locate(self, note: LabelledNote, items: list[Annotation]) -> list[Annotation]:
        """Adds what the scorer must know of the text, so that predictions can be scored without it."""
        return items

    def beside_gold(self, notes: Sequence[LabelledNote], predicted: Sequence[list[Annotation]]) -> list[ScoredNote]:
        numbers = {group: number for number, group in enumerate(dict.fromkeys(note.group for note in notes))}
        return [
            ScoredNote(note.id, numbers[note.group], self.locate(note, self.gold(note)), self.locate(note, items))
            for note, items in zip(notes, predicted, strict=True)
        ]

    def score(self, notes: Sequence[ScoredNote]) -> Scores:
        return single_label_scores(notes)

    def headline(self, notes: Sequence[ScoredNote]) -> float:
        return self.score(notes)[self.metric]

    def majority(self, train: Sequence[Instance]) -> list[str]:
        """What to answer without reading the text."""
        return [label for label, _ in count_targets(train).most_common(1)]

    def answer(
        self, note: LabelledNote, instances: list[Instance], constant: list[str] | None = None
    ) -> list[Annotation]:
        """Decodes each instance's own gold labels, or a constant answer, as if a model had been sure of them."""
        labels = constant or sorted(count_targets(instances)) or ["O"]
        columns = np.array(labels, object)
        lines = []
        for instance in instances:
            if constant:
                lines.append(np.ones((instance.lines, len(labels))))
            else:
                sure = np.array(instance.targets, object).reshape(-1, 1) == columns
                lines.append((sure.any(0, keepdims=True) if self.head == "multilabel" else sure).astype(float))
        return self.decode(note, instances, lines, labels)


def count_targets(instances: Iterable[Instance]) -> Counter[str]:
    return Counter(target for instance in instances for target in instance.targets if target is not None)


def sentences_of(note: LabelledNote) -> list[Span]:
    if not note.sentences:
        note.sentences = split_sentences(note.text)
    return note.sentences
