"""A folder of findings over several nights. It always ends on the rows that a first job would give."""

import gzip
import hashlib
import json
import random
from pathlib import Path

import duckdb
import pandas
import pyarrow.parquet as pq
import pytest

from clinmlm.core.errors import ClinmlmError
from clinmlm.pipelines import merging
from clinmlm.pipelines.reading import units
from clinmlm.prediction import PredictSettings, predict
from clinmlm.prediction.job import batches, comparing, estimating
from tests.finetuning.made_up import write_lines, write_table
from tests.prediction.nights import (
    by_manifest,
    files_of,
    in_order,
    manifest_of,
    notes_of,
    text_of,
    whole_table,
    write_notes,
)

pytestmark = pytest.mark.slow
NOTES = notes_of(range(30))


def test_only_new_and_changed_notes_are_done_and_only_their_parts_are_written(night, afresh, done, printed):
    assert night(NOTES | {7: ("p2", "We spoke.")}) == {"new": 30}
    before = files_of("found")
    assert night("notes.csv") == {"unchanged": 30} and not done and files_of("found") == before
    notes = NOTES | {7: ("p2", "We spoke."), 1: ("p0", "No rash."), 30: ("p10", "Has gout.")}
    del notes[2]
    assert night(notes) == {"new": 1, "changed": 1, "unchanged": 28, "left": 1} and done == ["1", "30"]
    assert whole_table("found") == afresh(notes)
    assert [path.name for path in before.keys() & files_of("found").keys() if path.suffix == ".parquet"]
    assert not any(path.stat().st_mode & 0o007 for path in (Path("found"), *Path("found").rglob("*")))
    assert printed("predict", input="notes.csv", output="found").splitlines() == [
        f"found/: {len(whole_table('found'))} rows, from 30 notes",
        "0 new, 0 changed, 30 unchanged, 0 left the input, 0 opted out",
    ]


def test_random_nights_with_many_tasks_end_on_a_first_jobs_rows_in_few_parts(night, afresh, monkeypatch):
    monkeypatch.setattr(comparing, "RANGE_BYTES", 2000)
    monkeypatch.setattr(batches, "POSITIONS_AT_ONCE", 25)
    monkeypatch.setattr(merging, "MOST_STACKS", 2)
    draws, notes = random.Random(0), dict(NOTES)
    night(notes)
    for number in range(1, 13):
        today = notes_of([100 + number]) | {(own := draws.choice(list(notes))): (notes[own][0], text_of(-number, 4))}
        notes |= today
        if number % 2:
            assert night(today, append=True) == {"new": 1, "changed": 1}
        else:
            del notes[draws.choice(list(notes))]
            night(dict(draws.sample(list(notes.items()), len(notes))))
    assert whole_table("found") == afresh(notes)
    assert len(manifest_of("found")["parts"]) <= len(notes) / 5 + 1  # they are half full, whatever the nights


def test_duckdb_pandas_and_pyarrow_read_one_table_and_links_follow_their_notes(night, finetuned):
    models = [finetuned("ner")[1], finetuned("tlink", one_pass=True)[1]]
    notes = dict.fromkeys(range(14), ("p", "She denies chest pain on monday."))
    night(notes, model=models, time_types=["Day"])
    night({3: ("p", "He had rash."), 20: notes[0]}, model=models, time_types=["Day"], append=True)
    rows = whole_table("found")
    assert in_order(pq.read_table("found").to_pylist()) == rows and len(pandas.read_parquet("found")) == len(rows)
    assert in_order(duckdb.sql("FROM 'found/*.parquet'").to_arrow_table().to_pylist()) == rows
    linked = [int(each) for (each,) in duckdb.sql("SELECT note_id FROM read_parquet('found/_links/*')").fetchall()]
    assert sorted(linked) == [*range(3), *range(4, 14), 20] and len(by_manifest("found", "links")) == 14


def test_a_table_keeps_its_models_and_their_precision(night, finetuned, done):
    ner, notes = finetuned("ner")[1], notes_of(range(2))
    night(notes, model=[ner], precision="bf16")
    assert night(notes_of(range(3)), model=[ner]) == {"new": 1, "unchanged": 2}
    assert manifest_of("found")["settings"]["precision"] == ["bf16"]
    for flags, message in [({"model": [ner], "precision": "fp32"}, "--precision was bf16, now fp32"), ({}, "--model")]:
        with pytest.raises(ClinmlmError, match=f"{message}.*--overwrite"):
            night(notes, **flags)


