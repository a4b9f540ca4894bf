"""A model's mistakes as counts, which hold no note text, and as examples, which do."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import astuple
from itertools import zip_longest
from statistics import fmean
from typing import TypeVar

from clinmlm.models.annotations import Annotation, LabelledNote
from clinmlm.models.scoring.metrics import Counts
from clinmlm.workflows.analysis.mistakes.dev_set import DevSet
from clinmlm.workflows.analysis.mistakes.excerpts import (
    LABEL,
    MODEL,
    PLAIN,
    excerpt,
    marks,
    offsets,
    overlapping,
    shortened,
    wording,
)
from clinmlm.workflows.analysis.mistakes.matching import BOUNDS, MISSED, SPURIOUS, Mistake, confused, kinds_of
from clinmlm.workflows.analysis.mistakes.suspects import IN_PART, UNLABELLED, Suspect
from clinmlm.workflows.pages.blocks import Example, Group, Groups, Section, Table

Item = TypeVar("Item")
MOST_ROWS, MOST_GROUPS, MOST_EXAMPLES, MOST_SUSPECTS = 40, 50, 20, 40  # the last two in each group
_STATES = {UNLABELLED: "no label", IN_PART: "a label on only a part"}
_COLUMNS = ["label", "offsets", "words", "model's label", "model's offsets", "model's words", "probability"]
_MEANINGS = {
    MISSED: "labelled, and not found",
    SPURIOUS: "found, and not labelled",
    "wrong type": "found, but as something else",
    "wrong class": "the model chose another",
    BOUNDS: "found with its type, but longer or shorter",
}


def counts_section(dev: DevSet, mistakes: Sequence[Mistake], counts: dict[str, Counts]) -> Section:
    task = dev.task.name
    kinds = list(dict.fromkeys([*kinds_of(task), *(each.kind for each in mistakes)]))
    by_kind = Counter((each.item.label, each.kind) for each in mistakes)

    def row(name: str, labels: Sequence[str]) -> list[object]:
        total = Counts(*map(sum, zip(*(astuple(counts[label]) for label in labels), strict=True)))
        own = (sum(by_kind[label, kind] for label in labels) for kind in kinds)
        f1 = total.scores(if_empty=float(task == "tlink"))["f1"]
        return [shortened(name, 60), total.gold, total.found, *own, total.predicted, f1]

    labels = sorted(counts, key=lambda label: (-sum(by_kind[label, kind] for kind in kinds), label))
    rows = [row("all", labels), *(row(label, [label]) for label in labels[:MOST_ROWS])]
    rows += [row(f"{len(rest):,} others", rest)] if (rest := labels[MOST_ROWS:]) else []
    note = " ".join(f"{kind.capitalize()}: {_MEANINGS[kind]}." for kind in kinds)
    note += " The F1 of all is the micro average." * (dev.task.metric not in ("span_f1", "micro_f1", "closure_f1"))
    note += " A link is right if the other side's links imply it. A reversed one is of the wrong type." * (
        task == "tlink"
    )
    table = Table("Mistakes by label", ["label", "labelled", "found", *kinds, "predicted", "F1"], rows, note)
    section = Section("Counts", [" ".join(_opening(dev, len(mistakes))), table])
    wrong = (each for each in mistakes if each.kind == confused(task))
    if pairs := Counter((each.gold.label, each.predicted.label) for each in wrong if each.gold and each.predicted):
        rows = [[*(shortened(label, 60) for label in pair), count] for pair, count in pairs.most_common(10)]
        section.blocks.append(Table("Commonest confusions", ["label", "model", "times"], rows))
    return section


def _opening(dev: DevSet, mistakes: int) -> Iterator[str]:
    metric, run = dev.results["metric"], dev.run
    texts = f"{len(dev.scored):,} dev texts" + f" of {len(dev.folds)} folds" * bool(dev.folds[1:])
    yield f"Seed {run['seed']} has {metric} {dev.score:.4f} on {texts}. Mistakes: {mistakes:,}."
    if abs(dev.score - run["dev"]) >= 5e-5:
        yield f"Fine-tuning recorded {run['dev']:.4f}. It stored no answers, so these were computed again."
    if len(scores := [each["dev"] for each in dev.results["runs"] if each["tests"]]) > 1:
        yield f"Fine-tuning printed {fmean(scores):.4f}, the mean of {len(scores)} seeds. --seed chooses another."


def mistakes_section(dev: DevSet, mistakes: Sequence[Mistake]) -> Section:
    def words(mistake: Mistake) -> str:
        gold, predicted = (wording(dev.notes[mistake.note.id], item) for item in (mistake.gold, mistake.predicted))
        return (f"{gold} ⇒ {predicted}" if mistake.kind == BOUNDS else gold or predicted).casefold()

    surest_first = sorted(mistakes, key=lambda each: -((each.predicted and each.predicted.probability) or 0))
    all_groups, groups = _commonest_first(surest_first, _title), []
    for title, own in all_groups[:MOST_GROUPS]:
        by_words = _commonest_first(own, words)
        # Each wording gets an example before any gets a second.
        turns = (each for turn in zip_longest(*(same for _, same in by_words[:MOST_EXAMPLES])) for each in turn if each)
        shown = [id(each) for each, _ in zip(turns, range(MOST_EXAMPLES), strict=False)]
        examples = [
            _example(dev, each, f"One of {len(same):,} with these words." if name and same[1:] else "")
            for name, same in by_words[:MOST_EXAMPLES]
            for each in same
            if id(each) in shown
        ]
        repeated = ", ".join(f"{name} ({len(same):,})" for name, same in by_words[:4] if name and same[1:])
        groups.append(Group(str(title), len(own), repeated, examples))
    rows = [
        [each.kind, each.note.id, *_cells(dev.notes[each.note.id], each.gold, each.predicted)]
        for _, own in all_groups
        for each in own
    ]
    rest = sum(len(own) for _, own in all_groups[MOST_GROUPS:])
    note = "The commonest come first. Offsets count characters from 0, and the end is not included."
    note += f" {rest:,} mistakes of rarer groups are only in the CSV file." * bool(rest)
    return Section("Mistakes", [Groups("Mistakes", ["kind", "note", *_COLUMNS], rows, note, groups=groups)])


def suspects_section(dev: DevSet, suspects: Sequence[Suspect]) -> Section:
    in_dev = {note.id for note in dev.scored}

    def split(suspect: Suspect) -> str:
        return "dev" if suspect.note.id in in_dev else "training"

    by_title = defaultdict(list)
    for suspect in suspects:
        by_title[f"In {split(suspect)} notes: {_suspicion(suspect)}"].append(suspect)
    groups = [
        Group(name, len(own), "", [_suspected(dev, each) for each in own[:MOST_SUSPECTS]])
        for name, own in by_title.items()
    ]
    rows = [[split(each), each.note.id, *_cells(each.note, *_sides(each)), _reason(each)] for each in suspects]
    note = (
        "The likeliest come first. These are only suspicions, and many of the labels will prove right. Test notes"
        " are not looked at. If you mend only the dev labels that a model disputes, its dev score rises though it"
        " is no better."
    )
    heading, columns = "Labels that look mistaken", ["split", "note", *_COLUMNS, "why"]
    return Section(heading, [Groups(heading, columns, rows, note, groups=groups)])


def _commonest_first(items: Iterable[Item], key: Callable[[Item], Hashable]) -> list[tuple[Hashable, list[Item]]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return sorted(groups.items(), key=lambda group: -len(group[1]))


def _title(mistake: Mistake) -> str:
    labels = [shortened(item.label, 60) for item in (mistake.gold, mistake.predicted) if item]
    return f"{mistake.kind.capitalize()}: {' taken for '.join(dict.fromkeys(labels))}"


def _cells(note: LabelledNote, gold: Annotation | None, predicted: Annotation | None) -> list[object]:
    sides = (
        (_STATES.get(item.label, item.label) if item else "", offsets(note, item), wording(note, item))
        for item in (gold, predicted)
    )
    return [*(cell for side in sides for cell in side), predicted and predicted.probability]


def _example(dev: DevSet, mistake: Mistake, remark: str) -> Example:
    note, gold, predicted = dev.notes[mistake.note.id], mistake.gold, mistake.predicted
    marked = [*marks(LABEL, gold), *marks(MODEL, predicted)]
    if dev.task.name == "ner":  # one side may have two entities where the other has one
        for side, own, others in ((LABEL, predicted, mistake.note.gold), (MODEL, gold, mistake.note.predicted)):
            more = (mark for each in (overlapping(own, others) if own else ()) for mark in marks(side, each))
            marked += [mark for mark in more if mark not in marked]
    return Example(_facts(note, gold, predicted), excerpt(note, marked), remark)


def _facts(note: LabelledNote, gold: Annotation | None, predicted: Annotation | None) -> list[str]:
    facts = [f"note {shortened(note.id, 200)}"]
    for side, item in ((LABEL, gold), (MODEL, predicted)):
        if item:
            label = shortened(_STATES.get(item.label, item.label), 60)
            where = f"{label if item.label in _STATES else side} at {offsets(note, item)}"
            sure = f", probability {item.probability:.2f}" if item.probability else ""
            facts.append((where if item.arguments else f"{side}: {label}") + sure)
    return facts


def _sides(suspect: Suspect) -> tuple[Annotation | None, Annotation | None]:
    mistake = suspect.mistake
    return suspect.item if suspect.elsewhere else mistake and mistake.gold, mistake and mistake.predicted


def _suspected(dev: DevSet, suspect: Suspect) -> Example:
    if suspect.mistake:
        return _example(dev, suspect.mistake, _reason(suspect))
    note, item = suspect.note, suspect.item
    marked = list(marks(PLAIN if item.label in _STATES else LABEL, item))
    if item.label == IN_PART:
        marked = [*(mark for each in overlapping(item, dev.task.gold(note)) for mark in marks(LABEL, each)), *marked]
    return Example(_facts(note, item, None), excerpt(note, marked), _reason(suspect))


def _suspicion(suspect: Suspect) -> str:
    """Each has a group of its own, or stray labels on common words, which are the surest, would fill the page."""
    if not suspect.elsewhere:
        return "the model is sure of another answer"
    if suspect.item.label in _STATES:
        return f"{_STATES[suspect.item.label]}, where the same words have one elsewhere"
    usual = "another" if suspect.elsewhere.example.item.label else "none"
    return f"a label, where the same words have {usual} elsewhere"


def _reason(suspect: Suspect) -> str:
    reasons = []
    if suspect.elsewhere:
        (note, item), agreeing, others = suspect.elsewhere
        has = f"has the label {shortened(item.label, 60)}" if item.label else "has no label"
        what = (
            f"“{wording(suspect.note, suspect.item)}”"
            if item.words
            else "The same sentence"
            if item.arguments
            else "The same text"
        )
        where = f"note {shortened(note.id, 200)}" + f" at {offsets(note, item)}" * bool(item.arguments)
        reasons.append(f"{what} {has} in {agreeing:,} of its {others:,} other places, as in {where}.")
    if suspect.mistake and (predicted := suspect.mistake.predicted):
        other = " with other bounds" * (suspect.mistake.kind == BOUNDS)
        sure = f", with a probability of {predicted.probability:.2f}" if predicted.probability else ""
        reasons.append(f"The model finds {shortened(predicted.label, 60)}{other} here{sure}.")
    elif suspect.mistake:
        reasons.append("The model finds nothing here.")
    return " ".join(reasons)
