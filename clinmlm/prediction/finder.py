"""From a group of notes to their rows. A note's rows do not depend on the other notes of its group."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import pyarrow as pa

from clinmlm.core.processes import without_collector
from clinmlm.notes.note import Note
from clinmlm.prediction.chain import Chain, Findings
from clinmlm.prediction.description import ChainDescription
from clinmlm.prediction.rows import CONCEPTS, ENTITIES, LINKS, Columns, entity_columns, link_columns, schemas
from clinmlm.prediction.settings import PredictSettings
from clinmlm.tagging.linking import Link, Linker


class Found(NamedTuple):
    tables: dict[str, pa.Table]  # by name, with rows in the notes' order
    rows: dict[str, list[int]]  # how many each note has in each table
    concepts: pa.Table  # what OMOP needs beside each row of the entities. With no code, the ids are null
    truncated: list[int]  # how many of each note's instances were cut


class Finder:
    """It loads the models and the lexicons, so a process builds one and keeps it. It serves one thread at a time."""

    def __init__(self, settings: PredictSettings, description: ChainDescription) -> None:
        self._settings, self._description, self.schemas = settings, description, schemas(description)
        with without_collector():
            self._chain = Chain(settings, description)
            self._linker = Linker(self._chain.lexicons, description.learned_codes, settings.link_threshold)
            self._rules = self._chain.rules

    @without_collector()
    def __call__(self, notes: Sequence[Note]) -> Found:
        found, links = [], list[Link | None]()
        for note, annotations, truncated in self._chain(notes):
            entities = self._rules.apply(note.text, note.sentences, note.entities)
            if entities:  # the tagger's own are terms already, and need no nearest name
                links += self._linker.link(note.text, entities, nearest=note.tagged)
            found.append(Findings(replace(note, entities=entities), annotations, truncated))
        columns = {ENTITIES: entity_columns(found, links, self._description, self._settings)}
        rows = {ENTITIES: [len(each.note.entities) for each in found]}
        if LINKS in self.schemas:
            columns[LINKS], rows[LINKS] = link_columns(found), [len(each.annotations["tlink"]) for each in found]
        tables = {name: _table(columns[name], schema) for name, schema in self.schemas.items()}
        return Found(tables, rows, _table(columns[ENTITIES], CONCEPTS), [each.truncated for each in found])


def _table(columns: Columns, schema: pa.Schema) -> pa.Table:
    return pa.table([columns[name] for name in schema.names], schema=schema)
