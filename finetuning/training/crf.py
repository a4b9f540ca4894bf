"""Trains the CRF of an NER model, with CRFsuite."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import groupby
from typing import Any

import numpy as np
import pycrfsuite

from clinmlm.models.annotations import LabelledNote
from clinmlm.models.mixing.crf import PLACES, Crf
from clinmlm.models.mixing.features import REACH, Features, Matches
from clinmlm.models.tasks.ner import Ner, words_of

OPTIONS = {"c1": 0.05, "c2": 0.3, "max_iterations": 80, "feature.possible_transitions": True}


def train_crf(notes: Sequence[LabelledNote], matches: Matches, labels: list[str]) -> Crf:
    """CRFsuite is given numbers for names, so the file that it writes holds no word of a note."""
    numbers: dict[str, int] = {}
    trainer = pycrfsuite.Trainer(params=OPTIONS, verbose=False)
    columns = {label: str(column) for column, label in enumerate(labels)}
    for items, tags in chains(notes, matches, numbers):
        trainer.append(items, [columns[tag] for tag in tags])
    with tempfile.NamedTemporaryFile() as file:
        trainer.train(file.name)
        with (tagger := pycrfsuite.Tagger()).open(file.name):
            learned = tagger.info()
    names = list(numbers)
    rows = {number: row for row, number in enumerate(sorted({int(key) // PLACES for key, _ in learned.state_features}))}
    weights, transitions = np.zeros((len(rows), PLACES, len(labels)), np.float32), np.zeros((len(labels),) * 2)
    for (key, tag), weight in learned.state_features.items():
        weights[rows[int(key) // PLACES], int(key) % PLACES, int(tag)] = weight
    for (before, tag), weight in learned.transitions.items():
        transitions[int(before), int(tag)] = weight
    return Crf([names[number] for number in rows], weights, transitions)


def chains(
    notes: Sequence[LabelledNote], matches: Matches, numbers: dict[str, int]
) -> Iterator[tuple[list[list[str]], list[str]]]:
    """The features and tags of each run of words whose tags are known. `numbers` gains each feature's name."""

    @cache
    def keys_by_place(features: Callable[[Any], Features], value: Any) -> list[list[str]]:
        own = [(numbers.setdefault(name, len(numbers)), reach) for name, reach in features(value)]
        return [[str(n * PLACES + place) for n, reach in own if abs(place - REACH) <= reach] for place in range(PLACES)]

    for note in notes:
        tags = Ner().tags(note, words_of(note))
        items: list[list[str]] = [[] for _ in range(len(tags) + 2 * REACH)]
        for values, features, own in matches.channels(note):
            for word, value in enumerate(map(values.__getitem__, own.tolist())):
                for item, keys in zip(items[word : word + PLACES], keys_by_place(features, value), strict=True):
                    item.extend(keys)
        for is_known, run in groupby(zip(items[REACH:], tags, strict=False), lambda pair: pair[1] is not None):
            if is_known:
                own_items, own_tags = zip(*run, strict=True)
                yield list(own_items), list(own_tags)
