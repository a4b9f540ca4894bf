import csv
import json
import shutil
from xml.etree import ElementTree

import numpy as np
import pytest

from clinmlm.workflows.pages import figures
from clinmlm.workflows.pages.blocks import Section
from clinmlm.workflows.pages.page import write_page
from tests.finetuning.made_up import FINDINGS
from tests.helpers import clinmlm, said_by
from tests.workflows.made_up import FORMULA, MARKUP

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def page(study, tmp_path_factory):
    path = tmp_path_factory.mktemp("report") / "report.html"
    clinmlm("report", study, output=path)
    return path


def table(page, name):
    (path,) = page.parent.glob(f"{page.stem}_files/[0-9][0-9]-{name}.csv")
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def everything(page):
    return "".join(path.read_text() for path in [page, *page.parent.glob(f"{page.stem}_files/*")])


def test_the_page_stands_alone_in_a_browser_and_markup_stays_text(page, browser, tmp_path):
    from tests.pretraining.ranks import wait_until

    browser.get(shutil.copy(page, tmp_path / "alone.html").as_uri())
    ask = browser.execute_script
    assert ask("return [...document.querySelectorAll('h2')].map(h => h.textContent)") == [
        *("The answer", "Scores", "Comparisons", "Checkpoints", "Pretraining", "Classes and domains", "Corpus: notes")
    ]
    assert ask("return [...document.images].map(image => image.naturalWidth > 100)") == [True] * 5
    assert MARKUP in ask("return [...document.querySelectorAll('td')].map(cell => cell.textContent)")
    assert ask("return document.querySelectorAll('script, b, [onerror]').length") == 0
    assert ask("return performance.getEntriesByType('resource').length") == 0 and browser.get_log("browser") == []
    browser.set_window_size(500, 800)
    assert ask("return document.documentElement.scrollWidth <= innerWidth")
    browser.find_element("link text", "CSV").click()
    wait_until((saved := browser.downloads / "01-each-model-against-its-base.csv").exists)
    assert saved.read_bytes() == (page.parent / "report_files" / saved.name).read_bytes()


def test_markup_in_a_figure_stays_text(browser, tmp_path):
    names = ["<script>alert(1)</script>", "$\\frac{a$ & ]]>", "_hidden", "nul\0"]
    grid = figures.Grid(names, names, np.eye(4))
    drawn = [
        figures.curves(MARKUP, {names[0]: dict.fromkeys(names, {0: [1.0], 1: [2.0]})}),  # noqa: RUF024
        figures.seed_strips(MARKUP, {names[1]: figures.Strip("f1", {name: {1: 0.5} for name in names})}),
        figures.heatmaps(MARKUP, {"m": grid}, "x", "y", written=True),
        figures.grouped_bars(MARKUP, ["1"], {name: [1] for name in names}, "x", "y"),
    ]
    folder = write_page(tmp_path / "page.html", MARKUP, [Section(MARKUP, drawn)])
    for path in folder.iterdir():
        browser.get(path.as_uri())
        texts = browser.execute_script("return [...document.querySelectorAll('text')].map(t => t.textContent.trim())")
        assert {*names[:3], "nul?"} <= set(texts) and not browser.find_elements("css selector", "script, parsererror")
    browser.get((tmp_path / "page.html").as_uri())
    assert browser.title == MARKUP and len(browser.find_elements("tag name", "img")) == 4


def test_the_tables_hold_the_stored_figures(page, study):
    def stored(path):
        return json.loads((study / path / "results.json").read_text())["runs"][0]

    control = "verbs (general-domain control)"
    (row,) = [row for row in table(page, "scores-by-seed") if (row["task"], row["model"]) == (control, "notes-entity")]
    assert float(row["seed 2"]) == stored("results/notes-entity/verbs/seed2")["test"]
    rows = [
        row for row in table(page, "scores-by-checkpoint") if (row["task"], row["model"]) == (control, "notes-entity")
    ]
    places = ["results/base", "curves/notes-entity/step2", "results/notes-entity"]
    means = [np.mean([stored(f"{place}/verbs/seed{seed}")["test"] for seed in (1, 2)]) for place in places]
    assert [row["step"] for row in rows] == ["0", "2", "4"] and [float(row["mean"]) for row in rows] == pytest.approx(
        means
    )
    pairs = {tuple(row.values())[:3]: float(row["score"]) for row in table(page, "negation-by-pair-of-corpora")}
    across = [stored(f"results/base/negation/seed{seed}/model/first")["tests"]["second"]["score"] for seed in (1, 2)]
    assert (
        len(pairs) == 3 * 4
        and len(set(pairs.values())) > 2
        and pairs["base", "first", "second"] == pytest.approx(np.mean(across))
    )
    counts = json.loads((study / "corpora/notes/manifest.json").read_text())["counts"]
    notes = [int(row["left"]) for row in table(page, "the-funnel") if row["unit"] == "notes"]
    assert (notes[0], notes[-1]) == (60, counts["splits"]["train"]["notes"])
    assert table(page, "notes-entity-less-notes-random")[0]["task"] == "verbs"


