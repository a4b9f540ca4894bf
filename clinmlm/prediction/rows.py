"""A note's findings as rows: a table of entities with their codes and labels, and one of links."""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import pyarrow as pa

from clinmlm.core.errors import ClinmlmError
from clinmlm.core.text.context import CONTEXT_VALUES, SECTION
from clinmlm.core.text.document import Entity, Span
from clinmlm.core.text.sentences import split_sentences
from clinmlm.models.annotations import Annotation
from clinmlm.notes.formats.marked import without_markers
from clinmlm.notes.markup import plain_text
from clinmlm.notes.markup.tracing import Trace
from clinmlm.notes.note import Note
from clinmlm.prediction.chain import Chain, Findings
from clinmlm.prediction.description import ChainDescription
from clinmlm.prediction.settings import PredictSettings
from clinmlm.tagging.linking import Link, Linker

Row = dict[str, Any]
ENTITIES, LINKS = "entities", "links"
_NOTE = {"note_id": pa.string(), "patient": pa.string()}
_SPAN = {"start": pa.int64(), "end": pa.int64(), "text": pa.string(), "type": pa.string()}
_FOUND = _NOTE | _SPAN | {"probability": pa.float64()}
_CODE = {"code": pa.string(), "concept_name": pa.string(), "code_score": pa.float64()}
_STORED = {"stored_start": pa.int64(), "stored_end": pa.int64()}
_BY_RULE = (SECTION, *CONTEXT_VALUES)
_ENDS = ("source", "target")


class Finding(NamedTuple):
    row: Row
    link: Link | None
    is_time: bool


def schemas(chain: ChainDescription) -> dict[str, pa.Schema]:
    """Of each table that the chain fills."""
    fixed = _FOUND | {"note_date": pa.date32()} | _CODE | dict.fromkeys(_BY_RULE, pa.string()) | _STORED
    taken = {*fixed, "ner", "tlink", *(f"{column}_probability" for column in chain.labelled)} - {*_BY_RULE}
    if clash := next((column for column in chain.labelled if column.lower() in taken), None):
        raise ClinmlmError(f"--model: the table has its own column `{clash}`; rename that attribute, and fine-tune")
    tables = {ENTITIES: pa.schema(fixed | _label_columns(*chain.labelled))}
    if "tlink" in chain.columns:
        ends = {f"{end}_{name}": kind for end in _ENDS for name, kind in _SPAN.items()}
        tables[LINKS] = pa.schema(_NOTE | ends | _label_columns("tlink"))
    return tables


class Rows:
    def __init__(self, chain: Chain, settings: PredictSettings) -> None:
        self._settings = settings
        self._rules, self._is_time = chain.rules, cache(chain.is_time)
        self._linker = Linker(chain.lexicons, chain.learned_codes, settings.link_threshold)
        self.labelled, self.schemas = chain.description.labelled, schemas(chain.description)

    def first_schema(self) -> pa.Schema:
        """Of the entities, in work that was begun under version 1."""
        return pa.schema(_FOUND | _label_columns(*self.labelled))

    def entities(self, findings: Findings) -> list[Finding]:
        note, annotations, _ = findings
        if not note.entities:
            return []
        entities = self._rules.apply(note.text, note.sentences or split_sentences(note.text), note.entities)
        links = self._linker.link(note.text, entities, nearest=note.tagged)  # the tagger's own are terms already
        answers = {
            column: {each.arguments[0]: each for each in annotations.get(column, ())}
            for column in ("ner", *self.labelled)
        }
        of_note, in_stored = _ids(note) | {"note_date": note.date or None}, self._in_stored(note)
        found = []
        for entity, link in zip(entities, links, strict=True):
            is_time, attributes = self._is_time(entity.type), dict(entity.attributes)
            row = of_note | _span(note, entity) | {"probability": _probability(answers["ner"].get(entity.fragments))}
            code = (link.concept.code, link.concept.name or None, round(link.score, 4)) if link else (None,) * 3
            row.update(zip(_CODE, code, strict=True))
            row.update((name, attributes.get(name) if name == SECTION or not is_time else None) for name in _BY_RULE)
            row.update(zip(_STORED, in_stored(entity.start, entity.end) or (None, None), strict=True))
            for column in self.labelled:
                row |= _label(column, answers[column].get(entity.fragments))
            found.append(Finding(row, link, is_time))
        return found

    def _in_stored(self, note: Note) -> Callable[[int, int], Span | None]:
        """Under --pseudonymise, offsets would tell the lengths of what was replaced."""
        settings = self._settings
        if settings.pseudonymise or note.stored is None:
            return lambda start, end: None if settings.pseudonymise else (start, end)

        def read(stored: str) -> str:
            text = stored if settings.keep_markup else plain_text(stored)
            return without_markers(text) if settings.marked else text

        return Trace(note.stored, note.text, read).span


def link_rows(findings: Findings) -> list[Row]:
    spans = {entity.fragments: _span(findings.note, entity) for entity in findings.note.entities}
    return [
        _ids(findings.note)
        | {f"{end}_{name}": spans[own][name] for end, own in zip(_ENDS, link.arguments, strict=True) for name in _SPAN}
        | _label("tlink", link)
        for link in findings.annotations["tlink"]
    ]


def _ids(note: Note) -> Row:
    return {"note_id": _storable(note.id), "patient": note.patient and _storable(note.patient)}


def _span(note: Note, entity: Entity) -> Row:
    return {"start": entity.start, "end": entity.end, "text": note.text[entity.start : entity.end], "type": entity.type}


def _label_columns(*columns: str) -> dict[str, pa.DataType]:
    pairs = ({column: pa.string(), f"{column}_probability": pa.float64()} for column in columns)
    return {name: kind for pair in pairs for name, kind in pair.items()}


def _label(column: str, annotation: Annotation | None) -> Row:
    """A time has none."""
    return {column: annotation and annotation.label, f"{column}_probability": _probability(annotation)}


def _probability(annotation: Annotation | None) -> float | None:
    """A rule gives none."""
    return None if annotation is None or annotation.probability is None else round(annotation.probability, 6)


def _storable(name: str) -> str:
    """JSON and file names can hold half of a character, and UTF-8 cannot. Its escape keeps two such ids apart."""
    return name.encode(errors="backslashreplace").decode()
