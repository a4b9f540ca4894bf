import json
import re
import shutil

import duckdb
import pytest

from tests import tutorial
from tests.helpers import ROOT, run_clinmlm
from tests.workflows.made_up import demo_texts, save_trimmed_bert

DATA = ROOT / "clinmlm/demo_data"
FIRST_FINDINGS = """
text                 type       negation     experiencer
Palpitations         problem    not_negated  patient
warfarin             drug       not_negated  patient
atrial fibrillation  problem    not_negated  patient
chest pain           problem    negated      patient
syncope              problem    negated      patient
stroke               problem    not_negated  other
ECG                  test       not_negated  patient
"""


@pytest.mark.slow
def test_the_demo_runs_every_stage_and_goes_on_where_it_stopped(tmp_path, offline, printed, monkeypatch):
    out, model = tmp_path / "demo", save_trimmed_bert(tmp_path / "model", demo_texts())
    demo = ["demo", "--output", out, "--model", model]
    done = run_clinmlm(*demo, env=offline)
    assert done.returncode == 0, done.stderr
    answer = r"nothing about real notes.* cannot tell whether model \+ .* from model at ner.* 16 test notes"
    assert re.search(answer, " ".join(done.stdout.split()))
    assert FIRST_FINDINGS in done.stdout and "8 notes were new, and 123 unchanged" in done.stderr
    page = (out / "report.html").read_text()
    assert page.index("are made up") < page.index("cannot tell") < page.index("Cost of one") < page.index("Test scores")
    assert (out / "errors.html").is_file() and (out / "by_rule.csv").is_file()
    assert printed(*demo).endswith(done.stdout)
    monkeypatch.chdir(out)
    (commonest, _), *_ = duckdb.sql(tutorial.DRUGS_QUERY).fetchall()
    assert commonest in tutorial.OUTPUTS[-1]


@pytest.mark.parametrize("has_other_notes", [False, True])
def test_it_leaves_other_work_alone(tmp_path, refused, has_other_notes):
    (tmp_path / "corpus").mkdir()
    if has_other_notes:
        shutil.copytree(DATA, tmp_path / "made_up")
        (tmp_path / "made_up/annotated.jsonl").write_text("{}")
    before = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")}
    assert "give another --output" in refused("demo", output=tmp_path)
    assert {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")} == before


def test_a_name_has_one_type_and_most_of_those_scored_are_not_in_train():
    notes = map(json.loads, (DATA / "annotated.jsonl").read_text().splitlines())
    spans = [
        (note["text"][each["start"] : each["end"]].lower(), each["type"], note["split"])
        for note in notes
        for each in note["entities"]
    ]
    types = {name: kind for name, kind, _ in spans}
    assert all(types[name] == kind for name, kind, _ in spans)
    learned = {name for name, _, split in spans if split == "train"}
    is_seen = [name in learned for name, _, split in spans if split != "train"]
    assert sum(is_seen) < len(is_seen) / 2
