"""What a section of a page is made of. Every string in a block is plain text."""

import csv
import io
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple

from clinmlm.core.terminal import aligned, printable, spreadsheet_text


@dataclass(frozen=True)
class Table:
    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[object]]
    note: str = ""
    folded: bool = False  # on a page, until it is clicked
    suffix: ClassVar = "csv"

    def file(self) -> str:
        """Numbers keep every digit. Text that a spreadsheet would run as a formula gets an apostrophe."""
        stream = io.StringIO()
        csv.writer(stream).writerows([list(map(_spreadsheet_cell, row)) for row in [self.columns, *self.rows]])
        return stream.getvalue()


def _spreadsheet_cell(value: object) -> object:
    if not isinstance(value, str):
        return value
    return spreadsheet_text(printable(value))


class Stretch(NamedTuple):
    """Some text that lies in the same marks throughout. A mark's side is `label`, `model` or `words`."""

    text: str
    sides: Sequence[str] = ()
    opens: Sequence[str] = ()
    closes: Sequence[tuple[str, str]] = ()  # each with its tag


class Example(NamedTuple):
    facts: Sequence[str]
    stretches: Sequence[Stretch]
    remark: str


class Group(NamedTuple):
    title: str
    size: int
    summary: str
    examples: Sequence[Example]


@dataclass(frozen=True)
class Groups(Table):
    """A table too long for a page, which shows examples of its rows. The whole is only in its file."""

    groups: Sequence[Group] = ()


@dataclass(frozen=True)
class Figure:
    title: str
    svg: str
    note: str = ""
    suffix: ClassVar = "svg"

    def file(self) -> str:
        return self.svg


@dataclass
class Section:
    title: str
    blocks: list[Table | Figure | str] = field(default_factory=list)

    def as_text(self) -> str:
        """For a terminal, which shows no figure."""
        parts = []
        for block in self.blocks:
            if isinstance(block, Table):
                parts.append(
                    "\n".join([printable(block.title), aligned([block.columns, *block.rows]), _prose(block.note)])
                )
            elif isinstance(block, str):
                parts.append(_prose(block))
        return "\n\n".join(part.rstrip() for part in parts)


def _prose(text: str) -> str:
    return textwrap.fill(printable(text), 110, break_long_words=False, break_on_hyphens=False)
