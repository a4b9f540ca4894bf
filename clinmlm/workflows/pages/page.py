"""Sections as one HTML file that needs no other, with its tables and figures also as files beside it."""

import base64
import re
from collections.abc import Sequence
from importlib.metadata import version
from numbers import Number
from pathlib import Path

import jinja2

from clinmlm.core import storage
from clinmlm.core.errors import ClinmlmError
from clinmlm.core.storage.records import write_whole
from clinmlm.core.terminal import shown
from clinmlm.workflows.pages.blocks import Figure, Section, Table

_MEDIA_TYPES = {"csv": "text/csv", "svg": "image/svg+xml"}
_OUR_FILE = re.compile(r"\d{2,}-[a-z0-9-]*\.(csv|svg)")


def write_page(path: Path, title: str, sections: Sequence[Section], has_text: bool = False) -> Path:
    """Returns the folder of the CSV and SVG files."""
    if path.suffix.lower() != ".html":
        raise ClinmlmError(f"--output {path}: is to be a page; end its name in .html")
    folder = path.with_name(f"{path.stem}_files")
    blocks = [block for section in sections for block in section.blocks if not isinstance(block, str)]
    names = {id(block): _file_name(number, block) for number, block in enumerate(blocks, 1)}
    loader = jinja2.FileSystemLoader(Path(__file__).parent)
    environment = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True, undefined=jinja2.StrictUndefined)
    environment.filters["shown"] = shown
    page = environment.get_template("page.html").render(
        title=title,
        sections=sections,
        has_text=has_text,
        folder=folder.name,
        version=version("clinmlm"),
        file_name=lambda block: names[id(block)],
        address=_address,
        number_columns=_number_columns,
    )
    storage.make_folder(str(folder))
    for block in blocks:
        write_whole(folder / names[id(block)], block.file())
    for old in folder.iterdir():  # of an earlier page, whose figures would pass for this one's
        if _OUR_FILE.fullmatch(old.name) and old.name not in names.values():
            old.unlink()
    write_whole(path, page)
    return folder


def _file_name(number: int, block: Table | Figure) -> str:
    return f"{number:02d}-{re.sub('[^a-z0-9]+', '-', block.title.lower())[:60].strip('-')}.{block.suffix}"


def _address(block: Table | Figure) -> str:
    return f"data:{_MEDIA_TYPES[block.suffix]};base64,{base64.b64encode(block.file().encode()).decode()}"


def _number_columns(table: Table) -> list[bool]:
    return [any(isinstance(row[index], Number) for row in table.rows) for index in range(len(table.columns))]
