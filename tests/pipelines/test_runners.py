"""The job in real worker processes: the local runner's, and Dask's."""

import json
import os
import signal
import stat
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest

from clinmlm.pipelines import runners, steps
from tests.helpers import clinmlm, wait_until
from tests.pipelines.launchers import forked
from tests.prediction.nights import notes_of, whole_table, write_notes
from tests.preprocessing.made_up import PLANTED, fail_to_store, make_notes, shards_of, visits_of, write_csv

pytestmark = pytest.mark.slow
NOTES = 700
STEPS = ("reading", "finding", "hashing", "writing")  # how lines of progress begin
# Runs first in every process that a test starts.
GUARD = """
import os, sys, time
def only_loopback(event, arguments):
    if event == "socket.connect" and isinstance(arguments[1], tuple) and arguments[1][0] not in ("127.0.0.1", "::1"):
        os._exit(99)
sys.addaudithook(only_loopback)
if "clinmlm.preprocessing.tokenizing.tokenizer_files" not in sys.orig_argv:
    sys.modules.update(torch=None, transformers=None, deepspeed=None)
if os.environ.get("WORKER_ID") == os.environ.get("LATE_WORKER", ""):
    time.sleep(3)
"""


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    """An environment in which a process has no torch, no model cache, and dies if it reaches beyond loopback."""
    folder = tmp_path_factory.mktemp("guard")
    (folder / "sitecustomize.py").write_text(GUARD)
    return {**os.environ, "PYTHONPATH": str(folder), "HF_HOME": str(folder / "empty")}


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    """One file, in which a note has a line that looks like a row."""
    rows = make_notes(NOTES, sentences=50)
    rows[5] = (*rows[5][:2], rows[5][2] + '\nn9999,p9999,"Visit 9999 was for fever."\n')
    return write_csv(tmp_path_factory.mktemp("notes") / "notes.csv", rows)


def outcome(job, folder):
    job.join(300)
    lines = (folder / "stderr").read_text().splitlines()
    return job.exitcode, [line for line in lines if not line.startswith(STEPS)]


def workers_of(launcher, folder):
    """Once they have finished a task."""
    wait_until(lambda: list(folder.glob("out/.*/progress/*-done-*")) or launcher.status() == psutil.STATUS_ZOMBIE, 300)
    first, second = launcher.children()
    return first, second


def test_worker_processes_give_the_shards_of_one_process_and_no_port_is_open(table, bert, build, guarded, tmp_path):
    command = f"-m clinmlm preprocess --input {table} --tokenizer {bert} --output out --direct_num_workers 2"
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with psutil.Popen([sys.executable, *command.split(), "--max_copies=2"], cwd=tmp_path, env=guarded, **pipes) as job:
        workers = workers_of(job, tmp_path)
        assert not any(process.net_connections("inet") for process in (job, *workers))
        [sockets] = {Path(link.laddr).parent for link in job.net_connections("unix") if link.laddr}
        assert stat.S_IMODE(sockets.stat().st_mode) == 0o700
        out, errors = job.communicate(timeout=300)
    assert job.returncode == 0 and "notes read" in out
    assert all(line.startswith(("columns", *STEPS)) for line in errors.splitlines())
    assert not any(worker.is_running() for worker in workers) and not sockets.exists()
    assert shards_of(tmp_path / "out") == shards_of(build(table, "--direct_num_workers", 1, "--max_copies", 2))
    assert visits_of(tmp_path / "out") == list(range(NOTES)) and len(shards_of(tmp_path / "out")) > 2


