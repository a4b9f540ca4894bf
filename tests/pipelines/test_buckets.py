"""From a bucket to a bucket, and on from there, against emulators on loopback."""

import gzip
import io
import json
import os
import re
import signal
import stat
import tempfile
import threading
import time
import uuid
import zipfile
from contextlib import ExitStack
from functools import cache, partial
from itertools import count
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from clinmlm.core import storage
from clinmlm.core.errors import ClinmlmError
from clinmlm.core.formats.corpus import Corpus
from clinmlm.core.storage import buckets
from clinmlm.notes.settings import NoteSettings
from clinmlm.pipelines import claim, steps
from clinmlm.pipelines.resuming import job_workspace
from clinmlm.prediction import PredictSettings, predict
from clinmlm.tagging import Tagger
from clinmlm.tagging.lexicons import carried_lexicon, store_lexicon
from tests.emulators import emulated
from tests.finetuning.made_up import save_encoder
from tests.helpers import clinmlm
from tests.prediction.nights import notes_of, rows_in, whole_table, write_notes
from tests.preprocessing.made_up import contents_of, make_notes, write_csv
from tests.pretraining.made_up import make_corpus, save_model
from tests.pretraining.ranks import Port, Ranks, assert_same_run, attempt, curve, last_step, refusal, train, wait_until

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("buckets")]
on_both = pytest.mark.parametrize("service", ["s3", "gs"], indirect=True)


@pytest.fixture(scope="module")
def emulator(tmp_path_factory):
    """Starts each at most once, and sends this process's clients there."""
    with ExitStack() as stack, pytest.MonkeyPatch.context() as patch:

        @cache
        def start(scheme):
            proxy = stack.enter_context(emulated(scheme, tmp_path_factory.mktemp("emulator")))
            for name, value in proxy.environment.items():
                patch.setenv(name, value)
            buckets._service.cache_clear()
            return proxy

        yield start


@pytest.fixture
def service(request, emulator):
    return emulator(request.param)


@pytest.fixture
def root(service, monkeypatch):
    monkeypatch.setattr(steps, "RETRY_SECONDS", (0, 0))
    service.page_size, service.denied, service.log, service.drops = 3, None, [], lambda _: False
    return f"{service.root}/{uuid.uuid4().hex[:8]}"


@pytest.fixture
def notes(root, tmp_path):
    """The same files on a disk and in the bucket."""
    (folder := tmp_path / "notes/deep").mkdir(parents=True)
    tables = [write_csv(tmp_path / "part.csv", make_notes(8, first=8 * number)).read_bytes() for number in range(4)]
    (folder.parent / "a.csv").write_bytes(tables[0])
    (folder / "b.csv").write_bytes(tables[1])
    (folder / "c.csv.gz").write_bytes(gzip.compress(tables[2]))
    with zipfile.ZipFile(folder / "d.zip", "w") as archive:
        archive.writestr("d.csv", tables[3])
    pq.write_table(pa.table({"text": ["Has fever."], "mrn": ["1"]}), folder / "e.parquet")
    (folder / "empty.txt").touch()
    storage.copy_folder(str(folder.parent), f"{root}/notes")
    buckets.put(f"{root}/notes2/other.csv", tables[0])
    return folder.parent


@on_both
def test_globs_and_ranges_mean_what_they_do_on_a_disk(root, notes):
    for pattern in ("", "/", "/a.csv", "/a", "/*.csv", "/**/*.csv", "/d*", "/*/[b-c].*", "/**", "/deep/?.csv"):
        on_disk = [(path.removeprefix(str(notes)), size) for path, size in storage.list_files(f"{notes}{pattern}")]
        assert [(f"{root}/notes{path}", size) for path, size in on_disk] == storage.list_files(f"{root}/notes{pattern}")
    buckets.put(f"{root}/large", data := os.urandom(3 << 16))
    with storage.open_file(f"{root}/large") as stream:
        assert stream.read() == data and stream.seek(-5, io.SEEK_END) and stream.read(9) == data[-5:]


