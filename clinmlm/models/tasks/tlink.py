"""Temporal links between events and times, from the window candidates of Lin et al. (2019)."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from clinmlm.core.text.document import TIME_CLASSES, Entity, Fragments, extent
from clinmlm.core.text.markers import EVENT_MARKERS, MARKERS, TIME_MARKERS
from clinmlm.models.annotations import EVENT, Annotation, LabelledNote, ScoredNote
from clinmlm.models.inputs import InputBuilder, Marked, WordTokens
from clinmlm.models.scoring.metrics import Scores, closure_f1, closure_scores
from clinmlm.models.tasks.base import Instance, Task, sentences_of
from clinmlm.models.tasks.windows import Candidates, token_bounds, windows
from clinmlm.models.tasks.word_spans import Words

NO_LINK = "none"
INVERSE = "-1"  # the link runs from the later argument to the earlier
CONTEXT_WORDS = 2
_DISTANCES = (0, 1, 2, 3, 4, 5, 7, 9, 12, 16, 21, 28, 37, 48)  # in words: where each of one pass's classes starts
EVENT_PAIR_MARKERS = (("<e1>", "</e1>"), ("<e2>", "</e2>"))


class _Argument(NamedTuple):
    mention: Entity
    words: range
    ids: list[int]


class Tlink(Task):
    name = "tlink"
    metric = "closure_f1"
    markers = MARKERS + EVENT_PAIR_MARKERS[0] + EVENT_PAIR_MARKERS[1]

    def gold(self, note: LabelledNote) -> list[Annotation]:
        return list(dict.fromkeys(note.links or []))

    def instances(self, note: LabelledNote, builder: InputBuilder) -> list[Instance]:
        cuts = (offset for mention in note.mentions for offset in extent(mention.fragments))
        words = Words.of(note.text, cuts, line_breaks=True)
        spelled = [" newline" if word[-1] == "\n" else word.lower() for word in words.spaced()]
        tokens = WordTokens(*builder.words(spelled))
        labels: dict[tuple[Fragments, ...], str] = {}  # of several links between one pair, the first is learned
        for link in note.links or []:
            labels.setdefault(link.arguments, link.label)
            labels.setdefault(link.arguments[::-1], link.label + INVERSE)

        arguments = []
        for mention in {mention.fragments: mention for mention in note.mentions}.values():
            own = words.touching(extent(mention.fragments))
            is_event = mention.type == EVENT
            ids = tokens.between(own.start, own.stop) if is_event else builder.words([f" {mention.type}"])[0].tolist()
            arguments.append(_Argument(mention, own, ids))
        arguments.sort(key=lambda argument: argument.mention.fragments)

        instances: list[Instance] = []
        roles = _roles(arguments, tokens)
        for section in map(words.touching, [(0, len(note.text))] if note.sections is None else note.sections):
            inside = [each for each in arguments if each.words.start in section]
            if not (numbers := list(self._candidates(inside))):
                continue
            pairs = [(inside[left].mention.fragments, inside[right].mention.fragments) for left, right in numbers]
            targets = [labels.get(pair, NO_LINK) for pair in pairs]
            if self.one_pass:
                candidates = Candidates(pairs, targets, *_bounds_and_features(note, inside, np.array(numbers), tokens))
                instances += windows(tokens, section, candidates, builder, roles)
                continue
            for (left, right), pair, target in zip(numbers, pairs, targets, strict=True):
                row, cut = _marked_row(inside[left], inside[right], section, tokens, builder)
                instances.append(Instance([row], (target,), pair, cut))
        return instances

    def _candidates(self, arguments: list[_Argument]) -> Iterator[tuple[int, int]]:
        for index, left in enumerate(arguments):
            stop = bisect_right(arguments, left.words.stop + self.window, key=lambda argument: argument.words.start)
            for other in range(index + 1, stop):
                if left.mention.type == EVENT or arguments[other].mention.type == EVENT:
                    yield index, other

    def decode(
        self, note: LabelledNote, instances: list[Instance], lines: list[np.ndarray], labels: list[str]
    ) -> list[Annotation]:
        """With one pass, a pair gets its likeliest link if that has the threshold's probability."""
        if not instances:
            return []
        pairs = [pair for instance in instances for pair in instance.arguments_by_line]
        probabilities, is_link = np.concatenate(lines), np.array(labels) != NO_LINK
        if self.one_pass:
            probabilities = probabilities * is_link
            is_linked = probabilities.max(1) >= self.threshold
        else:
            is_linked = is_link[probabilities.argmax(1)]
        best, sure = probabilities.argmax(1), probabilities.max(1)
        links = []
        for line in np.flatnonzero(is_linked):
            label, pair = labels[best[line]], pairs[line]
            links.append(
                Annotation(
                    label.removesuffix(INVERSE), pair[::-1] if label.endswith(INVERSE) else pair, float(sure[line])
                )
            )
        return links

    def locate(self, note: LabelledNote, items: list[Annotation]) -> list[Annotation]:
        if not note.text:
            return items
        starts = [start for start, _ in sentences_of(note)]
        located = []
        for item in items:
            source, target = (bisect_right(starts, fragments[0][0]) for fragments in item.arguments)
            located.append(item._replace(sentence_distance=abs(source - target)))
        return located

    def score(self, notes: Sequence[ScoredNote]) -> Scores:
        return closure_scores(notes)

    def headline(self, notes: Sequence[ScoredNote]) -> float:
        return closure_f1(notes)


