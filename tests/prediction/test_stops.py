"""A job that is stopped in any way ends on the rows of an unbroken one. CLINMLM_KILL_SEEDS=20 tries more kills."""

import os
import random
import shutil
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from clinmlm.core import storage
from clinmlm.core.errors import ClinmlmError
from clinmlm.pipelines import claim, steps
from clinmlm.prediction.job import batches, parts
from tests.helpers import arguments, wait_until
from tests.pipelines.launchers import started
from tests.pipelines.test_kills import is_running
from tests.prediction.nights import by_glob, by_manifest, files_of, notes_of, whole_table, write_notes

pytestmark = pytest.mark.slow
NOTES = notes_of(range(30))


@pytest.fixture
def stop(night, done):
    """Interrupts a job after some batches, and gives the notes that it had done."""

    def run(notes, **flags):
        done.stop_after = 8
        with pytest.raises(KeyboardInterrupt):
            night(notes, **flags)
        return set(done)

    return run


@pytest.mark.parametrize(("output", "loses_key"), [("found.csv", True), ("found.jsonl", False)])
def test_a_single_file_goes_on_to_the_same_bytes(stop, night, done, monkeypatch, tmp_path, output, loses_key):
    night(NOTES, output=f"whole-{output}")
    monkeypatch.setattr(parts, "FILE_PART_ROWS", 7)
    finished = stop("notes.csv", output=output)
    assert not Path(output).exists() and not any(
        path.stat().st_mode & 0o007 for path in files_of(f"{output}.unfinished")
    )
    if loses_key:  # as in a new container
        monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    night("notes.csv", output=output)
    assert finished.isdisjoint(done) and Path(output).read_bytes() == Path(f"whole-{output}").read_bytes()
    assert sorted(path.name for path in Path().glob("found*")) == [output, f"{output}.json"]
    with pytest.raises(ClinmlmError, match="is there already"):
        night("notes.csv", output=output)


def test_a_stopped_job_keeps_its_work_though_the_input_has_changed(stop, night, afresh, done):
    finished = stop(NOTES)
    damaged, *_ = sorted(Path("found/.pending").iterdir())
    damaged.write_bytes(damaged.read_bytes().replace(b"\x28\xb5\x2f\xfd", b"\x28\xb5\x2f\xfe", 1))
    with pytest.raises(ClinmlmError, match=r"a stopped job's work: --link_threshold was .*--overwrite"):
        night(NOTES, link_threshold=0.1)
    notes = notes_of(range(-5, 30)) | {5: ("p1", "Has rash.")}
    Path("out.txt").write_text("p2\n")
    night(notes, exclude_patients=["out.txt"])
    assert finished == set("01234567") and finished & set(done) == set("01235")
    assert whole_table("found") == afresh({number: note for number, note in notes.items() if note[0] != "p2"})


def test_a_day_whose_job_was_stopped_is_not_passed_over(stop, night):
    stop(NOTES, append=True)
    with pytest.raises(ClinmlmError, match="a stopped job had begun on notes that this input lacks"):
        night(notes_of([30]), append=True)
    assert night(notes_of(range(31)), append=True) == {"new": 31}


def test_a_stopped_overwrite_goes_on_and_the_old_table_stays_until_then(stop, night, afresh, done):
    night(notes_of(range(5)))
    old, flags = whole_table("found"), {"overwrite": True, "link_threshold": 0.1}
    stop(NOTES, overwrite=True, format="omop")
    late = {path: path.read_bytes() for path in Path("found/.pending").iterdir()}
    finished = stop(NOTES, **flags)
    for path, data in late.items():  # as from tasks that outlived their job
        path.write_bytes(data)
    assert "0" in finished and by_glob("found") == by_manifest("found") == old
    night("notes.csv", **flags)
    assert len(finished) + len(done) == 30 and whole_table("found") == afresh(NOTES)


def test_a_stopped_overwrite_may_be_given_up(stop, night, afresh):
    night(notes_of(range(5)))
    stop(NOTES, overwrite=True, link_threshold=0.1)
    with pytest.raises(ClinmlmError, match=r"delete \S*found/.pending to give it up"):
        night(NOTES)
    shutil.rmtree("found/.pending")
    assert night(NOTES) == {"new": 25, "unchanged": 5} and whole_table("found") == afresh(NOTES)