@on_both
def test_preprocess_and_tag_give_what_they_do_on_a_disk_past_transient_failures(
    service, root, notes, build, build_refused, printed
):
    service.failing = ["GET .*a.csv", "GET .*prefix=", "(PUT|POST) ", "GET .*spill"]
    service.denied = re.escape(f"prefix={root.rpartition('/')[2]}/corpus") + "(?!/)"  # rights end at the folder
    build(f"{root}/notes", "--max_copies", 2, output=f"{root}/corpus/")
    assert not service.failing and contents_of(f"{root}/corpus") == contents_of(build(notes, "--max_copies", 2))
    assert any(re.search("continuation-token|pageToken", path) for _, path, _ in service.log)
    assert "--overwrite" in build_refused(notes, output=f"{root}/corpus")
    tagged = (
        [json.loads(line)["text"] for line in printed("tag", input=each).splitlines()]
        for each in (notes, f"{root}/notes")
    )
    assert next(tagged) == next(tagged)


@on_both
def test_a_denied_request_is_one_line_and_leaves_nothing(service, root, notes, build_refused, refused):
    service.denied = "GET .*b.csv"
    assert f"{root}/notes/deep/b.csv: Permission denied" in build_refused(f"{root}/notes", output=f"{root}/corpus")
    assert not storage.list_files(f"{root}/corpus")
    service.denied = "PUT|POST"
    assert "Permission denied" in build_refused(notes, output=f"{root}/corpus")
    service.denied = "."
    assert "Permission denied" in refused("tag", input=f"{root}/notes") and "denied" in refused("inspect", f"{root}/c")


