"""A stopped job goes on, unless something has changed. `test_kills` stops real processes."""

import gzip
import os
import random
import shutil
import stat
from collections import Counter

import pytest
from cryptography.exceptions import InvalidTag

from clinmlm.core import storage
from clinmlm.core.errors import ClinmlmError
from clinmlm.core.storage.shuffle import decrypt
from clinmlm.pipelines import claim, reading, resuming, same_code, steps
from clinmlm.pipelines.job_keys import key_path
from clinmlm.pipelines.reading import units
from clinmlm.preprocessing.steps import intake
from tests.preprocessing.made_up import contents_of, make_notes, visits_of, write_csv

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("plain_runner")]
HEADER = ["note_id", "subject_id", "text", "patient_name"]
ROWS = [(*row[:2], f"{row[2]} Zebulon Quill has zorp.", "Zebulon Quill") for row in make_notes(45)]
RULES = "# Zebulon's rules\n{}\n"


@pytest.fixture(autouse=True)
def small(tmp_path, monkeypatch):
    monkeypatch.setattr(intake, "MIN_SHARD_CHARS", 3000)
    monkeypatch.setattr(units, "MIN_UNIT_BYTES", 1000)
    monkeypatch.setattr(units, "MIN_SLICE_BYTES", 1500)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def notes(tmp_path):
    plain = write_csv(tmp_path / "notes.csv", ROWS, HEADER)
    (packed := tmp_path / "notes.csv.gz").write_bytes(gzip.compress(plain.read_bytes(), 0))
    return packed


@pytest.fixture
def ran(monkeypatch):
    """Each task that has run to its end, by its step."""
    done, run = [], steps.Step._run
    monkeypatch.setattr(steps.Step, "_run", lambda step, work, n: (run(step, work, n), done.append((step.name, n))))
    return done


@pytest.fixture
def stop(build, notes, ran, tmp_path):
    """Runs the job until Ctrl-C, after its second shard, and gives its workspace."""

    def run_and_stop(*flags):
        def interrupted(step, work, number):
            run(step, work, number)
            if ran[-1] == ("writing shards", 1):
                raise KeyboardInterrupt

        with pytest.MonkeyPatch.context() as patch, pytest.raises(SystemExit, match="130"):
            run = steps.Step._run
            patch.setattr(steps.Step, "_run", interrupted)
            build(notes, *flags, output=tmp_path / "out")
        return next((tmp_path / "out").glob(".unfinished-*"), None)

    return run_and_stop


def test_no_task_is_run_twice_and_nothing_is_left(stop, build, build_refused, notes, ran, tmp_path, capsys):
    kept = stop("--max_copies", 2)
    assert capsys.readouterr().err.endswith(f"run the same command to go on, or delete {kept}\n")
    assert "no such lexicon" in build_refused(notes, "--lexicon", "lost.tsv", output="out")  # which costs nothing
    assert "--runner Nonesuch" in build_refused(notes, "--max_copies", 2, "--runner", "Nonesuch", output="out")
    finished = len(ran)
    build(notes, "--max_copies", 2, output=(moved := kept.parent.rename(tmp_path / "moved")))
    assert f"going on from a stopped job, {finished} of whose tasks" in capsys.readouterr().err
    resumed, unbroken = Counter(ran), build(notes, "--max_copies", 2)
    assert resumed == Counter(ran[resumed.total() :]) and contents_of(moved) == contents_of(unbroken)
    assert not contents_of(tmp_path / "state")