@pytest.mark.parametrize("late", ["worker_0", "worker_1"])
def test_a_workers_error_is_one_line_that_quotes_nothing_even_while_another_starts(bert, guarded, tmp_path, late):
    (tmp_path / "notes.csv").write_text(f'subject_id,text\n1,Fever.\n{PLANTED},"{PLANTED} has')
    fault = "row 3: a quote never closes, so the file is cut off or badly quoted; export it again"
    with forked(bert, tmp_path, guarded | {"LATE_WORKER": late}, "notes.csv") as job:
        assert outcome(job, tmp_path) == (1, [f"clinmlm: error: {tmp_path}/notes.csv, {fault}"])
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("victim", ["worker", "launcher"])
def test_a_stopped_job_leaves_no_process_and_says_how_to_go_on(table, bert, guarded, tmp_path, victim):
    (temporary := tmp_path / "tmp").mkdir()
    with forked(bert, tmp_path, guarded | {"TMPDIR": str(temporary)}, table) as job:
        workers = workers_of(launcher := psutil.Process(job.pid), tmp_path)
        workers[0].kill() if victim == "worker" else launcher.send_signal(signal.SIGTERM)
        status, [line] = outcome(job, tmp_path)
    [kept] = (tmp_path / "out").iterdir()
    assert (status, "a worker process died" in line) == ((1, True) if victim == "worker" else (143, False))
    assert line.endswith(f"run the same command to go on, or delete {kept}")
    assert not any(worker.is_running() for worker in workers) and not list(temporary.glob("beam*"))


@contextmanager
def dask_cluster(folder, environment):
    """A scheduler and two workers, whose working folder is not the launcher's."""
    folder.mkdir()
    where = folder / "scheduler.json"
    common = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0", "--scheduler-file", where]
    commands = [["scheduler", "--port", "0"], *[["worker", "--no-nanny", "--nthreads", "2"]] * 2]
    options = {"cwd": folder, "env": environment, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    processes = [subprocess.Popen([sys.executable, "-m", "dask", *words, *common], **options) for words in commands]
    try:
        from distributed import Client

        wait_until(lambda: where.exists() and where.read_text().endswith("}"))
        with Client(json.loads(where.read_text())["address"], set_as_default=False) as client:
            client.wait_for_workers(2, timeout=300)
            yield client
    finally:
        for process in processes:
            process.kill()
            process.wait()


def test_dask(table, build, build_refused, guarded, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "terms.tsv").write_text("term\nweather\n")
    flags = ["--lexicon", "terms.tsv", "--sample_sentences", 9000]
    with monkeypatch.context() as full_disk:  # so the job begins on the local runner, and goes on on Dask
        full_disk.setattr(steps, "RETRY_SECONDS", (0, 0))
        fail_to_store(full_disk, "notes/1-0.spill", 99)
        assert "to go on" in build_refused(table, *flags, output=tmp_path / "out")
    with dask_cluster(tmp_path / "cluster", guarded) as client:
        dask = ["--runner", "DaskRunner", "--dask_client_address", client.scheduler.address]
        corpus = build(table, *flags, *dask, output=tmp_path / "out")
        assert "going on from a stopped job" in capsys.readouterr().err
        assert all(client.run(lambda dask_worker: dask_worker.state.executed_count).values())
        notes = write_notes("few.csv", notes_of(range(60), 300))
        for output, more in (("on_dask/", dask), ("here/", [])):
            clinmlm("predict", *more, input=notes, lexicon="terms.tsv", output=output)
        assert whole_table("on_dask") == whole_table("here")

        # This path is another folder for each process, as a node's own disk would be.
        message = build_refused(table, *dask, output="/proc/self/cwd/local")
        assert "a worker does not see what the launcher wrote" in message and not (tmp_path / "local").exists()
    local = build(table, *flags)
    assert shards_of(corpus) == shards_of(local)
    assert (corpus / "manifest.json").read_bytes() == (local / "manifest.json").read_bytes()


def test_a_dask_cluster_of_the_jobs_own_admits_no_stranger(monkeypatch):
    import apache_beam as beam

    monkeypatch.setattr("distributed.deploy.local.CPU_COUNT", 1)
    job = runners.make_pipeline(runners.parse_options(["--runner=DaskRunner"], "preprocess"), 1)
    _ = job | beam.Create([1])
    with job.run().client as client:
        assert client.scheduler.address.startswith("tls://") and client.security.require_encryption


def test_sparks_job_server(table, build):
    if not (jar := os.environ.get("CLINMLM_SPARK_JAR")):
        pytest.skip("needs Java, and Beam's Spark job server jar in CLINMLM_SPARK_JAR")
    spark = ["--runner=SparkRunner", f"--spark_job_server_jar={jar}", "--spark_master_url=local[2]"]
    assert shards_of(build(table, *spark, "--environment_type=LOOPBACK")) == shards_of(build(table))
