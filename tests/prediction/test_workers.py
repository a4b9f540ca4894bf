"""What workers get, and where. The tests of each runner, in tests/pipelines, also run a job of `predict` on it."""

import shutil
from contextlib import ExitStack
from pathlib import Path

import pytest

from clinmlm.core import storage
from clinmlm.core.errors import ClinmlmError
from clinmlm.core.formats.results import find_model
from clinmlm.pipelines import launching, runners
from clinmlm.pipelines.workspace import Workspace
from clinmlm.prediction import PredictSettings, predict
from clinmlm.prediction.job import running, worker
from tests.prediction.nights import notes_of, whole_table, write_notes

pytestmark = pytest.mark.slow
NOTES = notes_of(range(12))


def test_models_lexicons_and_rules_reach_workers_that_share_no_disk(afresh, finetuned, monkeypatch):
    Path("own").mkdir()
    Path("own/terms.csv").write_text("term,type,code\nfever,symptom,R50\n")
    Path("own/rules.yaml").write_text("triggers: [{sets: negated, cues: mother}]")
    model = shutil.copytree(find_model(finetuned("ner")[1]), "own/model")
    flags = {"model": [model], "lexicon": ["own/terms.csv"], "context_rules": ["own/rules.yaml"]}
    expected, run = afresh(NOTES, **flags), launching.Runner.run

    def elsewhere(runner, work, steps, workers):
        shutil.rmtree("own")
        assert not any(b"sets: negated" in path.read_bytes() for path in Path("found").rglob("*") if path.is_file())
        with monkeypatch.context() as patch:
            patch.setattr(runners, "is_local", lambda _: True)
            run(runner, work, steps, workers)

    monkeypatch.setattr(runners, "is_local", lambda _: False)
    monkeypatch.setattr(launching.Runner, "run", elsewhere)
    predict(PredictSettings(input=["afresh.csv"], output="found/", **flags), ["--direct_num_workers=1"])
    assert whole_table("found") == expected and "R50" in {row["code"] for row in expected}


def test_workers_start_only_for_enough_work(night, monkeypatch):
    asked = []
    monkeypatch.setattr(running, "usable_cores", lambda: 4)
    monkeypatch.setattr(running, "_WORKER_SECONDS", 1e-3)
    monkeypatch.setattr(
        launching.Runner,
        "run",
        lambda _, work, steps, workers: asked.append(workers) or launching.run_here(work, steps),
    )
    night(notes_of(range(60)))
    night(notes_of(range(61)))
    assert len(asked) == 1 and 1 < asked[0] <= 4


def test_each_worker_on_a_machine_takes_another_gpu(night, finetuned, monkeypatch):
    devices, maker = [], worker.TableMaker

    def on_the_cpu(settings, *rest):
        devices.append(settings.device)
        return maker(settings.but(device="cpu"), *rest)

    def as_the_third_worker(_, work, steps, workers):
        with ExitStack() as others:
            assert [others.enter_context(worker.place_on_machine(work)) for _ in range(2)] == [0, 1]
            with worker.place_on_machine(Workspace("/.unfinished-another", PredictSettings)) as place:
                assert place == 0 and workers == 4
            launching.run_here(work, steps)

    monkeypatch.setattr(worker, "count_gpus", lambda *_: 4)
    monkeypatch.setattr(worker, "TableMaker", on_the_cpu)
    monkeypatch.setattr(running, "_GPU_CHARS", 1)
    monkeypatch.setattr(launching.Runner, "run", as_the_third_worker)
    night(NOTES, model=[finetuned("ner")[1]])
    assert devices == ["cuda:2"]


def test_a_model_that_is_replaced_while_the_job_runs_is_refused(night, finetuned, monkeypatch):
    model, load = shutil.copytree(find_model(finetuned("ner")[1]), Path("model")), worker._load

    def replacing(*arguments):
        (model / "config.json").write_bytes(storage.read_bytes("model/config.json") + b" ")
        return load(*arguments)

    monkeypatch.setattr(worker, "_load", replacing)
    with pytest.raises(ClinmlmError, match="was changed while the job ran"):
        night(NOTES, model=[model])


def test_beams_options_are_checked_first(refused, tmp_path, finetuned):
    notes = write_notes(tmp_path / "notes.csv", NOTES)
    assert "--append" in refused("predict", input=notes, output=f"{tmp_path}/found/", apend=True)
    assert "--runner" in refused("predict", input=notes, model=finetuned("ner")[1], runner="DaskRunner")
    assert "end --output with /" in refused("predict", input=notes, output="a.csv", append=True)
    assert list(tmp_path.iterdir()) == [notes]
