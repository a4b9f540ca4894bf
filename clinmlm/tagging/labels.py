"""What other tools call our entity types."""

import re
from functools import lru_cache

from clinmlm.core.text.document import ENTITY_TYPES

_OTHER_NAMES = {
    "disease_disorder": "disease disorder diagnosis condition problem",
    "sign_symptom": "sign symptom finding phenotype",
    "medication": "drug chemical medicine medications_drugs",
    "anatomical_site": "anatomy body_part biological_structure body_structure",
    "procedure": "diagnostic_procedure therapeutic_procedure test treatment",
    "date": "timex timex3 doctime sectiontime",
    "set": "frequency",
}
_TYPE_OF_NAME = {
    name.replace("_", ""): entity_type
    for entity_type in ENTITY_TYPES
    for name in [entity_type, *_OTHER_NAMES.get(entity_type, "").split()]
}
# Vocabularies draw the line between a disease and a sign in different places.
_FAMILIES = {"disease_disorder": 1, "sign_symptom": 1, "medication": 2, "anatomical_site": 3, "procedure": 4}


def may_be_same(a: str | None, b: str | None) -> bool:
    """Whether one thing can be given both types. Of events and of a user's own types, nothing is known."""
    return a not in _FAMILIES or b not in _FAMILIES or _FAMILIES[a] == _FAMILIES[b]


@lru_cache(1 << 10)
def type_of_label(label: str) -> str | None:
    """`Sign/Symptom`, `SignSymptomMention` and `symptom` are all `sign_symptom`."""
    return _TYPE_OF_NAME.get(re.sub(r"[^a-z0-9]", "", label.lower()).removesuffix("mention"))
