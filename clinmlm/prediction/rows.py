"""Findings as rows, made a column at a time: a table of entities with their codes and labels, and one of links."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import cache
from itertools import chain
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from clinmlm.core.errors import ClinmlmError
from clinmlm.core.text.context import CONTEXT_VALUES, SECTION
from clinmlm.core.text.document import Entity, Span
from clinmlm.models.annotations import Annotation
from clinmlm.notes.formats.marked import without_markers
from clinmlm.notes.markup import plain_text
from clinmlm.notes.markup.tracing import Trace
from clinmlm.notes.note import Note
from clinmlm.prediction.chain import Findings
from clinmlm.prediction.description import ChainDescription
from clinmlm.prediction.settings import PredictSettings
from clinmlm.tagging.linking import Link

Row = dict[str, Any]
Columns = dict[str, Any]
Value = TypeVar("Value", bound=Hashable)
ENTITIES, LINKS = "entities", "links"
DIGITS = 6  # of a probability
_NOTE = {"note_id": pa.string(), "patient": pa.string()}
_SPAN = {"start": pa.int64(), "end": pa.int64(), "text": pa.string(), "type": pa.string()}
_CODE = {"code": pa.string(), "concept_name": pa.string(), "code_score": pa.float64()}
_OMOP_IDS = {"omop_id": pa.int64(), "standard_ids": pa.list_(pa.int64())}
_BY_RULE = dict.fromkeys((SECTION, *CONTEXT_VALUES), pa.string())
_STORED = {"stored_start": pa.int64(), "stored_end": pa.int64()}
_ENDS = ("source", "target")
CONCEPTS = pa.schema({"is_time": pa.bool_()} | _OMOP_IDS)


def schemas(models: ChainDescription) -> dict[str, pa.Schema]:
    """Of each table that the chain fills."""
    fixed = _NOTE | _SPAN | {"probability": pa.float64(), "note_date": pa.date32()} | _CODE | _BY_RULE | _STORED
    taken = {*fixed, "ner", "tlink", *(f"{column}_probability" for column in models.labelled)} - {*_BY_RULE}
    if clash := next((column for column in models.labelled if column.lower() in taken), None):
        raise ClinmlmError(f"--model: the table has its own column `{clash}`; rename that attribute, and fine-tune")
    tables = {ENTITIES: pa.schema(fixed | _label_columns(*models.labelled))}
    if "tlink" in models.columns:
        ends = {f"{end}_{name}": kind for end in _ENDS for name, kind in _SPAN.items()}
        tables[LINKS] = pa.schema(_NOTE | ends | _label_columns("tlink"))
    return tables


def entity_columns(
    found: Sequence[Findings], links: list[Link | None], models: ChainDescription, settings: PredictSettings
) -> Columns:
    """Those of `CONCEPTS` too. The notes' entities have their context, and `links` follows them all in order."""
    notes = [each.note for each in found]
    own = [note.entities for note in notes]
    columns, is_time = _of_notes(notes, own) | _spans(notes, own), cache(models.is_time)

    def by_rule(pair: tuple[str, tuple[tuple[str, str], ...]]) -> list[Any]:
        kind, attributes = pair[0], dict(pair[1])
        return [is_time(kind), *(attributes.get(n) if n == SECTION or not is_time(kind) else None for n in _BY_RULE)]

    states = [(each.type, each.attributes) for each in chain(*own)]
    columns |= _gathered(states, by_rule, {"is_time": pa.bool_()} | _BY_RULE) | _gathered(
        links, _code, _CODE | _OMOP_IDS
    )
    columns |= _stored_offsets(notes, columns, settings)
    no_answers = [None] * len(links)
    named = [*chain(*(each.annotations["ner"] for each in found))] if "ner" in models.columns else no_answers
    columns["probability"] = _probabilities(named)
    for column in models.labelled:  # a time has no label
        by_note = ({answer.arguments[0]: answer for answer in each.annotations[column]} for each in found)
        answers = [known.get(each.fragments) for known, entities in zip(by_note, own, strict=True) for each in entities]
        columns |= _labels(column, answers)
    return columns


