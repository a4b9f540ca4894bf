import csv
import json

import pyarrow.parquet as pq
import pytest

from tests.finetuning.made_up import make_notes, write_lines, write_table
from tests.helpers import clinmlm
from tests.prediction.test_predict import described_otherwise

pytestmark = pytest.mark.slow
TEXT = "She denies chest pain on monday. The child had rash since friday."


@pytest.fixture
def models(finetuned):
    return [
        finetuned("ner")[1],
        finetuned("negation")[1],
        *(finetuned(t, one_pass=True)[1] for t in ("doctimerel", "tlink")),
    ]


def many_notes(path, count, seed=0):
    return write_table(path, ["note_id", "text"], enumerate(text for text, _ in make_notes(count, seed)))


def rows_of(path):
    if path.suffix == ".parquet":
        return pq.read_table(path).to_pylist()
    with path.open(newline="") as stream:
        return list(csv.DictReader(stream) if path.suffix == ".csv" else map(json.loads, stream))


@pytest.mark.parametrize("suffix", ["csv", "parquet", "jsonl"])
def test_models_in_turn_give_entities_with_their_labels_and_links(suffix, models, tmp_path):
    notes = write_table(tmp_path / "notes.csv", ["note_id", "mrn", "text"], [("=1+1", "007", TEXT), ("b", "8", "")])
    clinmlm("predict", model=models, input=notes, output=tmp_path / f"found.{suffix}", time_types="Day")
    rows = rows_of(tmp_path / f"found.{suffix}")
    assert " ".join(rows[0]) == (
        "note_id patient start end text type probability note_date code concept_name code_score"
        " section negation certainty temporality experiencer stored_start stored_end"
        " negation_probability doctimerel doctimerel_probability"
    )
    assert [(row["text"], row["type"], row["negation"] or None, row["doctimerel"] or None) for row in rows] == [
        ("chest pain", "Finding", "negated", "OVERLAP"),
        ("monday", "Day", None, None),
        ("rash", "Finding", "not_negated", "BEFORE"),
        ("friday", "Day", None, None),
    ]
    assert all(
        TEXT[int(row["start"]) : int(row["end"])] == row["text"] and float(row["probability"]) > 0.5 for row in rows
    )
    assert (rows[0]["note_id"], rows[0]["patient"]) == ("'=1+1" if suffix == "csv" else "=1+1", "007")
    [link] = rows_of(tmp_path / f"found.links.{suffix}")
    assert [link[name] for name in ("source_text", "source_type", "tlink", "target_text")] == [
        "monday",
        "Day",
        "CONTAINS",
        "chest pain",
    ]
    about = json.loads((tmp_path / f"found.{suffix}.json").read_text())
    assert (about["version"], about["notes"], list(about["rows"].values())) == (2, 1, [4, 1])
    assert len(list(tmp_path.iterdir())) == 4 and not any(
        path.stat().st_mode & 0o007 for path in tmp_path.glob("found*")
    )
    clinmlm("predict", model=models[0], input=tmp_path, output=tmp_path / "again.csv")  # the findings are no notes
    assert [row["text"] for row in rows_of(tmp_path / "again.csv")] == [row["text"] for row in rows]


def test_notes_may_bring_their_entities_and_files_of_one_name_stay_apart(models, tmp_path):
    entities = [{"start": 11, "end": 21, "type": "Chief complaint"}, {"start": 25, "end": 31, "type": "Weekday"}]
    tagged = write_lines(tmp_path / "tagged.jsonl", [{"text": TEXT, "entities": entities}])
    clinmlm("predict", model=models[1], input=tagged, output=tmp_path / "a.jsonl", time_types="weekday")
    rows = rows_of(tmp_path / "a.jsonl")
    assert [(row["type"], row["negation"]) for row in rows] == [("Chief complaint", "negated"), ("Weekday", None)]
    for name in ("1/note.txt", "2/note.txt", "2/other.txt"):
        (tmp_path / "in" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "in" / name).write_text(TEXT)
    for flags in ({}, {"overwrite": True}):  # the second time, the table lies among the notes
        clinmlm("predict", model=models[0], input=tmp_path / "in", output=tmp_path / "in/b.csv", **flags)
        ids = {row["note_id"] for row in rows_of(tmp_path / "in/b.csv")}
        assert ids == {f"{tmp_path}/in/1/note.txt", f"{tmp_path}/in/2/note.txt", f"{tmp_path}/in/2/other.txt"}


