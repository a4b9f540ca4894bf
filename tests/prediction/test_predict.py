import gzip
import json
import re
import shutil
import signal
import tempfile
from pathlib import Path
from unittest import mock

import pytest

from clinmlm.core.errors import ClinmlmError
from clinmlm.core.formats.results import TASK_FILE, find_model
from clinmlm.core.storage import shuffle
from clinmlm.models.classifier import Classifier
from clinmlm.models.devices import Device
from clinmlm.prediction import Predictor, reading
from tests.finetuning.made_up import finetune_made_up, write_lines, write_table
from tests.helpers import INPUTS, clinmlm

pytestmark = pytest.mark.slow
TEXT = "😊\r\nShe denies chest pain on monday. The child had rash since friday."
ZSTD_FRAME = b"\x28\xb5\x2f\xfd"
TYPES = {"chest pain": "sign_symptom", "monday": "date", "rash": "event", "friday": "date"}
TAGGED = {
    "id": "n1",
    "text": TEXT,
    "entities": [{"start": TEXT.index(w), "end": TEXT.index(w) + len(w), "type": kind} for w, kind in TYPES.items()],
}


def quoted(span, text=TEXT):
    return text[span["start"] : span["end"]]


@pytest.mark.parametrize(
    ("task", "expected"),
    [
        ("negation", [("chest pain", "negated"), ("rash", "not_negated")]),
        ("doctimerel", [("chest pain", "OVERLAP"), ("rash", "BEFORE")]),
        ("ner", [("chest pain", "Finding"), ("monday", "Day"), ("rash", "Finding"), ("friday", "Day")]),
    ],
)
def test_entities_come_with_offsets_and_probabilities(task, expected, finetuned, predict, tmp_path):
    [line] = predict(model=finetuned(task)[1], input=write_lines(tmp_path / "notes.jsonl", [TAGGED]))
    found = [item for item in line["predicted"] if item["start"]]  # no model here has met an emoji
    assert (line["id"], [(quoted(item), item["label"]) for item in found]) == ("n1", expected)
    assert all(0.5 < item["probability"] <= 1 for item in found)


def described_otherwise(model, folder, **values):
    path = shutil.copytree(find_model(model), folder) / TASK_FILE
    path.write_text(json.dumps(json.loads(path.read_text()) | values))
    return folder


def test_a_model_that_reads_only_the_start_of_a_note_says_so(finetuned, tmp_path, capsys):
    model = described_otherwise(finetuned("classification")[1], tmp_path / "model", max_chunks=1)
    clinmlm("predict", model=model, input=write_lines(tmp_path / "a.jsonl", [{"text": "he " * 600}]))
    Predictor(model)("he " * 600)
    lines, said = capsys.readouterr()
    assert json.loads(lines)["truncated"] == 1 and said.count("their ends were not read") == 2


def test_the_time_types_of_fine_tuning_are_times_beside_the_usual_ones(finetuned, tmp_path):
    model = described_otherwise(finetuned("negation")[1], tmp_path / "model", time_types=["Day"])
    entities = [(14, 24, "Finding"), (28, 34, "Day"), (61, 67, "date")]
    assert [each["start"] for each in Predictor(model)(TEXT, entities)] == [14]
    assert [each["start"] for each in Predictor(model, time_types="none")(TEXT, entities)] == [14, 28, 61]


def test_a_model_keeps_its_threshold(encoder_folder, predict, tmp_path):
    data, _ = finetune_made_up("multilabel", tmp_path, encoder_folder, threshold=0.2, epochs=1, learning_rate=1e-6)
    lines = predict(model=tmp_path / "out", input=data)
    assert 0.2 <= min(item["probability"] for line in lines for item in line["predicted"]) < 0.4


def test_links_are_predicted_from_standard_input(finetuned, predict, tmp_path):
    with write_lines(tmp_path / "notes.jsonl", [TAGGED]).open() as stream, mock.patch("sys.stdin", stream):
        [line] = predict(model=finetuned("tlink")[1], input="-")
    [link] = line["predicted"]
    assert (quoted(link["source"]), link["label"], quoted(link["target"])) == ("monday", "CONTAINS", "chest pain")


