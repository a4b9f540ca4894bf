"""The folder that `finetune` writes, as far as other stages need it: to find its best model.

The keys of results.json, beside what was run:
  model_step  the pretraining step of the model's weights; null for a model that clinmlm did not pretrain
  chosen      the winning rate and batch size, for each fold
  headline    the test sets whose mean is a run's `test`: the corpus's own or, for several negation corpora, the others'
  runs        one for each seed, with `dev`, `test`, `models` and `tests`; a failed one has `failure` and null scores
  cells       each trial's cell.json: its losses and dev score by epoch

Each of a run's `tests` has its `score`, `majority`, `baselines`, `ceiling`, all `scores` by class, the `predictions`
file, a `fingerprint` of the texts and gold labels, and the share of gold items that are `unreachable`.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

from clinmlm.core.errors import ClinmlmError
from clinmlm.core.storage.records import read_json, read_versioned
from clinmlm.core.terminal import say

FORMAT_VERSION = 1
RESULTS_FILE = "results.json"
DEV_PREDICTIONS = "dev.predictions.jsonl"  # beside each model's folder; dee5c98 and earlier wrote none
TASK_FILE = "clinmlm_task.json"  # in each model's folder
LOSES_TO_RULE = "loses_to_rule"  # a key of that file
CRF_FILE = "crf.safetensors"  # in that of an NER model, unless it is the encoder alone
HEAD_FILE = "clinmlm_head.safetensors"  # in that of a model that reads in one pass
SAMPLE_FOLDER = re.compile(r"documents(\d+)")


def best_run(folder: Path) -> dict[str, Any]:
    """The one with the best dev score."""
    runs = [run for run in read_versioned(folder / RESULTS_FILE, FORMAT_VERSION).get("runs", []) if run.get("models")]
    if not runs:
        raise ClinmlmError(f"{folder / RESULTS_FILE}: lists no finished run; fine-tune again")
    return max(runs, key=lambda run: run["dev"])


def best_model(folder: Path) -> Path:
    """Of several folds, the first's."""
    model = folder / best_run(folder)["models"][0]
    say(f"using {model}")
    return model


def find_model(folder: Path) -> Path:
    """The folder itself, or the model of the run with the best dev score; of several folds, the first's."""
    if (folder / TASK_FILE).is_file():
        return folder
    if not (folder / RESULTS_FILE).is_file():
        inner = min(results_files(folder), default=None)
        fix = f"choose one, such as {inner.parent}" if inner else "give the --output of `clinmlm finetune`"
        raise ClinmlmError(f"{folder}: is not one fine-tuned model's folder; {fix}")
    return best_model(folder)


def loses_to_rule(model: Path) -> bool:
    """Whether the rule for the model's column scored higher on its dev set, and so should answer in its place."""
    return read_json(model / TASK_FILE).get(LOSES_TO_RULE) is True


def own_and_samples(folder: Path, name: str) -> list[Path]:
    return [*folder.glob(name), *sorted(folder.glob(f"documents[0-9]*/{name}"))]


def files_under(output: Path, name: str) -> Iterator[Path]:
    """Those of this name that one command writes under its --output."""
    return (path for folder in [output, *sorted(output.glob("*/*/"))] for path in own_and_samples(folder, name))


def results_files(output: Path) -> list[Path]:
    return list(files_under(output, RESULTS_FILE))


def mean_baselines(records: Sequence[Mapping[str, float]]) -> dict[str, float]:
    """Those that every record has. Tests that an earlier release scored have none."""
    kinds = [kind for kind in records[0] if all(kind in each for each in records)] if records else []
    return {kind: fmean(each[kind] for each in records) for kind in kinds}