@pytest.mark.parametrize("name", ["lexicon", "context_rules", "link_threshold", "format", "pseudonymise"])
def test_another_setting_that_decides_rows_is_refused_or_starts_afresh(night, afresh, name):
    Path("terms.csv").write_text("term,type,code\ngout,disease,M10\n")
    Path("rules.yaml").write_text("triggers: [{sets: negated, cues: mother}]")
    values = {"lexicon": ["terms.csv"], "context_rules": ["rules.yaml"], "link_threshold": 0.1, "format": "omop"}
    keyed = {"pseudonymise": True, "pseudonym_key": "key", "patterns_are_enough": True}
    flags = {name: values[name]} if name in values else keyed
    night(NOTES)
    before = files_of("found")
    with pytest.raises(ClinmlmError, match=f"--{name} .*--overwrite"):
        night(NOTES, **flags)
    assert files_of("found") == before
    assert night(notes_of(range(5)), **flags, overwrite=True) == {"new": 5}
    assert whole_table("found") == afresh(notes_of(range(5)), **flags) or name == "format"  # which has the time


def test_an_input_that_has_shrunk_or_whose_ids_start_again_is_refused(night, afresh):
    night(NOTES)
    before = files_of("found")
    for notes in (notes_of(range(20)), notes_of(range(100, 140)), {}):
        with pytest.raises(ClinmlmError, match=r"of its 30 notes would lose their rows.*--append"):
            night(notes)
    with pytest.raises(ClinmlmError, match="5 of the 5 notes read would replace another patient's note"):
        night(dict(enumerate(notes_of(range(100, 105)).values())), append=True)
    assert night({}, append=True) == {} and files_of("found") == before
    assert night(notes_of(range(4)), max_removed_fraction=1) == {"unchanged": 4, "left": 26}
    assert whole_table("found") == afresh(notes_of(range(4)))


@pytest.mark.parametrize("flags", [{}, {"pseudonymise": True, "pseudonym_key": "key", "patterns_are_enough": True}])
def test_a_patient_who_opts_out_loses_all_that_is_stored(night, afresh, flags):
    listed = flags | {"exclude_patients": ["out.txt"]}
    night(NOTES, **flags)
    Path("out.txt").write_text("nobody1\n")
    with pytest.raises(ClinmlmError, match="no note belongs to a patient in this list"):
        night(NOTES, **listed)
    Path("out.txt").write_text("P1\n")
    assert night({}, **listed, append=True) == {"opted_out": 3}  # though the input does not have them
    Path("out.txt").write_text("".join(f"p{number}\n" for number in range(1, 8)))
    assert night(NOTES, **listed) == {"opted_out": 18, "unchanged": 9}
    assert night(notes_of([40]), **listed, append=True) == {"new": 1}  # the list matches nobody any more
    assert whole_table("found") == afresh(notes_of([0, 1, 2, *range(24, 30), 40]), **flags)
    stored = {row["patient"] for row in by_manifest("found", "notes")}
    unkeyed = int.from_bytes(hashlib.sha256(b"patient p0").digest()[:8]) >> 2
    assert len(stored) == 4 and (unkeyed in stored) == (not flags)
    assert night(notes_of([0, 1, 2, *range(24, 30), 40]), **listed, overwrite=True) == {"new": 10}
    with pytest.raises(ClinmlmError, match="whose patients would come back"):
        night(NOTES, **flags)
    Path("out.txt").write_text("4400123\n")  # in another kind of id, so they would come back too
    with pytest.raises(ClinmlmError, match="no note belongs to a patient in this list"):
        night(NOTES, **listed)
    Path("out.txt").write_text("".join(f"p{number}\n" for number in range(20)))
    assert night(NOTES, **listed) == {"opted_out": 10} and whole_table("found") == []
    assert "negation" in duckdb.sql("FROM 'found/*.parquet'").columns


def test_a_days_records_withdraw_stored_notes_as_the_whole_input_would(night, afresh):
    night(NOTES)
    Path("out.txt").write_text("p99\n")
    Path("day").mkdir()
    rows = [(0, "p0", 1, "gout"), (1, "p0", 0, " "), (2, "p99", 0, "gout"), ("3.0", "p1", 0, "No rash.")]
    write_table(Path("day/a.csv"), ["note_id", "patient", "iserror", "text"], rows)
    write_table(Path("day/b.csv"), ["note_id", "line", "iserror", "text"], [(4, 1, 1, "gout")])
    statuses = enumerate(["entered-in-error", "superseded"], 5)
    resources = [{"resourceType": "DocumentReference", "id": str(n), "status": own} for n, own in statuses]
    write_lines(Path("day/c.ndjson"), resources)
    flags = {"append": True, "exclude_patients": ["out.txt"]}
    assert night("day", **flags) == {"changed": 1, "left": 6}
    old = write_table(Path("a.csv"), ["note_id", "patient", "date", "text"], [(7, "p2", "2001-01-01", "gout")])
    assert night(old, **flags, since="2020-01-01") == {}  # a note that is only passed over stays
    assert whole_table("found") == afresh(notes_of(range(7, 30)) | {"3.0": ("p1", "No rash.")})


