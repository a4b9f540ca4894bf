"""A Beam job in a process of its own, which a test may kill."""

import os
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

from clinmlm.cli import main
from tests.pretraining.ranks import warm_server


def launch(arguments, folder, environment):
    os.chdir(folder)
    os.environ.update(environment)
    tempfile.tempdir = None  # so that TMPDIR is read again
    sys.path.insert(0, environment.get("PYTHONPATH", ""))  # workers get the launcher's path
    with Path("stderr").open("w") as log:
        os.dup2(log.fileno(), 2)
    main(arguments)


def forked(bert, folder, environment, notes, *flags, workers=2):
    arguments = f"preprocess --input {notes} --tokenizer {bert} --output out --direct_num_workers {workers}".split()
    return started([*arguments, *flags], folder, environment)


@contextmanager
def started(arguments, folder, environment):
    """A launcher with most of its imports done, whose workers start cold."""
    job = warm_server().Process(target=launch, args=[arguments, folder, environment])
    job.start()
    try:
        yield job
    finally:
        job.kill()
        job.join()
