"""What every output does with its notes: they go to the models in groups, and the user is told what was read."""

from collections.abc import Iterable, Iterator

from clinmlm.core.terminal import warn
from clinmlm.notes.note import BAD, Note
from clinmlm.notes.tally import Tally
from clinmlm.prediction.settings import PredictSettings
from clinmlm.pseudonyms.launching import tell

CHARACTERS_AT_ONCE = 200_000  # enough notes to batch by length; memory does not grow with the input


def groups(notes: Iterable[Note]) -> Iterator[list[Note]]:
    group, size = [], 0
    for note in notes:
        group.append(note)
        size += len(note.text) + 1
        if size >= CHARACTERS_AT_ONCE:
            yield group
            group, size = [], 0
    if group:
        yield group


def tell_of_reading(tally: Tally, settings: PredictSettings) -> None:
    tally.tell_with_drops()
    tell(settings, tally.counts)
    if left_out := +tally.dropped:
        counted = ", ".join(f"{count:,} {reason.replace('_', ' ')}" for reason, count in left_out.items())
        warn("; ".join([f"left out: {counted}", *tally.examples[BAD][:1]]))