def test_each_model_replaces_the_rule_for_its_own_column_unless_it_lost_to_it(finetuned, tmp_path, capsys, predict):
    def labels(models, **flags):
        clinmlm("predict", model=models, input=notes, output=tmp_path / "a.jsonl", overwrite=True, **flags)
        [row] = rows_of(tmp_path / "a.jsonl")
        return row

    notes = write_lines(tmp_path / "notes.jsonl", [{"text": "Possibly no fever in her mother."}])
    negation, temporality = finetuned("negation")[1], finetuned("attribute")[1]
    own = described_otherwise(temporality, tmp_path / "own", attribute="Course")
    row = labels([negation, temporality, own])
    assert (row["text"], row["certainty"], row["experiencer"]) == ("fever", "uncertain", "other")
    assert row["Course"] == row["temporality"] and row["negation_probability"] and row["Course_probability"]
    loser = described_otherwise(negation, tmp_path / "loser", loses_to_rule=True)
    assert labels([loser, temporality, own]) == row | {"negation": "negated", "negation_probability": None}
    assert "lost to the rule" in capsys.readouterr().err
    assert labels([loser, temporality, own], no_fallback=True) == row
    assert predict(model=loser, input=notes)[0]["predicted"] == [{"label": "negated", "start": 12, "end": 17}]
    with pytest.raises(SystemExit, match="its own column `code`"):
        labels([described_otherwise(temporality, tmp_path / "clash", attribute="code")])
    with pytest.raises(SystemExit, match="odd: has a label for certainty"):
        labels([described_otherwise(temporality, tmp_path / "odd", attribute="certainty")], format="omop")


def test_the_spans_of_a_model_get_codes_and_context(models, tmp_path):
    (tmp_path / "terms.csv").write_text("term,type,code\nchest pains,symptom,R07.9\nrashes of skin,symptom,R21\n")
    notes = write_lines(tmp_path / "notes.jsonl", [{"text": TEXT}])
    flags = {"model": models[0], "input": notes, "lexicon": tmp_path / "terms.csv", "time_types": "Day"}
    clinmlm("predict", **flags, output=tmp_path / "a.jsonl", link_threshold=0.3)
    pain, monday, rash, _ = rows_of(tmp_path / "a.jsonl")
    assert [pain[name] for name in ("code", "concept_name", "code_score")] == ["R07.9", "chest pains", 1]
    assert (pain["negation"], monday["negation"], monday["code"]) == ("negated", None, None)
    assert rash["code"] == "R21" and 0.3 <= rash["code_score"] < 1
    clinmlm("predict", **flags, output=tmp_path / "b.jsonl", link_threshold=1)
    assert [row["code"] for row in rows_of(tmp_path / "b.jsonl")] == ["R07.9", None, None, None]


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_ids_with_half_a_character_stay_apart(suffix, models, tmp_path):
    notes = [{"id": f"a{half}", "patient": half, "text": "She denies rash."} for half in "\ud800\udc00"]
    clinmlm("predict", model=models[0], input=write_lines(tmp_path / "a.jsonl", notes), output=tmp_path / f"b.{suffix}")
    assert [row["note_id"] for row in rows_of(tmp_path / f"b.{suffix}")] == ["a\\ud800", "a\\udc00"]


@pytest.mark.parametrize(
    ("tasks", "flags", "message"),
    [
        (["negation", "ner"], {}, "give it first"),
        (["ner", "ner"], {}, "a second ner model"),
        (["ner", "classification"], {}, "labels whole notes"),
        (["attribute", "attribute"], {}, "a second temporality model"),
        (["ner", "tlink"], {}, "among Day, Finding; give --time_types"),
        (["ner"], {"time_types": "Dya"}, "choose from Day, Finding"),
        (["ner"], {"input": ".", "output": "notes.csv", "overwrite": True}, "would replace a file of --input"),
        (["ner"], {"output": "a.xlsx"}, "end in .csv"),
        (["ner"], {"output": "notes.csv", "overwrite": True}, "would replace a file of --input"),
    ],
)
def test_what_makes_no_table_is_refused_and_leaves_nothing(tasks, flags, message, finetuned, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    given = {"model": [finetuned(task)[1] for task in tasks], "input": many_notes(tmp_path / "notes.csv", 2)}
    with pytest.raises(SystemExit, match=message):
        clinmlm("predict", **given | {"output": "a.csv"} | flags)
    assert [path.name for path in tmp_path.iterdir()] == ["notes.csv"]
