"""Prediction beside its peers, on one core: python -m benchmarks.predicting $DATA --tiny MODEL --peer peer/bin/python

Each side has a process of its own. They take turns at MTSamples notes that none has seen, and count CPU time from the
text to the rows or the spans. Loading is not counted. MODEL is a BERT-tiny that `finetune --task ner` made with a
--lexicon. The peer is as for `benchmarks.context`. The last table counts the wall clock, from the command to its end.
"""

import argparse
import multiprocessing
import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import gold
from benchmarks.context import peer
from clinmlm.core.formats.results import find_model
from clinmlm.core.processes import keep_freed_memory
from clinmlm.models.annotations import LabelledNote
from clinmlm.models.inference import readouts
from clinmlm.models.inference.loading import load_encoder
from clinmlm.notes.note import Note
from clinmlm.prediction import PredictSettings
from clinmlm.prediction.description import describe_chain
from clinmlm.prediction.finder import Finder

WINDOW = 128  # tokens, as `finetune --task ner` has it
WARM_UP = ["Coronary disease (CD) of the hart since 3 May, and a mild ulcerating lesion of the lef leg."]
Turn = Callable[[list[str]], tuple[float, Any]]  # from notes to the CPU seconds and what was found


def timed(work: Callable[..., Any], *arguments: Any) -> tuple[float, Any]:
    started = time.process_time()
    found = work(*arguments)
    return time.process_time() - started, found


def ours(models: list[Path], precision: str = "auto", with_cache: bool = True, notes_at_once: int = 64) -> Turn:
    """What a worker of `predict` does with the notes that it has read."""
    readouts.CACHE_BYTES *= with_cache
    settings = PredictSettings(input=["-"], output="found.csv", model=models, precision=precision, no_fallback=True)
    finder = Finder(settings, describe_chain(settings))

    def turn(texts: list[str]) -> tuple[float, set[tuple[Any, ...]]]:
        notes = [Note(str(number), None, text) for number, text in enumerate(texts)]
        groups = [notes[first : first + notes_at_once] for first in range(0, len(notes), notes_at_once)]
        seconds, found = timed(list, map(finder, groups))
        tables = (each.tables["entities"].select(["note_id", "start", "end", "type"]) for each in found)
        return seconds, {tuple(row.values()) for table in tables for row in table.to_pylist()}

    return turn


def bare_encoder(model: Path, dtype: str | None) -> Turn:
    """On the windows that `predict` reads, already tokenized: in transformers, or with no dtype in our kernels."""
    compiled: Any = load_encoder(model, "int8")

    def windows(texts: list[str]) -> list[np.ndarray]:
        return [each.rows[0] for own in compiled.instances([LabelledNote("", t, "") for t in texts]) for each in own]

    if not dtype:
        return lambda texts: (timed(compiled.encoder, windows(texts))[0], ())
    import torch
    from transformers import AutoModelForTokenClassification

    stock = AutoModelForTokenClassification.from_pretrained(model, dtype=dtype)

    @torch.inference_mode()
    def turn(texts: list[str]) -> tuple[float, Any]:
        rows = sorted(map(torch.from_numpy, windows(texts)), key=len)
        batches = [torch.nn.utils.rnn.pad_sequence(rows[at : at + 16], True) for at in range(0, len(rows), 16)]
        return sum(timed(stock, ids, ids > 0)[0] for ids in batches), ()

    return turn


