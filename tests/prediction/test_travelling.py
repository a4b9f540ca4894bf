"""A model away from clinmlm's commands: its card's snippets, the stock loaders, and ONNX."""

import os
import re
import sys

import pytest
from transformers import pipeline

from clinmlm.core.formats.results import find_model
from clinmlm.models.usage import EXAMPLE
from clinmlm.prediction import Predictor
from tests.finetuning.made_up import CORPORA, finetune_made_up, make_notes, save_encoder, write_lines
from tests.helpers import ROOT, clinmlm

pytestmark = pytest.mark.slow
ENTITIES = [{"start": 11, "end": 21, "type": "event"}, {"start": 25, "end": 31, "type": "date"}]


def run_snippets(folder, monkeypatch):
    monkeypatch.chdir(folder)
    for snippet in re.findall(r"```python\n(.*?)```", (folder / "README.md").read_text(), re.DOTALL):
        exec(snippet, names := {})
        yield names["answers"]


@pytest.mark.parametrize(
    ("task", "one_pass"), [*((task, False) for task in CORPORA), ("tlink", True), ("doctimerel", True)]
)
def test_a_cards_snippets_give_the_answers_of_predict(task, one_pass, finetuned, predict, tmp_path, monkeypatch):
    folder = find_model(finetuned(task, one_pass=one_pass)[1])
    text = f"Chest pain? ANSWER: {EXAMPLE}" if task == "pubmedqa" else EXAMPLE
    [line] = predict(model=folder, input=write_lines(tmp_path / "a.jsonl", [{"text": text, "entities": ENTITIES}]))
    ours, *stock = run_snippets(folder, monkeypatch)
    assert ours and ours == line["predicted"] and len(stock) == (not one_pass)
    ours = Predictor(folder, precision="fp32")(text, ENTITIES)
    for answers in stock:
        if task == "ner":
            assert [each["label"] for each in answers] == ["O", "O", "B-Finding", "I-Finding", "O", "B-Day", "O"]
            continue  # the encoder alone has probabilities of its own
        best = max(ours, key=lambda item: item["probability"]) if task == "multilabel" else ours[0]
        assert answers[0]["label"].removesuffix("-1") == best["label"]
        assert answers[0]["score"] == pytest.approx(best["probability"], abs=1e-4)


@pytest.mark.parametrize("one_pass", [False, True])
def test_the_stock_pipeline_refuses_a_head_that_it_would_misread(one_pass, finetuned):
    folder = find_model(finetuned("doctimerel" if one_pass else "negation", one_pass=one_pass)[1])
    with pytest.raises(RuntimeError, match="custom pipeline"):
        pipeline("text-classification", str(folder))
    assert "refuses it" in (folder / "README.md").read_text()


def assert_same_as_onnx(model, predict, tmp_path):
    clinmlm("export", onnx=True, model=model, output=tmp_path / "onnx")
    for file in (tmp_path / "onnx").iterdir():
        paths = [b'.py"', b"site-packages", *map(os.fsencode, (ROOT, sys.prefix, tmp_path.parent))]
        assert not [path for path in paths if path in file.read_bytes()] and not file.stat().st_mode & 0o007, file.name
    notes = [{"text": "", "entities": []}]
    for text, own in (each for size in (1, 4, 90) for each in make_notes(2, size, size)):
        spans = [(*span, kind) for each in own for span, kind in ((each.event, "event"), (each.day, "date"))]
        notes.append({"text": text, "entities": [{"start": a, "end": b, "type": kind} for a, b, kind in spans]})
    path = write_lines(tmp_path / "notes.jsonl", notes)
    expected, found = (
        [i for line in predict(no_fallback=True, precision="fp32", model=m, input=path) for i in line["predicted"]]
        for m in (model, tmp_path / "onnx")
    )
    assert [item.pop("probability") for item in found] == pytest.approx(
        [item.pop("probability") for item in expected], abs=1e-4
    )
    assert found and found == expected


def test_onnx_gives_the_same_answers_at_any_length(finetuned, predict, tmp_path, monkeypatch):
    model = finetuned("ner")[1]
    assert_same_as_onnx(model, predict, tmp_path)
    assert [len(answers) > 0 for answers in run_snippets(tmp_path / "onnx", monkeypatch)] == [True]
    with pytest.raises(SystemExit, match="exists already"):
        clinmlm("export", onnx=True, model=model, output=tmp_path / "onnx")


@pytest.mark.parametrize(
    ("family", "task", "flags"),
    [
        ("roberta", "negation", {"one_pass": "false"}),
        ("modernbert", "tlink", {"one_pass": True, "threshold": 0.01}),
        ("distilbert", "multilabel", {"threshold": 0.01}),
    ],
)
def test_each_other_family_and_each_other_head_is_exported(family, task, flags, predict, tmp_path):
    finetune_made_up(task, tmp_path, save_encoder(tmp_path / "model", family), epochs=1, max_length=40, **flags)
    assert_same_as_onnx(tmp_path / "out", predict, tmp_path)


@pytest.mark.parametrize("family", ["roberta", "distilbert"])
def test_other_families_take_one_pass(family, tmp_path):
    finetune_made_up("doctimerel", tmp_path, save_encoder(tmp_path / "model", family), one_pass=True, epochs=1)
    [answer] = Predictor(tmp_path / "out")(EXAMPLE, ENTITIES)
    assert (answer["start"], answer["end"]) == (11, 21) and 0 < answer["probability"] <= 1
