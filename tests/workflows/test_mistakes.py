import csv
import json
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st

from clinmlm.core.text.document import Entity
from clinmlm.models.annotations import Annotation, LabelledNote, ScoredNote
from clinmlm.models.scoring.metrics import closure_scores, exact_scores
from clinmlm.models.tasks import TASKS
from clinmlm.models.tasks.word_spans import Words
from clinmlm.workflows.analysis.mistakes.command import describe_mistakes
from clinmlm.workflows.analysis.mistakes.dev_set import DevSet, read_dev_set
from clinmlm.workflows.analysis.mistakes.matching import find_mistakes
from tests.finetuning.made_up import FINDINGS, brat
from tests.helpers import clinmlm, said_by
from tests.workflows.made_up import FORMULA, MARKUP


def spans(text, *pairs):
    return [Entity(text.index(words), text.index(words) + len(words), kind) for words, kind in pairs]


def dev_set(folder, task, notes, predicted):
    """The first notes, which have predictions, are dev's."""
    scored = TASKS[task]().beside_gold(notes[: len(predicted)], predicted)
    run = {"seed": 1, "dev": TASKS[task]().headline(scored), "tests": {}}
    results = {"task": task, "metric": TASKS[task].metric, "data": "made-up", "runs": [run]}
    return DevSet(folder, results, run, [scored], {note.id: note for note in notes})


def rows(page, name):
    (path,) = page.parent.glob(f"{page.stem}_files/[0-9][0-9]-{name}.csv")
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


@pytest.fixture
def ward(tmp_path):
    text = f"Seen today. {MARKUP} She has sharp chest pain and a rash, takes warfarin, and is calm. {FORMULA} Bye."
    gold = spans(text, ("sharp chest pain", "Problem"), ("rash", "Problem"), ("warfarin", MARKUP), ("Bye", "Other"))
    found = spans(text, ("chest pain", "Problem"), ("warfarin", "Problem"), ("calm", "Problem"), ("Bye", "Other"))
    notes = [LabelledNote(f"{MARKUP}1", text, "a", mentions=gold)]
    notes.append(LabelledNote("second", "No rash.", "b", mentions=[Entity(3, 7, "Problem")]))
    return dev_set(tmp_path, "ner", notes, [[Annotation(e.type, (e.fragments,), 0.95) for e in found], []])


def test_each_kind_of_mistake_is_told_apart_and_located(ward, tmp_path):
    describe_mistakes(ward, None, True)
    listed = rows(tmp_path / "errors.html", "mistakes")
    assert [(row["kind"], row["words"], row["model's words"]) for row in listed] == [
        ("missed", "rash", ""),
        ("missed", "rash", ""),
        ("wrong type", "warfarin", "warfarin"),
        ("wrong bounds", "sharp chest pain", "chest pain"),
        ("spurious", "", "calm"),
    ]
    assert (listed[1]["note"], listed[1]["offsets"]) == ("second", "3..7")
    assert not any(path.stat().st_mode & 0o007 for path in tmp_path.glob("errors*/**/*"))
    assert not (tmp_path / "errors.html").stat().st_mode & 0o007


def test_without_show_text_nothing_holds_a_notes_words_or_id(ward, tmp_path):
    text = describe_mistakes(ward, tmp_path / "counts.html", False)
    text += "".join(path.read_text() for path in tmp_path.rglob("*.*"))
    assert "Mistakes: 5." in text
    assert not any(word in text for word in ("rash", "warfarin", "calm", "chest", "second"))


@pytest.mark.slow
def test_the_page_in_a_browser(ward, browser, tmp_path):
    from selenium.webdriver.common.by import By

    describe_mistakes(ward, None, True)
    browser.set_window_size(420, 900)
    browser.get(shutil.copy(tmp_path / "errors.html", tmp_path / "alone.html").as_uri())
    ask = browser.execute_script
    groups = browser.find_elements(By.CSS_SELECTOR, "#section-2 details")
    titles = [group.find_element(By.TAG_NAME, "summary") for group in groups]
    assert titles[0].text.split() == ["2", "Missed:", "Problem", "rash", "(2)"]
    titles[0].click()
    assert "note second" in groups[0].text and "label at 3..7" in groups[0].text
    assert "chest pain" not in groups[2].text
    titles[2].click()
    assert f"{MARKUP} She has [sharp {{chest pain]label: Problem}}model: Problem and" in groups[2].text
    assert "Seen today" not in groups[2].text
    lines = "const s = getComputedStyle(arguments[0]); return [s.borderBottomStyle, s.borderTopStyle]"
    marks = groups[2].find_elements(By.TAG_NAME, "mark")
    assert [ask(lines, mark) for mark in marks] == [["solid", "none"], ["solid", "dashed"]]
    ask("document.querySelectorAll('details').forEach(each => each.open = true)")
    assert ask("return document.querySelectorAll('img, script, b').length") == 0
    assert ask("return performance.getEntriesByType('resource').length") == 0
    assert ask("const e = document.documentElement; return e.scrollWidth <= e.clientWidth")
    assert not browser.get_log("browser")


