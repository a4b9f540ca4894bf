"""Tasks that label one marked entity."""

from abc import abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from clinmlm.core.text.document import DOCTIMEREL, NEGATED, NEGATION, Entity, extent
from clinmlm.core.text.markers import EVENT_MARKERS
from clinmlm.models.annotations import Annotation, LabelledNote, ScoredNote
from clinmlm.models.inputs import InputBuilder, Marked, WordTokens
from clinmlm.models.scoring.metrics import Scores
from clinmlm.models.tasks.base import Instance, Task, sentences_of
from clinmlm.models.tasks.windows import FEATURES, Candidates, token_bounds, windows
from clinmlm.models.tasks.word_spans import Words, touching

Reach = Callable[[Entity, range], tuple[int, int]]  # from a mention and its words to the first and stop word read


class MarkedEntity(Task):
    markers = EVENT_MARKERS

    @abstractmethod
    def label(self, mention: Entity) -> str | None: ...

    @abstractmethod
    def reach(self, note: LabelledNote, words: Words) -> Reach: ...

    def gold(self, note: LabelledNote) -> list[Annotation]:
        return [Annotation(label, (mention.fragments,)) for mention in note.mentions if (label := self.label(mention))]

    def instances(self, note: LabelledNote, builder: InputBuilder) -> list[Instance]:
        words = Words.of(note.text, (offset for mention in note.mentions for offset in extent(mention.fragments)))
        tokens = WordTokens(*builder.tokens_of(words))
        if self.one_pass:
            return list(self._windows(note, words, tokens, builder))
        reach = self.reach(note, words)
        instances = []
        for mention in note.mentions:
            own = words.touching(extent(mention.fragments))
            first, stop = reach(mention, own)
            # Words beyond the room cannot fit, and a note may be one endless sentence.
            left = tokens.between(max(first, own.start - builder.room), own.start)
            right = tokens.between(own.stop, min(stop, own.stop + builder.room))
            body, entity = tokens.between(own.start, own.stop), (0, 0)
            if self.pooling == "entity":
                row, cut, entity = builder.unmarked_row(left, body, right)
            else:
                row, cut = builder.marked_row([left, right], [Marked(EVENT_MARKERS, body)])
            instances.append(Instance([row], [self.label(mention)], (mention.fragments,), cut, entity=entity))
        return instances

    def section(self, note: LabelledNote, words: Words) -> Reach:
        """What one pass may read around a mention."""
        return self.reach(note, words)

    def _windows(
        self, note: LabelledNote, words: Words, tokens: WordTokens, builder: InputBuilder
    ) -> Iterator[Instance]:
        section = self.section(note, words)
        by_section: defaultdict[tuple[int, int], list[tuple[Entity, range]]] = defaultdict(list)
        for mention in sorted(note.mentions, key=lambda mention: mention.fragments):
            own = words.touching(extent(mention.fragments))
            by_section[section(mention, own)].append((mention, own))
        for (first, stop), found in by_section.items():
            candidates = Candidates(
                [(mention.fragments,) for mention, _ in found],
                [self.label(mention) for mention, _ in found],
                np.array([token_bounds(tokens, own) * 2 for _, own in found]),
                np.zeros((len(found), FEATURES), int),
            )
            yield from windows(tokens, range(first, stop), candidates, builder)


class DocTimeRel(MarkedEntity):
    name = "doctimerel"
    metric = "micro_f1"

    def label(self, mention: Entity) -> str | None:
        return mention.attribute(DOCTIMEREL)

    def reach(self, note: LabelledNote, words: Words) -> Reach:
        return lambda _, own: (own.start - 10, own.stop + 10)

    def section(self, note: LabelledNote, words: Words) -> Reach:
        return lambda *_: (0, len(words))


class Negation(MarkedEntity):
    """The entity is read in its sentence."""

    name = "negation"
    metric = "negated_f1"

    def label(self, mention: Entity) -> str | None:
        return mention.attribute(NEGATION)

    def reach(self, note: LabelledNote, words: Words) -> Reach:
        return _sentence_reach(note, words)

    def score(self, notes: Sequence[ScoredNote]) -> Scores:
        scores = super().score(notes)
        return {"negated_f1": scores["classes"].get(NEGATED, {"f1": 0.0})["f1"], **scores}


class Attribute(MarkedEntity):
    """Any choice that annotators made on a span. The words before its sentence may hold a heading that decides it."""

    name = "attribute"
    metric = "macro_f1"

    def label(self, mention: Entity) -> str | None:
        return mention.attribute(self.name)  # where the reader puts the one that was asked for

    def reach(self, note: LabelledNote, words: Words) -> Reach:
        return _sentence_reach(note, words, least_before=30)

    def section(self, note: LabelledNote, words: Words) -> Reach:
        return lambda *_: (0, len(words))


def _sentence_reach(note: LabelledNote, words: Words, least_before: int = 0) -> Reach:
    sentences = sentences_of(note)

    def sentence_words(mention: Entity, own: range) -> tuple[int, int]:
        read = own
        if around := touching(sentences, extent(mention.fragments)):
            read = words.touching((sentences[around[0]][0], sentences[around[-1]][1]))
        return min(read.start, own.start - least_before) if least_before else read.start, read.stop

    return sentence_words
