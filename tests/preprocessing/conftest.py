from itertools import count

import pytest

from clinmlm.cli import main
from clinmlm.core.pretrained import load_tokenizer
from tests.helpers import TINY_BERT


@pytest.fixture(scope="session")
def bert(tmp_path_factory):
    """A folder, which loads faster than a name."""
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
def build_refused(build):
    """Runs it, expects one line of error, and returns that."""

    def run(*arguments, **options):
        with pytest.raises(SystemExit) as stop:
            build(*arguments, **options)
        assert stop.value.code.startswith("clinmlm: error: ") and "\n" not in stop.value.code
        return stop.value.code

    return run