def test_opt_outs_are_applied_with_no_notes_under_any_flags(night):
    flags = {"pseudonymise": True, "pseudonym_key": "key", "identifier_columns": ["patient_name"], "keep": ["kind=a"]}
    rows = [(number, f"p{number}", "Ann Quill", "a", "gout") for number in range(2)]
    night(write_table(Path("a.csv"), ["note_id", "patient", "patient_name", "kind", "text"], rows), **flags)
    Path("out.txt").write_text("p1")
    assert night("/dev/null", **flags, exclude_patients=["out.txt"], append=True) == {"opted_out": 1}


def test_a_note_is_done_again_when_the_roster_says_more_of_its_patient(night, done):
    flags = {"pseudonymise": True, "pseudonym_key": "key", "roster": "roster.csv"}
    write_table(Path("roster.csv"), ["patient", "name"], [("p0", "Ann Quill"), ("p1", "Bo Lind")])
    night(notes_of(range(6)), **flags)
    write_table(Path("roster.csv"), ["patient", "name"], [("p0", "Ann Quill"), ("p1", "Bo Gout"), ("p2", "Cy Orr")])
    assert night(notes_of(range(7)), **flags) == {"new": 1, "changed": 3, "unchanged": 3}


def test_ids_that_repeat_and_notes_cut_over_rows(night, afresh, capsys):
    rows = [(1, "gout"), (1, "gout"), (2, "fever"), (2, "cough")]
    assert night(write_table(Path("a.csv"), ["id", "text"], rows)) == {"new": 3}
    said = capsys.readouterr().err
    assert "1 records repeat a note" in said and "2 notes share their id" in said
    assert night(write_table(Path("a.csv"), ["id", "text"], rows[:3])) == {"unchanged": 2, "left": 1}
    assert [row["text"] for row in whole_table("found")] == ["gout", "fever"]
    lines = [(1, 1, "No"), (2, 1, "gout"), (1, 2, "fever.")]
    night(write_table(Path("b.csv"), ["note_id", "line", "text"], lines), overwrite=True)
    write_table(Path("b.csv"), ["note_id", "line", "text"], [(1, 3, "Has asthma."), *lines])
    assert night("b.csv") == {"changed": 1, "unchanged": 1} and whole_table("found") == afresh("b.csv")


def test_notes_with_no_id_go_by_their_rows_however_the_file_is_sliced(night, afresh, done, monkeypatch):
    def write(numbers):
        return write_table(Path("a.csv"), ["patient", "text"], [(n, text_of(n) + " " * 2000) for n in numbers]).name

    night(write(range(40)))
    with monkeypatch.context() as patch:
        patch.setattr(units, "MIN_UNIT_BYTES", 10_000)
        patch.setattr(units, "MIN_SLICE_BYTES", 10_000)
        assert night(write(range(41))) == {"new": 1, "unchanged": 40} and done == ["a.csv, row 42"]
        assert night(write([*range(20), *range(21, 41)])) == {"changed": 20, "unchanged": 20, "left": 1}
    assert whole_table("found") == afresh("a.csv")
    assert night(write([0, 99]), append=True) == {"new": 1, "unchanged": 1}  # row 3 is not yesterday's row 3
    assert len(by_manifest("found", "notes")) == 41


@pytest.mark.parametrize("name", ["a.csv", "a.csv.gz"])
def test_every_slice_reads_dates_in_the_order_that_the_whole_file_shows(night, monkeypatch, name):
    monkeypatch.setattr(units, "MIN_UNIT_BYTES", 5_000)
    monkeypatch.setattr(units, "MIN_SLICE_BYTES", 5_000)
    rows = [(n, "25/12/2016" if n == 50 else "3/2/2017", "gout" + " " * 800) for n in range(100)]
    data = write_table(Path("a.csv"), ["note_id", "date", "text"], rows).read_bytes()
    Path("a.csv.gz").write_bytes(gzip.compress(data, 0))
    night(name)
    assert {str(row["note_date"]) for row in whole_table("found")} == {"2016-12-25", "2017-02-03"}


