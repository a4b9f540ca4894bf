"""Beam's real DataflowRunner, against a stand-in for the service and an emulated bucket, both on loopback."""

import multiprocessing
import os
import runpy
import signal
import subprocess
import sys
import time
import uuid
from contextlib import contextmanager

import pytest
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.options.pipeline_options_validator import PipelineOptionsValidator
from apache_beam.portability.api import beam_runner_api_pb2
from apache_beam.runners import DataflowRunner
from apache_beam.utils import retry
from google.cloud import dataflow

from clinmlm.cli import main
from clinmlm.core import storage
from clinmlm.core.errors import ClinmlmError
from clinmlm.core.storage import buckets
from clinmlm.pipelines import runners
from clinmlm.pipelines.dataflow import job as dataflow_job
from clinmlm.pipelines.dataflow import options as dataflow_options
from clinmlm.preprocessing import PreprocessSettings
from tests.emulators import emulated
from tests.helpers import ROOT, wait_until
from tests.pipelines.dataflow_service import PROJECT, REGION, dataflow_service
from tests.pipelines.test_services import IMAGE, check_graph, flags_of
from tests.pipelines.worker_image import RUN_STAGED, install_image
from tests.prediction.nights import whole_table
from tests.preprocessing.made_up import make_notes, write_csv

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("dataflow")]
GUARD = ROOT / "tests/offline"
FORK = multiprocessing.get_context("fork")  # this process has Beam imported, and the warm server has not


@pytest.fixture(autouse=True)
def _no_credentials(monkeypatch):
    monkeypatch.setattr("google.auth.default", lambda *_, **__: pytest.fail("credentials were looked for"))


@pytest.fixture(scope="module")
def bucket(tmp_path_factory):
    with emulated("gs", tmp_path_factory.mktemp("emulator")) as proxy, pytest.MonkeyPatch.context() as patch:
        for name, value in proxy.environment.items():
            patch.setenv(name, value)
        buckets._service.cache_clear()
        yield proxy
    buckets._service.cache_clear()


def script_flags(folder, temp_location="gs://notes/tmp"):
    return flags_of("dataflow.sh", {"PROJECT": PROJECT, "REGION": REGION, "TEMP_LOCATION": temp_location}, folder)


def launch(arguments, environment, log):
    """In a process that is refused every address but loopback, and that waits for moments in place of minutes."""
    os.environ.update(environment)
    runpy.run_path(str(GUARD / "sitecustomize.py"))
    dataflow_job.POLL_SECONDS = 0.02
    dataflow_job.DENIED_SECONDS = dataflow_job.CAUSE_SECONDS = 0.3
    retry.Clock.sleep = lambda *_: time.sleep(0.01)
    sys.stderr = log.open("w")
    main(arguments)


class Job:
    """One user's command, which may be run several times."""

    def __init__(self, root, service, bert, environment, folder):
        self.service, self.environment, self.log = service, environment, folder / "stderr"
        self.output, self.notes = f"{root}/corpus", write_csv(folder / "notes.csv", make_notes(30))
        buckets.put(f"{root}/notes.csv", self.notes.read_bytes())
        self.command = ["preprocess", f"--input={root}/notes.csv", f"--tokenizer={bert}", f"--output={self.output}"]
        self.flags = [*script_flags(folder, f"{root}/tmp"), f"--dataflow_endpoint={service.url}", "--no_auth"]

    @contextmanager
    def started(self, *more, on_dataflow=True):
        arguments = [*self.command, *self.flags * on_dataflow, *more]
        self.process = FORK.Process(target=launch, args=[arguments, self.environment, self.log])
        self.service.log.clear()
        self.process.start()
        try:
            yield self.process
        finally:
            self.process.kill()
            self.process.join()

    def wait_for_polls(self):
        wait_until(lambda: "poll" in self.service.log or not self.process.is_alive())
        assert self.process.is_alive(), self.log.read_text()

    def error(self, *more, **options):
        with self.started(*more, **options) as process:
            process.join(180)
        *_, line = self.log.read_text().splitlines()
        assert process.exitcode == 1 and line.startswith("clinmlm: error: "), self.log.read_text()
        return line

    def files(self):
        """But for the launcher's claim."""
        return {path: storage.read_bytes(path) for path, _ in storage.list_files(self.output) if ".claim-" not in path}

    def is_on_record(self):
        return f"{self.output}/.dataflow-job" in dict(storage.list_files(self.output))


@pytest.fixture
def job(bucket, bert, offline, tmp_path):
    with dataflow_service() as service:
        yield Job(f"{bucket.root}/{uuid.uuid4().hex[:8]}", service, bert, offline, tmp_path)


