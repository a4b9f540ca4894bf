"""A label and a prediction, marked in their sentence."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

from clinmlm.core.text.document import Entity, Fragments, extent
from clinmlm.models.annotations import Annotation, LabelledNote
from clinmlm.models.tasks.base import sentences_of
from clinmlm.models.tasks.word_spans import touching
from clinmlm.workflows.pages.blocks import Stretch

LABEL, MODEL, PLAIN = "label", "model", "words"  # the sides, as the page's style sheet names them
_CONTEXT = 160  # characters on each side, at most
_WORD = 25
_LONGEST = 500  # of a stretch; a text with no marks gets three times as much
_MOST_MARKS = 12


def marks(side: str, item: Annotation | None) -> Iterator[tuple[str, Entity]]:
    """An entity's type is the tag that follows it."""
    if not item:
        return
    tag = side if side == PLAIN else f"{side}: {shortened(item.label, 60)}"
    for fragments, role in zip(item.arguments, [", source", ", target"] if item.arguments[1:] else [""], strict=False):
        for fragment in fragments:
            yield side, Entity(*fragment, "" if side == PLAIN else tag + role)


def excerpt(note: LabelledNote, marked: Sequence[tuple[str, Entity]]) -> list[Stretch]:
    if not (marked := marked[:_MOST_MARKS]):
        return [Stretch(shortened(note.text, 3 * _LONGEST))]
    start, end = min(each.start for _, each in marked), max(each.end for _, each in marked)
    sentences = sentences_of(note)
    own = [sentences[number] for number in touching(sentences, (start, end))] or [(start, end)]
    first, last = min(own[0][0], start), max(own[-1][1], end)
    opening = first if start - first <= _CONTEXT else _next_space(note.text, start - _CONTEXT)
    closing = last if last - end <= _CONTEXT else _next_space(note.text, end + _CONTEXT - _WORD)
    cuts = {opening, closing, *(n for _, each in marked for n in each[:2])}
    stretches = [
        Stretch(
            shortened(note.text[left:right], _LONGEST),
            sorted({side for side, each in marked if each.start <= left < each.end}),
            [side for side, each in reversed(marked) if each.start == left],
            [(side, each.type) for side, each in marked if each.end == right],
        )
        for left, right in pairwise(sorted(cuts))
    ]
    return [Stretch("…" * (opening > first)), *stretches, Stretch("…" * (closing < last))]


def _next_space(text: str, place: int) -> int:
    """So that no word is cut in two."""
    return max(text.find(" ", place, place + _WORD), place)


def shortened(text: str, most: int) -> str:
    text = re.sub(r"\s+", " ", text)
    return text if len(text) <= most else f"{text[: most * 2 // 3]} […] {text[-most // 3 :]}"


def wording(note: LabelledNote, item: Annotation | None) -> str:
    parts = (
        " … ".join(note.text[slice(*each)] for each in fragments) for fragments in (item.arguments if item else ())
    )
    return " → ".join(shortened(part, 80) for part in parts)


def offsets(note: LabelledNote, item: Annotation | None) -> str:
    """As the annotation file has them."""

    def shown(fragments: Fragments) -> str:
        return "; ".join(f"{start}..{end}" for start, end in note.stored_fragments.get(fragments, fragments))

    return " → ".join(map(shown, item.arguments if item else ()))


def overlapping(item: Annotation, others: Sequence[Annotation]) -> list[Annotation]:
    """Of entities."""
    start, end = extent(item.arguments[0])
    return [each for each in others if any(left < end and start < right for left, right in each.arguments[0])]
