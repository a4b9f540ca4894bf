"""CoNLL columns: the token first, its tag last, and a blank line between sentences."""

import re
from collections.abc import Iterator
from itertools import accumulate, groupby
from pathlib import Path

from clinmlm.core.document import Span
from clinmlm.core.errors import ClinmlmError
from clinmlm.core.terminal import warn
from clinmlm.finetuning.notes import Mention, Note
from clinmlm.finetuning.readers.layout import Layout, numbered_lines

SUFFIXES = (".conll", ".txt", ".tsv", ".bio", ".iob", ".iob2", ".train", ".dev", ".test", ".testa", ".testb")
_OUTSIDE = ("O", "0")
_PREFIXED = re.compile(r"[BIESLU]-.+")
Line = tuple[int, list[str]]


def read_conll(layout: Layout) -> list[Note]:
    """A note for each sentence. Its group is its -DOCSTART- document, where the file has those."""
    return [note for path in layout.datasets(*SUFFIXES) for note in _sentences(path, layout.split_of(path))]


def _sentences(path: Path, split: str | None) -> Iterator[Note]:
    lines = [(number, re.findall(r"[^ \t]+", line)) for number, line in numbered_lines(path)]
    tokens = [line for line in lines if _is_token(line)]
    _check_tags(path, tokens)
    starts = sum(bool(fields) for _, fields in lines) - len(tokens)
    document = 0
    for is_sentence, run in groupby(lines, _is_token):
        sentence = list(run)
        if not is_sentence:
            document += any(fields for _, fields in sentence)
            continue
        words = [fields[0] for _, fields in sentence]
        ends = accumulate(len(word) + 1 for word in words)
        spans = [(end - 1 - len(word), end - 1) for word, end in zip(words, ends, strict=True)]
        mentions = _entities([fields[-1] if len(fields) > 1 else "O" for _, fields in sentence], spans)
        text = " ".join(words)
        group = f"{split}/{path.name}:{document}" if starts > 1 else text
        yield Note(f"{path.name}:{sentence[0][0]}", text, group, split, mentions=mentions, words=spans)


def _is_token(line: Line) -> bool:
    return bool(line[1]) and line[1][0] != "-DOCSTART-"


def _check_tags(path: Path, tokens: list[Line]) -> None:
    tags = [(number, fields[-1]) for number, fields in tokens if len(fields) > 1]
    prefixed = sum(bool(_PREFIXED.fullmatch(tag)) for _, tag in tags)
    bare = [number for number, tag in tags if tag not in _OUTSIDE and not _PREFIXED.fullmatch(tag)]
    if len(tags) < 0.9 * len(tokens) or len(bare) > 0.9 * len(tags):
        raise ClinmlmError(f"{path}: not CoNLL; write a token and its tag on each line, or give brat's .ann files")
    if prefixed and bare:
        raise ClinmlmError(f"{path}, line {bare[0]}: the tag is not O, B-TYPE or I-TYPE like the others; mend it")
    if untagged := [number for number, fields in tokens if len(fields) == 1]:
        warn(f"{path}, line {untagged[0]}: a token has no tag and is read as O ({len(untagged)} in the file)")


def _entities(tags: list[str], spans: list[Span]) -> list[Mention]:
    """As conlleval reads them: an I or a bare type starts an entity unless it continues one."""
    entities: list[Mention] = []
    open_type = None
    for tag, (start, end) in zip(tags, spans, strict=True):
        if tag in _OUTSIDE:
            open_type = None
            continue
        prefix, kind = (tag[0], tag[2:]) if _PREFIXED.fullmatch(tag) else ("I", tag)
        if prefix in "IEL" and kind == open_type:
            start = entities.pop().pieces[0][0]
        entities.append(Mention(((start, end),), kind))
        open_type = kind if prefix in "BI" else None
    return entities
