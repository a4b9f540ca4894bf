"""Sorts what a task's scorer counts against a model into kinds of mistake."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

from clinmlm.models.annotations import Annotation, ScoredNote
from clinmlm.models.scoring.closure import Timeline
from clinmlm.models.scoring.metrics import Counts

MISSED, SPURIOUS, BOUNDS = "missed", "spurious", "wrong bounds"


class Mistake(NamedTuple):
    """It holds each label and each prediction at most once, so that the counts add up to the score's."""

    kind: str
    note: ScoredNote
    gold: Annotation | None
    predicted: Annotation | None

    @property
    def item(self) -> Annotation:
        item = self.gold or self.predicted
        assert item
        return item


def confused(task: str) -> str:
    """The kind of mistake in which the right place has another label."""
    return "wrong type" if task in ("ner", "tlink") else "wrong class"


def kinds_of(task: str) -> list[str]:
    own = {"ner": [MISSED, SPURIOUS, confused(task), BOUNDS], "tlink": [MISSED, SPURIOUS, confused(task)]}
    return (own | {"multilabel": [MISSED, SPURIOUS]}).get(task, [confused(task)])


def places(task: str, item: Annotation) -> Sequence[Hashable]:
    """Two items that share one of these speak of the same thing."""
    return item.words or [item.label if task == "multilabel" else frozenset(item.arguments)]


def find_mistakes(task: str, notes: Sequence[ScoredNote]) -> tuple[list[Mistake], dict[str, Counts]]:
    """With each label's counts."""
    mistakes: list[Mistake] = []
    counts = defaultdict[str, Counts](Counts)
    for note in notes:
        gold, predicted = _judged(task, note)
        for item, is_right in gold:
            counts[item.label].gold += 1
            counts[item.label].found += is_right
        for item, is_right in predicted:
            counts[item.label].predicted += 1
            counts[item.label].correct += is_right
        lost, false = ([item for item, is_right in side if not is_right] for side in (gold, predicted))
        mistakes += _paired(task, note, lost, false)
    return mistakes, counts


def _judged(task: str, note: ScoredNote) -> Iterator[list[tuple[Annotation, bool]]]:
    """The labels, and then the predictions, each with whether the other side bears it out."""
    for own, other in ((note.gold, note.predicted), (note.predicted, note.gold)):
        if task == "tlink":
            timeline = Timeline(other)
            yield [(link, timeline.implies(link)) for link in Timeline(own).links]
            continue
        left, judged = Counter(item.key for item in other), []
        for item in own:
            judged.append((item, left[item.key] > 0))
            left[item.key] -= 1
        yield judged


def _paired(task: str, note: ScoredNote, lost: list[Annotation], false: list[Annotation]) -> Iterator[Mistake]:
    """A label takes a prediction with its bounds, or else with its type, or else the one that it overlaps most."""
    at = defaultdict(list)
    for number, item in enumerate(false):
        for place in places(task, item):
            at[place].append(number)
    shared = Counter((n, m) for n, item in enumerate(lost) for place in places(task, item) for m in at[place])

    def distance(pair: tuple[int, int]) -> tuple[bool, bool, int]:
        gold, predicted = lost[pair[0]], false[pair[1]]
        return gold.arguments != predicted.arguments, gold.label != predicted.label, -shared[pair]

    lone_gold, lone_predicted = dict(enumerate(lost)), dict(enumerate(false))
    for n, m in sorted(shared, key=distance):
        if n in lone_gold and m in lone_predicted:
            kind = BOUNDS if task == "ner" and lost[n].label == false[m].label else confused(task)
            yield Mistake(kind, note, lone_gold.pop(n), lone_predicted.pop(m))
    yield from (Mistake(MISSED, note, item, None) for item in lone_gold.values())
    yield from (Mistake(SPURIOUS, note, None, item) for item in lone_predicted.values())
