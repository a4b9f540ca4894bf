"""Reads `--lexicon` files."""

import gzip
from collections.abc import Iterator, Sequence


def read_lexicons(paths: Sequence[str]) -> Iterator[tuple[str, str]]:
    for path in paths:
        with (gzip.open if path.endswith(".gz") else open)(path, "rt", encoding="utf-8-sig") as lines:
            next(lines)
            for line in lines:
                term, entity_type, *_ = line.rstrip("\n").split("\t")
                yield term, entity_type
