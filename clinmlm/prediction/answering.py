"""A loaded model's answers for some notes."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from clinmlm.core.text.document import Span
from clinmlm.models.annotations import Annotation, LabelledNote
from clinmlm.models.inference.loading import load_model
from clinmlm.models.tasks.base import sentences_of
from clinmlm.prediction.description import ChosenModel
from clinmlm.prediction.settings import PredictSettings

if TYPE_CHECKING:
    from clinmlm.models.inference.compiled import Encoders

Answers = list[tuple[list[Annotation], int]]  # for each note: its annotations, and how many of its instances were cut


class Model:
    def __init__(self, chosen: ChosenModel, settings: PredictSettings, encoders: "Encoders | None") -> None:
        device = "cpu" if chosen.needs_cpu else settings.device
        self._model = load_model(
            chosen.folder, chosen.precision, device, batch_size=settings.batch_size, encoders=encoders
        )

    def answers(self, notes: Sequence[LabelledNote]) -> Answers:
        instances = self._model.instances(notes)
        cut = (sum(instance.truncated for instance in own) for own in instances)
        return list(zip(self._model.predict(notes, instances), cut, strict=True))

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