def _roles(arguments: list[_Argument], tokens: WordTokens) -> np.ndarray:
    roles = np.zeros(len(tokens.ids), np.int64)
    for each in arguments:
        roles[tokens.starts[each.words.start] : tokens.starts[each.words.stop]] = 1 + (each.mention.type != EVENT)
    return roles


def _bounds_and_features(
    note: LabelledNote, arguments: list[_Argument], pairs: np.ndarray, tokens: WordTokens
) -> tuple[np.ndarray, np.ndarray]:
    """A pair's features are the words, entities, times and sentences between its arguments, and their kinds."""
    left, right = pairs.T
    bounds = np.array([token_bounds(tokens, each.words) for each in arguments])
    starts, stops = np.array([(each.words.start, each.words.stop) for each in arguments]).T
    kinds = np.array([(EVENT, *TIME_CLASSES).index(each.mention.type) for each in arguments])
    times = np.cumsum(kinds > 0)
    offsets = [each.mention.fragments[0][0] for each in arguments]
    sentences = np.searchsorted([start for start, _ in sentences_of(note)], offsets, "right")
    features = [
        np.searchsorted(_DISTANCES, starts[right] - stops[left], "right"),
        right - left - 1,
        times[right - 1] - times[left],
        sentences[right] - sentences[left],
        kinds[left],
        kinds[right],
    ]
    return np.hstack([bounds[left], bounds[right]]), np.stack(features, 1)


def _marked_row(
    left: _Argument, right: _Argument, section: range, tokens: WordTokens, builder: InputBuilder
) -> tuple[np.ndarray, bool]:
    end = max(left.words.stop, right.words.stop)
    contexts = [
        tokens.between(max(section.start, left.words.start - CONTEXT_WORDS), left.words.start),
        tokens.between(left.words.stop, right.words.start),
        tokens.between(end, min(section.stop, end + CONTEXT_WORDS)),
    ]
    return builder.marked_row(contexts, _marked(left, right))


def _marked(left: _Argument, right: _Argument) -> list[Marked]:
    if left.mention.type == right.mention.type == EVENT:
        return [Marked(EVENT_PAIR_MARKERS[0], left.ids), Marked(EVENT_PAIR_MARKERS[1], right.ids)]
    return [Marked(EVENT_MARKERS if each.mention.type == EVENT else TIME_MARKERS, each.ids) for each in (left, right)]
