"""Progress and warnings go to stderr, and never hold note text."""

import sys


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def warn(message: str) -> None:
    say(f"clinmlm: warning: {message}")