def test_notes_and_sentences_are_labelled_in_order_across_groups(finetuned, predict, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(reading, "CHARACTERS_AT_ONCE", 60)
    texts = ["She denies fever on monday. He had rash on friday.", " ", "He expects cough on monday.", "he " * 200]
    flags = {"model": finetuned("classification")[1], "text_column": "Note"}
    flags["input"] = write_table(tmp_path / "notes.csv", ["note_id", "note"], zip("abcc", texts, strict=True))
    lines = predict(**flags, per_sentence=True)
    assert [(line["id"], line["truncated"]) for line in lines] == [("a", 0), ("c", 0), ("c#2", 0)]
    labelled = [[(item["start"], item["end"], item["label"]) for item in line["predicted"]] for line in lines]
    assert labelled[:2] == [[(0, 27, "denies"), (28, 50, "had")], [(0, 27, "expects")]]
    assert [(item["start"], item["end"]) for item in predict(**flags)[0]["predicted"]] == [(0, 50)]


def corpus_id(note_id):
    """A corpus names a text file by its stem, and counts a table's rows without its header."""
    if not (place := re.fullmatch(r"(.*), (row|line) (\d+)", note_id)):
        return Path(note_id).stem
    return f"{Path(place[1]).name}:{int(place[3]) - (place[2] == 'row')}"


@pytest.mark.parametrize("task", ["ner", "multilabel", "classification", "pubmedqa"])
def test_predict_repeats_what_finetune_kept_and_score_reads_it(task, finetuned, printed, score, tmp_path):
    data, output, results = finetuned(task)
    [test] = results["runs"][0]["tests"].values()
    path = tmp_path / "new.jsonl"
    notes = data / "ori_pqal.json" if task == "pubmedqa" else data
    path.write_text(printed("predict", model=output, input=notes, batch_size=7, device="cpu"))
    new = {corpus_id(line["id"]): line["predicted"] for line in map(json.loads, path.read_text().splitlines())}
    for line in map(json.loads, (output / test["predictions"]).read_text().splitlines()):
        assert [item["label"] for item in new[line["id"]]] == [item["label"] for item in line["predicted"]]
        sure = [item["probability"] for item in line["predicted"]]
        assert [item["probability"] for item in new[line["id"]]] == sure
    assert score(predictions=path, data=data, group_codes="category")["score"] > 0.9


@pytest.mark.parametrize(
    ("task", "name", "content", "flags", "message"),
    [
        ("ner", "a.jsonl", '{"words": "fever"}', {}, "has no column or key named text"),
        ("ner", "a.csv", "id,text\n1,a,b\n2,c\n", {}, "row 2: has 3 cells .*--max_bad_fraction"),
        pytest.param("ner", "a.txt", "a" * 5_000_001, {}, "passes 5,000,000 characters", id="too long"),
        ("ner", "a.pdf", "", {}, "is of another kind"),
        ("ner", "a.txt", "fever", {"per_sentence": True}, "--per_sentence is not for ner"),
        ("ner", "a.txt", "fever", {"model": "."}, "is not one fine-tuned model's folder"),
    ],
)
def test_bad_input_is_refused(task, name, content, flags, message, finetuned, predict, tmp_path):
    (tmp_path / name).write_text(content)
    with pytest.raises(SystemExit, match=message):
        predict(**{"model": finetuned(task)[1], "input": tmp_path} | flags)


def test_a_note_has_the_id_that_tag_gives_it(finetuned, predict, printed, tmp_path):
    (tmp_path / "notice-of-discharge.txt").write_text("She denies fever.")
    (tmp_path / "rows.csv.gz").write_bytes(gzip.compress(b"text,mrn\nfever,7\n,7\na,b,c\n"))
    (tmp_path / "two_ids.jsonl").write_text('{"note_id": 1, "id": 2.0, "text": "rash"}')
    lines = predict(model=finetuned("ner")[1], input=[tmp_path, INPUTS / "clarity.csv"], max_bad_fraction=0.2)
    expected = [f"{tmp_path}/notice-of-discharge.txt", f"{tmp_path}/rows.csv.gz, row 2", "1", "501", "502", "503"]
    assert [line["id"] for line in lines] == expected
    (tmp_path / "rows.csv.gz").write_bytes(gzip.compress(b"text,mrn\nfever,7\n,7\n"))
    tagged = printed("tag", input=[tmp_path, INPUTS / "clarity.csv"]).splitlines()
    assert [json.loads(line)["id"] for line in tagged] == expected


@pytest.mark.parametrize(("command", "stop"), [("predict", signal.SIGTERM), ("tag", signal.SIGHUP)])
def test_a_signal_leaves_no_rows_that_waited_to_be_joined(command, stop, finetuned, tmp_path, monkeypatch):
    (scratch := tmp_path / "scratch").mkdir()
    notes = write_table(tmp_path / "notes.csv", ["note_id", "line", "text"], [(n, 1, "rash") for n in range(4)])

    def stopped_while_printing(text):
        spills = [path.read_bytes() for path in scratch.rglob("*.spill")]
        assert spills and not any(ZSTD_FRAME in spill for spill in spills)  # so what SIGKILL would leave is encrypted
        assert signal.getsignal(stop) != signal.SIG_DFL
        signal.raise_signal(stop)

    flags = {"model": finetuned("ner")[1]} if command == "predict" else {}
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    monkeypatch.setattr(shuffle, "SPILL_BYTES", 1)
    monkeypatch.setattr(reading, "CHARACTERS_AT_ONCE", 1)
    before = signal.signal(stop, signal.SIG_DFL)  # the tests may run under nohup
    with mock.patch("sys.stdout", write=stopped_while_printing), pytest.raises(SystemExit) as raised:
        clinmlm(command, input=notes, **flags)
    signal.signal(stop, before)
    assert raised.value.code == 128 + stop and not list(scratch.glob("clinmlm-*"))


def test_scores_that_are_not_numbers_give_no_answer_and_no_export(finetuned, refused, tmp_path):
    """The weights are finite, and their products are not."""
    model = Classifier.load(find_model(finetuned("classification")[1]), Device("cpu"))
    model.module.get_input_embeddings().weight.data[:, 0] = 1e30
    (tmp_path / "model").mkdir()
    model.save(tmp_path / "model")
    notes = write_lines(tmp_path / "notes.jsonl", [TAGGED])
    assert "not numbers" in refused("predict", model=tmp_path / "model", input=notes)
    assert "not numbers" in refused("export", onnx=True, model=tmp_path / "model", output=tmp_path / "onnx")
    assert not (tmp_path / "onnx").exists()


def test_in_python_a_model_takes_the_entities_that_another_gives(finetuned):
    text = TEXT[3:]
    ner, negation = Predictor(finetuned("ner")[1]), Predictor(finetuned("negation")[1], time_types="Day")
    labelled = negation(text, ner(text))
    assert [(quoted(each, text), each["label"]) for each in labelled] == [
        ("chest pain", "negated"),
        ("rash", "not_negated"),
    ]
    assert negation(TEXT, TAGGED["entities"][:1]) == negation(TEXT, [(14, 24, "Finding")]) != []
    for entity in [(0, 999, "a"), (0, 5), ("0", "5", "a"), {"start": 0, "end": 5}, 7]:
        with pytest.raises(ClinmlmError, match="entity 1 "):
            negation(text, [entity])
