"""The context rules' F1 and speed, beside medspaCy's: python -m benchmarks.context $DATA --peer peer/bin/python

The peer needs an environment of its own: python3 -m venv peer && peer/bin/pip install medspacy 'numpy<2'

The rules were written with half of the kit and unlabelled MTSamples notes in sight. They use the concepts' types,
which only the cTAKES notes have. The kit counts habits as history, and the rules do not.
"""

import argparse
import json
import os
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks import gold
from benchmarks.context_kit import context_kit
from clinmlm.core.text.context import CONTEXT_VALUES
from clinmlm.core.text.document import Document
from clinmlm.core.text.sentences import split_sentences
from clinmlm.notes.note import Note, tidy
from clinmlm.tagging import Tagger
from clinmlm.tagging.context import load_context_rules
from clinmlm.tagging.lexicons import open_lexicons
from clinmlm.tagging.linking import Linker

Judge = Callable[[Document], list[list[str]]]  # the values of each entity
TURNS = 10


@contextmanager
def peer(python: Path) -> Iterator[Callable[..., Any]]:
    command = [python, "-P", Path(__file__).with_name("medspacy_side.py")]
    one_thread = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=one_thread) as process:

        def ask(*question: Any) -> Any:
            assert process.stdout
            print(json.dumps(question), file=process.stdin, flush=True)
            return json.loads(process.stdout.readline())

        yield ask


def by_our_rules(document: Document) -> list[list[str]]:
    spans = [entity._replace(attributes=()) for entity in document.entities]
    found = load_context_rules().apply(document.text, split_sentences(document.text), spans)
    return [[value for _, value in entity.attributes if entity.start < entity.end] for entity in found]


def by_peer(ask: Callable[..., Any], with_sections: bool, document: Document) -> list[list[str]]:
    return ask("values", document.text, [entity[:2] for entity in document.entities], with_sections)


def scores(documents: list[Document], judge: Judge) -> dict[str, tuple[int, int, int]]:
    """For each value but the plain ones: how many entities have it, how many are given it, and how many both."""
    pairs = [
        (dict(entity.attributes).values(), given)
        for document in documents
        for entity, given in zip(document.entities, judge(document), strict=True)
    ]
    return {
        value: (
            sum(value in own for own, _ in pairs),
            sum(value in given for _, given in pairs),
            sum(value in own and value in given for own, given in pairs),
        )
        for values in CONTEXT_VALUES.values()
        for value in values[1:]
    }


def report_scores(title: str, documents: list[Document], judges: dict[str, Judge]) -> None:
    print(f"\n{title}: {sum(len(document.entities) for document in documents)} concepts")
    for name, judge in judges.items():
        for value, (due, given, right) in scores(documents, judge).items():
            if due:
                figures = f"P {right / max(given, 1):.3f}  R {right / due:.3f}  F1 {2 * right / (due + given):.3f}"
                print(f"{name:24} {value:13} {due:4}  {figures}")


def report_speed(texts: list[str], lexicon: str, ask: Callable[..., Any]) -> None:
    """By turns, so that both meet the same load. Neither has seen the texts, and loading is not counted."""
    lexicons = open_lexicons([lexicon])
    tagger, linker, rules = Tagger(lexicons), Linker(lexicons), load_context_rules()

    def ours(chosen: list[str]) -> tuple[float, int]:
        started, count = time.process_time(), 0
        for text in chosen:
            sentences = split_sentences(text)
            entities = rules.apply(text, sentences, tagger.entities(text, sentences))
            count += len(linker.link(text, entities, nearest=False))
        return time.process_time() - started, count

    ours(["Coronary disease (CD) of the hart."])  # which makes the index of nearest names
    turns = [(ours(texts[turn::TURNS]), ask("seconds", texts[turn::TURNS], lexicon)) for turn in range(TURNS)]
    words = sum(len(text.split()) for text in texts)
    print(f"\nsentences, entities, codes and context: {len(texts)} notes, {words:,} words")
    speeds = []
    for name, own in zip(("clinmlm", "medspaCy"), zip(*turns, strict=True), strict=True):
        seconds, entities = map(sum, zip(*own, strict=True))
        speeds.append(words / seconds)
        print(f"{name}: {speeds[-1]:,.0f} words per CPU s, {entities:,} entities")
    ratios = [theirs[0] / mine[0] for mine, theirs in turns]
    print(f"{speeds[0] / speeds[1]:.1f} times as fast; {min(ratios):.1f} to {max(ratios):.1f} in single turns")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of open corpora")
    parser.add_argument("--peer", type=Path, required=True, help="a Python that has medspaCy")
    parser.add_argument("--part", choices=gold.PARTS, default="report")
    parser.add_argument("--only", choices=("scores", "speed"))
    parser.add_argument("--notes", type=int, help="how many to time; by default all of the part")
    arguments = parser.parse_args()
    data = arguments.data
    with peer(arguments.peer) as ask:
        judges: dict[str, Judge] = {"clinmlm": by_our_rules, "medspaCy": partial(by_peer, ask, False)}
        judges["medspaCy with sections"] = partial(by_peer, ask, True)
        if arguments.only != "speed":
            report_scores("the ConText kit", context_kit(data, arguments.part), judges)
        if arguments.only != "speed" and arguments.part == "report":
            notes = [tidy(Note("", None, each.text, entities=each.entities)) for each in gold.ctakes_examples(data)]
            report_scores("ctakes_examples", [*notes], judges)
        if arguments.only != "scores":
            texts = gold.mtsamples(data, arguments.part)[: arguments.notes]
            report_speed(texts, str(data / "lexicons" / "mesh.tsv.gz"), ask)


if __name__ == "__main__":
    main()
