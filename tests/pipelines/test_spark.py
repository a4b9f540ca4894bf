"""The job on a standalone Spark cluster of two workers, on loopback; and in a session that is open already."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from clinmlm.core import storage
from clinmlm.core.storage import buckets
from tests.emulators import SparkCluster, emulated
from tests.helpers import ROOT, arguments, clinmlm, wait_until
from tests.prediction.nights import whole_table
from tests.preprocessing.made_up import PLANTED, make_notes, shards_of, write_csv

pytestmark = pytest.mark.slow
# One JVM for five jobs. Three are in the user's session, as in a notebook; in the first, each task fails once when it
# has done its work. The others start sessions of their own.
JOBS = """
import json, os, sys
from pyspark import SparkContext, TaskContext
from pyspark.sql import SparkSession
from clinmlm.core.errors import ClinmlmError
from clinmlm.pipelines import spark
from clinmlm.prediction import PredictSettings, predict
from clinmlm.preprocessing import PreprocessSettings, preprocess

def run(settings, *flags):
    try:
        print(preprocess(PreprocessSettings(**settings), ["--runner=PySparkRunner", *flags])["notes"])
    except ClinmlmError as error:
        print(error)

def twice(*arguments):
    yield from list(process(*arguments))
    if not TaskContext.get().attemptNumber():
        raise SystemError("once more")

good, bad, findings = json.loads(sys.argv[1])
with SparkSession.builder.master("local[1,2]").getOrCreate() as session:
    process, spark._process = spark._process, twice
    run(good)
    spark._process = process
    predict(PredictSettings(**findings), ["--runner=PySparkRunner"])
    print(session.read.parquet(findings["output"]).count())
    run(bad)
    print(session.sparkContext.parallelize([1, 2]).sum())
print("own sessions", file=sys.stderr, flush=True)
start = spark._Job._start
spark._Job._start = lambda job: print((context := start(job)).getConf().get("spark.authenticate")) or context
run(bad, "--spark_master_url=local[1]")
os.environ["PYSPARK_PYTHON"] = "/lost/python"
run(bad, "--spark_master_url=local[1]")
"""


@pytest.fixture
def cluster(tmp_path_factory):
    """It runs once it is entered. Its `environment` also keeps a Spark with no cluster on loopback."""
    if not shutil.which("java"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Spark needs Java")
    quick_start = {"JAVA_TOOL_OPTIONS": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"}  # each JVM lives for seconds
    return SparkCluster(tmp_path_factory.mktemp("spark"), quick_start)


def in_lines(path, count, sentences):
    rows = [
        (*row[:2], f"{PLANTED} {part}", line)
        for row in make_notes(count, sentences)
        for line, part in enumerate(row[2].split(". ", 3), 1)
    ]
    return write_csv(path, rows[::-1], ["note_id", "subject_id", "text", "line"])


def test_spark_submit_gives_the_local_shards_though_an_executor_is_killed(cluster, bert, build, tmp_path):
    notes = in_lines(tmp_path / "notes.csv", 700, 50)
    flags = arguments("", input=notes, tokenizer=bert, output=tmp_path / "out", max_copies=3, runner="PySparkRunner")
    script = (ROOT / "launch/preprocess.py").read_text()
    (tmp_path / "job.py").write_text(f"from clinmlm.pipelines import progress\nprogress._LOG_SECONDS = 0\n{script}")
    command = [cluster.bin / "spark-submit", "--master", cluster.url, tmp_path / "job.py", *flags[1:]]
    with (
        cluster,
        (tmp_path / "log").open("w") as log,
        subprocess.Popen(command, env=cluster.environment, stdout=log, stderr=log) as job,
    ):
        wait_until(lambda: job.poll() is not None or list(tmp_path.glob("out/.*/progress/hashing*done*")), 600)
        cluster.kill_executor()
    said, shards = (tmp_path / "log").read_text(), shards_of(build(notes, "--max_copies", 3))
    assert job.returncode == 0, said[-3000:]
    assert shards_of(tmp_path / "out") == shards and len(shards) > 2
    assert "reading notes" in said and "writing shards: " in said and "exitStatus 137" in cluster.logs()
    assert "Zebulon" not in said + cluster.logs() and "[Stage" not in said


def test_sessions_with_a_bucket_tasks_run_twice_a_bad_record_and_a_lost_python(
    cluster, bert, build, tmp_path, monkeypatch
):
    notes = in_lines(tmp_path / "notes.csv", 60, 4)
    (bad := tmp_path / "bad.csv").write_text(f'subject_id,text\n{PLANTED},"{PLANTED} has')
    with emulated("gs", tmp_path) as service:
        monkeypatch.setenv(*next(iter(service.environment.items())))
        buckets._service.cache_clear()
        buckets.put(f"{service.root}/in/notes.csv", notes.read_bytes())
        pairs = [(f"{service.root}/in", f"{service.root}/out"), (str(bad), str(tmp_path / "none"))]
        jobs = [{"input": [source], "output": target, "tokenizer": str(bert)} for source, target in pairs]
        jobs.append({"input": [f"{service.root}/in"], "output": f"{tmp_path}/found/"})
        command, environment = [sys.executable, "-c", JOBS, json.dumps(jobs)], cluster.environment | service.environment
        done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=900)
        assert not done.returncode, done.stderr[-3000:]
        manifest = storage.read_bytes(f"{service.root}/out/manifest.json")
    *lines, lost = done.stdout.splitlines()
    fault = f"{bad}, row 2: a quote never closes, so the file is cut off or badly quoted; export it again"
    clinmlm("predict", input=notes, output=f"{tmp_path}/here/")
    rows = whole_table(tmp_path / "found")
    assert rows == whole_table(tmp_path / "here")
    assert lines == ["60", str(len(rows)), fault, "3", "true", fault, "true"] and not (tmp_path / "none").exists()
    assert 'Cannot run program "/lost/python"' in lost or "No such file or directory" in lost
    assert "PYSPARK_PYTHON" in lost and manifest == (build(notes) / "manifest.json").read_bytes()
    in_session, _, in_own = done.stderr.partition("own sessions")  # the user's session logs at its own level
    assert "once more" in in_session and "a quote never closes" in in_session and "Zebulon" not in done.stderr
    assert "Traceback" not in in_own and "[Stage" not in in_own
