"""The built-in tagger's F1 and speed: python -m benchmarks.tagger $DATA

A hash of each document's name puts it in a `tune` or a `report` part. The rules were developed on the first, and are
scored on the second and on ctakes_examples. Overlap F1 counts any shared character.
"""

import argparse
import gc
import os
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from benchmarks import gold
from clinmlm.core.encoders.pretrained import load_tokenizer
from clinmlm.core.text.document import EVENT_TYPES, TIME_CLASSES, Document, Entity
from clinmlm.core.text.sentences import split_sentences
from clinmlm.tagging import Tagger
from clinmlm.tagging.context import load_context_rules

REPEATED_TOKENS = (
    *("a", " ", "\n", ".", "(", "_", "1", "\u0301", "[**", "[**1", ".[1", "1-", "1.", "1 ", "1. ", "a.", "a\n", "A:\n"),
    *("a: 1. ", "Dr. ", "one ", "two days ", "left ", "left arm ", "chest ", "ALL ", "(AB) ", "aaaaaaaa.   "),
    *("no pain ", "no: ", "denies:\n", "FH: ", "pain: no ", "negative ", "no (", "no -", "no\t", "[ ] pain ", "?"),
)
Pairs = list[tuple[list[Entity], list[Entity]]]  # a document's gold and predicted entities


def overlaps(a: Entity, b: Entity) -> bool:
    return a.start < b.end and b.start < a.end


def same_span(a: Entity, b: Entity) -> bool:
    return a[:2] == b[:2]


def score(
    pairs: Pairs, types: Sequence[str], match: Callable[[Entity, Entity], bool]
) -> tuple[int, float, float, float]:
    """Gold count, precision, recall and F1 among entities of these types. Within them, the type is ignored."""
    right = predicted = found = wanted = 0
    for pair in pairs:
        truths, guesses = ([entity for entity in entities if entity.type in types] for entities in pair)
        right += sum(any(match(guess, truth) for truth in truths) for guess in guesses)
        found += sum(any(match(guess, truth) for guess in guesses) for truth in truths)
        predicted += len(guesses)
        wanted += len(truths)
    precision, recall = right / max(predicted, 1), found / max(wanted, 1)
    return wanted, precision, recall, 2 * precision * recall / (precision + recall) if right else 0.0


def report(title: str, tagger: Tagger, documents: list[Document], types: Sequence[str]) -> None:
    pairs = [(d.entities, tagger.entities(d.text, split_sentences(d.text))) for d in documents]
    print(f"\n{title}, {len(documents)} documents\n| type | gold | overlap P | R | F1 | exact P | R | F1 |")
    for name, chosen in [("any", types), *((name, [name]) for name in types)]:
        (count, *loose), (_, *exact) = score(pairs, chosen, overlaps), score(pairs, chosen, same_span)
        if count:
            print(f"| {name} | {count} |", " | ".join(f"{figure:.3f}" for figure in loose + exact), "|")


def report_speed(name: str, tagger: Tagger, tokenizer: Callable[[list[str]], object], texts: list[str]) -> None:
    """In turn, a fiftieth of the texts at a time, so that both meet the same load on the machine."""
    ours = theirs = 0.0
    for turn in range(50):
        chosen = texts[turn::50]
        started = time.process_time()
        spans = [split_sentences(text) for text in chosen]
        for text, sentences in zip(chosen, spans, strict=True):
            tagger.entities(text, sentences)
        ours += time.process_time() - started
        batches = [[text[slice(*span)] for span in sentences] for text, sentences in zip(chosen, spans, strict=True)]
        started = time.process_time()
        for batch in filter(None, batches):
            tokenizer(batch)
        theirs += time.process_time() - started
    words = sum(len(text.split()) for text in texts)
    print(f"{name}, words per CPU s: split and tag {words / ours:,.0f}; tokenizer(sentences) {words / theirs:,.0f}")


def report_growth(tagger: Tagger) -> None:
    """Text made of one token, repeated, is where a pattern that backtracks shows itself."""

    def seconds(token: str, length: int) -> float:
        text = f"Seen today. {token * (length // len(token))} today. Well."
        started = time.process_time()
        sentences = split_sentences(text)
        load_context_rules().apply(text, sentences, tagger.entities(text, sentences))
        return time.process_time() - started

    short, long = ([seconds(token, length) for token in REPEATED_TOKENS] for length in (40_000, 400_000))
    print(
        f"\n{len(REPEATED_TOKENS)} repeated pieces: ten times the text takes {sum(long) / sum(short):.1f} times as long"
    )
    print(
        f"the slowest, {REPEATED_TOKENS[long.index(max(long))]!r}, takes {max(long):.2f} CPU s for 400,000 characters"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of open corpora")
    parser.add_argument("--part", choices=gold.PARTS, default="report")
    parser.add_argument("--words", type=int, default=12_000_000, help="how much of each corpus to time")
    arguments = parser.parse_args()
    data = arguments.data
    os.environ["TOKENIZERS_PARALLELISM"] = "false"
    tokenizer = load_tokenizer("google/bert_uncased_L-2_H-128_A-2")
    gc.freeze()  # or collections would charge the tagger for walking through transformers
    lexicons = sorted(map(str, (data / "lexicons").glob("*.gz")))
    corpora = {
        name: gold.texts(data / name / f"{name}.tar.xz", arguments.words) for name in ("pmc_trials", "mtsamples")
    }
    for title, files in (("core lexicon", []), (f"{len(lexicons)} open lexicons", lexicons)):
        started = time.process_time()
        tagger = Tagger(files)
        print(f"\n{title}: loaded in {time.process_time() - started:.1f} CPU s")
        for name, texts in corpora.items():
            report_speed(name, tagger, tokenizer, texts)
        report(f"maccrobat, {title}", tagger, gold.maccrobat(data, arguments.part), EVENT_TYPES)
        if arguments.part == "report":
            report(f"ctakes_examples, {title}", tagger, gold.ctakes_examples(data), EVENT_TYPES)
        report(f"e3c times, {title}", tagger, gold.e3c(data, arguments.part), TIME_CLASSES)
    report_growth(tagger)


if __name__ == "__main__":
    main()
