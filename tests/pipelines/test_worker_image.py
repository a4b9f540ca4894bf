"""The worker image names its folders and libraries one by one, and must keep up with what the workers import."""

import re
import sys
from importlib.metadata import packages_distributions

import grimp
import pytest
from packaging.utils import canonicalize_name

from tests.helpers import ROOT

pytestmark = pytest.mark.slow
DOCKERFILE, REQUIREMENTS = ((ROOT / "launch/beam" / name).read_text() for name in ("Dockerfile", "requirements.txt"))
ON_WORKERS = [
    "clinmlm.preprocessing.pipeline",
    "clinmlm.prediction.job.steps",
    "clinmlm.pipelines.graph",
    "clinmlm.pipelines.spark",
]
# Imported inside a function.
LAUNCHER_ONLY = {"clinmlm.pipelines.runners", "clinmlm.pipelines.running", "clinmlm.prediction.job.launching"}
# What the Dockerfile's EXTRA, the runner or numba brings. test_runners has workers that cannot import torch.
OPTIONAL = {"torch", "transformers", "huggingface_hub", "networkx", "pyspark", "llvmlite"}


@pytest.fixture(scope="module")
def imported():
    """Also what functions import when they are called."""
    graph = grimp.build_graph("clinmlm", include_external_packages=True, cache_dir=None)
    found, waiting = set(), list(ON_WORKERS)
    while waiting:
        if (module := waiting.pop()) and module not in found | LAUNCHER_ONLY:
            found.add(module)
            waiting += [module.rpartition(".")[0], *graph.find_modules_directly_imported_by(module)]
    return found - OPTIONAL - sys.stdlib_module_names


def lacking(imported, dockerfile, requirements):
    copied = set()
    for source, target in re.findall(r"^COPY (\S+) /tmp/clinmlm/(\S+)$", dockerfile, re.MULTILINE):
        assert (ROOT / target).resolve() in ((ROOT / source).resolve(), (ROOT / source).parent)
        copied |= {path.resolve() for path in (ROOT / source, *(ROOT / source).rglob("*.py"))}
    listed = set(map(canonicalize_name, re.findall(r"^[\w-]+", requirements, re.MULTILINE)))
    libraries = {name for name, own in packages_distributions().items() if listed & set(map(canonicalize_name, own))}
    paths = {module: ROOT.joinpath(*module.split(".")) for module in imported - libraries}
    files = {
        module: path / "__init__.py" if path.is_dir() else path.with_suffix(".py") for module, path in paths.items()
    }
    return {module for module, file in files.items() if file.resolve() not in copied}


def test_the_image_has_all_that_workers_import(imported):
    assert not lacking(imported, DOCKERFILE, REQUIREMENTS)
    gone = lacking(imported, DOCKERFILE.replace("COPY clinmlm/tagging", "#"), REQUIREMENTS.replace("faker", "#"))
    assert {"clinmlm.tagging.annotate", "faker"} <= gone


def test_the_image_has_the_packages_own_versions():
    assert all(f'"{line}"' in (ROOT / "setup.py").read_text() for line in REQUIREMENTS.splitlines() if line[0] != "#")