def test_a_kill_at_any_write_even_under_overwrite(build, build_refused, notes, tmp_path, monkeypatch):
    """What a kill would leave is copied before each rename and removal, and put back for the next job."""
    monkeypatch.setattr(claim, "DEAD_SECONDS", 0)  # the claim is this process's own
    expected = contents_of(build(notes, "--max_copies", 2))
    old = contents_of(out := build(write_csv(tmp_path / "old.csv", make_notes(99)), output=tmp_path / "out"))
    draws, moments = random.Random(0), []

    def copying(action):
        def copy_first(*paths):
            is_public = ".unfinished" not in paths[-1] and paths[-1].startswith(str(out))
            if ".claim" not in paths[-1] and draws.random() < (0.4 if is_public else 0.03) + ("in-use" in paths[-1]):
                moments.append(moment := tmp_path / f"moment{len(moments)}")
                for name in ("out", "state"):
                    shutil.copytree(tmp_path / name, moment / name, ignore=shutil.ignore_patterns("..claim*"))
            action(*paths)

        return copy_first

    with monkeypatch.context() as patch:
        for name in ("move", "remove_file"):
            patch.setattr(storage, name, copying(getattr(storage, name)))
        build(notes, "--max_copies", 2, "--overwrite", output=out)

    def put_back(moment):
        for name in ("out", "state"):
            shutil.rmtree(tmp_path / name)
            shutil.copytree(moment / name, tmp_path / name)

    seen = Counter()
    for moment in moments:
        put_back(moment)
        shown = {name: data for name, data in contents_of(out).items() if not name.startswith(".")}
        seen[("none", "old", "new")[(shown == old) + 2 * (shown == expected)]] += 1
        assert shown in (old, expected) or "manifest.json" not in shown
        assert contents_of(build(notes, "--max_copies", 2, "--overwrite", output=out)) == expected
        assert not any(name.endswith(".key") for name in contents_of(tmp_path / "state"))
    assert min(seen["old"], seen["none"]) > 2 and seen["new"]
    put_back(moments[-1])
    assert contents_of(build(notes, "--max_copies", 2, output=out)) == expected  # it had written its manifest
    put_back(moments[-1])
    assert "finished corpus" in build_refused(notes, "--max_copies", 3, output=out) and contents_of(out) == expected


def edited(path, old, new):
    return lambda *_: storage.write_bytes(path, storage.read_bytes(path).replace(old.encode(), new.encode()))


def with_another_note(notes, _):
    notes.write_bytes(gzip.compress(gzip.decompress(notes.read_bytes()).replace(b"Visit 7 ", b"Visit 8 "), 0))


def upgraded(_, monkeypatch):
    versions = resuming._versions() | {"the version of clinmlm": "another"}
    monkeypatch.setattr(resuming, "_versions", lambda: versions)


CHANGES = {
    "input": with_another_note,
    "lexicon": edited("terms.tsv", "zorp", "weather"),
    "tokenizer": edited("bert/tokenizer.json", '"fever"', '"fevxr"'),
    "excluded patients": edited("list.txt", "p1", "p2"),
    "excluded notes": edited("test.txt", "cough", "rash"),
    "context rules": edited("rules.yaml", "Zebulon", "Quill"),
    "key or roster": edited("key", "x", "y"),
    "key or roster ": edited("roster.csv", "Zeb", "Ned"),
    "--min_entities": edited("recipe.yaml", "1", "2"),
    "the version of clinmlm": upgraded,
}


@pytest.fixture
def flags(bert, tmp_path):
    shutil.copytree(bert, tmp_path / "bert")
    files = {
        "lexicon": ("terms.tsv", "term\nzorp\n"),
        "exclude_patients": ("list.txt", "p1\n"),
        "exclude_notes": ("test.txt", "Zebulon Quill has had a cough."),
        "context_rules": ("rules.yaml", RULES),
        "pseudonym_key": ("key", "x" * 40),
        "roster": ("roster.csv", "subject_id,name\np3,Zeb Quill\n"),
        "recipe": ("recipe.yaml", "min_entities: 1\n"),
    }
    for name, text in files.values():
        (tmp_path / name).write_text(text)
    return ["--tokenizer=bert", "--pseudonymise", *(f"--{flag}={name}" for flag, (name, _) in files.items())]


@pytest.mark.parametrize("name", CHANGES)
def test_a_change_is_named_and_never_mixed_in(stop, flags, build, notes, ran, monkeypatch, capsys, name):
    kept = stop(*flags)
    CHANGES[name](notes, monkeypatch)
    ran.clear()
    build(notes, *flags, output="out")
    assert f"starts afresh, since these have changed: {name.strip()}\n" in capsys.readouterr().err
    assert ("unpacking", 0) in ran and not kept.exists() and not key_path(str(kept)).exists()


