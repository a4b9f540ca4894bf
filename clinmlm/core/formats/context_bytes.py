"""An entity's context as a corpus stores it. Each attribute has two bits: 1 + its value's number, or 0 if unknown.

From the lowest bits, they are negation, certainty, temporality and experiencer.
"""

from functools import lru_cache
from typing import Any

from clinmlm.core.text.context import CONTEXT_VALUES

_SHIFTS = {name: 2 * number for number, name in enumerate(CONTEXT_VALUES)}


@lru_cache(maxsize=4096)
def context_byte(attributes: tuple[tuple[str, str], ...]) -> int:
    known = ((name, value) for name, value in attributes if value in CONTEXT_VALUES.get(name, ()))
    return sum((1 + CONTEXT_VALUES[name].index(value)) << _SHIFTS[name] for name, value in known)


def value_numbers(context_bytes: Any, name: str) -> Any:
    """One attribute of an array or a tensor of such bytes, with -1 where it is unknown. Their type must be signed."""
    return (context_bytes >> _SHIFTS[name] & 3) - 1
