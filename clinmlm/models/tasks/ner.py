"""Named entities, as a BIO tag on the first token of each word. Long notes are read in overlapping windows."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from clinmlm.core.text.document import Fragments, Span
from clinmlm.core.text.offsets import trimmed
from clinmlm.core.text.word_table import ranges
from clinmlm.models.annotations import Annotation, LabelledNote, ScoredNote
from clinmlm.models.inputs import InputBuilder
from clinmlm.models.scoring.metrics import Scores, exact_scores, span_scores
from clinmlm.models.tasks.base import Instance, Task
from clinmlm.models.tasks.word_spans import Words

OUTSIDE = "O"
_OTHERS_OUTSIDE = ("0", "", "LABEL_0")  # as some published models have it
_TAG = re.compile(r"(?:([BIESLU])(?:[-_]|$))?(.*)", re.DOTALL)
_OPENING, _CLOSING = frozenset("BSU"), frozenset("ELSU")


class Tag(NamedTuple):
    position: str  # in the entity: a letter of BIO, BIOES or BILOU, or nothing
    name: str


class Ner(Task):
    name = "ner"
    metric = "span_f1"
    head = "tokens"

    def gold(self, note: LabelledNote) -> list[Annotation]:
        items = (Annotation(mention.type, (_tidy(mention.fragments, note.text),)) for mention in note.mentions)
        return list(dict.fromkeys(item for item in items if item.arguments[0]))

    def instances(self, note: LabelledNote, builder: InputBuilder) -> list[Instance]:
        words, room = words_of(note), builder.room
        ids, whole = builder.tokens_of(words)
        # Every word needs a first token to carry its tag, and must leave room for others.
        counts, is_cut = np.maximum(np.minimum(whole, room // 2), 1), whole > room // 2
        if (counts != whole).any():
            places = ranges(np.where(whole, whole.cumsum() - whole, len(ids)), counts)
            ids = np.append(ids, np.int32(builder.unknown_id))[places]
        starts, tags = np.concatenate([[0], counts.cumsum()]), self.tags(note, words)
        prefix, suffix = (np.array(each, np.int32) for each in (builder.prefix, builder.suffix))
        instances: list[Instance] = []
        first = stop = 0
        while stop < len(words):
            low = starts[first]
            stop = int(starts.searchsorted(low + room, "right")) - 1
            instances.append(
                Instance(
                    [np.concatenate([prefix, ids[low : starts[stop]], suffix])],
                    tags[first:stop],
                    truncated=bool(is_cut[first:stop].any()),
                    positions=starts[first:stop] + (len(prefix) - low),
                    first_word=first,
                )
            )
            first = max(first + 1, int(starts.searchsorted(starts[stop] - room // 4)))
        return instances

    def tags(self, note: LabelledNote, words: Words) -> list[str | None]:
        """Of overlapping entities the longest is tagged. Words of one that tags cannot express teach nothing."""
        tags: list[str | None] = [OUTSIDE] * len(words)
        inexpressible: list[int] = []
        for item in sorted(
            self.gold(note), key=lambda item: (item.arguments[0][0][0] - item.arguments[0][-1][1], item)
        ):
            [fragments] = item.arguments
            own = words.touching(fragments[0])
            if not own or fragments != ((words.spans[own[0]][0], words.spans[own[-1]][1]),):
                inexpressible += (word for fragment in fragments for word in words.touching(fragment))
            elif all(tags[word] == OUTSIDE for word in own):
                tags[own.start : own.stop] = [f"B-{item.label}"] + [f"I-{item.label}"] * (len(own) - 1)
        for word in inexpressible:
            if tags[word] == OUTSIDE:
                tags[word] = None
        return tags

    def decode(
        self, note: LabelledNote, instances: list[Instance], lines: list[np.ndarray], labels: list[str]
    ) -> list[Annotation]:
        """An entity's probability is that of its least certain word."""
        words = words_of(note)
        chances = by_word(len(words), instances, lines, labels)
        best, certainty = chances.argmax(1), chances.max(1)
        firsts, stops, names = tagged_runs(np.where(certainty > 0, best, -1), labels, strict=True)
        return annotations_of(words, firsts, stops, names, least_of_runs(certainty, firsts, stops))

    def word_chances(self, note: LabelledNote, by_tag: np.ndarray, labels: list[str]) -> Iterator[tuple[float, bool]]:
        """For each word of letters or digits: its probability of lying in an entity, and whether it does."""
        words = words_of(note)
        inside = {word for item in self.locate(note, self.gold(note)) for word in item.words or ()}
        chances = by_tag[:, np.array(labels) != OUTSIDE].sum(1)
        return (
            (float(chances[n]), n in inside) for n, (start, _) in enumerate(words.spans) if note.text[start].isalnum()
        )

    def locate(self, note: LabelledNote, items: list[Annotation]) -> list[Annotation]:
        words = words_of(note)
        return [
            item._replace(words=tuple(word for fragment in item.arguments[0] for word in words.touching(fragment)))
            for item in items
        ]

    def score(self, notes: Sequence[ScoredNote]) -> Scores:
        return span_scores(notes)


