"""What a note's short forms stand for, by its own definitions and by its other entities."""

import re
from collections.abc import Sequence

from clinmlm.core.text.document import Entity
from clinmlm.tagging.short_forms import short_forms

_WORD = re.compile(r"[^\W_]+")


def defined_forms(text: str) -> dict[str, str]:
    """The first definition of each counts, and `TIAs` defines `TIA` too."""
    defined: dict[str, str] = {}
    for long, short in short_forms(text):
        defined.setdefault(text[slice(*short)], text[slice(*long)])
    return {short.removesuffix("s"): long for short, long in defined.items()} | defined


def guessed_forms(text: str, entities: Sequence[Entity]) -> dict[str, str]:
    """Each entity of several words, by its initials."""
    names = (text[entity.start : entity.end] for entity in reversed(entities))
    return {"".join(word[0] for word in words).upper(): name for name in names if len(words := _WORD.findall(name)) > 1}


def spelt_out(name: str, defined: dict[str, str]) -> str:
    return _WORD.sub(lambda word: defined.get(word[0], word[0]), name) if defined else name