def test_a_damaged_or_missing_part_is_made_again(night, done, capsys):
    night(NOTES)
    rows, (first, second, *_) = whole_table("found"), manifest_of("found")["parts"]
    data = bytearray((damaged := Path("found", first["entities"]["file"])).read_bytes())
    data[99] ^= 1
    damaged.write_bytes(data)
    Path("found", second["notes"]["file"]).unlink()
    with pytest.raises(ClinmlmError, match="is missing or damaged; run the job again, on the whole input"):
        night(notes_of([40]), append=True)
    with pytest.raises(ClinmlmError, match="would lose their rows"):
        night(notes_of(range(22, 30)))
    night(NOTES)
    assert len(done) == first["notes"]["rows"] + second["notes"]["rows"] and whole_table("found") == rows
    assert capsys.readouterr().err.count("was missing or damaged") == 2


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: text[:99], "not valid JSON"),
        (lambda text: text.replace('"version": 1', '"version": 2'), "upgrade clinmlm"),
        (lambda text: text.replace('"file": "', '"file": "../'), "is damaged"),
        (lambda text: text.replace('"precision": []', '"precision": 3'), "is damaged"),
        (None, "has lost its _manifest.json"),
    ],
)
def test_a_bad_manifest_is_refused(night, change, message):
    night(notes_of(range(3)))
    rows, path = whole_table("found"), Path("found/_manifest.json")
    path.write_text(change(path.read_text())) if change else path.unlink()
    with pytest.raises(ClinmlmError, match=f"{message}.*--overwrite"):
        night("notes.csv")
    assert night("notes.csv", overwrite=True) == {"new": 3} and whole_table("found") == rows


def test_an_older_manifest_costs_no_newer_part(night, afresh):
    night(notes_of(range(3)))
    old = (path := Path("found/_manifest.json")).read_bytes()
    night(notes_of([3]), append=True)
    path.write_bytes(old)
    before = files_of("found")
    with pytest.raises(ClinmlmError, match=r"part-00000-2\.parquet: is of a later update"):
        night(notes_of([4]), append=True)
    assert files_of("found") == before
    assert night(NOTES, overwrite=True) == {"new": 30} and whole_table("found") == afresh(NOTES)


def test_a_users_files_are_never_touched_and_the_table_may_lie_among_the_notes(night, capsys):
    write_lines(Path("a.jsonl"), [{"id": 1, "text": "gout"}])
    Path("found").mkdir()
    (own := Path("found/notes.txt")).write_text("fever")
    with pytest.raises(ClinmlmError, match="holds files that are no table"):
        night(".", overwrite=True)
    own = own.rename("found/.notes.txt")
    assert night(".", output=Path("found")) == {"new": 1}
    own = own.rename("found/notes.txt")
    assert night(".", overwrite=True) == {"new": 1} and "notes.txt: pandas and Spark" in capsys.readouterr().err
    own = own.rename("found/mine.parquet")
    with pytest.raises(ClinmlmError, match="is no part of the table"):
        night(".")
    assert own.read_text() == "fever"


@pytest.mark.parametrize(("notes", "output"), [("in", "~/in/found/"), ("in", "link/found/"), ("link", "in/found/")])
def test_the_table_is_not_read_as_notes_however_it_is_spelt(night, monkeypatch, tmp_path, notes, output):
    monkeypatch.setenv("HOME", str(tmp_path))
    Path("in").mkdir()
    Path("link").symlink_to("in")
    write_notes("in/a.csv", notes_of(range(3)))
    assert [night(notes, output=output, text_column="text") for _ in range(2)] == [{"new": 3}, {"unchanged": 3}]


def test_standard_input_is_added_to_a_table(night, monkeypatch):
    for number in range(2):
        with write_notes("a.csv", notes_of([number])).open() as stream:
            monkeypatch.setattr("sys.stdin", stream)
            assert night("-", append=True) == {"new": 1}
    assert {row["note_id"] for row in whole_table("found")} == {"0", "1"}


def test_a_dry_run_writes_nothing_and_tells_the_whole_inputs_size(night, printed, monkeypatch):
    monkeypatch.setattr(estimating, "SAMPLE_CHARS", 40_000)
    monkeypatch.setattr(batches, "MIN_BATCH_CHARS", 200_000)
    flags = {"input": [write_notes("notes.csv", notes_of(range(1500), 4))], "output": "a.csv"}
    keyed = {"pseudonymise": True, "pseudonym_key": "key", "patterns_are_enough": True}
    assert "core-hours" in printed("predict", input=write_notes("few.csv", NOTES), **keyed, dry_run=True)
    estimates = predict(PredictSettings(**flags, dry_run=True))
    assert sorted(path.name for path in Path().iterdir()) == ["few.csv", "notes.csv"]
    rows = predict(PredictSettings(**flags))["rows"]["a.csv"]
    assert estimates["sample_notes"] < 600 and estimates["hours"] > 0
    truth = [1500, rows, Path("a.csv").stat().st_size]
    assert [estimates[name] for name in ("notes", "rows", "bytes")] == pytest.approx(truth, rel=0.25)
    assert json.loads(Path("a.csv.json").read_text())["notes"] == 1500