def span_f1(notes: Sequence[LabelledNote], predicted: Sequence[list[Annotation]]) -> float:
    """The headline alone, at a fraction of the cost."""
    pairs = zip(notes, predicted, strict=True)
    return exact_scores([ScoredNote("", 0, Ner().gold(note), items) for note, items in pairs])["micro_f1"]


def parse_tag(label: str) -> Tag | None:
    """None outside entities."""
    return None if label in (OUTSIDE, *_OTHERS_OUTSIDE) else Tag(*_TAG.findall(label)[0])


def tagged_runs(
    columns: np.ndarray, labels: list[str], strict: bool, breaks: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray, list[str]]:
    """Each entity's first word, stop word and name, from the column of each word's label; -1 is outside too.

    In strict decoding an entity starts only at an opening tag. Models that were trained on IO or IOB1 give none.
    None goes on into a word of `breaks`.
    """
    names, *tables = _tag_tables(tuple(labels))
    kinds, opens, closes = (table[columns] for table in tables)
    goes_on = np.zeros(len(columns) + 1, bool)
    goes_on[1:-1] = (kinds[1:] == kinds[:-1]) & ~(opens[1:] | closes[:-1])
    if breaks is not None:
        goes_on[breaks] = False
    bounds = np.flatnonzero(~goes_on)
    is_entity = opens[bounds[:-1]] if strict else kinds[bounds[:-1]] >= 0
    firsts, stops = bounds[:-1][is_entity], bounds[1:][is_entity]
    return firsts, stops, [names[kind] for kind in kinds[firsts].tolist()]


@cache
def _tag_tables(labels: tuple[str, ...]) -> tuple[list[str], np.ndarray, np.ndarray, np.ndarray]:
    """The names. Then for each label, and last for none: its name's number or -1, and whether it opens and closes."""
    tags = [*map(parse_tag, labels), None]
    names = sorted({tag.name for tag in tags if tag})
    opens, closes = (np.array([bool(tag and tag.position in each) for tag in tags]) for each in (_OPENING, _CLOSING))
    return names, np.array([names.index(tag.name) if tag else -1 for tag in tags]), opens, closes


def least_of_runs(values: np.ndarray, firsts: np.ndarray, stops: np.ndarray) -> list[float]:
    return np.minimum.reduceat(np.append(values, 0), np.column_stack([firsts, stops]).ravel())[::2].tolist()


def annotations_of(
    words: Words, firsts: np.ndarray, stops: np.ndarray, names: Iterable[str], probabilities: Iterable[float]
) -> list[Annotation]:
    return [
        tuple.__new__(Annotation, (name, ((span,),), probability, None, None))  # `Annotation(…)` is a call into Python
        for span, name, probability in zip(words.covering(firsts, stops), names, probabilities, strict=True)
    ]


def by_word(words: int, instances: list[Instance], lines: list[np.ndarray], labels: list[str]) -> np.ndarray:
    """Where two windows overlap, each answers for the half that lies deeper inside it."""
    probabilities, covered = np.zeros((words, len(labels))), 0
    for instance, line in zip(instances, lines, strict=True):
        first = (instance.first_word + covered) // 2
        covered = instance.first_word + len(line)
        probabilities[first:covered] = line[first - instance.first_word :]
    return probabilities


def words_of(note: LabelledNote) -> Words:
    if note.cut_words is None:
        note.cut_words = Words.of(note.text) if note.words is None else Words.at(note.text, note.words)
    return note.cut_words


def _tidy(fragments: Fragments, text: str) -> Fragments:
    """Joins fragments that only white space divides, as brat divides an entity at a line break; and trims them."""
    joined: list[Span] = []
    for start, end in fragments:
        if joined and not text[joined[-1][1] : start].strip():
            start, end = joined[-1][0], max(joined.pop()[1], end)
        joined.append((start, end))
    return tuple(trimmed(text, joined))