@pytest.mark.parametrize("flags", [{}, {"overwrite": True, "link_threshold": 0.1}])
def test_a_kill_at_any_step_of_publishing_shows_one_whole_table(night, afresh, done, monkeypatch, tmp_path, flags):
    """What a kill would leave is copied before each rename and removal, and put back for the next job."""
    monkeypatch.setattr(claim, "DEAD_SECONDS", 0)  # the claim is this process's own
    night(notes_of(range(26)))
    notes = notes_of(range(1, 36)) | {13: ("p4", "Has rash."), 25: ("p8", "No rash.")}
    old, new, moments = whole_table("found"), afresh(notes), []

    def copying(action):
        def copy_first(*paths):
            if not any(word in paths[-1] for word in (".unfinished", ".claim", ".pending/", "_notes/", ".key")):
                moments.append(tmp_path / f"moment{len(moments)}")
                shutil.copytree("found", moments[-1], ignore=shutil.ignore_patterns("..claim*"))
            action(*paths)

        return copy_first

    with monkeypatch.context() as patch:
        for name in ("move", "remove_file"):
            patch.setattr(storage, name, copying(getattr(storage, name)))
        night(notes, **flags)
    shown = []
    for moment in moments:
        shutil.rmtree("found")
        moment.rename("found")
        shown.append([old, new].index(by_manifest("found")))
        rows = by_glob("found")
        for note in map(str, range(36)):  # whole, and once
            seen, *versions = ([row for row in own if row["note_id"] == note] for own in (rows, old, new))
            assert seen in versions or (not seen and (flags or versions[0] != versions[1]))
        night("notes.csv", **flags)
        assert whole_table("found") == new and not (shown[-1] and done)
    assert shown == sorted(shown) and shown.count(0) > 1 and shown.count(1) > 5


def test_every_task_may_run_twice(night, afresh, monkeypatch):
    notes, run = notes_of(range(2, 36)) | {13: ("p4", "Has rash.")}, steps.Step.run
    expected = afresh(notes)
    night(NOTES)
    monkeypatch.setattr(steps.Step, "run", lambda *given: run(*given) and run(*given))
    assert night(notes) == {"new": 6, "changed": 1, "unchanged": 27, "left": 2} and whole_table("found") == expected


def test_a_full_disk_costs_no_finished_note(night, afresh, done, small_disk, monkeypatch):
    monkeypatch.setattr(steps, "RETRY_SECONDS", (0, 0))
    output, filler, failures = f"{small_disk}/found/", small_disk / "filler", []
    night(notes_of(range(5)), output=output)
    old, new, all_done = whole_table(output), afresh(NOTES), []
    write_notes("notes.csv", NOTES)
    filler.write_bytes(bytes(shutil.disk_usage(small_disk).free))
    while True:  # a little more room each time
        try:
            night("notes.csv", output=output)
            break
        except (ClinmlmError, OSError) as error:
            failures.append(str(error))
        all_done += done
        assert "No space left" in failures[-1] and by_manifest(output) in (old, new)
        os.truncate(filler, filler.stat().st_size - 70_000)
    assert len(failures) > 2 and whole_table(output) == new
    assert all_done and "5" not in done  # the first batch was stored before the last failure


@pytest.mark.parametrize("seed", range(int(os.environ.get("CLINMLM_KILL_SEEDS", 1))))
def test_workers_and_launchers_are_killed_and_a_second_copy_is_refused(night, afresh, monkeypatch, tmp_path, seed):
    monkeypatch.setattr(batches, "MIN_BATCH_CHARS", 200_000)
    night(notes_of(range(10), 300))
    old, draws = whole_table("found"), random.Random(seed)
    write_notes("notes.csv", notes_of(range(1, 250), 300))
    words = arguments("predict", input="notes.csv", output="found/", direct_num_workers=2)
    finished = {}
    for victim in draws.sample(["worker", "launcher"], 2):
        with started(words, tmp_path, dict(os.environ)) as job:
            wanted = len(finished) + draws.randint(1, 2)
            wait_until(lambda: len(list(Path("found/.pending").glob("*.piece"))) >= wanted or not job.is_alive(), 600)  # noqa: B023
            workers = (launcher := psutil.Process(job.pid)).children()
            launcher.suspend()
            with pytest.raises(ClinmlmError, match="another job is writing there"):
                night("notes.csv")
            launcher.resume()
            time.sleep(draws.uniform(0, 0.05))
            with suppress(psutil.Error):
                (draws.choice(workers) if victim == "worker" else launcher).kill()
            job.join(600)
            wait_until(lambda: not any(map(is_running, workers)))  # noqa: B023
        if not job.exitcode:
            break
        finished = set(Path("found/.pending").glob("*.piece"))
        assert by_glob("found") == old or by_manifest("found") != old, Path("stderr").read_text()
    night("notes.csv")
    assert finished and whole_table("found") == afresh("notes.csv")
