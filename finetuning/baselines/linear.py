"""A linear model of words, for the tasks that label a note, an entity or a pair of entities."""

import random
import re
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise, product
from typing import Any

import numpy as np
from scipy.special import expit
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression

from clinmlm.core.text.document import Fragments, extent
from clinmlm.finetuning.baselines import Baseline, Instances
from clinmlm.finetuning.training.splits import Split
from clinmlm.models.annotations import Annotation, LabelledNote
from clinmlm.models.tasks.base import Instance, Task, count_targets

STRENGTHS = (10, 100)  # scikit-learn's C
MOST_LABELS = 1000  # the commonest; each is a model of its own
MOST_LINES_TIMES_LABELS = 5_000_000  # past this, it learns from a sample
MOST_FEATURES, MOST_WEIGHTS = 1 << 18, 1 << 26
_TOKEN = re.compile(r"\w+|[^\w\s]")
_CLAUSE_END = re.compile(r"[.!?]\s")
_CONTEXT_CHARS, _NEAR_WORDS = 150, 3

Line = tuple[str, tuple[Fragments, ...]]  # a note's text, and the arguments that are asked about


def linear_baseline(task: Task, split: Split, instances: Instances, thresholds: Sequence[float]) -> Baseline:
    """Logistic regression on the TF-IDF of words and pairs of words. It answers for the model's own instances."""
    counts = count_targets(each for note in split.train for each in instances(note))
    labels = [label for label, _ in counts.most_common(MOST_LABELS)]
    examples = [each for note in split.train for each in _examples(task, note, instances(note)) if None not in each[1]]
    if len(examples) > (most := MOST_LINES_TIMES_LABELS // len(labels)):
        examples = random.Random(0).sample(examples, most)
    features = min(MOST_FEATURES, MOST_WEIGHTS // len(labels))
    vectorizer = TfidfVectorizer(analyzer=_features, sublinear_tf=True, max_features=features)
    rows = vectorizer.fit_transform([line for line, _ in examples])
    targets = [np.array([label in own for _, own in examples]) for label in labels]

    def vectors(note: LabelledNote) -> Any:
        lines = [(note.text, arguments) for each in instances(note) for arguments in each.arguments_by_line]
        # Of the weights' type, or each product would first copy all the weights.
        return (vectorizer.transform(lines) if lines else rows[:0]).astype(np.float32)

    def answer(note: LabelledNote, own_rows: Any, model: tuple[np.ndarray, np.ndarray], at: float) -> list[Annotation]:
        chances = expit(own_rows @ model[0] + model[1])
        chances = chances if task.head == "multilabel" else chances / chances.sum(1, keepdims=True)
        lines = np.split(chances, np.cumsum([each.lines for each in instances(note)], dtype=int))[:-1]
        return replace(task, threshold=at).decode(note, instances(note), lines, labels)

    def dev_score(tried: tuple[Any, float]) -> float:
        return task.headline(task.beside_gold(split.dev, [answer(*each, *tried) for each in dev]))

    dev = [(note, vectors(note)) for note in split.dev]
    models = [_fit(rows, targets, strength) for strength in STRENGTHS]
    best = max(product(models, thresholds), key=dev_score)
    return lambda note: answer(note, vectors(note), *best)


def _examples(task: Task, note: LabelledNote, instances: list[Instance]) -> Iterator[tuple[Line, Sequence[str | None]]]:
    for each in instances:
        by_line = [each.targets] if task.head == "multilabel" else [[target] for target in each.targets]
        for arguments, targets in zip(each.arguments_by_line, by_line, strict=False):
            yield (note.text, arguments), targets


def _fit(rows: Any, targets: list[np.ndarray], strength: float) -> tuple[np.ndarray, np.ndarray]:
    """Each label against the rest. Gives the weights, with a column for each label, and the biases."""
    weights, biases = np.zeros((rows.shape[1], len(targets)), np.float32), np.zeros(len(targets))
    for column, is_it in enumerate(targets):
        if is_it.all() or not is_it.any():
            biases[column] = 10 if is_it[0] else -10
            continue
        with warnings.catch_warnings(action="ignore"):  # that it is not wholly converged
            model = LogisticRegression(C=strength, solver="liblinear", random_state=0).fit(rows, is_it)
        weights[:, column], biases[column] = model.coef_[0], model.intercept_[0]
    return weights, biases


def _features(line: Line) -> list[str]:
    """Of the whole text; or of the arguments, of what lies between them, and of their sentence on either side."""
    text, arguments = line
    if not arguments:
        return ["", *_grams("", _words(text))]
    spans = sorted(map(extent, arguments))
    start, end = spans[0][0], spans[-1][1]
    before = _words(_CLAUSE_END.split(text[max(start - _CONTEXT_CHARS, 0) : start])[-1])
    after = _words(_CLAUSE_END.split(text[end : end + _CONTEXT_CHARS])[0])
    parts = {"before": before, "after": after, "just before": before[-_NEAR_WORDS:], "just after": after[:_NEAR_WORDS]}
    parts |= {f"argument {number}": _words(text[first:last]) for number, (first, last) in enumerate(spans)}
    if len(spans) > 1:
        between = _words(text[spans[0][1] : spans[1][0]])
        parts |= {"between": between, "distance": [str(len(between).bit_length())]}
    return [gram for name, words in parts.items() for gram in _grams(f"{name}: ", words)]


def _words(text: str) -> list[str]:
    return _TOKEN.findall(text.casefold())


def _grams(prefix: str, words: list[str]) -> list[str]:
    return [prefix + gram for gram in (*words, *map(" ".join, pairwise(words)))]
