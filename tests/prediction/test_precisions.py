"""Which precision a model predicts in, and that its rows depend on nothing but their note in each."""

import json
import shutil
import subprocess
import sys

import pyarrow as pa
import pytest

from clinmlm.core.formats.results import TASK_FILE, find_model
from clinmlm.core.text import word_table
from clinmlm.core.text.document import Entity
from clinmlm.finetuning.training.precisions import score_precisions
from clinmlm.models.annotations import LabelledNote
from clinmlm.models.inference import compiled, readouts
from clinmlm.models.inference.encoder import Encoder
from clinmlm.models.inference.loading import load_model
from clinmlm.models.task_file import read_task_file, write_task_file
from clinmlm.notes.note import Note
from clinmlm.prediction import Predictor, PredictSettings
from clinmlm.prediction.description import describe_chain
from clinmlm.prediction.finder import Finder
from tests.finetuning.made_up import finetune_made_up, make_notes, save_encoder
from tests.helpers import arguments, clinmlm
from tests.prediction.test_predict import described_otherwise

pytestmark = pytest.mark.slow
NOTES = [
    Note(f"{sentences} {seed}", None, text)
    for seed in (1, 2)
    for sentences in (1, 40, 0, 3, 12)
    for text, _ in make_notes(1, seed, sentences)
]
ZEN_4, SAPPHIRE_RAPIDS = "avx512f avx512vnni avx512bf16", "avx512f avx512vnni avx512bf16 amx-bf16"


def settings_for(*models, **flags):
    return PredictSettings(input=["-"], output="found.csv", model=list(models), no_fallback=True, **flags)


def finder_for(*models, **flags):
    settings = settings_for(*models, **flags)
    return Finder(settings, describe_chain(settings))


@pytest.fixture
def encoded(monkeypatch):
    """The sequences that go through an encoder."""
    sequences, call = [], Encoder.__call__
    monkeypatch.setattr(Encoder, "__call__", lambda encoder, own: sequences.extend(own) or call(encoder, own))
    return sequences


@pytest.mark.parametrize("precision", ["fp32", "bf16", "int8"])
def test_a_notes_rows_do_not_depend_on_its_group_the_threads_or_the_caches(precision, finetuned, monkeypatch):
    models = finetuned("ner")[1], finetuned("negation")[1], finetuned("tlink", one_pass=True)[1]
    monkeypatch.setattr("clinmlm.prediction.rows.DIGITS", 18)
    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    finder = finder_for(*models, precision=precision, time_types=["Day"])
    finder(NOTES[::-2])
    together = finder(NOTES).tables
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    monkeypatch.setattr(readouts, "CACHE_BYTES", 0)
    monkeypatch.setattr(word_table, "_MAX_BYTES", 0)
    finder = finder_for(*models, precision=precision, time_types=["Day"], batch_size=1)
    alone = [finder([note]).tables for note in NOTES]
    for name, table in together.items():
        assert len(table) > 20 and table.equals(pa.concat_tables(each[name] for each in alone))


def test_nor_do_those_of_a_model_that_runs_in_torch(tmp_path, refused):
    encoder = save_encoder(tmp_path / "model", "modernbert")
    finetune_made_up("ner", tmp_path, encoder, epochs=2, encoder_only=True, max_length=32)
    folder = find_model(tmp_path / "out")
    for precision in ("fp32", "bf16"):
        one, several = (load_model(folder, precision, threads=threads) for threads in (1, 3))
        instances = one.instances([LabelledNote("", note.text, "") for note in NOTES])
        alone = [lines.tobytes() for own in instances for lines in one.logits_of([own])]
        assert alone == [lines.tobytes() for lines in several.logits_of(instances)]
    assert "int8" not in json.loads((folder / TASK_FILE).read_text())["precisions"]
    assert "only BERT" in refused("predict", model=folder, input=folder / "README.md", precision="int8")


@pytest.mark.parametrize(
    ("features", "costs", "width", "expected"),
    [
        (ZEN_4, {"bf16": 0, "int8": 0.0049}, 768, "int8"),
        (ZEN_4, {"bf16": -0.01, "int8": 0.005}, 768, "bf16"),
        (ZEN_4, {"bf16": 0.2, "int8": 0.1, "fp16": 0}, 768, "fp32"),
        (ZEN_4, {}, 768, "fp32"),
        ("avx2 avxvnni", {"bf16": 0, "int8": 0}, 768, "int8"),
        ("avx2 avxvnni", {"bf16": 0, "int8": 1}, 768, "fp32"),
        ("avx2", {"bf16": 0, "int8": 0}, 768, "fp32"),
        (SAPPHIRE_RAPIDS, {"bf16": 0, "int8": 0}, 768, "bf16"),
        (SAPPHIRE_RAPIDS, {"bf16": 0, "int8": 0}, 128, "int8"),
    ],
)
def test_the_default_is_the_fastest_here_that_costs_little(
    features, costs, width, expected, finetuned, tmp_path, monkeypatch
):
    stored = {precision: {"cost": cost} for precision, cost in costs.items()}
    folder = described_otherwise(finetuned("ner")[1], tmp_path / "model", precisions=stored)
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"hidden_size": width}))
    monkeypatch.setattr("clinmlm.core.simd.features.features", lambda: [f"+{name}" for name in features.split()])
    assert describe_chain(settings_for(folder)).models[0].precision == expected
    assert describe_chain(settings_for(folder), ["bf16"]).models[0].precision == "bf16"
    assert describe_chain(settings_for(folder, precision="int8"), ["bf16"]).models[0].precision == "int8"


