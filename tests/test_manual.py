import re

import pytest

from tests.helpers import ROOT

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@each_page
def test_links_lead_somewhere(page):
    links = (link.partition("#") for link in re.findall(r"\]\(([^)]+)\)", prose(page)))
    targets = [(page.parent / name if name else page, anchor) for name, _, anchor in links]
    assert not [
        (path, anchor) for path, anchor in targets if not path.exists() or (anchor and anchor not in anchors(path))
    ]


@each_page
def test_a_tables_rows_have_its_columns_and_a_blank_line_ends_it(page):
    for table in re.findall(r"^\|.*?(?=\n\n|\n?\Z)", prose(page), re.MULTILINE | re.DOTALL):
        assert len({len(re.findall(r"(?<!\\)\|", row)) for row in table.splitlines()}) == 1, table


def test_the_code_names_only_pages_that_exist():
    folders = "clinmlm", "preprocessing", "pretraining", "finetuning", "benchmarks", "launch"
    files = (
        path for folder in folders for path in (ROOT / folder).rglob("*") if path.suffix in (".py", ".sh", ".yaml")
    )
    named = {name for path in files for name in re.findall(r"docs/\w+\.md", path.read_text())}
    assert named and not [name for name in named if not (ROOT / name).exists()]
