import csv
import io
import os
import shutil
import subprocess
import tempfile
from datetime import date
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from tests.finetuning.made_up import write_lines, write_table
from tests.helpers import clinmlm, wait_until

# The columns, types and keys of the Common Data Model 5.4. CONCEPT has only its key.
TABLES = """
CREATE TABLE concept (concept_id integer PRIMARY KEY);
INSERT INTO concept VALUES (0), (101), (102), (103), (104);
CREATE TABLE note (note_id integer PRIMARY KEY, note_text text NOT NULL);
CREATE TABLE note_nlp (
    note_nlp_id integer NOT NULL PRIMARY KEY, note_id integer NOT NULL, section_concept_id integer REFERENCES concept,
    snippet varchar(250), "offset" varchar(50), lexical_variant varchar(250) NOT NULL,
    note_nlp_concept_id integer REFERENCES concept, note_nlp_source_concept_id integer REFERENCES concept,
    nlp_system varchar(250), nlp_date date NOT NULL, nlp_datetime timestamp, term_exists varchar(1),
    term_temporal varchar(50), term_modifiers varchar(2000)
);
"""
CONCEPTS = """\
concept_id concept_name domain_id vocabulary_id concept_class_id standard_concept concept_code invalid_reason
101 Diabetes Condition SNOMED Disorder S 11 |
102 Neuropathy Condition SNOMED Disorder S 12 |
103 Diabetic~neuropathy Condition ICD10 Code | E11.4 |
104 Gout Condition ICD10 Code | M10 |
"""
MAPS = "concept_id_1 concept_id_2 relationship_id invalid_reason\n103 101 Maps~to |\n103 102 Maps~to |\n"
NOTES = [
    (1, '- 😊 "Well", today.\r\nDiabetic neuropathy'),
    (2, "<p>No <s>diabetes</s> <b>diabetes</b>.</p><p>Family history: gout</p>"),
    (3, "History of asthma. Possible gout. At risk for diabetes."),
    (2**31 - 1, f"{'é' * 300} gout {'x' * 300}"),
]


@pytest.fixture
def flags(tmp_path):
    for name, rows in {"CONCEPT.csv": CONCEPTS, "CONCEPT_RELATIONSHIP.csv": MAPS}.items():
        (tmp_path / name).write_text(rows.translate(str.maketrans(" ~", "\t ", "|")))
    notes = write_table(tmp_path / "note.csv", ["note_id", "note_text"], NOTES)
    return {"input": notes, "lexicon": tmp_path / "CONCEPT.csv", "format": "omop"}


@pytest.fixture
def psql():
    """Runs SQL in a new PostgreSQL, which listens only on a socket in its own folder."""
    programs = max(Path("/usr/lib/postgresql").glob("*/bin/postgres"), default=None)
    if not programs:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Debian's postgresql is not installed")
    programs = programs.parent
    with tempfile.TemporaryDirectory(prefix="clinmlm-") as folder:  # short, as a socket's path must be
        owner = {"cwd": folder, "env": {"LC_ALL": "C"}}
        if os.geteuid() == 0:  # it refuses to run as root
            shutil.chown(folder, "postgres")
            owner["user"] = "postgres"
        setup = [programs / "initdb", "data", "--no-sync", "--auth=trust", "--username=test", "--encoding=UTF8"]
        subprocess.run(setup, check=True, capture_output=True, **owner)
        address = ["-h", folder, "-p", "5432", "-U", "test", "-d", "postgres"]

        def run(*commands):
            words = [programs / "psql", "-X", "-q", "--csv", *address, *(f"--command={each}" for each in commands)]
            done = subprocess.run(words, capture_output=True, text=True, env={"PGCLIENTENCODING": "UTF8"})
            assert not done.stderr
            return list(csv.reader(io.StringIO(done.stdout)))[1:]

        start = [programs / "postgres", "-D", "data", "-k", folder, "-h", "", "-F"]
        with subprocess.Popen(start, stderr=subprocess.DEVNULL, **owner) as server:
            try:
                wait_until(lambda: not subprocess.run([programs / "pg_isready", "-q", *address]).returncode)
                yield run
            finally:
                server.terminate()


