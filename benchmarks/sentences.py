"""The sentence splitter beside the libraries, in F1 and speed: python -m benchmarks.sentences $DATA

Needs `pip install pyrush pysbd syntok sentencex blingfire`, in a spare environment, as they bring an old NumPy.
A library that is not installed is left out.

The lines of e3c and maccrobat, which a program may have split, are joined first. "Wrapped" texts are hard-wrapped at
72 columns, and aci_bench is scored at line ends only. Each library has its default rules, and gets the better of its
scores on the text as it is and with single line ends turned into spaces.
"""

import argparse
import re
import time
from collections.abc import Callable, Iterable
from importlib.metadata import PackageNotFoundError, version
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

from benchmarks import gold
from clinmlm.core.text.sentences import split_sentences

Splitter = Callable[[str], Iterable[int]]  # where each sentence starts
WIDTH = 72


class Case(NamedTuple):
    text: str
    starts: set[int]
    judged: set[int] | None = None  # where the truth is known, if not everywhere


def pyrush() -> Splitter:
    from loguru import logger
    from PyRuSH import RuSH

    logger.disable("PyRuSH")
    rush = RuSH(str(files("PyRuSH").parent / "conf" / "rush_rules.tsv"))
    return lambda text: [span.begin for span in rush.segToSentenceSpans(text)]


def pysbd() -> Splitter:
    from pysbd import Segmenter

    segmenter = Segmenter(language="en", char_span=True)
    return lambda text: [span.start for span in segmenter.segment(text)]


def syntok() -> Splitter:
    from syntok.segmenter import analyze

    return lambda text: [sentence[0].offset for paragraph in analyze(text) for sentence in paragraph]


def sentencex() -> Splitter:
    from sentencex import get_sentence_boundaries

    return lambda text: [span["start_index"] for span in get_sentence_boundaries("en", text)]


def blingfire() -> Splitter:
    from blingfire import text_to_sentences_and_offsets

    return lambda text: [start for start, _ in text_to_sentences_and_offsets(text)[1]]


def wrap(text: str) -> str:
    """Turns spaces into line ends, so offsets stay."""
    return re.sub(rf"(?=.{{{WIDTH + 1}}})(.{{1,{WIDTH}}}) ", "\\1\n", text)


def unwrap(text: str) -> str:
    return re.sub(r"(?<!\n)\n(?!\n)", " ", text)


def word_starts(text: str, positions: Iterable[int]) -> set[int]:
    """Libraries differ in which sentence gets the white space. The text's first word is no decision."""
    word = re.compile(r"\S")
    found = (word.search(text, position) for position in positions)
    return {match.start() for match in found if match} - {len(text) - len(text.lstrip())}


def after(pattern: str, text: str) -> set[int]:
    return word_starts(text, (match.end() for match in re.finditer(pattern, text)))


def cases(data: Path, part: str) -> dict[str, list[Case]]:
    reports = [Case(d.text.replace("\n", " "), after("\n", d.text)) for d in gold.maccrobat(data, part)]
    notes = []
    for note in gold.aci_bench_notes(data, part):
        # A note's own line ends are sentence ends, and added ones are not, unless they follow punctuation.
        text, starts = wrap(note), after("\n", note)
        notes.append(Case(text, starts, starts | after(r"[\w,;]\n", text)))
    return {
        "e3c": [Case(d.text, word_starts(d.text, (start for start, _ in d.sentences))) for d in gold.e3c(data, part)],
        "maccrobat": reports,
        "maccrobat, wrapped": [Case(wrap(case.text), case.starts) for case in reports],
        "aci_bench, wrapped": notes,
    }


def f1(split: Splitter, chosen: list[Case], prepare: Callable[[str], str]) -> float:
    right = total = 0
    for text, starts, judged in chosen:
        found = word_starts(text, split(prepare(text)))
        found = found if judged is None else found & judged
        right += len(found & starts)
        total += len(found) + len(starts)
    return 2 * right / total


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of open corpora")
    parser.add_argument("--part", choices=gold.PARTS, default="report")
    arguments = parser.parse_args()
    splitters: dict[str, Splitter] = {"clinmlm": lambda text: [start for start, _ in split_sentences(text)]}
    for library in (pyrush, pysbd, syntok, sentencex, blingfire):
        try:
            name = f"{library.__name__} {version(library.__name__)}"
        except PackageNotFoundError:
            print(f"{library.__name__} is not installed")
        else:
            splitters[name] = library()

    texts = gold.texts(arguments.data / "mtsamples" / "mtsamples.tar.xz", 100_000)
    seconds = dict.fromkeys(splitters, 0.0)
    for text in texts:  # in turn, so that all meet the same load on the machine
        for name, split in splitters.items():
            started = time.process_time()
            split(text)
            seconds[name] += time.process_time() - started
    words = sum(len(text.split()) for text in texts)

    sets = cases(arguments.data, arguments.part)
    print("| splitter |", " | ".join(sets), "| words per CPU s |")
    print(
        "| boundaries |", " | ".join(str(sum(len(case.starts) for case in chosen)) for chosen in sets.values()), "| |"
    )
    for name, split in splitters.items():
        # Some libraries end a sentence at every line end, so each may have the lines joined first where that helps.
        preparations = [str] if name == "clinmlm" else [str, unwrap]
        scores = [max(f1(split, chosen, prepare) for prepare in preparations) for chosen in sets.values()]
        print(f"| {name} |", " | ".join(f"{score:.3f}" for score in scores), f"| {words / seconds[name]:,.0f} |")


if __name__ == "__main__":
    main()
