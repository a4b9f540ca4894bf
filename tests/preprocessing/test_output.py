"""A corpus is whole or absent, whatever fails."""

import pytest

from clinmlm.core import storage
from clinmlm.pipelines import claim, progress, running, steps
from clinmlm.pipelines.claim import claimed
from clinmlm.preprocessing import PreprocessSettings, output
from clinmlm.preprocessing.steps import intake
from tests.preprocessing.made_up import fail_to_store, make_notes, shards_of, visits_of, write_csv

pytestmark = pytest.mark.slow


@pytest.fixture
def table(tmp_path, monkeypatch):
    monkeypatch.setattr(intake, "MIN_SHARD_CHARS", 4000)
    monkeypatch.setattr(steps, "RETRY_SECONDS", (0, 0))
    return write_csv(tmp_path / "notes.csv", make_notes(60))


@pytest.mark.parametrize("ending", ["shards/1.record", "notes/0-0.spill"])
def test_a_write_that_fails_once_is_retried(table, build, monkeypatch, ending):
    failures = fail_to_store(monkeypatch, ending, 1)
    assert visits_of(build(table)) == list(range(60)) and len(failures) == 1


@pytest.mark.parametrize("ending", ["shards/1.tar", "train-00001.tar"])
def test_a_write_that_keeps_failing_leaves_no_corpus_until_it_works(table, build, build_refused, monkeypatch, ending):
    with monkeypatch.context() as full_disk:
        fail_to_store(full_disk, ending, 99)
        message = build_refused(table, output=(corpus := table.parent / "out"))
    assert "No space left on device" in message and "run the same command to go on" in message
    assert not (corpus / "manifest.json").exists()
    assert shards_of(build(table, output=corpus)) == shards_of(build(table))


def test_a_runner_may_repeat_tasks(table, build):
    assert shards_of(build(table, "--direct_runner_bundle_repeat", 1)) == shards_of(build(table))


@pytest.mark.parametrize("lost", ["shards/1.tar", "shards/1.record", "plan.record"])
def test_shards_that_the_launcher_cannot_see(table, build_refused, monkeypatch, tmp_path, lost):
    run = running.run

    def run_and_lose(*arguments):
        run(*arguments)
        next(tmp_path.glob(f"corpus0/.*/{lost}")).unlink()

    monkeypatch.setattr(running, "run", run_and_lose)
    message = build_refused(table)
    assert "shards are missing" in message and "all workers share" in message
    assert not (tmp_path / "corpus0").exists()


def test_a_finished_corpus_is_replaced_only_on_request_and_by_a_whole_one(table, build, build_refused, tmp_path):
    corpus = build(table)
    before = shards_of(corpus)
    assert "--overwrite" in build_refused(table, output=corpus)
    (tmp_path / "cut.csv").write_bytes(table.read_bytes()[:-9])
    assert "cut off" in build_refused(tmp_path / "cut.csv", "--overwrite", output=corpus)
    assert shards_of(corpus) == before and visits_of(corpus) == list(range(60))
    build(write_csv(table, make_notes(2)), "--overwrite", output=corpus)
    assert visits_of(corpus) == [0, 1] and len(shards_of(corpus)) == 1


def test_other_files_and_other_jobs_are_left_alone(table, build_refused, tmp_path, monkeypatch):
    monkeypatch.setattr(claim, "RENEW_SECONDS", 0.05)
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine" / "train-00000.tar").write_text("mine")
    assert "no corpus" in build_refused(table, "--overwrite", output=tmp_path / "mine")
    assert (tmp_path / "mine" / "train-00000.tar").read_text() == "mine"
    settings = PreprocessSettings(input=["a"], tokenizer="b", output=str(tmp_path / "busy"))
    with claimed(settings.output) as busy, output.corpus_workspace(busy, settings, id) as work:
        assert "another job" in build_refused(table, output=tmp_path / "busy")
        assert work.settings().tokenizer == "b"


def test_what_a_killed_job_left_is_cleared_and_is_no_input(table, build, tmp_path):
    folder = tmp_path / "corpus"
    (folder / ".unfinished-1").mkdir(parents=True)
    (folder / "train-00077.tar").write_bytes(b"\xff")
    assert visits_of(build(tmp_path, output=folder)) == list(range(60))
    assert not (folder / ".unfinished-1").exists() and not (folder / "train-00077.tar").exists()


def test_no_scratch_file_holds_text_an_id_or_the_key(table, build, tmp_path, monkeypatch):
    publish, seen = output.publish, []

    def look(work, *more):
        for path, _ in storage.list_files(work.folder):
            data = storage.read_bytes(path)
            assert not any(secret in data for secret in (work.secret, work.secret.hex().encode(), b"patient-77"))
            if path.endswith(".spill"):
                seen.append(path)
                assert b"\x28\xb5\x2f\xfd" not in data  # how a block of zstd begins
        return publish(work, *more)

    monkeypatch.setattr(output, "publish", look)
    write_csv(table, [*make_notes(5), ("n", "patient-77", "Has fever.")])
    (tmp_path / "list.txt").write_text("patient-77\n")
    build(table, "--exclude_patients", tmp_path / "list.txt")
    assert seen


def test_a_job_whose_folder_was_taken_over_leaves_the_other_jobs_shards(table, build_refused, tmp_path, monkeypatch):
    def taken_over(_, work, __):
        storage.remove(work.folder)
        (tmp_path / "corpus0/train-00000.tar").write_text("theirs")

    monkeypatch.setattr(running, "run", taken_over)
    assert "was removed while the job ran" in build_refused(table)
    assert (tmp_path / "corpus0/train-00000.tar").read_text() == "theirs"


def test_progress_goes_to_stderr(table, build, monkeypatch, capsys):
    monkeypatch.setattr(progress, "_LOG_SECONDS", 0)
    shards = len(shards_of(build(table)))
    assert capsys.readouterr().err.splitlines().count(f"writing shards: {shards} of {shards}")
