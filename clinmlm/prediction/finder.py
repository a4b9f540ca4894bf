"""From a group of notes to their rows. A note's rows do not depend on the other notes of its group."""

from collections.abc import Sequence
from typing import NamedTuple

import pyarrow as pa

from clinmlm.notes.note import Note
from clinmlm.prediction.chain import Chain
from clinmlm.prediction.description import ChainDescription
from clinmlm.prediction.rows import ENTITIES, LINKS, Row, Rows, link_rows
from clinmlm.prediction.settings import PredictSettings

CONCEPTS = pa.schema({"is_time": pa.bool_(), "omop_id": pa.int64(), "standard_ids": pa.list_(pa.int64())})


class Found(NamedTuple):
    tables: dict[str, pa.Table]  # by name, with rows in the notes' order
    rows: dict[str, list[int]]  # how many each note has in each table
    concepts: pa.Table  # what OMOP needs beside each row of the entities. With no code, the ids are null
    truncated: list[int]  # how many of each note's instances were cut


class Finder:
    """It loads the models and the lexicons, so a process builds one and keeps it. It serves one thread at a time."""

    def __init__(self, settings: PredictSettings, description: ChainDescription) -> None:
        self._chain = Chain(settings, description)
        self._rows = Rows(self._chain, settings)
        self.schemas = self._rows.schemas

    def __call__(self, notes: Sequence[Note]) -> Found:
        findings = self._chain(notes)
        entities = list(map(self._rows.entities, findings))
        rows = {ENTITIES: [[each.row for each in own] for own in entities]}
        if LINKS in self.schemas:
            rows[LINKS] = list(map(link_rows, findings))
        concepts = [
            {"is_time": is_time}
            | ({"omop_id": link.concept.omop_id, "standard_ids": link.concept.standard_ids} if link else {})
            for own in entities
            for _, link, is_time in own
        ]
        return Found(
            {name: _table([row for each in own for row in each], self.schemas[name]) for name, own in rows.items()},
            {name: list(map(len, own)) for name, own in rows.items()},
            pa.Table.from_pylist(concepts, CONCEPTS),
            [each.truncated for each in findings],
        )


def _table(rows: list[Row], schema: pa.Schema) -> pa.Table:
    with_text_dates = pa.schema(each.with_type(pa.string()) if each.type == pa.date32() else each for each in schema)
    return pa.Table.from_pylist(rows, with_text_dates).cast(schema)
