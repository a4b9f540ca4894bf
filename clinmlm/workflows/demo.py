"""The whole job on made-up notes. It shows each step as the command that a user would type."""

import csv
import shutil
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from clinmlm import demo_data
from clinmlm.core import storage
from clinmlm.core.errors import ClinmlmError
from clinmlm.core.formats.corpus import MANIFEST
from clinmlm.core.settings.base import Settings
from clinmlm.core.terminal import aligned
from clinmlm.finetuning import FinetuneSettings, finetune
from clinmlm.prediction import PredictSettings, predict
from clinmlm.preprocessing import PreprocessSettings, preprocess
from clinmlm.pretraining import PretrainSettings, pretrain
from clinmlm.workflows.report.command import ReportSettings, report
from clinmlm.workflows.steps import shown_step
from clinmlm.workflows.studies.layout import MADE_UP_FOLDER, REPORT_FILE

_SHOWN = ("note_id", "text", "type", "probability", "negation")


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
    inputs, corpus, run, results = (folder / name for name in (MADE_UP_FOLDER, "corpus", "run", "results"))
    if not (inputs / "annotated.jsonl").exists() and any(path.exists() for path in (corpus, run, results)):
        raise ClinmlmError(f"{folder}: holds work that is not this demo's; give another --output")
    storage.make_folder(str(folder))
    inputs.mkdir(exist_ok=True)
    for name in ("notes.jsonl", "annotated.jsonl"):
        shutil.copy(Path(demo_data.__file__).with_name(name), inputs)

    if not (corpus / MANIFEST).exists():
        preprocess(
            shown_step(
                "preprocess",
                PreprocessSettings,
                input=[inputs / "notes.jsonl"],
                tokenizer=base,
                output=corpus,
                heldout_fraction=0.1,
            )
        )
    training = shown_step("pretrain", PretrainSettings, corpus=corpus, model=base, output=run, recipe="fast")
    if not (model := pretrain(training).model):
        raise KeyboardInterrupt
    findings = _findings(folder, base, model)
    page = report(shown_step("report", ReportSettings, folders=[results, run, corpus], output=folder / REPORT_FILE))
    return f"\n{page.answer}\n{findings}\nModel:    {model}\nReport:   {folder / REPORT_FILE}"


def _findings(folder: Path, base: str, model: Path) -> str:
    inputs, table = folder / MADE_UP_FOLDER, folder / "findings.csv"
    data = [inputs / "annotated.jsonl"]
    for task, models, output in (("ner", [base, model], "results"), ("negation", [model], "negation")):
        finetune(shown_step("finetune", FinetuneSettings, task=task, data=data, model=models, output=folder / output))
    [entities] = (folder / "results").glob("*final/*/")
    predict(
        shown_step(
            "predict",
            PredictSettings,
            model=[entities, folder / "negation"],
            input=[inputs / "notes.jsonl"],
            output=table,
            overwrite=True,
        )
    )
    with table.open(encoding="utf-8", newline="") as stream:
        rows = [[row[name] for name in _SHOWN] for row in islice(csv.DictReader(stream), 12)]
    return f"\n{aligned([_SHOWN, *rows])}\n\nFindings: {table}"