@st.composite
def items(draw, links):
    first, length = draw(st.integers(0, 5)), draw(st.integers(1, 3))
    if links:
        ends = ((first, first + 1),), (((first + length) % 6, (first + length) % 6 + 1),)
        return Annotation(draw(st.sampled_from(["BEFORE", "AFTER", "CONTAINS", "NOTED-ON"])), ends)
    words = range(first, first + length)
    return Annotation(draw(st.sampled_from("AB")), (((first, words.stop),),), words=tuple(words))


@pytest.mark.parametrize("task", ["ner", "negation", "tlink"])
@given(data=st.data())
def test_the_counts_add_up_to_the_scorers(task, data):
    gold, predicted = (data.draw(st.lists(items(task == "tlink"), max_size=7)) for _ in range(2))
    notes = [ScoredNote("a", 0, gold, predicted)]
    mistakes, counts = find_mistakes(task, notes)
    total = (closure_scores if task == "tlink" else exact_scores)(notes)["all"]
    for name in ("gold", "found", "predicted", "correct"):
        assert sum(getattr(each, name) for each in counts.values()) == total[name]
    assert sum(each.gold is not None for each in mistakes) == total["gold"] - total["found"]
    assert sum(each.predicted is not None for each in mistakes) == total["predicted"] - total["correct"]


def test_labels_that_differ_from_the_same_words_elsewhere_are_suspected(tmp_path):
    text = "Her chest pain eased, as expected."
    usual = [("chest pain", "Problem")]
    odd = {"dropped": [], "type": [("chest pain", "Drug")], "short": [("pain", "Problem")]}
    odd |= {"added": [*usual, ("eased", "Problem")], "longer": [("Her chest pain", "Problem")]}
    labels = odd | {f"usual{number}": usual for number in range(12)}
    notes = [LabelledNote(name, text, name, mentions=spans(text, *own)) for name, own in labels.items()]
    dev = dev_set(tmp_path, "ner", notes, [[Annotation("Problem", (((4, 14),),), 0.6)]])
    describe_mistakes(dev, None, True)
    why = {row["note"]: row["why"] for row in rows(tmp_path / "errors.html", "labels-that-look-mistaken")}
    assert why.keys() == {"added", "dropped", "type", "short"}
    assert (tmp_path / "errors.html").read_text().count(", where the same words have ") == 4  # a group for each
    assert why["added"].startswith("“eased” has no label in 16 of its 16 other places")
    assert "has the label Problem in 13 of its 15" in why["dropped"] and "The model finds Problem" in why["dropped"]


def test_a_text_with_two_classes_and_a_sure_model_are_suspected(tmp_path):
    texts = [("Fever.", "ill"), ("Cough.", "ill"), ("No  RASH.", "ill"), ("No rash.", "well"), ("No rash.", "well")]
    notes = [LabelledNote(str(n), text, text, labels=[label]) for n, (text, label) in enumerate(texts)]
    dev = dev_set(tmp_path, "classification", notes, [[Annotation("well", (), sure)] for sure in (0.99, 0.6)])
    assert "ill    well   2" in describe_mistakes(dev, None, True)
    assert [row["note"] for row in rows(tmp_path / "errors.html", "labels-that-look-mistaken")][:2] == ["2", "0"]