def test_workers_with_only_what_the_image_holds_make_the_local_outputs_past_broken_polls(job, build, tmp_path):
    (tmp_path / "image").mkdir()
    python, service = install_image(tmp_path / "image"), job.service
    assert not list(python.parents[1].glob("lib/*/site-packages/t[or][ra][cn]*"))  # torch, transformers
    storage.write_bytes(key := job.output.replace("corpus", "key"), b"made up " * 8)
    flags = ["--max_copies=2", "--pseudonymise", f"--pseudonym_key={key}", "--patterns_are_enough"]
    service.submissions, service.polls = [503], ["PENDING", 404, 503, None, 429, "PAUSED", "RUNNING"]
    with job.started(*flags) as process:
        job.wait_for_polls()
        [submitted] = service.jobs.values()  # though it was sent twice
        staged = storage.read_bytes(submitted.environment.sdk_pipeline_options["options"]["pipelineUrl"])
        environment = {name: value for name, value in job.environment.items() if name != "PYTHONDONTWRITEBYTECODE"}
        options = {"input": staged, "env": environment, "cwd": tmp_path / "image", "timeout": 300}
        subprocess.run([python, "-c", RUN_STAGED], check=True, **options)
        service.polls += ["RESOURCE_CLEANING_UP", "DONE"]
        process.join(180)
    assert process.exitcode == 0 and "cancel" not in service.log, job.log.read_text()
    check_graph(beam_runner_api_pb2.Pipeline.FromString(staged))
    [pool] = submitted.environment.worker_pools
    assert pool.ip_configuration == dataflow.WorkerIPAddressConfiguration.WORKER_IP_PRIVATE and not pool.packages
    assert pool.autoscaling_settings.algorithm == dataflow.AutoscalingAlgorithm.AUTOSCALING_ALGORITHM_NONE
    assert (pool.num_workers, pool.num_threads_per_worker, pool.worker_harness_container_image) == (8, 0, IMAGE)
    local = {path.name: path.read_bytes() for path in build(job.notes, *flags).glob("*.tar")}
    made = {path.removeprefix(f"{job.output}/"): data for path, data in job.files().items()}
    assert local and local.items() <= made.items() and not [name for name in made if name.startswith(".")]

    job.command = ["predict", job.command[1], f"--output={job.output}-found/"]
    service.polls = ["RUNNING"]
    with job.started() as process:
        job.wait_for_polls()
        *_, submitted = service.jobs.values()
        options["input"] = storage.read_bytes(submitted.environment.sdk_pipeline_options["options"]["pipelineUrl"])
        subprocess.run([python, "-c", RUN_STAGED], check=True, **options)
        [terms] = python.parents[1].glob("lib/*/site-packages/clinmlm/tagging/wordlists/event.txt")
        terms.unlink()  # it may be a hard link into the installer's cache
        terms.write_text("zorp\n")
        stale = subprocess.run([python, "-c", RUN_STAGED], capture_output=True, **options)
        assert b"ClinmlmError: a worker has another clinmlm" in stale.stderr
        service.polls += ["DONE"]
        process.join(180)
    assert process.exitcode == 0, job.log.read_text()
    storage.copy_folder(f"{job.output}-found", str(tmp_path / "found"))
    main(["predict", f"--input={job.notes}", f"--output={tmp_path}/here/"])
    assert whole_table(tmp_path / "found") == whole_table(tmp_path / "here")


TRACEBACK = """Error message from worker: generic::unknown: Traceback (most recent call last):
  File "steps.py", line 63, in _guarded
{}: {} [while running 'reading notes']
"""


@pytest.mark.parametrize(
    ("state", "errors", "told"),
    [
        (
            "FAILED",
            [TRACEBACK.format("ClinmlmError", "a.csv: is cut"), "Failed. " * 90],
            "error: a.csv: is cut",
        ),
        ("FAILED", ["Workflow failed.", "Quota 'CPUS' exceeded."], "on DataflowRunner (Quota 'CPUS' exceeded.)"),
        ("CANCELLED", [], "job-0 (a-project, europe-north1) was cancelled there"),
    ],
)
def test_a_job_that_ends_badly_is_one_line_with_its_cause(job, state, errors, told):
    job.service.polls, job.service.errors = ["RUNNING", state], errors
    assert told in job.error() and not job.is_on_record()


def test_a_stopped_launcher_cancels_until_the_job_has_ended(job):
    service = job.service
    service.refused_cancels, service.when_cancelled = 2, ["CANCELLING"]
    with job.started() as process:
        job.wait_for_polls()
        files = job.files()
        os.kill(process.pid, signal.SIGTERM)
        wait_until(lambda: service.log.count("cancel") > 4)
        assert job.files().keys() == files.keys() and job.is_on_record()
        service.when_cancelled[:] = ["CANCELLED"]
        process.join(180)
    assert process.exitcode == 143 and not job.is_on_record()


