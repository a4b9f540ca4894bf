"""Fine-tuning with no tuning flag, beside the best flags known: python -m benchmarks.finetuning $DATA OUT [RUN…]

It makes a table of docs/evidence.md. Finished runs are skipped, so a second call only prints it.
"""

import argparse
import contextlib
import json
import re
import sys
from pathlib import Path
from statistics import fmean, stdev

from benchmarks.open_data import unpack
from clinmlm.cli import main as clinmlm
from clinmlm.core.text.document import NEGATED, NOT_NEGATED
from clinmlm.finetuning.readers import read_corpus
from clinmlm.finetuning.readers.settings import ReadingSettings
from clinmlm.finetuning.training.splits import make_splits
from clinmlm.models.annotations import Annotation, LabelledNote, ScoredNote
from clinmlm.models.tasks.entities import Negation

TINY = "--model google/bert_uncased_L-2_H-128_A-2 --seeds 3 4 12"
DISTILBERT = "--model distilbert/distilbert-base-uncased --seeds 3 4 12 --task ner --encoder_only --dev_documents 10"
NER = f"{TINY} --task ner --encoder_only"
MACCROBAT = (
    "--data maccrobat --entity_types Disease_disorder Sign_symptom Medication Biological_structure"
    " Diagnostic_procedure Therapeutic_procedure"
)
FEW = "--learning_rate 5e-4 1e-3 --batch_size 4 --patience 10"
TUNED_DISTILBERT = "--learning_rate 1.5e-4 --batch_size 8 --epochs 5 --patience 5 --precision bf16"
# The flags that define a task, and the best flags known, which follow `--recipe tiny`.
RUNS = {
    "ncbi-40": (f"{NER} --data ncbi_disease --train_documents 40 --dev_documents 20", FEW),
    "negex": (f"{TINY} --task negation --data negex", "--epochs 5 --learning_rate 5e-4"),
    "bc5cdr-40": (f"{NER} --data bc5cdr --train_documents 40 --dev_documents 20", FEW),
    "maccrobat-15": (f"{NER} {MACCROBAT} --train_documents 15 --dev_documents 20", FEW),
    "tlink": (f"{TINY} --task tlink --data e3c", "--one_pass"),
    "doctimerel": (f"{TINY} --task doctimerel --data e3c", "--epochs 5 --learning_rate 1e-4 5e-4"),
    "pubmedqa": (f"{TINY} --task pubmedqa --data pubmedqa", "--epochs 6 --learning_rate 1e-4 3e-4 1e-3"),
    "wikigold": (f"{NER} --data wikigold", "--epochs 8"),
    "swedish_ner": (f"{NER} --data swedish_ner", "--epochs 2"),
    "bioscope": (f"{TINY} --task classification --data bioscope", "--epochs 2 --learning_rate 3e-4"),
    "codiesp": (
        f"{TINY} --task multilabel --data codiesp --group_codes chapter",
        "--max_length 128 --batch_size 4 --learning_rate 3e-4 --epochs 8 --stop_on loss --threshold 0.3",
    ),
    "meddocan": (f"{NER} --data meddocan", "--epochs 6"),
    "negation": (
        f"{TINY} --task negation --data negex e3c maccrobat ctakes_examples",
        "--epochs 3 --learning_rate 5e-4",
    ),
    "ncbi": (f"{NER} --data ncbi_disease --dev_documents 50", "--batch_size 8 --epochs 6 --learning_rate 5e-4"),
    "bc5cdr": (f"{NER} --data bc5cdr --dev_documents 50", "--batch_size 8 --epochs 6"),
    "maccrobat": (f"{NER} {MACCROBAT} --dev_documents 50", "--batch_size 8 --epochs 6"),
    "ncbi-40-distilbert": (f"{DISTILBERT} --data ncbi_disease --train_documents 40", TUNED_DISTILBERT),
    "bc5cdr-40-distilbert": (f"{DISTILBERT} --data bc5cdr --train_documents 40", TUNED_DISTILBERT),
}
SIDES = ("tuned", "default")
CUES = re.compile(r"\b(no|not|without|denies|denied|negative)\b")


def cue_rule_f1(notes: list[LabelledNote]) -> float:
    """An entity is negated if a cue word comes before it in its sentence."""
    task = Negation()

    def answer(note: LabelledNote, gold: Annotation) -> Annotation:
        return gold._replace(label=NEGATED if CUES.search(note.text, 0, gold.arguments[0][0][0]) else NOT_NEGATED)

    scored = [ScoredNote(n.id, 0, task.gold(n), [answer(n, gold) for gold in task.gold(n)]) for n in notes]
    return task.score(scored)[task.metric]


def cells(folder: Path) -> list[str]:
    """The test score with its spread over seeds, the epochs trained for a seed, and the majority's score."""
    results = [json.loads(path.read_text()) for path in sorted(folder.rglob("results.json"))]
    if not results:
        return ["", "", ""]
    by_seed = list(zip(*(each["runs"] for each in results), strict=True))  # over the training sets
    scores = [fmean(run["test"] for run in runs) for runs in by_seed]
    epochs = sum(len(cell["epochs"]) for each in results for cell in each["cells"]) / len(scores) / len(results)
    majority = fmean(run["majority"] for runs in by_seed for run in runs)
    return [f"{fmean(scores):.3f} ({stdev(scores):.3f})", f"{epochs:.0f}", f"{majority:.3f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("output", type=Path)
    parser.add_argument("runs", nargs="*", default=list(RUNS), help=", ".join(RUNS))
    parser.add_argument("--sides", nargs="*", choices=SIDES, default=SIDES, help="Train only these.")
    arguments = parser.parse_args()
    unpack(arguments.data, arguments.output)
    with contextlib.chdir(arguments.output), contextlib.redirect_stdout(sys.stderr):
        for name in arguments.runs:
            task, tuned = RUNS[name]
            for side in arguments.sides:
                flags = f"{task} --output results/{name}/{side}" + f" --recipe tiny {tuned}" * (side == "tuned")
                clinmlm(["finetune", *flags.split()])
        negex = make_splits(read_corpus("negation", Path("negex"), ReadingSettings()), "negex", None, 0)[0].test

    print("| run | no flag | epochs | best flags | epochs | majority |\n" + "|---" * 6 + "|")
    for name in arguments.runs:
        tuned, default = (cells(arguments.output / "results" / name / side) for side in SIDES)
        print(f"| {' | '.join([name, *default[:2], *tuned[:2], default[2]])} |")
    print(f"\nThe cue words on negex: {cue_rule_f1(negex):.3f}")


if __name__ == "__main__":
    main()