@on_both
@pytest.mark.usefixtures("plain_runner")
def test_a_job_goes_on_unless_an_object_has_changed(service, root, build, build_refused, tmp_path, capsys, monkeypatch):
    table, said = write_csv(tmp_path / "notes.csv", make_notes(12)), []
    for name in ("MIN_UNIT_BYTES", "MIN_SLICE_BYTES"):  # so it is read in slices, and looked at again at the end
        monkeypatch.setattr(f"clinmlm.pipelines.reading.units.{name}", table.stat().st_size // 2)
    service.page_size = 1000
    for old, new in [(b"", b""), (b"Visit 1", b"Visit 2")]:
        buckets.put(notes := f"{root}/notes.csv", table.read_bytes())
        service.denied = r"DELETE .*shards.*0\.tar"  # the shard has been copied into place
        assert "run the same command to go on" in build_refused(notes, "--overwrite", output=f"{root}/corpus")
        service.denied, _ = None, capsys.readouterr()
        if old:
            table.write_bytes(table.read_bytes().replace(old, new))
            buckets.put(notes, table.read_bytes())
        build(notes, "--overwrite", output=f"{root}/corpus")
        said.append(capsys.readouterr().err)
        assert contents_of(f"{root}/corpus") == contents_of(build(table))
    assert "going on" in said[0] and "changed: input" in said[1]


@pytest.mark.parametrize("service", ["s3"], indirect=True)  # test_dataflow has one in Google's
def test_a_table_of_findings_is_updated_in_a_bucket(service, root, tmp_path):
    service.page_size = 1000
    for notes in (notes_of(range(6)), notes_of(range(1, 8)) | {3: ("p1", "Has rash.")}):
        buckets.put(f"{root}/notes/a.csv", write_notes(tmp_path / "a.csv", notes).read_bytes())
        counts = predict(PredictSettings(input=[f"{root}/notes"], output=f"{root}/notes/found/"))["update"]
    assert counts == {"new": 2, "changed": 1, "unchanged": 4, "left": 1, "opted_out": 0}
    predict(PredictSettings(input=[tmp_path / "a.csv"], output=f"{root}/found.parquet"))
    storage.copy_folder(root, str(tmp_path / "copy"))
    assert whole_table(tmp_path / "copy/notes/found") == rows_in([tmp_path / "copy/found.parquet"])
    assert storage.names_in(root) == {"notes", "found.parquet", "found.parquet.json"}


@on_both
def test_a_reply_that_breaks_off_is_asked_for_again(service, root):
    buckets.put(f"{root}/page", data := os.urandom(50_000))
    service.cut = ["GET .*page"]
    assert storage.read_bytes(f"{root}/page", 7, 40_000) == data[7:40_000] and not service.cut


@on_both
def test_a_read_outlasts_silence_and_dropped_replies_but_not_its_patience(service, root, monkeypatch):
    buckets.put(path := f"{root}/page", b"tokens")
    monkeypatch.setattr(buckets, "_service", cache(buckets._service.__wrapped__))
    monkeypatch.setattr(buckets, "SILENCE_SECONDS", 1)
    monkeypatch.setattr(buckets, "_LONGEST_PAUSE", 0.05)
    is_read, numbers = threading.Event(), count()
    service.drops = lambda _: is_read.wait(180) if (number := next(numbers)) == 0 else number < 12
    assert storage.read_bytes(path, 1, 4) == b"oke"
    is_read.set()
    service.drops = lambda _: True
    for seconds, unless in [(0.2, bool), (600, lambda: True)]:
        with buckets.waiting(seconds, unless), pytest.raises(buckets.BucketAwayError):
            storage.read_bytes(path, 1, 4)


@on_both
def test_an_empty_folder_is_listed_once(service, root):
    assert not storage.list_files(f"{root}/empty/") and not storage.names_in(f"{root}/empty")
    assert len(service.log) == 2 and not storage.list_files(f"{root}/empty")
    assert not any(re.search("prefix=[^&]*empty(?!/)", path) for _, path, _ in service.log)


@pytest.mark.parametrize("service", ["gs"], indirect=True)
def test_googles_credentials_need_name_no_project(service, root, monkeypatch):
    from google.auth.credentials import AnonymousCredentials

    buckets.put(f"{root}/a", b"text")
    for name in ("STORAGE_EMULATOR_HOST", "GOOGLE_CLOUD_PROJECT", "GCLOUD_PROJECT"):  # with the first, none is needed
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("API_ENDPOINT_OVERRIDE", service.url)
    monkeypatch.setattr("google.auth.default", lambda *_, **__: (AnonymousCredentials(), None))
    own = buckets._Gcs()
    assert service.url == own._client._connection.API_BASE_URL
    assert own.get(*f"{root}/a".split("/", 3)[2:], 0, None) == b"text"


@on_both
def test_a_second_job_is_refused_and_a_late_task_leaves_nothing(root, monkeypatch):
    monkeypatch.setattr(claim, "RENEW_SECONDS", 0.1)
    with claim.claimed(root), job_workspace(root, NoteSettings(input=["a"]), lambda _: None) as work:
        with pytest.raises(ClinmlmError, match="another job is writing there"), claim.claimed(root):
            pytest.fail("both jobs have the folder")
        assert work.is_in_use()
    late = steps.Step("late", len, lambda work, _: storage.write_bytes(work.path("shards/0.tar"), b"tokens"))
    with pytest.raises(ClinmlmError):
        late.run(work, 0)
    assert not storage.list_files(f"{root}/")


def use(environment, _rank):
    os.environ.update(environment)


@pytest.mark.parametrize("service", ["s3"], indirect=True)
def test_a_corpus_in_a_bucket_trains_as_from_a_disk(service, root, printed, refused, tmp_path, monkeypatch):
    corpus, model = tmp_path / "corpus", save_encoder(tmp_path / "model")
    notes = write_csv(tmp_path / "notes.csv", make_notes(200))
    clinmlm("preprocess", input=notes, tokenizer=model, output=corpus, heldout_fraction=0.3)
    storage.copy_folder(str(corpus), remote := f"{root}/corpus")
    assert printed("inspect", remote, json=True) == printed("inspect", corpus, json=True)
    audit = {"model": model, "base": model, "notes": 12, "rounds": 1}
    assert printed("audit", corpus=remote, **audit) == printed("audit", corpus=corpus, **audit)
    flags = {"model": model, "steps": 6, "batch_size": 2, "block_size": 40, "log_every": 1, "eval_blocks": 2}
    train(flags | {"corpus": corpus, "output": tmp_path / "disk"})
    on_bucket = partial(train, before=partial(use, service.environment))
    on_bucket(flags | {"corpus": remote, "output": tmp_path / "bucket", "stop_after": 3})
    service.log.clear()
    on_bucket(flags | {"corpus": remote, "output": tmp_path / "bucket"})
    assert curve(tmp_path / "bucket") == curve(tmp_path / "disk")
    fetched = [size for _, path, size in service.log if re.search(r"train-\d+\.tar", path)]
    assert 0 < len(fetched) <= 2 and set(fetched) <= {entry.size for _, entry in Corpus(corpus).pages("train")}

    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    copy = Path((opened := Corpus(remote)).tokenizer_folder)
    assert stat.S_IMODE(copy.stat().st_mode) == 0o700
    del opened
    storage.remove(f"{remote}/train-00000.tar")
    assert not copy.exists() and "train-00000.tar: the shard is missing" in refused("inspect", remote)


def with_little_patience(environment, rank):
    """A short --timeout_seconds would do this too, but fails on a busy host."""
    use(environment, rank)
    buckets.waiting = partial(lambda waiting, _, unless: waiting(0.5, unless), buckets.waiting)


def after_pages(number):
    """Whether a request comes after so many for training shards."""
    numbers = count()
    return lambda request: "/train-" in request and next(numbers) >= number


@pytest.mark.parametrize("service", ["s3"], indirect=True)
def test_a_run_saves_if_its_bucket_stays_away_and_no_fault_changes_its_losses(service, root, tmp_path):
    corpus = make_corpus(tmp_path / "corpus", shards=(20, 20), page_tokens=150)
    flags = {"model": save_model(tmp_path / "model"), "steps": 60, "batch_size": 2, "block_size": 40, "log_every": 1}
    train(flags | {"corpus": corpus, "output": tmp_path / "disk"}, 2)
    storage.copy_folder(str(corpus), root)
    flags |= {"corpus": root, "output": (run := tmp_path / "bucket")}

    service.drops = after_pages(14)
    stopped = attempt(flags, 2, before=partial(with_little_patience, service.environment))
    (line,) = (line for line in stopped.stderr.splitlines() if "error" in line.lower())
    assert stopped.statuses == [75, 75] and "the same command goes on" in line
    saved = last_step(run)
    assert [path.name for path in (run / "checkpoints").iterdir()] == [f"step_{saved:07d}"]

    service.drops = after_pages(14)
    with Ranks(flags, 2, before=partial(use, service.environment)) as waiting:
        wait_until(lambda: last_step(run) > saved)
        for process in waiting.processes:
            os.kill(process.pid, signal.SIGTERM)
        waiting.wait()
    assert waiting.statuses == [143, 143] and (run / f"checkpoints/step_{last_step(run):07d}").is_dir()

    numbers, is_late, back_at = count(), after_pages(8), cache(lambda: time.monotonic() + 3)
    service.drops = lambda request: next(numbers) % 7 == 0 or (is_late(request) and time.monotonic() < back_at())
    train(flags, 2, before=partial(use, service.environment))
    assert back_at.cache_info().hits > 3
    assert_same_run(run, tmp_path / "disk")


@on_both
def test_a_new_run_whose_bucket_never_answers_is_not_requeued(service, root, tmp_path):
    with Port() as deaf:
        nowhere = dict.fromkeys(["AWS_ENDPOINT_URL", "STORAGE_EMULATOR_HOST"], f"http://127.0.0.1:{deaf.number}")
        before = partial(with_little_patience, service.environment | nowhere)
        line = refusal({"corpus": root, "model": tmp_path, "output": tmp_path / "run"}, before=before)
    assert "check the endpoint" in line


@pytest.mark.parametrize("scheme", ["hdfs", "azfs"])
def test_other_schemes_are_refused(scheme, refused):
    assert "only s3:// and gs://" in refused("tag", input=f"{scheme}://host/notes")


@pytest.mark.parametrize("service", ["s3"], indirect=True)
def test_a_buckets_lexicon_is_fetched_once_for_a_machine(root, tmp_path, monkeypatch):
    (tmp_path / "terms.tsv").write_text("term\tcode\nzorb\tZ1\n")
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    store_lexicon([str(tmp_path / "terms.tsv")], root)
    path = carried_lexicon(root).path
    [copy] = scratch.iterdir()
    assert not copy.stat().st_mode & 0o077
    monkeypatch.delattr(storage, "open_file")
    assert [entity.code for entity in Tagger([path]).entities("zorb", [(0, 4)])] == ["Z1"]
