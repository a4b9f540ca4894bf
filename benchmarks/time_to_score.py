"""The time that `--recipe fast` takes, and the NER that it gives, against an earlier release's.

    python -m benchmarks.time_to_score OPEN OUT --other PYTHON [--model MODEL --steps OURS THEIRS]

OPEN is what `benchmarks.open_data` laid out, and PYTHON is that of the other release's environment. Each release makes
its own corpus of the same text and lexicons, and pretrains on it. This one then fine-tunes both models, with
`--encoder_only` and the documents of `benchmarks.few_notes`. Other flags go to `finetune`. Finished work is skipped.

A side's time is its steps times their CPU seconds, which are measured by turns on one core, since a shared machine's
speed drifts over a whole training. `benchmarks.launching` times what comes before the first step.
"""

import argparse
import contextlib
import subprocess
import sys
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import psutil
from scipy import stats

from benchmarks.few_notes import CORPORA, SEEDS, TINY, few, read
from benchmarks.launching import CORES, lap, ratios, spread, started
from clinmlm.cli import main as clinmlm
from clinmlm.core.processes import unwinding_on_sigterm

LEXICONS = [f"{name}.tsv.gz" for name in ("mesh", "mondo", "symp", "wikipedia_drugs", "maxo", "uberon")] + ["hp.obo.gz"]


class Side(NamedTuple):
    program: Path
    folder: Path
    steps: int

    def pretraining(self, model: str) -> list[object]:
        return [self.program, "pretrain", "--corpus", self.folder / "corpus", "--model", model, "--steps", self.steps]


def pretrain(side: Side, model: str) -> None:
    commands: list[list[object]] = []
    if not (side.folder / "corpus/manifest.json").exists():
        inputs = ["--input", "clinical.jsonl", "--lexicon", *(f"lexicons/{name}" for name in LEXICONS)]
        commands.append([side.program, "preprocess", *inputs, "--tokenizer", model, "--output", side.folder / "corpus"])
    if not (side.folder / "run/final").exists():
        commands.append([*side.pretraining(model), "--recipe", "fast", "--output", side.folder / "run"])
    for command in commands:
        subprocess.run(list(map(str, command)), check=True, stdout=sys.stderr)


def scores(side: Side, seeds: list[str], more_flags: list[str]) -> list[list[float]]:
    """For each corpus, each seed's test F1."""
    for corpus, flags in few(str(side.folder / "run/final"), " ".join(seeds)).items():
        words = f"finetune --task ner --encoder_only --lexicon none {flags} --output {side.folder / corpus}".split()
        clinmlm([*words, *more_flags])
    return [[read(side.folder / corpus)[int(seed)]["model"] for seed in seeds] for corpus in CORPORA]


def seconds_by_turns(sides: list[Side], model: str, turns: int, lap_steps: int) -> list[list[float]]:
    """For each side, what its whole length would take at each turn's pace."""
    quiet = ["--steps", 100_000, "--log_every", lap_steps, "--eval_every", 100_000, "--eval_blocks", 1]
    seconds: list[list[float]] = [[] for _ in sides]
    with contextlib.ExitStack() as stack:
        jobs = []
        for side in sides:
            jobs.append(stack.enter_context(started([*side.pretraining(model), *quiet], CORES[-1:])))
            lap(jobs[-1:], lap_steps)
        for _ in range(turns):
            for side, job, own in zip(sides, jobs, seconds, strict=True):
                process, first = psutil.Process(job.process.pid), job.step
                before = sum(process.cpu_times()[:2])
                lap([job], lap_steps)
                own.append((sum(process.cpu_times()[:2]) - before) / (job.step - first) * side.steps)
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name in ("open", "output"):
        parser.add_argument(name, type=lambda path: Path(path).resolve())
    parser.add_argument("--other", type=lambda path: Path(path).absolute(), required=True)
    parser.add_argument("--model", default=TINY)
    parser.add_argument("--steps", type=int, nargs=2, default=[1000, 1000])
    parser.add_argument("--seeds", nargs="+", default=SEEDS.split())
    parser.add_argument("--turns", type=int, default=5)
    parser.add_argument("--lap_steps", type=int, default=10)
    options, more_flags = parser.parse_known_args()
    releases = zip((Path(sys.executable), options.other), ("ours", "other"), options.steps, strict=True)
    sides = [Side(python.with_name("clinmlm"), options.output / name, steps) for python, name, steps in releases]
    with unwinding_on_sigterm(), contextlib.chdir(options.open), contextlib.redirect_stdout(sys.stderr):
        for side in sides:
            pretrain(side, options.model)
        found = [scores(side, options.seeds, more_flags) for side in sides]
        seconds = seconds_by_turns(sides, options.model, options.turns, options.lap_steps)
    print(f"| side | steps | CPU seconds | {' | '.join(CORPORA)} | mean |\n" + "|---" * (len(CORPORA) + 4) + "|")
    for side, by_corpus, own in zip(sides, found, seconds, strict=True):
        means = list(map(fmean, by_corpus))
        cells = " | ".join(f"{score:.3f}" for score in (*means, fmean(means)))
        print(f"| {side.folder.name} | {side.steps:,} | {spread(own, 0)} | {cells} |")
    print(f"\nOur time over theirs: {spread(ratios(*seconds), 2)}")
    if len(options.seeds) > 1:
        by_seed = (list(map(fmean, zip(*by_corpus, strict=True))) for by_corpus in found)
        gain = stats.ttest_rel(*by_seed).confidence_interval()
        print(f"Our F1 less theirs, with 95% over seeds: {fmean(gain):+.3f} ({gain.low:+.3f} to {gain.high:+.3f})")


if __name__ == "__main__":
    main()