@pytest.mark.slow
def test_the_table_loads_into_postgresql_and_joins_the_notes(flags, psql, tmp_path):
    clinmlm("predict", **flags, output=tmp_path / "first.csv")
    clinmlm("predict", **flags, output=tmp_path / "second.csv", first_note_nlp_id=1001)
    files = {"note": "note", "first": "note_nlp", "second": "note_nlp"}
    psql(TABLES, *(rf"\copy {table} FROM '{tmp_path / name}.csv' CSV HEADER" for name, table in files.items()))
    assert psql(
        """SELECT substr(note_text, "offset"::integer + 1, length(lexical_variant)), note_nlp_concept_id,
        note_nlp_source_concept_id, term_exists, term_temporal
        FROM note_nlp JOIN note USING (note_id) WHERE note_nlp_id < 1001 ORDER BY note_nlp_id"""
    ) == [
        ["Diabetic neuropathy", "101", "103", "Y", "present"],
        ["Diabetic neuropathy", "102", "103", "Y", "present"],
        ["diabetes", "101", "101", "N", "present"],
        ["gout", "0", "104", "N", "present"],
        ["asthma", "0", "0", "Y", "past"],
        ["gout", "0", "104", "N", "present"],
        ["diabetes", "101", "101", "N", ""],
        ["gout", "0", "104", "Y", "present"],
    ]
    [[snippet], *_] = psql("SELECT snippet FROM note_nlp ORDER BY note_nlp_id")
    assert snippet == '😊 "Well", today. Diabetic neuropathy'


def test_parquet_has_typed_columns_and_the_modifiers_hold_the_rest(flags, tmp_path):
    clinmlm("predict", **flags, output=tmp_path / "found.parquet")
    row = pq.read_table(tmp_path / "found.parquet").to_pylist()[3]
    assert type(row["nlp_date"]) is date and row["nlp_datetime"].date() == row["nlp_date"] and row["note_id"] == 2
    assert row["term_modifiers"] == (
        "negated=no,subject=other,certainty=certain,conditional=false,"
        "section=family_history,type=disease_disorder,code=ICD10:M10"
    )


def test_a_label_that_the_rules_lack_does_not_deny_the_term(refused, tmp_path):
    def flags(**attributes):
        gout = {"start": 0, "end": 4, "type": "disease", "attributes": attributes}
        notes = write_lines(tmp_path / "notes.jsonl", [{"id": 1, "text": "gout", "entities": [gout]}])
        return {"input": notes, "format": "omop", "output": tmp_path / "found.parquet"}

    assert "a label for certainty other than certain" in refused("predict", **flags(certainty="positive"))
    clinmlm("predict", **flags(experiencer="Patient"))
    assert pq.read_table(tmp_path / "found.parquet")["term_exists"].to_pylist() == ["Y"]


def test_a_folder_keeps_its_ids_over_the_nights_and_its_mappings(flags, refused, tmp_path):
    def ids():
        return {row["note_nlp_id"]: row["note_id"] for row in pq.read_table(tmp_path / "found").to_pylist()}

    flags |= {"output": f"{tmp_path}/found/", "first_note_nlp_id": 11}
    clinmlm("predict", **flags)
    assert list(first := ids()) == list(range(11, 19))
    write_table(flags["input"], ["note_id", "note_text"], [(2, "gout"), (9, "gout"), NOTES[0], NOTES[2]])
    clinmlm("predict", **flags)
    assert ids() == {number: note for number, note in first.items() if note in (1, 3)} | {19: 2, 20: 9}
    (tmp_path / "CONCEPT_RELATIONSHIP.csv").unlink()
    assert "--lexicon has changed" in refused("predict", **flags)
