"""From a model's logits to its answers, whatever worked them out. This does not import torch."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from clinmlm.core.errors import ClinmlmError
from clinmlm.core.formats.results import CRF_FILE
from clinmlm.models.annotations import Annotation, LabelledNote
from clinmlm.models.inputs import InputBuilder
from clinmlm.models.tasks.base import Instance, Task
from clinmlm.models.tasks.ner import by_word, words_of

if TYPE_CHECKING:
    from clinmlm.models.mixing.mix import Mix

Instances = list[list[Instance]]  # for each note
Logits = Sequence[ArrayLike]  # the lines of each instance, through all the notes in order


class Decoder(ABC):
    name = "the model"  # in messages

    def __init__(self, task: Task, builder: InputBuilder, labels: list[str]) -> None:
        self.task, self.builder, self.labels = task, builder, labels
        self.mix: Mix | None = None  # NER's, unless it is the encoder alone

    @abstractmethod
    def logits_of(self, instances: Instances) -> list[np.ndarray]: ...

    def finite_logits(self, instances: Instances) -> list[np.ndarray]:
        """Others are refused, since they would decode as the first label, which in NER is no entity."""
        logits = self.logits_of(instances)
        if logits and not np.isfinite(np.concatenate(logits)).all():
            fix = "restore the model, or give predict --precision fp32"
            raise ClinmlmError(f"{self.name}: gives scores that are not numbers; {fix}")
        return logits

    def load_mix(self, folder: Path) -> None:
        """After `read_task_file`, which checks its files."""
        if (folder / CRF_FILE).exists():
            from clinmlm.models.mixing.mix import Mix  # numba takes a while to import

            self.mix = Mix.load(folder, self.labels)

    @property
    def needs_encoder(self) -> bool:
        return not self.mix or self.mix.encoder_weight > 0

    def instances(self, notes: Sequence[LabelledNote]) -> Instances:
        """Those that `predict` needs."""
        return [self.task.instances(note, self.builder) if self.needs_encoder else [] for note in notes]

    def predict(self, notes: Sequence[LabelledNote], instances: Instances) -> list[list[Annotation]]:
        return self.decode(notes, instances, self.finite_logits(instances))

    def decode(self, notes: Sequence[LabelledNote], instances: Instances, logits: Logits) -> list[list[Annotation]]:
        if not (mix := self.mix):
            return self.decode_alone(notes, instances, logits)
        return list(map(mix.entities, map(mix.evidence, notes, self.encoder_chances(notes, instances, logits))))

    def decode_alone(
        self, notes: Sequence[LabelledNote], instances: Instances, logits: Logits
    ) -> list[list[Annotation]]:
        """With no CRF."""
        lines = map(_sigmoid if self.task.head == "multilabel" else _softmax, logits)
        return [
            self.task.decode(note, own, [next(lines) for _ in own], self.labels)
            for note, own in zip(notes, instances, strict=True)
        ]

    def encoder_chances(
        self, notes: Sequence[LabelledNote], instances: Instances, logits: Logits
    ) -> Iterator[np.ndarray]:
        """NER: for each note, the probability of each tag at each word."""
        lines = map(_softmax, logits)
        for note, own in zip(notes, instances, strict=True):
            yield by_word(len(words_of(note)), own, [next(lines) for _ in own], self.labels)

    def chances(self, notes: Sequence[LabelledNote], instances: Instances) -> Iterator[np.ndarray]:
        """The same, of the whole model."""
        logits = self.finite_logits(instances)
        for note, chances in zip(notes, self.encoder_chances(notes, instances, logits), strict=True):
            yield self.mix.chances(self.mix.evidence(note, chances)) if self.mix else chances


def _softmax(lines: ArrayLike) -> np.ndarray:
    columns = np.asarray(lines).T.copy()  # numpy is slow along short rows
    odds = np.exp(columns - columns.max(0))
    return (odds / odds.sum(0)).T


def _sigmoid(lines: ArrayLike) -> np.ndarray:
    return np.exp(-np.logaddexp(0, -np.asarray(lines)))
