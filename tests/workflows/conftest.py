import os
import shutil
from pathlib import Path

import pytest

from tests.workflows.made_up import DESIGN, MORE_TASKS, run_warm, write_inputs


@pytest.fixture(scope="session")
def inputs(tmp_path_factory):
    return write_inputs(tmp_path_factory.mktemp("inputs"))


@pytest.fixture(scope="session")
def study(inputs, tmp_path_factory):
    """A finished study's folder. Tests must not change it."""
    file = tmp_path_factory.mktemp("study") / "small.yaml"
    file.write_text(DESIGN + MORE_TASKS + "checkpoints: [2]\n")
    run_warm(file, inputs, file.with_suffix(""), lambda job: not job.output.match("step2/negation/*"))
    return file.with_suffix("")


@pytest.fixture
def design(tmp_path, inputs):
    """design(text) is the arguments of `clinmlm study` for such a file."""

    def write(text=DESIGN) -> list[str | Path]:
        (tmp_path / "mine.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
        return [tmp_path / "mine.yaml", "--output", tmp_path / "out", "--paths", f"data={inputs}"]

    return write


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    from selenium import webdriver

    chromium, driver = shutil.which("chromium") or shutil.which("google-chrome"), shutil.which("chromedriver")
    if not (chromium and driver):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("chromium and chromedriver are not on the PATH")
    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    flags = ["headless", "disable-gpu", "disable-quic", "disable-background-networking", "disable-component-update"]
    flags += ["no-proxy-server", "host-resolver-rules=MAP * ~NOTFOUND", *["no-sandbox"] * (os.geteuid() == 0)]
    for flag in flags:
        options.add_argument(f"--{flag}")
    downloads = tmp_path_factory.mktemp("downloads")
    options.add_experimental_option("prefs", {"download.default_directory": str(downloads)})
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as session:
        session.downloads = downloads
        yield session
