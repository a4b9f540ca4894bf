"""Models in turn: one or else the tagger finds entities, and the others label or link them. Or one labels notes."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from clinmlm.core.text.document import Entity
from clinmlm.core.text.sentences import split_sentences
from clinmlm.models.annotations import EVENT, Annotation, LabelledNote
from clinmlm.models.tasks import ENTITY_TASKS
from clinmlm.notes.note import Note
from clinmlm.prediction.description import ChainDescription, ChosenModel, describe_chain, labels_whole_notes
from clinmlm.prediction.settings import PredictSettings
from clinmlm.tagging import Tagger
from clinmlm.tagging.context import ContextRules, load_context_rules
from clinmlm.tagging.lexicons import open_lexicons
from clinmlm.tagging.lexicons.lexicon import Lexicon

if TYPE_CHECKING:
    from clinmlm.prediction.answering import Answers, Model


class Findings(NamedTuple):
    note: Note  # with the entity model's entities, or else those that it brought, or else the tagger's
    annotations: dict[str, list[Annotation]]  # by column. Those of `ner` are the note's entities, in the same order
    truncated: int = 0


class Chain:
    def __init__(self, settings: PredictSettings, description: ChainDescription | None = None) -> None:
        self._settings, self.description = settings, description or describe_chain(settings)
        self.models, self.columns, self.is_time = (
            self.description.models,
            self.description.columns,
            self.description.is_time,
        )
        self.lexicon_files, self.learned_codes = self.description.lexicon_files, self.description.learned_codes
        self.warn_of_cuts = self.description.warn_of_cuts
        self._loaded = {model.folder: _load(model, settings) for model in self.models if not model.falls_back}

    def falls_back(self, model: ChosenModel) -> bool:
        return model.falls_back

    @cached_property
    def lexicons(self) -> list[Lexicon]:
        return open_lexicons(self.lexicon_files)

    @cached_property
    def rules(self) -> ContextRules:
        return load_context_rules(self._settings.context_rules)

    @cached_property
    def _tagger(self) -> Tagger:
        return Tagger(self.lexicons)

    def __call__(self, notes: Sequence[Note]) -> list[Findings]:
        needs_tagger = not self.models or self.models[0].task.name in ENTITY_TASKS
        found = [Findings(self._tagged(note) if needs_tagger else note, {}) for note in notes]
        for model in self.models:
            answers = self._answers(model, [each.note for each in found])
            found = [_with_answers(each, model.task.column, *own) for each, own in zip(found, answers, strict=True)]
        return found

    def _tagged(self, note: Note) -> Note:
        if note.tagged:
            return note
        sentences = note.sentences or split_sentences(note.text)
        return replace(note, sentences=sentences, entities=self._tagger.entities(note.text, sentences))

    def _answers(self, model: ChosenModel, notes: Sequence[Note]) -> "Answers":
        if self.falls_back(model):
            return [(self._by_rule(model.task.column, note), 0) for note in notes]
        seen = [self._as_seen_by(model.task.name, note) for note in notes]
        if labels_whole_notes(model.task.name):
            return self._loaded[model.folder].passage_answers(seen, self._settings.per_sentence)
        return self._loaded[model.folder].answers(seen)

    def _by_rule(self, column: str, note: Note) -> list[Annotation]:
        """It stands in for the model, so it too looks at no label that the note brought."""
        spans = {each.fragments: each._replace(attributes=()) for each in note.entities if not self.is_time(each.type)}
        judged = self.rules.apply(note.text, note.sentences or split_sentences(note.text), list(spans.values()))
        return [Annotation(dict(each.attributes)[column], (each.fragments,)) for each in judged]

    def _as_seen_by(self, task: str, note: Note) -> LabelledNote:
        """Only `tlink` looks at times."""
        seen = LabelledNote(note.id, note.text, note.id, sentences=note.sentences)
        if task in ENTITY_TASKS:
            mentions = (
                Entity.over(each.fragments, self.description.temporal_type(each.type, note.text[each.start : each.end]))
                for each in note.entities
            )
            seen.mentions = list(dict.fromkeys(each for each in mentions if task == "tlink" or each.type == EVENT))
        return seen


def _load(model: ChosenModel, settings: PredictSettings) -> "Model":
    from clinmlm.prediction.answering import Model  # imports torch

    return Model(model, settings.device, settings.batch_size)


def _with_answers(findings: Findings, column: str, annotations: list[Annotation], truncated: int) -> Findings:
    note = findings.note
    if column == "ner":
        note = replace(note, entities=[Entity.over(each.arguments[0], each.label) for each in annotations], tagged=True)
    return Findings(note, findings.annotations | {column: annotations}, findings.truncated + truncated)