def test_what_is_kept_is_closed_and_gives_no_name_away(stop, flags, build, notes, tmp_path, capsys):
    kept = stop(*flags)
    key = key_path(str(kept))
    assert stat.S_IMODE(key.stat().st_mode) == 0o600 and stat.S_IMODE(key.parent.stat().st_mode) == 0o700
    assert not any(path.stat().st_mode & 0o007 for path in [kept, *kept.rglob("*")])
    files = contents_of(kept)
    assert not any(word in data for data in files.values() for word in (b"Zebulon", b"Visit ", key.read_bytes()))
    with pytest.raises(InvalidTag):  # it still has its identifiers, so the job's key is not enough
        decrypt(files["unpacked/0-0.block"], key.read_bytes())
    assert "going on" not in capsys.readouterr().err
    build(notes, *flags, output="out")
    assert "going on" in capsys.readouterr().err


@pytest.mark.parametrize(("left", "cause"), [(None, ".key, is not there"), (b"short", "its files are damaged")])
def test_with_no_key_the_job_starts_afresh_and_says_so(stop, build, notes, tmp_path, capsys, left, cause):
    key = key_path(str(kept := stop()))
    key.write_bytes(left) if left else key.unlink()
    assert visits_of(build(notes, output=tmp_path / "out")) == list(range(45)) and not kept.exists()
    assert cause in capsys.readouterr().err


@pytest.mark.parametrize("state", ["notes.csv/state", "out/.state"])
def test_a_job_whose_key_has_no_safe_place_keeps_nothing(stop, tmp_path, monkeypatch, capsys, state):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / state))
    assert not stop() and not (tmp_path / "out").exists()
    assert "cannot go on if it is stopped; set XDG_STATE_HOME" in capsys.readouterr().err


def test_a_damaged_scratch_file_is_one_line_and_the_next_job_is_whole(stop, build, build_refused, notes, tmp_path):
    for spill in stop().glob("notes/*.spill"):
        spill.write_bytes(spill.read_bytes()[:-9])
    assert "a scratch file is damaged; run the job again" in build_refused(notes, output="out")
    assert visits_of(build(notes, output=tmp_path / "out")) == list(range(45))


def test_a_worker_that_lacks_the_key_costs_no_finished_task(stop, flags, build_refused, notes, monkeypatch):
    kept = stop(*flags)
    (kept / "progress/reading notes-done-1").unlink()
    reading._load_pseudonymiser.cache_clear()
    stage = reading.stage
    monkeypatch.setattr(reading, "stage", lambda *given: (stage(*given), storage.remove_file("key"))[0])
    message = build_refused(notes, *flags, output="out")
    assert "the key is not there" in message and message.endswith(f"to go on, or delete {kept}") and kept.exists()


@pytest.mark.parametrize("change", ["rewritten", "closed"])
def test_a_file_rewritten_between_two_slices_makes_no_corpus(build, build_refused, monkeypatch, tmp_path, change):
    table, run = write_csv(tmp_path / "notes.csv", ROWS, HEADER), steps.Step._run
    os.utime(table, (0, 0))

    def run_and_change(step, work, number):
        run(step, work, number)
        if (step.name, number) == ("reading notes", 0):
            table.chmod(0o400) if change == "closed" else edited(str(table), "zorp", "zarp")()

    monkeypatch.setattr(steps.Step, "_run", run_and_change)
    if change == "closed":
        assert visits_of(build(table)) == list(range(45))
    else:
        assert "notes.csv: was changed while the job ran" in build_refused(table, output="out")
        assert not (tmp_path / "out").exists()


def test_a_clusters_worker_with_another_word_list_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("clinmlm.__file__", str(tmp_path / "__init__.py"))
    monkeypatch.setattr(same_code, "code_digests", same_code.code_digests.__wrapped__)
    (words := tmp_path / "tagging/wordlists/event.txt").parent.mkdir(parents=True)
    (tmp_path / "tagging/__init__.py").touch()
    words.write_text("fall\n")
    same_code.check_code(launchers := same_code.code_digests())
    words.write_text("fall\nzorp\n")
    with pytest.raises(ClinmlmError, match="another clinmlm"):
        same_code.check_code(launchers)
