from itertools import count

import pytest

from clinmlm.prediction import PredictSettings, predict
from clinmlm.prediction.job import batches, parts
from clinmlm.prediction.outputs.tables import TableMaker
from tests.prediction.nights import rows_in, write_notes


@pytest.fixture
def small_parts(tmp_path, monkeypatch):
    """Batches of about four notes and parts of about ten, in the test's own folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(batches, "MIN_BATCH_CHARS", 600)
    monkeypatch.setattr(parts, "PART_NOTES", 10)


@pytest.fixture
def done(monkeypatch):
    """The ids of the notes that go through the models. Set `stop_after` to a number of them for a Ctrl-C."""

    class Done(list):
        stop_after = None

    ids, call = Done(), TableMaker.__call__

    def counting(maker, notes):
        if ids.stop_after is not None and len(ids) >= ids.stop_after:
            ids.stop_after = None
            raise KeyboardInterrupt
        ids.extend(note.id for note in notes)
        return call(maker, notes)

    monkeypatch.setattr(TableMaker, "__call__", counting)
    return ids


@pytest.fixture
def night(small_parts, done):
    """Runs `predict` on these notes, by default into `found/`, and gives the update's counts that are not 0."""

    def run(notes, **flags):
        done.clear()
        given = {"input": [write_notes("notes.csv", notes) if isinstance(notes, dict) else notes], "output": "found/"}
        return {name: number for name, number in predict(PredictSettings(**given | flags))["update"].items() if number}

    return run


@pytest.fixture
def afresh(small_parts, tmp_path):
    """The rows that a first job gives for these notes, in a single file."""
    numbers = count()

    def run(notes, **flags):
        output = tmp_path / f"afresh{next(numbers)}.parquet"
        notes = write_notes("afresh.csv", notes) if isinstance(notes, dict) else notes
        predict(PredictSettings(input=[notes], output=output, **flags))
        return rows_in([output])

    return run