def stock_pipeline(model: Path, dtype: str, batch_size: int) -> Turn:
    """It reads windows of the same length and overlap."""
    from transformers import pipeline

    tagger = pipeline("token-classification", str(model), aggregation_strategy="first", dtype=dtype, device="cpu")
    tagger.tokenizer.model_max_length = WINDOW

    def turn(texts: list[str]) -> tuple[float, set[tuple[Any, ...]]]:
        seconds, found = timed(partial(tagger, batch_size=batch_size, stride=(WINDOW - 2) // 4), texts)
        return seconds, {(str(n), e["start"], e["end"], e["entity_group"]) for n, own in enumerate(found) for e in own}

    return turn


def as_fine_tuned(name: str, folder: Path) -> Path:
    """A published token classifier, as if `finetune --encoder_only` had saved it."""
    from transformers import AutoModelForTokenClassification

    from clinmlm.core.encoders.pretrained import load_tokenizer, load_whole_model
    from clinmlm.models.classifier import Classifier
    from clinmlm.models.devices import Device
    from clinmlm.models.inputs import InputBuilder
    from clinmlm.models.tasks.ner import Ner

    module = load_whole_model(AutoModelForTokenClassification, name)
    Classifier(Ner(), InputBuilder(load_tokenizer(name), WINDOW), module, Device("cpu")).save(folder)
    return folder


_side: Turn


def _start(make: Callable[[], Turn]) -> None:
    global _side
    keep_freed_memory()  # which the peers gain from too
    _side = make()


def _take_turn(texts: list[str]) -> tuple[float, Any]:
    return _side(texts)


def apart(stack: ExitStack, make: Callable[..., Turn], *arguments: Any, **options: Any) -> Turn:
    pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _start, [partial(make, *arguments, **options)])
    stack.enter_context(pool)
    return lambda texts: pool.submit(_take_turn, texts).result()


def race(title: str, sides: Mapping[str, Turn], texts: list[str], turns: int) -> None:
    """The first side is set against each of the others."""
    for side in sides.values():
        side(WARM_UP)
    laps = [[side(texts[turn::turns]) for side in sides.values()] for turn in range(turns)]
    seconds, words = np.array([[each[0] for each in lap] for lap in laps]), sum(len(text.split()) for text in texts)
    print(f"\n{title}: {len(texts):,} notes, {words:,} words, {turns} turns\n")
    print("| side | words a CPU second | the first side's speed against it | found | that the first found too |")
    print("|---" * 5 + "|")
    for number, name in enumerate(sides):
        found = [lap[number][1] for lap in laps]
        counts = [sum(each if isinstance(each, int) else len(each) for each in found) or "", ""]
        if isinstance(found[0], set):
            counts[1] = sum(len(each & lap[0][1]) for each, lap in zip(found, laps, strict=True))
        speed, ratio = words / seconds[:, number].sum(), _against(seconds[:, 0], seconds[:, number])
        print(f"| {name} | {speed:,.0f} | {ratio} | {counts[0]} | {counts[1]} |", flush=True)


def _against(first: np.ndarray, other: np.ndarray) -> str:
    ratios = other / first
    return f"{other.sum() / first.sum():.2f} ({ratios.min():.2f} to {ratios.max():.2f})"


def race_tiny(options: argparse.Namespace, texts: list[str], stack: ExitStack) -> None:
    ask, lexicon = stack.enter_context(peer(options.peer)), str(options.data / "lexicons" / "mesh.tsv.gz")
    model, precision = [options.tiny], options.precision
    sides = {
        "clinmlm": apart(stack, ours, model, precision),
        "medspaCy, rules only": lambda texts: ask("seconds", texts, lexicon),
        "the bare encoder in transformers, bf16": apart(stack, bare_encoder, options.tiny, "bfloat16"),
        "the bare encoder in our kernels, int8": apart(stack, bare_encoder, options.tiny, None),
    }
    if options.all:
        sides["the bare encoder in transformers, fp32"] = apart(stack, bare_encoder, options.tiny, "float32")
        sides |= {f"clinmlm, {each}": apart(stack, ours, model, each) for each in ("bf16", "fp32")}
    race("BERT-tiny's entities, with the CRF, codes and context", sides, texts[: options.notes], options.turns)


def race_cache(options: argparse.Namespace, texts: list[str], stack: ExitStack) -> None:
    """With no cache, a sentence is still encoded only once for a group of notes."""
    for title, model in {
        "BERT-tiny's entities": options.tiny,
        "Rules' entities, a model's labels": options.labels,
    }.items():
        if model:
            sides = {
                "with the cache": apart(stack, ours, [model], options.precision),
                "without it": apart(stack, ours, [model], options.precision, with_cache=False),
            }
            race(title, sides, texts[: options.notes], options.turns)


def race_base(options: argparse.Namespace, texts: list[str], stack: ExitStack) -> None:
    model = as_fine_tuned(options.base, Path(stack.enter_context(tempfile.TemporaryDirectory())))
    sides = {f"clinmlm, {each}": apart(stack, ours, [model], each) for each in ("int8", "bf16", "fp32")}
    for dtype, batch_size in [("bfloat16", 1), ("bfloat16", 8), *[("bfloat16", 32), ("float32", 8)] * options.all]:
        sides[f"pipeline, {dtype}, batches of {batch_size}"] = apart(stack, stock_pipeline, model, dtype, batch_size)
    race("BERT-base NER", sides, texts[: options.base_notes], min(options.turns, options.base_notes // 2))


def race_start(options: argparse.Namespace, texts: list[str], stack: ExitStack) -> None:
    folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
    (folder / "note.txt").write_text(texts[0], encoding="utf-8")
    outputs = (f"found{number}.csv" for number in count())

    def seconds(python: str, model: Path | str, more: Sequence[str] = ()) -> float:
        command = [python, "-m", "clinmlm", "predict", "--model", model, "--input", "note.txt", *more]
        started = time.perf_counter()
        subprocess.run([*command, "--output", next(outputs)], cwd=folder, check=True, capture_output=True)
        return time.perf_counter() - started

    sides = {"clinmlm": (sys.executable, options.tiny, ["--precision", options.precision])}
    sides |= {"the other release": options.before} if options.before else {}
    seconds(*sides["clinmlm"])  # which may compile
    laps = np.array([[seconds(*side) for side in sides.values()] for _ in range(options.turns)])
    print("\nFrom the command to the table of one note\n\n| side | seconds | the first side's speed against it |")
    print("|---" * 3 + "|")
    for name, own in zip(sides, laps.T, strict=True):
        print(f"| {name} | {own.mean():.2f} | {_against(laps[:, 0], own)} |")


def main() -> None:
    races = {"tiny": race_tiny, "cache": race_cache, "base": race_base, "start": race_start}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of open corpora")
    parser.add_argument("--tiny", type=lambda name: find_model(Path(name).resolve()), required=True)
    parser.add_argument("--peer", type=Path, required=True, help="a Python that has medspaCy")
    parser.add_argument("--base", default="dslim/bert-base-NER")
    parser.add_argument("--labels", type=Path, help="a model of negation, for the cache's second table")
    parser.add_argument("--before", nargs=2, metavar=("PYTHON", "MODEL"), help="another release, and its BERT-tiny")
    parser.add_argument("--precision", default="auto", help="of BERT-tiny")
    parser.add_argument("--only", nargs="+", choices=races, default=list(races))
    parser.add_argument("--all", action="store_true", help="also the precisions and batches that are slower here")
    parser.add_argument("--part", choices=gold.PARTS, default="report")
    parser.add_argument("--notes", type=int, help="for BERT-tiny; by default all of the part")
    parser.add_argument("--base_notes", type=int, default=8)
    parser.add_argument("--turns", type=int, default=10)
    options = parser.parse_args()
    os.environ.update(TQDM_DISABLE="1", TRANSFORMERS_VERBOSITY="error", OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
    texts = gold.mtsamples(options.data, options.part)
    random.Random(0).shuffle(texts)
    for name in options.only:
        with ExitStack() as stack:
            races[name](options, texts, stack)


if __name__ == "__main__":
    main()
