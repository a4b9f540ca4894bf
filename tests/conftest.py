import gc
import os
import shutil
import subprocess
import tarfile
from itertools import count
from pathlib import Path

import pytest
from hypothesis import settings

from clinmlm.cli import main
from tests.helpers import ROOT, SHARED_DATA, TINY_BERT, clinmlm

pytest_plugins = ["tests.finetuning.fixtures"]

os.environ.setdefault("OMP_NUM_THREADS", "1")  # tests run side by side, a core each

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A test that waits for a whole study, a fine-tuning or an open corpus is slow."""
    for item in items:
        if {"study", "finetuned", "shared_data"} & set(item.fixturenames):
            item.add_marker(pytest.mark.slow)
        if "study" in item.fixturenames:
            item.add_marker(pytest.mark.xdist_group("study"))  # or each worker would run one


def pytest_collection_finish():
    gc.freeze()  # or each full collection would walk through all that the tests have imported


@pytest.fixture(scope="session", autouse=True)
def state_folder(tmp_path_factory):
    """Jobs keep their keys there, and not in the developer's home."""
    os.environ["XDG_STATE_HOME"] = str(folder := tmp_path_factory.mktemp("state"))
    return folder


@pytest.fixture(scope="session")
def shared_data(tmp_path_factory):
    """shared_data("negex") is that folder; shared_data("e3c/x.tar.xz") is the archive, unpacked once."""
    unpacked = {}

    def find(name) -> Path:
        path = SHARED_DATA / name
        if not path.exists():
            stop = pytest.fail if os.environ.get("CI") and SHARED_DATA.parent.exists() else pytest.skip
            stop(f"the open corpus {name} is not in {SHARED_DATA}")
        if not name.endswith(".tar.xz"):
            return path
        if name not in unpacked:
            unpacked[name] = tmp_path_factory.mktemp("data")
            with tarfile.open(path) as archive:
                archive.extractall(unpacked[name], filter="data")
        return unpacked[name]

    return find


@pytest.fixture
def offline(tmp_path_factory):
    """An environment in which every Python process is refused the network. The test fails if one asked for it."""
    log = tmp_path_factory.mktemp("network") / "attempts"
    log.touch()
    environment = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
    environment |= {"PYTHONPATH": str(ROOT / "tests/offline"), "NETWORK_LOG": str(log), "HF_HOME": str(log.parent)}
    yield environment
    assert not log.read_text()


@pytest.fixture
def printed(capsys):
    """What a command prints to stdout."""

    def run(command, *positional, **flags):
        capsys.readouterr()
        clinmlm(command, *positional, **flags)
        return capsys.readouterr().out

    return run


@pytest.fixture
def refused(capsys):
    """The one line that a command fails with."""

    def run(command, *positional, **flags):
        with pytest.raises(SystemExit) as raised:
            clinmlm(command, *positional, **flags)
        (line,) = str(raised.value).splitlines()
        assert line.startswith("clinmlm: error: ")
        return line

    return run


@pytest.fixture(scope="session")
def bert(tmp_path_factory):
    """A folder, which loads faster than a name."""
    from clinmlm.core.encoders.pretrained import load_tokenizer

    folder = tmp_path_factory.mktemp("bert")
    load_tokenizer(TINY_BERT).save_pretrained(folder)
    return folder


@pytest.fixture
def build(bert, tmp_path):
    """Runs `clinmlm preprocess` in this process, and returns the corpus folder."""
    numbers = count()

    def run(notes, *flags, output=None):
        output = output or tmp_path / f"corpus{next(numbers)}"
        main(list(map(str, ["preprocess", "--input", notes, "--tokenizer", bert, "--output", output, *flags])))
        return output

    return run


@pytest.fixture
def plain_runner(monkeypatch):
    """Runs a job's real steps in a loop, for tests of what they make. Beam's graph takes longer than a small job."""
    from clinmlm.pipelines import running

    def run(pipeline, work, steps):
        for step in steps:
            for number, _ in step.fan_out(work):
                step.run(work, number)

    monkeypatch.setattr(running, "run", run)


@pytest.fixture
def build_refused(build):
    """Runs it, expects one line of error, and returns that."""

    def run(*arguments, **options):
        with pytest.raises(SystemExit) as stop:
            build(*arguments, **options)
        assert stop.value.code.startswith("clinmlm: error: ") and "\n" not in stop.value.code
        return stop.value.code

    return run


@pytest.fixture
def small_disk(tmp_path):
    """A real file system of 16 MiB, mounted in a namespace of its own."""
    script = 'mount -t tmpfs -o size=16m none "$0" && echo mounted && read _'
    if not shutil.which("unshare"):
        pytest.skip("there is no `unshare` to make a mount namespace with")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    (tmp_path / "disk").mkdir()
    with subprocess.Popen(["unshare", "-rm", "sh", "-c", script, tmp_path / "disk"], text=True, **pipes) as holder:
        if (answer := holder.stdout.readline().strip()) != "mounted":
            pytest.skip(f"a mount namespace cannot be made here: {answer}")
        yield Path(f"/proc/{holder.pid}/root{tmp_path}/disk")
