"""Which planted faults `analyze errors` suspects: python -m benchmarks.label_faults CORPUS MODEL OUTPUT [TYPE...]

It spoils one label in twenty of an NER corpus's training and dev notes, and fine-tunes MODEL on the spoilt copy. The
baseline is to read as many of the model's disagreements with dev, the surest first. A corpus's own faults count as
false alarms.
"""

import random
import sys
from collections import Counter
from pathlib import Path

from clinmlm.cli import main as clinmlm
from clinmlm.core.terminal import aligned
from clinmlm.core.text.document import Entity, extent
from clinmlm.finetuning.readers import read_corpus
from clinmlm.finetuning.readers.settings import ReadingSettings
from clinmlm.finetuning.training.splits import make_splits, sample
from clinmlm.models.annotations import Annotation, LabelledNote
from clinmlm.models.tasks.ner import words_of
from clinmlm.workflows.analysis.mistakes.dev_set import read_dev_set
from clinmlm.workflows.analysis.mistakes.matching import find_mistakes
from clinmlm.workflows.analysis.mistakes.suspects import find_suspects

SHARE, EPOCHS = 0.05, 5
DOCUMENTS = {"train": 100, "dev": 100, "test": 5}
Faults = dict[str, list[Entity]]  # by note; each one's type is its kind


def spoilt(note: LabelledNote, types: list[str], draw: random.Random) -> tuple[list[Entity], list[Entity]]:
    """The note's labels, and the faults among them."""
    words, labels, faults = words_of(note), [], []
    taken = {number for each in note.mentions for number in words.touching(each[:2])}
    free = [span for n, span in enumerate(words.spans) if n not in taken and note.text[slice(*span)].isalpha()]
    for label in (each for each in note.mentions if not each.pieces):
        kind = draw.choice(["dropped", "added", "bounds", *["type"] * (len(types) > 1)])
        own = words.touching(label[:2])
        if draw.random() >= SHARE or not free or not own or own.start == 0:
            labels.append(label)
            continue
        if kind == "added":
            labels.append(label)
            label = Entity(*free.pop(draw.randrange(len(free))), label.type)
        faults.append(label._replace(type=kind))
        if kind == "type":
            label = label._replace(type=draw.choice([each for each in types if each != label.type]))
        if kind == "bounds":  # it loses its first word, or a lone word gains the one before
            label = label._replace(start=words.spans[own.start + (1 if own[1:] else -1)][0])
        labels += [label] * (kind != "dropped")
    return labels, faults


def write_spoilt(corpus: Path, folder: Path, only: list[str]) -> Faults:
    [split] = make_splits(read_corpus("ner", corpus, ReadingSettings(entity_types=only)), corpus.name, None, 0)
    types, draw, faults = sorted({each.type for note in split.train for each in note.mentions}), random.Random(0), {}
    for name, notes in split._asdict().items():
        (folder / name).mkdir(parents=True, exist_ok=True)
        for number, note in enumerate(sample(notes, DOCUMENTS[name], 0)):
            labels, faults[note.text] = spoilt(note, types, draw)
            quotes = (note.text[each.start : each.end].replace("\n", " ") for each in labels)
            lines = (
                f"T{n}\t{e.type} {e.start} {e.end}\t{q}\n" for n, (e, q) in enumerate(zip(labels, quotes, strict=True))
            )
            (folder / name / f"{name}{number}.txt").write_text(note.text, newline="")
            (folder / name / f"{name}{number}.ann").write_text("".join(lines))
    return faults


def row(name: str, read: list[tuple[LabelledNote, Annotation]], notes: list[LabelledNote], faults: Faults) -> list:
    found = set()
    for note, item in read:
        start, end = extent(item.arguments[0])
        found |= {(note, each) for each in faults[note.text] if each.start < end and start < each.end}
    planted, kinds = Counter(e.type for note in notes for e in faults[note.text]), Counter(e.type for _, e in found)
    by_kind = ", ".join(f"{kind} {kinds[kind]}/{count}" for kind, count in sorted(planted.items()))
    return [name, len(read), len(found), planted.total(), by_kind]


def main(corpus: Path, model: Path, output: Path, only: list[str]) -> None:
    faults = write_spoilt(corpus, output / "spoilt", only)
    if not (output / "results/results.json").exists():
        flags = {
            "task": "ner",
            "data": output / "spoilt",
            "model": model,
            "output": output / "results",
            "epochs": EPOCHS,
        }
        clinmlm(["finetune", *(f"--{name}={value}" for name, value in flags.items())])
    dev = read_dev_set(output / "results")
    mistakes, _ = find_mistakes("ner", dev.scored)
    suspects = [(each.note, each.item) for each in find_suspects(dev.task, dev.notes, mistakes)]
    mistakes.sort(key=lambda each: -((each.predicted and each.predicted.probability) or 0))
    disputed = [(dev.notes[each.note.id], each.item) for each in mistakes]
    notes = {name: [note for note in dev.notes.values() if note.split == name] for name in ("dev", "train")}
    on_dev, on_train = ([pair for pair in suspects if pair[0].split == name] for name in notes)
    lists = {
        "dev: the first 50 suspects": on_dev[:50],
        "dev: the 50 surest disagreements": disputed[:50],
        "dev: all suspects": on_dev,
        "dev: as many disagreements": disputed[: len(on_dev)],
        "dev: all disagreements": disputed,
        "train: the first 50 suspects": on_train[:50],
        "train: all suspects": on_train,
    }
    rows = [row(name, read, notes[name.partition(":")[0]], faults) for name, read in lists.items()]
    print(aligned([[corpus.name, "read", "faults found", "planted", "by kind"], *rows]))


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), Path(sys.argv[3]), sys.argv[4:])
