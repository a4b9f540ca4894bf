"""Scores from gold and predicted items. Recall is always over all gold items, reached by an instance or not.

They equal those of anaforatools, seqeval (strict IOB2) and scikit-learn.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

from clinmlm.models.annotations import Annotation, ScoredNote
from clinmlm.models.scoring.closure import SUBEVENT, Timeline

Scores = dict[str, Any]


@dataclass
class Counts:
    gold: int = 0
    predicted: int = 0
    correct: int = 0  # predicted items that gold bears out
    found: int = 0  # gold items that the predictions bear out; only under closure does it differ from `correct`

    def scores(self, if_empty: float = 0.0) -> Scores:
        precision = self.correct / self.predicted if self.predicted else if_empty
        recall = self.found / self.gold if self.gold else if_empty
        f1 = 2 * precision * recall / (precision + recall) if precision + recall else 0.0
        return {"precision": precision, "recall": recall, "f1": f1, **asdict(self)}


def exact_scores(notes: Sequence[ScoredNote]) -> Scores:
    """An item is right if its label and offsets are. Averages are scikit-learn's, over the labels of either side."""
    total, classes = Counts(), defaultdict[str, Counts](Counts)
    for note in notes:
        gold, predicted = (Counter(item.key for item in items) for items in (note.gold, note.predicted))
        for key in gold.keys() | predicted.keys():
            matched = min(gold[key], predicted[key])
            for counts in (total, classes[key[0]]):
                counts.gold += gold[key]
                counts.predicted += predicted[key]
                counts.correct += matched
                counts.found += matched
    rows = {label: classes[label].scores() for label in sorted(classes)}
    micro = total.scores()
    return {
        "micro_f1": micro["f1"],
        "macro_f1": sum(row["f1"] for row in rows.values()) / max(len(rows), 1),
        "weighted_f1": sum(row["f1"] * row["gold"] for row in rows.values()) / max(total.gold, 1),
        "all": micro,
        "classes": rows,
    }


def single_label_scores(notes: Sequence[ScoredNote]) -> Scores:
    scores = exact_scores(notes)
    return {"accuracy": scores["all"]["recall"], **scores}


def span_scores(notes: Sequence[ScoredNote]) -> Scores:
    """Exact spans, and word by word."""

    def by_word(items: list[Annotation]) -> list[Annotation]:
        return list({Annotation(item.label, (((word, word + 1),),)) for item in items for word in item.words or ()})

    spans = exact_scores(notes)
    words = exact_scores([note._replace(gold=by_word(note.gold), predicted=by_word(note.predicted)) for note in notes])
    return {"span_f1": spans.pop("micro_f1"), "token_f1": words["micro_f1"], **spans, "tokens": words}


def closure_scores(notes: Sequence[ScoredNote]) -> Scores:
    """A class's row closes over that class alone, so the rows do not add up to the total.

    As in Clinical TempEval's scorer, a precision or recall over nothing is 1.
    """
    total, classes = Counts(), defaultdict[str, Counts](Counts)
    distances = {"within_sentence": Counts(), "cross_sentence": Counts()}
    for note in notes:
        gold, predicted = Timeline(note.gold), Timeline(note.predicted)
        _count_links(total, gold, predicted, gold.links, predicted.links)
        for name, counts in distances.items():
            near_gold, near_predicted = ([k for k in side.links if _reach(k) == name] for side in (gold, predicted))
            _count_links(counts, gold, predicted, near_gold, near_predicted)
        for label in {row for link in note.gold + note.predicted for row in _rows(link)}:
            gold, predicted = (Timeline(k for k in side if label in _rows(k)) for side in (note.gold, note.predicted))
            _count_links(classes[label], gold, predicted, gold.links, predicted.links)
    overall = total.scores(1.0)
    return {
        "closure_f1": overall["f1"],
        "all": overall,
        **{name: counts.scores(1.0) for name, counts in distances.items() if counts.gold or counts.predicted},
        "classes": {label: classes[label].scores(1.0) for label in sorted(classes)},
    }


def closure_f1(notes: Sequence[ScoredNote]) -> float:
    """The headline alone, at a fraction of the cost."""
    total = Counts()
    for note in notes:
        gold, predicted = Timeline(note.gold), Timeline(note.predicted)
        _count_links(total, gold, predicted, gold.links, predicted.links)
    return total.scores(1.0)["f1"]


def _count_links(
    counts: Counts, gold: Timeline, predicted: Timeline, sought: list[Annotation], offered: list[Annotation]
) -> None:
    counts.gold += len(sought)
    counts.predicted += len(offered)
    counts.correct += sum(map(gold.implies, offered))
    counts.found += sum(map(predicted.implies, sought))


def _rows(link: Annotation) -> tuple[str, ...]:
    return (link.label, "CONTAINS") if link.label == SUBEVENT else (link.label,)


def _reach(link: Annotation) -> str | None:
    if link.sentence_distance is None:  # annotation without its text
        return None
    return "cross_sentence" if link.sentence_distance else "within_sentence"
