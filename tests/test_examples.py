"""The tutorial and the notebook. The demo's test runs the same stages as the tutorial's commands."""

import shutil

import duckdb
import nbformat
import pyarrow.parquet as pq
import pytest
from nbclient import NotebookClient

from clinmlm.cli import main
from clinmlm.core.settings.flags import parse_settings
from docs.make_reference import SETTINGS
from tests import tutorial
from tests.finetuning.made_up import write_lines
from tests.helpers import ROOT, TINY_BERT
from tests.workflows.made_up import demo_texts, save_trimmed_bert


def test_the_tutorials_commands_parse():
    commands = []
    for program, *words in tutorial.COMMANDS:
        if program == "deepspeed":
            assert all((ROOT / word[3:]).is_file() for word in words if word.startswith("../"))
            words[0] = "pretrain"
        length = 1 + (words[0] == "analyze")
        commands.append(command := " ".join(words[:length]))
        parse_settings(SETTINGS[command], words[length:], command)
    assert commands == ["predict", "preprocess", "pretrain", "finetune", "analyze errors", "predict", "predict"]


def test_the_tutorials_first_query_tells_who_has_diabetes(tmp_path, monkeypatch):
    has_it = ["T2DM, on metformin.", "No change in her diabetes.", "Diabetic with no retinopathy.", "Diabetes: yes"]
    has_it += ["Type 2 diabetes mellitus, stable.", "Has type 1 diabetes.", "DM2", "A history of diabetes."]
    others = ["Negative for diabetes.", "Diabetes: no", "Mother has type 2 diabetes.", "Family history: diabetes"]
    others += ["Rule out diabetes.", "At risk for diabetes.", "No history of diabetes.", "Has diabetes insipidus."]
    others += ["Has prediabetes.", "Has pre-diabetes.", "History of gestational diabetes."]
    monkeypatch.chdir(tmp_path)
    (tmp_path / "terms.csv").write_text(tutorial.TERMS)
    (notes := tmp_path / "notes").mkdir()
    shutil.copy(ROOT / "clinmlm/demo_data/notes.jsonl", notes)
    write_lines(notes / "more.jsonl", [{"id": text, "patient": text, "text": text} for text in has_it + others])
    main(tutorial.COMMANDS[0][1:])
    rows = duckdb.sql(tutorial.DIABETES_QUERY.replace("count(DISTINCT patient)", "DISTINCT patient")).fetchall()
    patients = {patient for (patient,) in rows}
    assert {each for each in patients if not each.startswith("patient-")} == set(has_it)
    assert len(patients) - len(has_it) == int(tutorial.OUTPUTS[0].split()[-1])


@pytest.mark.slow
def test_the_notebook_goes_from_notes_to_findings(tmp_path):
    notebook = nbformat.read(ROOT / "examples/notes_to_findings.ipynb", 4)
    base = save_trimmed_bert(tmp_path / "base", demo_texts())
    for slow, quick in {TINY_BERT: str(base), 'task="ner"': 'task="ner", epochs=3'}.items():
        [cell] = (cell for cell in notebook.cells if slow in cell.source)
        cell.source = cell.source.replace(slow, quick)
    NotebookClient(notebook, timeout=600, resources={"metadata": {"path": tmp_path}}).execute()
    rows = pq.read_table(tmp_path / "findings").to_pylist()
    found = {(row["text"], row["type"], row["negation"]) for row in rows}
    assert found >= {("chest pain", "problem", "negated"), ("warfarin", "drug", "not_negated")}
    assert (tmp_path / "entities/errors.html").is_file()
