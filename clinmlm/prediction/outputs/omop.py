"""Findings as rows of NOTE_NLP, in the OMOP Common Data Model 5.4.

`offset` is the term's start in `note_text` as stored, in characters from 0. The two concept ids are Athena's and the
standard one that it maps to, or 0. `term_temporal` is `present` or `past`, and empty if hypothetical. `term_modifiers`
holds the context, section, type and code, and then the other models' labels. `section_concept_id` stays empty.
"""

import re
from collections.abc import Iterator, Sequence
from datetime import datetime
from importlib.metadata import version
from itertools import islice

import pyarrow as pa

from clinmlm.core.errors import ClinmlmError
from clinmlm.core.text.context import (
    CERTAIN,
    CERTAINTY,
    CONTEXT_VALUES,
    CURRENT,
    EXPERIENCER,
    HISTORICAL,
    HYPOTHETICAL,
    PATIENT,
    SECTION,
    TEMPORALITY,
)
from clinmlm.core.text.document import NEGATION, NOT_NEGATED
from clinmlm.notes.note import Note
from clinmlm.prediction.finder import Found
from clinmlm.prediction.rows import ENTITIES, Row

NOTE_NLP = pa.schema(
    {
        "note_nlp_id": pa.int64(),
        "note_id": pa.int64(),
        "section_concept_id": pa.int64(),
        "snippet": pa.string(),
        "offset": pa.string(),
        "lexical_variant": pa.string(),
        "note_nlp_concept_id": pa.int64(),
        "note_nlp_source_concept_id": pa.int64(),
        "nlp_system": pa.string(),
        "nlp_date": pa.date32(),
        "nlp_datetime": pa.timestamp("s"),
        "term_exists": pa.string(),
        "term_temporal": pa.string(),
        "term_modifiers": pa.string(),
    }
)
NO_CONCEPT = 0
_TEXT_WIDTH, _MODIFIERS_WIDTH = 249, 2000  # a CSV cell may yet get an apostrophe
_AROUND = 60  # characters of a snippet, on each side of the term
_NOTE_ID = re.compile(r"-?[0-9]{1,18}")
_TERM_TEMPORAL = {CURRENT: "present", HISTORICAL: "past"}


class NoteNlp:
    """`labelled` are the columns that models fill."""

    def __init__(self, begun: datetime, labelled: Sequence[str]) -> None:
        self._more = list(dict.fromkeys([SECTION, "type", "code", *(c for c in labelled if c not in CONTEXT_VALUES)]))
        self._of_job = {
            "section_concept_id": None,
            "nlp_system": f"clinmlm {version('clinmlm')}",
            "nlp_date": begun.date(),
            "nlp_datetime": begun.replace(microsecond=0),
        }

    def table(self, notes: Sequence[Note], found: Found) -> tuple[pa.Table, list[int]]:
        """With no note_nlp_id yet; and how many rows each note has."""
        findings = zip(found.tables[ENTITIES].to_pylist(), found.concepts.to_pylist(), strict=True)
        counted = zip(notes, found.rows[ENTITIES], strict=True)
        rows = [list(self._rows(note, islice(findings, count))) for note, count in counted]
        return pa.Table.from_pylist([row for own in rows for row in own], NOTE_NLP), list(map(len, rows))

    def _rows(self, note: Note, findings: Iterator[tuple[Row, Row]]) -> Iterator[Row]:
        """A time is no term, and a term has a row for each of its standard concepts."""
        if not _NOTE_ID.fullmatch(note.id):
            raise ClinmlmError(
                f"{note.place}: its id is no whole number, which NOTE_NLP needs; name NOTE's note_id with --id_column"
            )
        for row, concept in findings:
            if concept["is_time"]:
                continue
            row = row | context_of(note.place, row)
            snippet = note.text[max(row["start"] - _AROUND, 0) : row["end"] + _AROUND]
            holds = (row[NEGATION], row[CERTAINTY], row[EXPERIENCER]) == (NOT_NEGATED, CERTAIN, PATIENT)
            term = self._of_job | {
                "note_id": int(note.id),
                "snippet": " ".join(_fitted(snippet).split()).lstrip("=+-@ "),
                "offset": None if row["stored_start"] is None else str(row["stored_start"]),
                "lexical_variant": _fitted(row["text"]),
                "note_nlp_source_concept_id": concept["omop_id"] or NO_CONCEPT,
                "term_exists": "Y" if holds and row[TEMPORALITY] != HYPOTHETICAL else "N",
                "term_temporal": _TERM_TEMPORAL.get(row[TEMPORALITY]),
                "term_modifiers": _fitted(self._modifiers(row), _MODIFIERS_WIDTH),
            }
            for concept_id in concept["standard_ids"] or (NO_CONCEPT,):
                yield term | {"note_nlp_concept_id": concept_id}

    def _modifiers(self, row: Row) -> str:
        """The first four are named as in the model's own example."""
        pairs = {
            "negated": "no" if row[NEGATION] == NOT_NEGATED else "yes",
            "subject": row[EXPERIENCER],
            "certainty": row[CERTAINTY],
            "conditional": "true" if row[TEMPORALITY] == HYPOTHETICAL else "false",
        } | {name: row[name] for name in self._more}
        return ",".join(f"{name}={value}".replace(",", ";") for name, value in pairs.items() if value)


def context_of(place: object, row: Row) -> Row:
    """In lower case. Whether a term exists cannot be told from a label that the rules lack, such as `present`."""
    context = {name: row[name].lower() for name in CONTEXT_VALUES if name in row}
    for name, value in context.items():
        if value not in CONTEXT_VALUES[name]:
            raise ClinmlmError(
                f"{place}: has a label for {name} other than {', '.join(CONTEXT_VALUES[name])}, which NOTE_NLP is"
                " filled from; rename the labels or the attribute, or leave out --format omop"
            )
    return context


def _fitted(text: str, width: int = _TEXT_WIDTH) -> str:
    """PostgreSQL stores no NUL."""
    return text[:width].replace("\0", " ")
