import signal
import sys

from clinmlm.core.settings import parse_known_settings
from clinmlm.preprocessing import PreprocessSettings, preprocess
from clinmlm.preprocessing.settings import RECIPES
from clinmlm.preprocessing.summary import describe


def run(argv: list[str]) -> None:
    settings, beam_options = parse_known_settings(PreprocessSettings, argv, "preprocess", RECIPES)
    # A scheduler's stop then unwinds, which removes the notes' scratch copy.
    before = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        counts = preprocess(settings, beam_options)
    finally:
        signal.signal(signal.SIGTERM, before)
    print(describe(counts))
    print(f"The corpus is in {settings.output}. It is as sensitive as its notes.")