def test_a_spreadsheet_runs_no_label_and_figures_are_svg(page):
    assert f"'{FORMULA}" in {row["class"] for row in table(page, "verbs-general-domain-control-by-class")}
    roots = [ElementTree.parse(path).getroot().tag for path in page.parent.glob("report_files/*.svg")]
    assert roots == ["{http://www.w3.org/2000/svg}svg"] * 5


def test_other_users_can_read_none_of_it(page):
    assert not [path for path in page.parent.rglob("*") if path.stat().st_mode & 0o007]


def test_note_text_appears_only_when_asked_for(page, study, tmp_path):
    assert not [word for word in [*FINDINGS, "mrn1", str(study)] if word in everything(page)]
    clinmlm("report", study / "corpora/notes", output=tmp_path / "r.html", examples=3)
    assert "holds patients" in everything(tmp_path / "r.html") and "pain" in everything(tmp_path / "r.html")
    clinmlm("report", study / "corpora/notes", output=tmp_path / "r.html")
    assert "pain" not in everything(tmp_path / "r.html")


def test_runs_and_results_report_without_a_study(study, tmp_path):
    folders = ["runs/notes-entity/seed1", "results/base/verbs/seed1", "results/notes-entity/verbs/seed1"]
    clinmlm("report", *(study / folder for folder in folders), output=tmp_path / "r.html")
    assert table(tmp_path / "r.html", "runs")[0]["step"] == "4"
    assert table(tmp_path / "r.html", "model-entity-masking-less-model")[0]["verdict"] == "no test: too few seeds"


def test_what_is_no_report_is_refused(study, refused, tmp_path):
    assert "is no corpus, run or results folder" in refused("report", tmp_path, output=tmp_path / "r.html")
    assert "end its name in .html" in refused("report", study / "corpora/notes", output=tmp_path / "notes.csv")
    run = shutil.copytree(study / "runs/notes-entity/seed1", tmp_path / "run")
    (run / "metrics.jsonl").write_text('{"step": 1}\n[]\n')
    assert "metrics.jsonl, line 2" in refused("report", run, output=tmp_path / "r.html")
    assert [path.name for path in tmp_path.iterdir()] == ["run"]


def test_a_studys_arms_and_unlike_tasks_share_a_page(study, tmp_path):
    clinmlm("report", study / "results/base", study / "results/notes-entity", output=tmp_path / "r.html")
    assert len(table(tmp_path / "r.html", "model-entity-masking-less-model")) == 3
    folders = (study / "results/base" / task / "seed1" for task in ("verbs", "negation"))
    clinmlm("report", *folders, output=tmp_path / "r.html")
    titles = ["classification on verbs.csv", "negation on first and second", "negation on third"]
    assert [row["task"] for row in table(tmp_path / "r.html", "test-scores")] == titles


def test_losses_that_do_not_compare_are_called_so(study, tmp_path):
    runs = [shutil.copytree(study / "runs/notes-entity/seed1", tmp_path / name) for name in "ab"]
    clinmlm("report", *runs, output=tmp_path / "r.html")
    assert "those losses compare" in (tmp_path / "r.html").read_text()
    record = runs[1] / "run.json"
    record.write_text(record.read_text().replace('"--markers": "on"', '"--markers": "off"'))
    clinmlm("report", *runs, output=tmp_path / "r.html")
    assert "do not compare between arms that differ in --markers" in (tmp_path / "r.html").read_text()


def test_numbered_names_hide_folders_tasks_and_labels_and_keep_the_figures(study, page, tmp_path, capsys):
    results = next(study.glob("results/*/verbs/seed1"))
    loose = [
        shutil.copytree(each, tmp_path / f"Zebulon{n}") for n, each in enumerate([results, study / "corpora/notes"])
    ]
    for name, folders in {"study": [study], "loose": loose}.items():
        key = said_by("report", capsys, *folders, output=tmp_path / f"{name}.html", number_names=True)
        shared = everything(tmp_path / f"{name}.html") + "".join(path.name for path in tmp_path.glob("*_files/*"))
        assert not [word for word in ("Zebulon", "verbs", "notes-entity", "denies", FORMULA) if word in shared]
        assert "label 1" in key and FORMULA in key
    figures = (
        [list(row.values())[1:] for row in table(each, "test-scores")] for each in (page, tmp_path / "study.html")
    )
    assert next(figures) == next(figures)
