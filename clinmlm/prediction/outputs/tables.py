"""The tables that an output holds, and all but the notes that decides their rows."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

import pyarrow as pa

from clinmlm.core import storage
from clinmlm.core.encoders.pretrained import model_fingerprint
from clinmlm.core.errors import ClinmlmError
from clinmlm.core.formats.results import TASK_FILE
from clinmlm.core.storage.records import file_digest
from clinmlm.core.text.context import CONTEXT_VALUES
from clinmlm.notes.note import Note
from clinmlm.prediction.description import ChainDescription, labels_whole_notes
from clinmlm.prediction.finder import Finder
from clinmlm.prediction.outputs.manifest import NOTES
from clinmlm.prediction.outputs.omop import NOTE_NLP, NoteNlp, context_of
from clinmlm.prediction.outputs.pending import Tables
from clinmlm.prediction.rows import ENTITIES, LINKS, schemas
from clinmlm.prediction.settings import OMOP, PredictSettings
from clinmlm.pseudonyms.key import fingerprints
from clinmlm.tagging.context import load_context_rules
from clinmlm.tagging.lexicons import open_lexicons
from clinmlm.tagging.lexicons.files import with_neighbours

_DECIDING = ("time_types", "format", "first_note_nlp_id", "link_threshold", "keep_markup", "marked", "pseudonymise")
_DECIDING_PSEUDONYMS = ("locale", "date_order", "phi_threshold", "phi_keep")


def table_schemas(settings: PredictSettings, chain: ChainDescription) -> dict[str, pa.Schema]:
    """Also refuses the models that make no table."""
    for model in chain.models:
        if labels_whole_notes(task := model.task.name):
            raise ClinmlmError(f"{model.given}: {task} labels whole notes; run it alone, with no --output")
        if settings.format == OMOP and (column := model.task.column) in CONTEXT_VALUES:
            for label in model.labels:
                context_of(model.given, {column: label})
    return schemas(chain) | ({ENTITIES: NOTE_NLP} if settings.format == OMOP else {})


def deciding_settings(settings: PredictSettings, chain: ChainDescription) -> dict[str, Any]:
    """Those that choose notes or columns are not among them, since a note that reads differently is a changed one."""
    open_lexicons([path for path in settings.lexicon if len(storage.list_files(path)) != 1])  # to refuse them
    if settings.context_rules:
        load_context_rules(settings.context_rules)
    models = [
        {"task": model.task.name, "checksum": model.checksum, "task_file": file_digest(f"{model.folder}/{TASK_FILE}")}
        | ({"replaced_by": "rule"} if model.falls_back else {})
        for model in chain.models
    ]
    record = {
        "model": models,
        "precision": [model.precision for model in chain.models],
        "lexicon": list(map(file_digest, [*with_neighbours(chain.lexicon_files), *chain.learned_codes])),
        "context_rules": list(map(file_digest, settings.context_rules)),
    } | {name: getattr(settings, name) for name in _DECIDING}
    if settings.pseudonym_key:
        record |= {name: getattr(settings, name) for name in _DECIDING_PSEUDONYMS}
        record["pseudonym_key"] = fingerprints(settings.but(roster=None))[settings.pseudonym_key]
        record["phi_tagger"] = settings.phi_tagger and model_fingerprint(settings.phi_tagger)
    return record


class TableMaker:
    """From a group of notes to the rows of each table, and to the counts of each note."""

    def __init__(self, settings: PredictSettings, chain: ChainDescription, begun: datetime) -> None:
        self._finder = Finder(settings, chain)
        self._omop = NoteNlp(begun, chain.labelled) if settings.format == OMOP else None

    def __call__(self, notes: Sequence[Note]) -> Tables:
        found = self._finder(notes)
        tables, rows = dict(found.tables), dict(found.rows)
        if self._omop:
            tables[ENTITIES], rows[ENTITIES] = self._omop.table(notes, found)
        counts = {ENTITIES: rows[ENTITIES], LINKS: rows.get(LINKS, [0] * len(notes)), "truncated": found.truncated}
        return tables | {NOTES: pa.table({name: pa.array(own, pa.int32()) for name, own in counts.items()})}
