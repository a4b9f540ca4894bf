"""`predict` with no model."""

import base64
import json
import subprocess
import sys
from datetime import date

import pytest

from tests.finetuning.made_up import write_lines, write_table
from tests.helpers import INPUTS, arguments, clinmlm
from tests.prediction.test_findings import rows_of

SLOW_TO_IMPORT = {"torch", "apache_beam", "faker", "networkx", "pandas"}
NOTE = "Family history: gout.\nPlan: No diabetes today. Stop metformin."


@pytest.fixture
def found(tmp_path):
    def run(notes, suffix="jsonl", **flags):
        clinmlm("predict", input=notes, output=tmp_path / f"found.{suffix}", overwrite=True, **flags)
        return rows_of(tmp_path / f"found.{suffix}")

    return run


def test_the_tagger_gives_dates_sections_codes_and_context(found, printed, tmp_path):
    (tmp_path / "terms.csv").write_text("term,type,code\nDiabetes mellitus,disease,E11\ndiabetes,disease,E11\n")
    notes = write_table(tmp_path / "notes.csv", ["note_id", "note_date", "text"], [(1, "2024-03-02T08:15", NOTE)])
    rows = found(notes, "parquet", lexicon=tmp_path / "terms.csv")
    names = ("text", "section", "code", "concept_name", "negation", "temporality", "experiencer")
    assert [tuple(row[name] for name in names) for row in rows] == [
        ("gout", "family_history", None, None, "not_negated", "current", "other"),
        ("diabetes", "assessment_and_plan", "E11", "Diabetes mellitus", "negated", "current", "patient"),
        ("today", "assessment_and_plan", None, None, None, None, None),
        ("metformin", "assessment_and_plan", None, None, "not_negated", "historical", "patient"),
    ]
    assert {row["note_date"] for row in rows} == {date(2024, 3, 2)}
    (tmp_path / "tagged.jsonl").write_text(printed("tag", input=notes, lexicon=tmp_path / "terms.csv"))
    assert found(tmp_path / "tagged.jsonl", "parquet", lexicon=tmp_path / "terms.csv") == rows


@pytest.mark.slow
def test_it_imports_no_large_library_that_it_does_not_need(tmp_path):
    (tmp_path / "note.txt").write_text(NOTE)
    words = arguments("predict", input=tmp_path / "note.txt", output=tmp_path / "found.parquet")
    program = f"import sys; from clinmlm.cli import main; sys.argv[1:] = {words}; main(); print(*sys.modules)"
    imported = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout
    assert "clinmlm.prediction.rows" in imported and SLOW_TO_IMPORT.isdisjoint(imported.split())


def test_the_dates_of_a_file_tell_their_order_or_else_a_flag_must(found, tmp_path, capsys):
    def dates(*cells, **flags):
        notes = write_table(tmp_path / "notes.csv", ["date", "text"], [(cell, "gout") for cell in cells])
        return [row["note_date"] for row in found(notes, **flags)]

    assert dates("3/2/2017", "", "25/12/2016") == ["2017-02-03", None, "2016-12-25"]
    assert [row["note_date"] for row in found(INPUTS / "clarity.csv") if row["text"] == "aspirin"] == ["2017-03-02"]
    assert dates("3/2/2017", date_order="mdy") == ["2017-03-02"] and "no date" not in capsys.readouterr().err
    assert dates("3/2/2017", "soon") == [None, None] and "2 notes have no date" in capsys.readouterr().err
    attachment = {"attachment": {"data": base64.b64encode(b"gout").decode()}}
    resource = {"resourceType": "DocumentReference", "date": "2020-05-06T10:00:00Z", "content": [attachment]}
    assert found(write_lines(tmp_path / "fhir.ndjson", [resource]))[0]["note_date"] == "2020-05-06"


def test_pseudonymised_dates_move_as_those_in_the_text_and_no_stored_offsets_show(found, tmp_path):
    notes = write_lines(tmp_path / "a.jsonl", [{"patient": 1, "date": "2019-03-04", "text": "<p>On 2019-03-04.</p>"}])
    [row] = found(notes, pseudonymise=True, pseudonym_key=tmp_path / "key", patterns_are_enough=True)
    assert row["note_date"] == row["text"] != "2019-03-04" and row["stored_start"] is None


def test_a_name_or_a_date_given_as_context_is_not_kept_when_pseudonymising(printed, tmp_path):
    given = {"experiencer": "Ann Quill", "temporality": "2019-03-04", "doctimerel": "3/4/2019", "section": "Quill's"}
    gout = {"start": 0, "end": 4, "type": "disease", "attributes": given | {"certainty": "uncertain"}}
    notes = write_lines(tmp_path / "a.jsonl", [{"patient": 1, "text": "gout", "entities": [gout]}])
    line = printed("tag", input=notes, pseudonymise=True, pseudonym_key=tmp_path / "key", patterns_are_enough=True)
    assert sorted(json.loads(line)["entities"][0]["attributes"].values()) == [
        "current",
        "not_negated",
        "patient",
        "uncertain",
    ]


@pytest.mark.parametrize(
    ("stored", "flags"),
    [
        ("  Well.\r\nHas gout", {}),
        ("<p>Has&nbsp;<s>gout</s> <b>gout</b></p>", {}),
        (r"{\rtf1 Caf\'e9\par {\strike gout} gout}", {}),
        ("<p>Has <e> gout </e></p>", {"marked": True}),
    ],
)
def test_offsets_are_traced_to_the_stored_text(stored, flags, found, tmp_path):
    [row] = found(write_table(tmp_path / "notes.csv", ["text"], [[stored]]), **flags)
    assert (row["stored_start"], row["stored_end"]) == (stored.rindex("gout"), stored.rindex("gout") + 4)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({}, "--output findings.csv"),
        ({"output": "a.csv", "format": "omop"}, "note.txt: its id is no whole number"),
        ({"output": "a.csv", "format": "omop", "pseudonymise": True, "pseudonym_key": "key"}, "the notes' own ids"),
        ({"output": "a.csv", "context_rules": "none.yaml"}, "none.yaml: no such file"),
        ({"output": "a.csv", "lexicon": "none.tsv"}, "none.tsv: no such lexicon"),
    ],
)
def test_what_makes_no_table_is_refused_and_leaves_nothing(flags, message, refused, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "note.txt").write_text(NOTE)
    assert message in refused("predict", input="note.txt", **flags)
    assert [path.name for path in tmp_path.iterdir()] == ["note.txt"]