def test_finetune_stores_each_precisions_score_and_a_small_dev_set_counts_changed_probabilities(finetuned):
    _, output, results = finetuned("ner")
    stored = json.loads((find_model(output) / TASK_FILE).read_text())["precisions"]
    assert stored.keys() == {"fp32", "bf16", "int8"} and stored["fp32"] == {"dev": results["runs"][0]["dev"], "cost": 0}
    assert stored["int8"]["dev"] == stored["fp32"]["dev"] and 0 < stored["int8"]["cost"] < 0.005


def test_a_dev_score_of_zero_shows_no_precision_to_be_cheap(finetuned, tmp_path):
    folder = shutil.copytree(find_model(finetuned("ner")[1]), tmp_path / "model")
    dev = [LabelledNote("", NOTES[0].text, "", mentions=[Entity(0, 1, "never learned")])] * 200
    scored = score_precisions(folder, dev, load_model(folder, "fp32").instances(dev), "cpu", None)
    assert scored.dev == {"fp32": 0, "bf16": 0, "int8": 0}
    assert scored.precision == describe_chain(settings_for(folder)).models[0].precision == "fp32"


def test_a_long_notes_readouts_are_not_all_held_at_once(finetuned, monkeypatch):
    finder = finder_for(finetuned("ner")[1], finetuned("tlink", one_pass=True)[1], time_types=["Day"])
    expected, sizes, call = finder(NOTES[1:2]).tables, [], readouts.SharedEncoder.__call__
    monkeypatch.setattr(compiled, "_TOKENS_HELD", 1)
    monkeypatch.setattr(readouts.SharedEncoder, "__call__", lambda it, own: sizes.append(len(own)) or call(it, own))
    assert finder(NOTES[1:2]).tables == expected and set(sizes) == {1} and len(sizes) > 2


def test_a_precision_that_the_device_lacks_is_refused(finetuned, refused, tmp_path):
    (tmp_path / "note.txt").write_text("fever")
    flags = {"model": finetuned("ner")[1], "input": tmp_path / "note.txt"}
    assert "int8 is for a CPU" in refused("predict", **flags, precision="int8", device="cuda")
    assert "needs a GPU" in refused("predict", **flags, precision="fp16")


def test_models_with_one_frozen_encoder_encode_each_sentence_once(finetuned, encoder_folder, tmp_path, encoded):
    models, data = [tmp_path / task for task in ("negation", "doctimerel")], finetuned("negation")[0]
    for out in models:
        clinmlm("finetune", task=out.name, data=data, model=encoder_folder, output=out, frozen_encoder=True, epochs=2)
    notes = [Note("", None, "She denies fever and rash."), Note("", None, "He had cough. She denies fever and rash.")]
    apart = [finder_for(model, precision="fp32")(notes).tables["entities"] for model in models]
    encoded.clear()
    together = finder_for(*models, precision="fp32")(notes).tables["entities"]
    assert len(together) == 5 and len(encoded) == 3  # two sentences, and the whole second note for doctimerel
    for table in apart:
        assert table[-1] == together[table.column_names[-1]]


def test_the_cache_is_bounded_and_keeps_what_was_read_last(finetuned, encoded, monkeypatch):
    predictor = Predictor(finetuned("classification")[1])
    monkeypatch.setattr(readouts, "CACHE_BYTES", 1500)  # two texts
    encoded.clear()
    for text in ["fever", "rash", "fever", "cough", "fever", "rash"]:
        predictor(text)
    assert len(encoded) == 4


def test_an_encoder_with_no_weight_in_the_mix_does_not_run(finetuned, tmp_path, encoded):
    folder = shutil.copytree(find_model(finetuned("ner")[1]), tmp_path / "model")
    load_model(folder, "fp32").mix.but(0.0).save(folder)
    write_task_file(folder, *read_task_file(find_model(finetuned("ner")[1]))[:3])
    encoded.clear()
    assert len(Predictor(folder)(NOTES[0].text)) == 2 and not encoded


def test_a_model_predicts_without_torch_or_transformers(finetuned, tmp_path):
    (tmp_path / "note.txt").write_text(NOTES[0].text)
    words = arguments("predict", model=finetuned("ner")[1], input=tmp_path / "note.txt", output=tmp_path / "found.csv")
    program = f"import sys; from clinmlm.cli import main; main({words}); print(*sys.modules)"
    imported = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout
    assert "clinmlm.models.inference.kernels" in imported and {"torch", "transformers"}.isdisjoint(imported.split())
