"""The kinds of identifier, told from the name of a column, a tagger's label or a MIMIC mark."""

import re
from functools import lru_cache

from clinmlm.notes.tables.columns import DATE

REPLACED = "replaced."  # and the kind, in a tally's counts
NAME_SOURCES = "give --identifier_columns, a --roster or a --phi_tagger, or say --patterns_are_enough"
OTHER = "other"
# The first that fits wins. Labels are in English, or in MEDDOCAN's Spanish.
_WORDS = {
    "email": "e ?mail|correo",
    "url": r"url|web|\bip",
    "phone": r"phone|fax|pager|mobile|telefono|contact info|\b(cell|tel)\b",
    "date": r"^(?!.*(name|place|city)).*(date|do[bd]\b|birth|fecha|month|year|\bday\b|holiday)",
    "age": r"\b(age|edad)\b",
    "number": r"\bid|id\b|mrn|nhs|ssn|csn|number|\bno\b|\bnum\b|record|account|acct|accession|insurance|policy"
    "|licen[cs]e|healthplan|device|zip|postcode|postal",
    "sex": r"\b(sexo?|gender)\b",
    "relative": "^(?!.*name).*(familiar|relative)",
    "organisation": r"hosp|\borg|institu|centro|company|university|care unit|facility|ward",
    "address": "addr|street|calle",
    "country": "country|pais",
    "place": r"\bloc|(?<!ethni)city|place|town|state|county|territorio|\bgpe\b",
    "profession": "profes+ion|occupation|job",
    "name": r"name|\bper|patient|doctor|staff|\bhcw\b|nombre|apellido|given|family|provider|physician|initial"
    r"|nm\b|namn"
    r"|\b(first|last|middle|maiden|kin|alias|spouse|mother|father|guardian)\b",
}
# Columns are taken unasked only by these stricter forms, since `drug_name` and `note_date` identify nobody.
_OTHER_PEOPLE = (
    "author|provider|prov|physician|doctor|attending|resident|surgeon|pcp|clinician|nurse|staff|signer|signed|referring"
    "|mother|father|parent|spouse|partner|guardian|guarantor|kin|nok|contact|relative|caregiver|proxy|subscriber"
)
_NAME = (
    "(full|first|last|middle|given|family|maiden|preferred|legal|birth|former|display|sur|fore|nick|[flm])?(names?|nm)"
    "|name(first|last|middle|given|family|full|fullformatted)|alias|nombre|apellidos?[12]?|(for|efter)?namn"
)
_USUAL_COLUMN = re.compile(
    rf"(patient|pat|pt|person|subject|member|client|\w*({_OTHER_PEOPLE}))?"
    rf"({_NAME}|(mrn|ssn|csn|accession)(number|num|no|id)?"
    "|(nhs|account|acct|medicalrecord|insurance|policy)(number|num|no|id)"
    "|(home|work|cell|mobile)?((tele)?phone|mobile|fax)(number|num|no)?|email(address)?"
    r"|(home|street)?(address|addr|street)(line)?\d?|city|town|(zip|post|postal)code|zip)"
)
_NOT_ENOUGH = re.compile(f"{_OTHER_PEOPLE}|middle|maiden|nick|alias|former|initial")  # to go by alone


@lru_cache(1024)
def kind_of(label: str) -> str:
    words = re.sub(r"[\W_\d]+", " ", label).lower()
    return next((kind for kind, pattern in _WORDS.items() if re.search(pattern, words)), OTHER)


@lru_cache(64)
def identifying_columns(columns: tuple[str, ...], named: tuple[str, ...]) -> list[str]:
    """Those that the user named, and those whose names say so, as `hno.PAT_NAME` and `PatientName` do.

    The note's own date is among them, since it gives the year of the dates that have none.
    """
    spellings = ((column, each) for column in columns for each in (column, column.rpartition(".")[2]))
    usual = (column for column, each in spellings if _USUAL_COLUMN.fullmatch(re.sub(r"[\W_]", "", each)))
    return list(dict.fromkeys((*named, *usual, *(column for column in DATE if column in columns))))


@lru_cache(1024)
def names_the_patient(column: str) -> bool:
    """Of a column that is known to hold identifiers."""
    return kind_of(column) in ("name", OTHER) and not _NOT_ENOUGH.search(column) and column not in DATE
