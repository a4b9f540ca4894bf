"""A tagger by itself on an NER task, with its types matched to the task's."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cache
from itertools import product

from clinmlm.core.text.document import Entity
from clinmlm.core.text.entity_types import type_order
from clinmlm.finetuning.baselines import Baseline
from clinmlm.finetuning.training.splits import Split
from clinmlm.models.annotations import Annotation, LabelledNote
from clinmlm.models.mixing.note_step import agreed
from clinmlm.models.tasks.base import sentences_of
from clinmlm.models.tasks.ner import Ner, span_f1, words_of
from clinmlm.tagging.annotate import AnyTagger


def tagger_baseline(taggers: Sequence[AnyTagger], split: Split) -> Baseline:
    """The best on dev of these taggers, each with the note step and without."""
    matched = [_matched(tagger, split.train) for tagger in taggers]
    tries = [step(each) for each, step in product(matched, (lambda same: same, _with_note_step))]
    return max(tries, key=lambda tried: span_f1(split.dev, list(map(tried, split.dev))))


def _matched(tagger: AnyTagger, train: Sequence[LabelledNote]) -> Baseline:
    @cache
    def entities(note: LabelledNote) -> list[Entity]:
        return tagger.entities(note.text, sentences_of(note))

    labels = _fit_labels({note: entities(note) for note in train})
    return lambda note: [Annotation(labels[e.type], ((e[:2],),)) for e in entities(note) if e.type in labels]


def _with_note_step(baseline: Baseline) -> Baseline:
    def answer(note: LabelledNote) -> list[Annotation]:
        words = words_of(note)
        places = [(words.touching(item.arguments[0][0]), item.label) for item in baseline(note)]
        return agreed([(own.start, own.stop, label, 1.0) for own, label in places if own], note.text, words)

    return answer


def _fit_labels(found: dict[LabelledNote, list[Entity]]) -> dict[str, str]:
    """The task's label for each of the tagger's types. Types join in order of precision, for as long as F1 rises."""
    right: defaultdict[str, Counter[str]] = defaultdict(Counter)
    tagged, gold = Counter[str](), 0
    for note, entities in found.items():
        labels = {item.arguments: item.label for item in Ner().gold(note)}
        gold += len(labels)
        for start, end, kind, *_ in entities:
            tagged[kind] += 1
            if label := labels.get((((start, end),),)):
                right[kind][label] += 1
    best = {kind: max(sorted(own), key=own.__getitem__) for kind, own in right.items()}
    hits = {kind: right[kind][label] for kind, label in best.items()}
    chosen, total_hits, total = {}, 0, gold
    for kind in sorted(best, key=lambda kind: (-hits[kind] / tagged[kind], type_order(kind))):
        if hits[kind] / tagged[kind] > total_hits / total:  # F1 is twice the right side
            chosen[kind], total_hits, total = best[kind], total_hits + hits[kind], total + tagged[kind]
    return chosen