@pytest.mark.slow
def test_the_page_stays_small_however_many_mistakes_there_are(tmp_path):
    text = " ".join(f"w{number}" for number in range(3000))  # one endless sentence
    mentions = [Entity(*span, f"type{n % 120}") for n, span in enumerate(Words.of(text).spans)]
    dev = dev_set(tmp_path, "ner", [LabelledNote("long", text, "a", mentions=mentions)], [[]])
    assert "80 others" in describe_mistakes(dev, None, True)
    assert (tmp_path / "errors.html").read_text().count('class="excerpt"') == 1000
    assert (tmp_path / "errors.html").stat().st_size < 1_000_000
    assert len(rows(tmp_path / "errors.html", "mistakes")) == 3000


@pytest.mark.parametrize("task", TASKS)
def test_every_tasks_score_is_the_one_that_finetune_recorded(task, finetuned, printed, tmp_path):
    _, folder, results = finetuned(task)
    [run] = results["runs"]
    assert read_dev_set(folder).score == pytest.approx(run["dev"], abs=1e-9)
    text = printed("analyze", "errors", folder, show_text=True, output=tmp_path / "page.html")
    assert f"{run['dev']:.4f}" in text and not any(words in text for words in FINDINGS)


@pytest.fixture(scope="module")
def weak(encoder_folder, tmp_path_factory):
    """Two folds and two seeds of a model that has hardly learned, whose dev is a sample."""
    folder = tmp_path_factory.mktemp("weak")
    flags = {"epochs": 1, "folds": 2, "seeds": [1, 2], "dev_documents": 4, "encoder_only": True, "devices": "cpu"}
    flags |= {"learning_rate": 5e-3, "batch_size": 4}
    clinmlm("finetune", task="ner", data=brat(folder / "data"), model=encoder_folder, output=folder / "out", **flags)
    return folder


@pytest.mark.slow
def test_folds_and_seeds(weak, printed, refused):
    for run in json.loads((weak / "out/results.json").read_text())["runs"]:
        text = printed("analyze", "errors", weak, seed=run["seed"])
        assert f"Seed {run['seed']} has span_f1 {run['dev']:.4f} on 8 dev texts of 2 folds" in text
    assert "give one of 1, 2" in refused("analyze", "errors", weak / "out", seed=3)
    assert "--show_text is for one model" in refused("analyze", "errors", weak, weak, show_text=True)
    assert "holds no results.json" in refused("analyze", "errors", weak / "data")


@pytest.mark.slow
def test_notes_that_have_moved_or_changed_get_one_line(weak, refused, capsys, tmp_path):
    out = shutil.copytree(weak / "out", tmp_path / "out")
    data, dev = shutil.copytree(weak / "data", tmp_path / "moved"), read_dev_set(out)
    record = out / "experiment.json"
    record.write_text(record.read_text().replace(str(weak / "data"), str(tmp_path / "gone")))
    assert "no longer at" in refused("analyze", "errors", out, show_text=True)
    [line] = said_by("analyze", capsys, "errors", out).splitlines()  # the counts need no notes
    assert "give the annotated notes as --data" in line
    assert not (out / "errors.html").exists()
    clinmlm("analyze", "errors", out, show_text=True, data=data)
    labels = data / f"{dev.scored[0].id}.ann"
    labels.write_text(labels.read_text().replace("Day", "Finding"))
    assert "have changed since" in refused("analyze", "errors", out, show_text=True, data=data)
    shutil.copytree(out, tmp_path / "other")
    assert "holds 2 sets of results" in refused("analyze", "errors", tmp_path)


def test_test_notes_are_never_looked_at(finetuned):
    _, folder, _ = finetuned("ner")
    [tested] = folder.glob("seed*/*.predictions.jsonl")
    ids = {json.loads(line)["id"] for line in tested.read_text().splitlines()}
    assert len(read_dev_set(folder).notes) > 90 and ids.isdisjoint(read_dev_set(folder).notes)


@pytest.mark.slow
def test_nor_are_those_that_another_test_set_took_from_train(finetuned, encoder_folder, tmp_path):
    data, folder, _ = finetuned("ner")
    dev, more = read_dev_set(folder), tmp_path / "more"
    taken = min(dev.notes.keys() - {note.id for note in dev.scored})
    more.mkdir()
    for path in data.glob(f"{taken}.*"):
        shutil.copy(path, more)
    flags = {"epochs": 1, "encoder_only": True, "devices": "cpu", "output": tmp_path / "out"}
    clinmlm("finetune", task="ner", data=data, test_data=more, model=encoder_folder, **flags)
    assert taken not in read_dev_set(tmp_path / "out").notes
