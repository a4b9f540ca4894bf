"""A loaded model's answers for some notes. Only a job with a model imports this, and with it torch."""

from collections.abc import Sequence

import torch

from clinmlm.core.errors import ClinmlmError
from clinmlm.core.text.document import Span
from clinmlm.models.annotations import Annotation, LabelledNote
from clinmlm.models.tasks.base import sentences_of
from clinmlm.prediction.description import ChosenModel
from clinmlm.prediction.loading import load_for_prediction

Answers = list[tuple[list[Annotation], int]]  # for each note: its annotations, and how many of its instances were cut


class Model:
    def __init__(self, chosen: ChosenModel, device: str | None, batch_size: int) -> None:
        self.folder, self.task = chosen.folder, chosen.task
        self._classifier, self._batch_size = load_for_prediction(self.folder, device, chosen.precision), batch_size

    def answers(self, notes: Sequence[LabelledNote]) -> Answers:
        classifier = self._classifier
        instances = [self.task.instances(note, classifier.builder) for note in notes]
        cut = (sum(instance.truncated for instance in own) for own in instances)
        logits = classifier.all_logits([each for own in instances for each in own], self._batch_size)
        if logits and not torch.cat(logits).isfinite().all():  # they would decode as the first label
            raise ClinmlmError(
                f"{self.folder}: gives scores that are not numbers; try --precision fp32, or else restore the model"
            )
        return list(zip(classifier.decode(notes, instances, logits), cut, strict=True))

    def passage_answers(self, notes: Sequence[LabelledNote], per_sentence: bool) -> Answers:
        """The label of a whole text, or of a sentence, gets its offsets."""

        def passages(note: LabelledNote) -> list[Span]:
            spans = sentences_of(note) if per_sentence else [(0, len(note.text))]
            return [span for span in spans if note.text[slice(*span)].strip()]

        spans = list(map(passages, notes))
        texts = [note.text[slice(*span)] for note, own in zip(notes, spans, strict=True) for span in own]
        by_passage = iter(self.answers([LabelledNote("", text, "") for text in texts]))
        located = [[(span, *next(by_passage)) for span in own] for own in spans]
        return [
            (
                [each._replace(arguments=((span,),)) for span, labels, _ in own for each in labels],
                sum(cut for *_, cut in own),
            )
            for own in located
        ]
