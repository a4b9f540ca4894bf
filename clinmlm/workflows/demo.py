"""The tutorial's road on made-up notes. It shows each step as the command that a user would type."""

import filecmp
import json
import shutil
from dataclasses import dataclass
from pathlib import Path

import pyarrow.parquet as pq

from clinmlm import demo_data
from clinmlm.core import storage
from clinmlm.core.errors import ClinmlmError
from clinmlm.core.formats.corpus import MANIFEST
from clinmlm.core.settings.base import Settings
from clinmlm.core.terminal import aligned, say
from clinmlm.finetuning import FinetuneSettings, finetune, results_table
from clinmlm.prediction import PredictSettings, predict
from clinmlm.preprocessing import PreprocessSettings, preprocess
from clinmlm.pretraining import PretrainSettings, pretrain
from clinmlm.workflows.analysis.command import ErrorsSettings, errors
from clinmlm.workflows.report.command import ReportSettings, report
from clinmlm.workflows.steps import shown_step
from clinmlm.workflows.studies.layout import MADE_UP_FOLDER, REPORT_FILE

_SHIPPED = Path(demo_data.__file__).parent
_NOTES, _NEW_NOTES, _ANNOTATED = _INPUTS = "notes.jsonl", "new_notes.jsonl", "annotated.jsonl"
_SHOWN = ["text", "type", "negation", "experiencer"]


@dataclass
class DemoSettings(Settings):
    """Goes from made-up notes to an adapted encoder, a report and a table of findings, in a minute or two on a CPU.

    $ clinmlm demo
    """

    output: Path = Path("clinmlm-demo")
    """The folder for everything that it makes. The same command goes on where it stopped."""
    model: str = "google/bert_uncased_L-2_H-128_A-2"
    """BERT-tiny. With no network, give a folder that holds it."""


def demo(settings: DemoSettings) -> str:
    """Gives what it found, and where its files are."""
    folder, base = settings.output, settings.model
    by_rule, corpus, run, results, mistakes, page, notes, findings = outputs = [
        folder / name
        for name in ("by_rule.csv", "corpus", "run", "results", "errors.html", REPORT_FILE, "notes", "findings")
    ]
    inputs = _copy_inputs(folder, outputs)
    export = [inputs / _NOTES]

    if not by_rule.exists():
        predict(shown_step("predict", PredictSettings, input=export, output=by_rule))
    if not (corpus / MANIFEST).exists():
        preprocess(shown_step("preprocess", PreprocessSettings, input=export, tokenizer=base, output=corpus))
    training = shown_step("pretrain", PretrainSettings, recipe="fast", corpus=corpus, model=base, output=run)
    if not pretrain(training).model:
        raise KeyboardInterrupt

    task = {"task": "ner", "data": [inputs / _ANNOTATED]}
    say(results_table(finetune(shown_step("finetune", FinetuneSettings, **task, model=[base, run], output=results))))
    entities = results / run.name / _ANNOTATED
    looking = shown_step("analyze errors", ErrorsSettings, results=entities, show_text=True, output=mistakes)
    say(str(errors(looking)))
    answer = report(shown_step("report", ReportSettings, folders=[results, run, corpus], output=page)).answer

    notes.mkdir(exist_ok=True)
    for night in (_NOTES, _NEW_NOTES):
        shutil.copy(inputs / night, notes)
        say(f"\n$ cp {inputs / night} {notes}")
        nightly = shown_step("predict", PredictSettings, model=[entities], input=[notes], output=f"{findings}/")
        say("{new} notes were new, and {unchanged} unchanged".format_map(predict(nightly)["update"]))

    files = {"Model:": run, "Report:": page, "Mistakes:": mistakes, "Findings:": findings, "By rule:": by_rule}
    return f"\n{answer}\n\n{_first_note(inputs / _NOTES, findings)}\n\n{aligned(list(files.items()))}"


def _copy_inputs(folder: Path, outputs: list[Path]) -> Path:
    """Work that is there already must have come from these same notes."""
    inputs = folder / MADE_UP_FOLDER
    if any(path.exists() for path in outputs):
        same, _, _ = filecmp.cmpfiles(_SHIPPED, inputs, _INPUTS, shallow=False)
        if len(same) < len(_INPUTS):
            raise ClinmlmError(f"{folder}: holds work that is not this demo's; give another --output")
        return inputs
    storage.make_folder(str(folder))
    inputs.mkdir(exist_ok=True)
    for name in _INPUTS:
        shutil.copy(_SHIPPED / name, inputs)
    return inputs


def _first_note(export: Path, findings: Path) -> str:
    note = json.loads(export.read_text(encoding="utf-8").partition("\n")[0])
    table = pq.read_table(findings, filters=[("note_id", "=", note["id"])]).sort_by("start")
    rows = [list(row.values()) for row in table.select(_SHOWN).to_pylist()]
    return f"The first note, and its findings\n\n{note['text']}\n\n{aligned([_SHOWN, *rows])}"