def link_columns(found: Sequence[Findings]) -> Columns:
    notes, links = [each.note for each in found], [each.annotations["tlink"] for each in found]
    entities = [{each.fragments: each for each in note.entities} for note in notes]
    columns = _of_notes(notes, links) | _labels("tlink", [*chain(*links)])
    for place, end in enumerate(_ENDS):
        own = [[known[link.arguments[place]] for link in each] for known, each in zip(entities, links, strict=True)]
        columns |= {f"{end}_{name}": values for name, values in _spans(notes, own).items()}
    return columns


def _of_notes(notes: list[Note], rows: Iterable[Sequence[Any]]) -> Columns:
    numbers = np.repeat(np.arange(len(notes)), np.array([*map(len, rows)], int))
    return {
        "note_id": pa.array([_storable(note.id) for note in notes], pa.string()).take(numbers),
        "patient": pa.array([note.patient and _storable(note.patient) for note in notes], pa.string()).take(numbers),
        "note_date": pa.array([note.date or None for note in notes], pa.string()).cast(pa.date32()).take(numbers),
    }


def _spans(notes: list[Note], own: list[list[Entity]]) -> Columns:
    starts, ends, types, *_ = zip(*chain(*own), strict=True) if any(own) else ((), (), ())
    texts = [note.text[each[0] : each[1]] for note, entities in zip(notes, own, strict=True) for each in entities]
    return dict(zip(_SPAN, (starts, ends, texts, types), strict=True))


def _gathered(
    values: Sequence[Value], describe: Callable[[Value], Sequence[Any]], kinds: dict[str, pa.DataType]
) -> Columns:
    """`describe` gives a value's cells, once for each distinct value."""
    numbers: dict[Value, int] = {}
    order = pa.array([numbers.setdefault(value, len(numbers)) for value in values], pa.int32())
    cells = zip(*map(describe, numbers), strict=True) if numbers else [()] * len(kinds)
    return {name: pa.array(own, kind).take(order) for (name, kind), own in zip(kinds.items(), cells, strict=True)}


def _code(link: Link | None) -> Sequence[Any]:
    if not link:
        return [None] * (len(_CODE) + len(_OMOP_IDS))
    code, name, omop_id, standard_ids = link.concept
    return code, name or None, round(link.score, 4), omop_id, standard_ids


def _stored_offsets(notes: list[Note], spans: Columns, settings: PredictSettings) -> Columns:
    """Under --pseudonymise, offsets would tell the lengths of what was replaced."""
    if settings.pseudonymise:
        return dict.fromkeys(_STORED, pa.nulls(len(spans["start"]), pa.int64()))

    def read(stored: str) -> str:
        text = stored if settings.keep_markup else plain_text(stored)
        return without_markers(text) if settings.marked else text

    starts, ends, stop = list(spans["start"]), list(spans["end"]), 0
    for note in notes:
        first, stop = stop, stop + len(note.entities)
        if note.stored is not None and note.entities:
            traced: Iterable[Span | None] = map(
                Trace(note.stored, note.text, read).span, starts[first:stop], ends[first:stop]
            )
            starts[first:stop], ends[first:stop] = zip(*(each or (None, None) for each in traced), strict=True)
    return dict(zip(_STORED, (starts, ends), strict=True))


def _label_columns(*columns: str) -> dict[str, pa.DataType]:
    pairs = ({column: pa.string(), f"{column}_probability": pa.float64()} for column in columns)
    return {name: kind for pair in pairs for name, kind in pair.items()}


def _labels(column: str, answers: Sequence[Annotation | None]) -> Columns:
    return {column: [each and each.label for each in answers], f"{column}_probability": _probabilities(answers)}


def _probabilities(answers: Sequence[Annotation | None]) -> pa.Array:
    """A rule gives none."""
    values = np.array([each and each.probability for each in answers], float)
    return pa.array(values.round(DIGITS), mask=np.isnan(values))


def _storable(name: str) -> str:
    """JSON and file names can hold half of a character, and UTF-8 cannot. Its escape keeps two such ids apart."""
    return name.encode(errors="backslashreplace").decode()
