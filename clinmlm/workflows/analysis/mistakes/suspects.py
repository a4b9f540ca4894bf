"""Labels that look mistaken: the same words are labelled otherwise elsewhere, or the model is sure of another answer.

`python -m benchmarks.label_faults` measures how many planted faults this finds.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from clinmlm.core.text.document import extent
from clinmlm.models.annotations import Annotation, LabelledNote
from clinmlm.models.tasks import ONE_ENTITY_TASKS
from clinmlm.models.tasks.base import Task, sentences_of
from clinmlm.models.tasks.ner import words_of
from clinmlm.models.tasks.word_spans import touching
from clinmlm.workflows.analysis.mistakes.matching import Mistake, places

SURE = 0.9  # the probability from which the model's word alone counts against a label
UNLABELLED, IN_PART = "", "\0"  # states of some words, besides having a label
_MOST_WORDS = 8  # a longer entity seldom comes twice


class Use(NamedTuple):
    """One place of some words. The item's label is their state there."""

    note: LabelledNote
    item: Annotation


class Elsewhere(NamedTuple):
    """How the same words are most often labelled in their other places."""

    example: Use
    agreeing: int
    others: int


@dataclass(repr=False)
class Suspect:
    note: LabelledNote
    item: Annotation
    elsewhere: Elsewhere | None = None
    mistake: Mistake | None = None  # where the model, too, goes against the label

    @property
    def weight(self) -> float:
        """Only an order. A model is surer than it is right, so its probability counts for half."""
        by_others = self.elsewhere.agreeing / (self.elsewhere.others + 1) if self.elsewhere else 0
        by_model = _probability(self.mistake) / 2 if self.mistake else 0
        return 1 - (1 - by_others) * (1 - by_model)


def find_suspects(task: Task, notes: dict[str, LabelledNote], mistakes: Sequence[Mistake]) -> list[Suspect]:
    """The likeliest first, and one for each place."""
    at = {(each.note.id, place): each for each in mistakes for place in places(task.name, each.item)}
    suspects = [Suspect(notes[each.note.id], each.item, mistake=each) for each in mistakes if _is_sure(each)]
    for uses in _uses(task, list(notes.values())).values():
        for (note, item), elsewhere in _odd_ones(uses, is_exact=task.name != "ner"):
            near = (at[note.id, place] for place in places(task.name, item) if (note.id, place) in at)
            usual = elsewhere.example.item.label
            agrees = (each for each in near if (each.predicted.label if each.predicted else UNLABELLED) == usual)
            suspects.append(Suspect(note, item, elsewhere, next(agrees, None)))
    kept, taken = [], set[Hashable]()
    for each in sorted(suspects, key=lambda each: (-each.weight, -len(each.item.words or ()))):
        if taken.isdisjoint(own := [(each.note.id, place) for place in places(task.name, each.item)]):
            kept.append(each)
            taken.update(own)
    return kept


def _probability(mistake: Mistake) -> float:
    """None is stored for what the model left out."""
    return (mistake.predicted and mistake.predicted.probability) or 0.5


def _is_sure(mistake: Mistake) -> bool:
    return _probability(mistake) >= SURE


def _odd_ones(uses: list[Use], is_exact: bool) -> Iterator[tuple[Use, Elsewhere]]:
    """A word's label may follow its context, so three in four must differ. A whole text's may not, so half suffice."""
    counts, examples = Counter(use.item.label for use in uses), {use.item.label: use for use in reversed(uses)}
    commonest = [state for state, _ in counts.most_common(3) if state != IN_PART]
    others = len(uses) - 1
    least = others / 2 if is_exact else max(2, others * 0.75)
    for use in uses:
        usual = next((state for state in commonest if state != use.item.label), None)
        if usual is not None and counts[usual] >= least:
            yield use, Elsewhere(examples[usual], counts[usual], others)


def _uses(task: Task, notes: list[LabelledNote]) -> dict[Hashable, list[Use]]:
    """By their words: an entity's own for NER, with their sentence for an attribute, and else the whole text."""
    if task.name == "ner":
        return _entity_uses(task, notes)
    uses: dict[Hashable, list[Use]] = defaultdict(list)
    for note in notes if task.name != "tlink" else ():
        if task.name not in ONE_ENTITY_TASKS:
            labels = ", ".join(sorted(item.label for item in task.gold(note)))
            uses[_plain(note.text)].append(Use(note, Annotation(labels)))
            continue
        sentences = sentences_of(note)
        for item in task.gold(note):
            start, end = extent(item.arguments[0])
            if own := touching(sentences, (start, end)):
                parts = (sentences[own[0]][0], start), (start, end), (end, sentences[own[-1]][1])
                uses[tuple(_plain(note.text[slice(*part)]) for part in parts)].append(Use(note, item))
    return uses


def _entity_uses(task: Task, notes: list[LabelledNote]) -> dict[Hashable, list[Use]]:
    """Every place of any words that are an entity somewhere, but those inside a longer entity."""
    spelled = {note: [_word(note.text[slice(*span)]) for span in words_of(note).spans] for note in notes}
    gold = {note: {item.words or (): item for item in task.locate(note, task.gold(note))} for note in notes}
    names = {tuple(spelled[note][n] for n in own) for note in notes for own in gold[note] if len(own) <= _MOST_WORDS}
    openings = {name[:length] for name in names for length in range(1, len(name) + 1)}
    uses: dict[Hashable, list[Use]] = defaultdict(list)
    for note in notes:
        words, spans, covering = spelled[note], words_of(note).spans, defaultdict(list)
        for own in gold[note]:
            for number in own:
                covering[number].append(own)
        for first in range(len(words)):
            for stop in range(first + 1, len(words) + 1):
                if (name := tuple(words[first:stop])) not in openings:
                    break
                if name not in names:
                    continue
                own = tuple(range(first, stop))
                touched = [other for number in own for other in covering.get(number, ())]
                if own in gold[note]:
                    uses[name].append(Use(note, gold[note][own]))
                elif all(first <= other[0] and other[-1] < stop for other in touched):
                    place = (((spans[first][0], spans[stop - 1][1]),),)
                    uses[name].append(Use(note, Annotation(IN_PART if touched else UNLABELLED, place, words=own)))
    return uses


def _word(word: str) -> str:
    """`AS` and `ALL` are not `as` and `all`."""
    return word if word.isupper() and 1 < len(word) <= 4 else word.casefold()


def _plain(text: str) -> str:
    return " ".join(text.casefold().split())
