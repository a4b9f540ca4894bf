"""NER from few annotated documents, beside its baselines: python -m benchmarks.few_notes OPEN RUN OUT [ROW…]

OPEN is what `benchmarks.open_data` laid out, and RUN is BERT-tiny after `--recipe fast`. Every model has the terms
of that run's corpus. It makes a table of docs/evidence.md. Finished work is skipped.
"""

import argparse
import contextlib
import json
import sys
from pathlib import Path
from statistics import fmean, stdev

from scipy import stats

from benchmarks.finetuning import MACCROBAT
from benchmarks.open_data import write_texts
from clinmlm.cli import main as clinmlm
from clinmlm.core.formats.results import results_files
from clinmlm.finetuning.readers import read_corpus
from clinmlm.finetuning.readers.settings import ReadingSettings

TINY, DISTILBERT = "google/bert_uncased_L-2_H-128_A-2", "distilbert/distilbert-base-uncased"
SEEDS = "3 4 12 13 42"
CORPORA = {"ncbi_disease": ("--data ncbi_disease", 40), "bc5cdr": ("--data bc5cdr", 40), "maccrobat": (MACCROBAT, 15)}
OTHER_TYPES = "--data maccrobat --entity_types Lab_value Severity Dosage Detailed_description History Age Sex"
MORE_NOTES = 600  # for each student, beside the corpus's own training documents with their labels taken away


def few(model: str, seeds: str = SEEDS) -> dict[str, str]:
    common = f"--model {model} --seeds {seeds} --dev_documents 20"
    return {name: f"{data} {common} --train_documents {size}" for name, (data, size) in CORPORA.items()}


def finetunings(run: Path) -> dict[str, dict[str, str]]:
    """Each row's flags, by corpus."""
    fast = f"--model {run} --seeds {SEEDS}"
    return {
        "tiny": few(TINY),
        "tiny-fast": few(str(run)),
        "distilbert": few(DISTILBERT),
        "dev-among-them": {
            name: f"{data} {fast} --train_documents {size - round(size / 10)} --dev_documents {round(size / 10)}"
            for name, (data, size) in CORPORA.items()
        },
        "other-types": {"maccrobat": f"{OTHER_TYPES} {fast} --train_documents 15"},
        "no-lexicon": {name: f"{flags} --lexicon none" for name, flags in few(TINY, "3").items()},
        "swedish": {"swedish_ner": f"--data swedish_ner --model {TINY} --seeds 3 --lexicon none"},
        "all-documents": {
            name: f"{data} --model {DISTILBERT} --seeds 3 --dev_documents 40 --epochs 2 --schedule linear"
            for name, (data, _) in CORPORA.items()
        },
    }


def unlabelled(corpus: str) -> list[str]:
    """Texts of the corpus's own kind. `distill` leaves out those of dev and test."""

    def texts(name: str) -> list[str]:
        notes = read_corpus("ner", Path(name), ReadingSettings())
        return [note.text for note in notes if note.split in ("train", None)]

    if corpus != "maccrobat":
        return [*texts(corpus), *texts({"bc5cdr": "ncbi_disease", "ncbi_disease": "bc5cdr"}[corpus])[:MORE_NOTES]]
    others = (json.loads(line)["text"] for line in Path("clinical.jsonl").read_text(encoding="utf-8").splitlines())
    return [*texts(corpus), *[text for text in others if "-year-old" in text[:40] and len(text) < 3000][-MORE_NOTES:]]


def teach(output: Path, run: Path) -> None:
    for corpus in CORPORA:
        write_texts(unlabelled(corpus), notes := output / f"{corpus}.jsonl")
        places = f"--teacher {output}/distilbert/{corpus} --input {notes} --output {output}/taught/{corpus}"
        clinmlm(f"distill {places} --model {run} --data {corpus}".split())


def read(folder: Path) -> dict[int, dict[str, float]]:
    """By seed: the model's test score, and its baselines'."""
    runs = [run for path in results_files(folder) for run in json.loads(path.read_text())["runs"]]
    return {
        run["seed"]: {"model": test["score"], **test["baselines"]} for run in runs for test in run["tests"].values()
    }


def print_table(output: Path) -> None:
    print("| row | seeds | model, by corpus | mean (sd) | encoder | CRF | tagger |\n" + "|---" * 7 + "|")
    by_seed = {}
    for row in sorted(path for path in output.iterdir() if path.is_dir()):
        corpora = {folder.name: scores for folder in sorted(row.iterdir()) if (scores := read(folder))}
        if not corpora:
            continue
        means = {
            name: {k: fmean(s[k] for s in own.values()) for k in next(iter(own.values()))}
            for name, own in corpora.items()
        }
        seeds = set.intersection(*map(set, corpora.values()))
        by_seed[row.name] = {seed: fmean(own[seed]["model"] for own in corpora.values()) for seed in sorted(seeds)}
        spread = f" ({stdev(by_seed[row.name].values()):.3f})" if len(seeds) > 1 else ""
        each = ", ".join(f"{name} {own['model']:.3f}" for name, own in means.items())
        cells = [f"{fmean(own[kind] for own in means.values()):.3f}" for kind in ("model", "encoder", "crf", "tagger")]
        count = min(map(len, corpora.values()))
        print(f"| {row.name} | {count} | {each} | {cells[0]}{spread} | {' | '.join(cells[1:])} |")
    if {"tiny", "tiny-fast"} <= by_seed.keys():
        gain = stats.ttest_rel(*(list(by_seed[row].values()) for row in ("tiny-fast", "tiny"))).confidence_interval()
        print(f"\nWhat pretraining adds, with 95% over seeds: {fmean(gain):+.3f} ({gain.low:+.3f} to {gain.high:+.3f})")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("open", "run", "output"):
        parser.add_argument(name, type=lambda path: Path(path).resolve())
    parser.add_argument("rows", nargs="*", help=f"{', '.join(finetunings(Path()))}, taught. With none, it only prints.")
    arguments = parser.parse_args()
    output, run = arguments.output, arguments.run / "final"
    with contextlib.chdir(arguments.open), contextlib.redirect_stdout(sys.stderr):
        for row in arguments.rows:
            if row == "taught":
                teach(output, run)
                continue
            for corpus, flags in finetunings(run)[row].items():
                terms = f"--task ner --lexicon {run}/lexicon.arrow"
                clinmlm(f"finetune {terms} {flags} --output {output}/{row}/{corpus}".split())
    print_table(output)


if __name__ == "__main__":
    main()
