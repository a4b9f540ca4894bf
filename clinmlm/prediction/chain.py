"""Models in turn: one or else the tagger finds entities, and the others label or link them. Or one labels notes."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache, cached_property
from typing import TYPE_CHECKING, NamedTuple

from clinmlm.core.text.document import Entity
from clinmlm.core.text.sentences import split_sentences
from clinmlm.models.annotations import EVENT, Annotation, LabelledNote
from clinmlm.models.tasks import ENTITY_TASKS
from clinmlm.notes.note import Note
from clinmlm.prediction.description import ChainDescription, ChosenModel, labels_whole_notes
from clinmlm.prediction.settings import PredictSettings
from clinmlm.tagging import Tagger
from clinmlm.tagging.context import ContextRules, load_context_rules
from clinmlm.tagging.lexicons import open_lexicons
from clinmlm.tagging.lexicons.lexicon import Lexicon

if TYPE_CHECKING:
    from clinmlm.models.inference.compiled import Encoders
    from clinmlm.prediction.answering import Answers, Model


class Findings(NamedTuple):
    note: Note  # with the entity model's entities, or else those that it brought, or else the tagger's
    annotations: dict[str, list[Annotation]]  # by column. Those of `ner` are the note's entities, in the same order
    truncated: int = 0


class Chain:
    def __init__(self, settings: PredictSettings, description: ChainDescription) -> None:
        self._settings, self._description = settings, description
        self._models, self._is_time = description.models, cache(description.is_time)
        self._loaded: dict[str, Model] = {}
        if running := [model for model in self._models if not model.falls_back]:
            from clinmlm.prediction import answering  # a job by rule needs none of its imports

            encoders: Encoders | None = {} if running[1:] else None
            self._loaded = {model.task.column: answering.Model(model, settings, encoders) for model in running}

    @cached_property
    def lexicons(self) -> list[Lexicon]:
        return open_lexicons(self._description.lexicon_files)

    @cached_property
    def rules(self) -> ContextRules:
        return load_context_rules(self._settings.context_rules)

    @cached_property
    def _tagger(self) -> Tagger:
        return Tagger(self.lexicons)

    def __call__(self, notes: Sequence[Note]) -> list[Findings]:
        first = self._models[0].task.name if self._models else None
        if not (first and labels_whole_notes(first)):
            notes = [replace(note, sentences=note.sentences or split_sentences(note.text)) for note in notes]
        found = [Findings(self._tagged(note) if first in (None, *ENTITY_TASKS) else note, {}) for note in notes]
        for model in self._models:
            answers = self._answers(model, [each.note for each in found])
            found = [_with_answers(each, model.task.column, *own) for each, own in zip(found, answers, strict=True)]
        return found

    def _tagged(self, note: Note) -> Note:
        return note if note.tagged else replace(note, entities=self._tagger.entities(note.text, note.sentences))

    def _answers(self, model: ChosenModel, notes: Sequence[Note]) -> "Answers":
        if model.falls_back:
            return [(self._by_rule(model.task.column, note), 0) for note in notes]
        seen, loaded = [self._as_seen_by(model.task.name, note) for note in notes], self._loaded[model.task.column]
        if labels_whole_notes(model.task.name):
            return loaded.passage_answers(seen, self._settings.per_sentence)
        return loaded.answers(seen)

    def _by_rule(self, column: str, note: Note) -> list[Annotation]:
        """It stands in for the model, so it too looks at no label that the note brought."""
        spans = {each.fragments: each._replace(attributes=()) for each in note.entities if not self._is_time(each.type)}
        judged = self.rules.apply(note.text, note.sentences, list(spans.values()))
        return [Annotation(dict(each.attributes)[column], (each.fragments,)) for each in judged]

    def _as_seen_by(self, task: str, note: Note) -> LabelledNote:
        """Only `tlink` looks at times."""
        seen = LabelledNote(note.id, note.text, note.id, sentences=note.sentences)
        for each in note.entities if task in ENTITY_TASKS else ():
            if not self._is_time(each.type):
                seen.mentions.append(Entity(each.start, each.end, EVENT, pieces=each.pieces))
            elif task == "tlink":
                kind = self._description.temporal_type(each.type, note.text[each.start : each.end])
                seen.mentions.append(Entity(each.start, each.end, kind, pieces=each.pieces))
        seen.mentions = list(dict.fromkeys(seen.mentions))
        return seen


def _with_answers(findings: Findings, column: str, annotations: list[Annotation], truncated: int) -> Findings:
    note = findings.note
    if column == "ner":
        new = tuple.__new__  # Entity(...) would be a call into Python
        entities = [new(Entity, (*span, label, "", (), ())) for label, ((span,),), _, _, _ in annotations]
        note = replace(note, entities=entities, tagged=True)
    return Findings(note, findings.annotations | {column: annotations}, findings.truncated + truncated)