@pytest.mark.parametrize("fault", ["polling is denied", "the launcher is killed", "no submission is answered"])
def test_the_scratch_files_of_a_job_that_may_be_alive_are_neither_deleted_nor_used(job, fault):
    service = job.service
    if fault == "polling is denied":
        service.polls = ["RUNNING", 403]
        assert "lost sight of the Dataflow job job-0" in job.error()
        assert "cannot tell whether" in job.error()
    elif fault == "no submission is answered":
        service.submissions = [503] * 4
        assert "may have started, but no answer came" in job.error()
    else:
        with job.started():
            job.wait_for_polls()
    files, service.polls = job.files(), ["CANCELLING"]
    assert any("/units/" in path for path in files)
    assert "`gcloud dataflow jobs cancel job-0 --project a-project" in job.error()
    assert "may still be writing there" in job.error("--overwrite", "--seed=1", on_dataflow=False)
    assert job.files() == files and len(service.jobs) == 1
    service.polls = ["CANCELLED"]
    assert "job-1 (a-project, europe-north1) was cancelled" in job.error()


def test_a_refused_submission_frees_the_folder(job, bucket, monkeypatch):
    job.service.submissions, job.service.polls = [403] * 4, ["DONE"]
    assert "did not take the job (Forbidden" in job.error() and not job.is_on_record()
    monkeypatch.setattr(bucket, "denied", "pipeline.pb")
    bucket.log.clear()
    assert "Could not upload to GCS path gs://notes/" in job.error() and not job.service.log
    assert sum("pipeline.pb" in path for _, path, _ in bucket.log) == 1  # and not for ten minutes


def test_an_unreachable_path_is_refused_before_anything_is_read_made_or_sent(job, tmp_path):
    line = job.error("--input=missing.csv", "--pseudonymise", f"--pseudonym_key={tmp_path}/key")
    assert "cannot reach --input missing.csv" in line and f"cannot reach --pseudonym_key {tmp_path}/key" in line
    assert not (job.service.log or job.files() or (tmp_path / "key").exists())


PUBLIC = ["--use_public_ips"]


@pytest.mark.parametrize(
    ("flags", "changes", "told"),
    [
        ([], {"output": "corpus"}, "cannot reach --output corpus"),
        ([], {"input": ["gs://notes/a", "s3://notes/b"]}, "cannot reach --input s3://notes/b"),
        (PUBLIC, {"input": ["s3://notes/b"]}, None),
        (
            [],
            {"pseudonymise": True, "pseudonym_key": "gs://k/a", "roster": "/a.csv"},
            "cannot reach --roster /a.csv",
        ),
        ([], {"lexicon": ["terms.tsv"], "exclude_patients": ["ids.txt"]}, None),  # the launcher stages them
        (["--sdk_container_image="], {}, "would not have clinmlm"),
        (["--sdk_container_image=apache/beam_python3.11_sdk:2.78.0"], {}, "would not have clinmlm"),
        (["--sdk_container_image=clinmlm-worker"], {}, "cannot pull the image clinmlm-worker"),
        (["--sdk_container_image=", "--setup_file=setup.py"], {}, "no public address cannot install"),
        (["--sdk_container_image=", "--extra_package=clinmlm-0.1.0.tar.gz", *PUBLIC], {}, None),
        (["--temp_location=gs://notes", "--region="], {}, "--region is missing.*gs://notes is not of the form"),
        (["--template_location=gs://notes/template"], {}, "--template_location does not suit"),
    ],
)
def test_what_is_refused(tmp_path, flags, changes, told):
    settings = PreprocessSettings(**{"input": ["gs://notes/a"], "output": "gs://notes/b", "tokenizer": "a"} | changes)
    options = runners.parse_options([*script_flags(tmp_path), *flags], "preprocess")
    if not told:
        return dataflow_options.check(options, settings, settings.output)
    with pytest.raises(ClinmlmError, match=told):
        dataflow_options.check(options, settings, settings.output)


def test_a_missing_library_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "google_auth_httplib2", None)
    with pytest.raises(ClinmlmError, match=r"install clinmlm\[dataflow\]"):
        dataflow_options.check(PipelineOptions([]), None, "")


@pytest.mark.parametrize(
    ("flags", "pool"),
    [(["--num_workers=50"], (50, "NONE")), (["--max_num_workers=4"], (4, None)), (["--max_num_workers=50"], (8, None))],
)
def test_beam_finds_the_options_valid_for_the_real_service(tmp_path, flags, pool):
    """It skips these checks for an endpoint on localhost. With --dry_run they ask nothing of Google."""
    options = runners.parse_options([*script_flags(tmp_path), *flags, "--dry_run=true"], "preprocess")
    dataflow_options.add_defaults(options)
    validator, given = PipelineOptionsValidator(options, DataflowRunner()), options.get_all_options()
    assert validator.is_service_runner() and not validator.validate()
    assert (given["num_workers"], given["autoscaling_algorithm"]) == pool
