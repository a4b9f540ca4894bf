"""A damaged model never predicts."""

import json
import shutil

import pytest
from safetensors.torch import load_file, save_file

from clinmlm.core.errors import ClinmlmError
from clinmlm.finetuning import Predictor


@pytest.mark.parametrize(
    ("damage", "version", "message"),
    [
        (lambda weights: weights["classifier.bias"].add_(1), 3, "lexicon are not those that were saved"),
        (lambda weights: weights.pop("classifier.weight"), 1, "such as classifier.weight, are missing"),
        (lambda weights: weights["classifier.bias"][:1].fill_(float("nan")), 1, "weights that are not numbers"),
    ],
)
def test_it_is_refused_with_or_without_a_checksum(finetuned, tmp_path, refused, damage, version, message):
    _, output, results = finetuned("ner")
    folder = shutil.copytree(output / results["runs"][0]["models"][0], tmp_path / "model")
    damage(weights := load_file(folder / "model.safetensors"))
    save_file(weights, folder / "model.safetensors", {"format": "pt"})
    task = json.loads((folder / "clinmlm_task.json").read_text())
    (folder / "clinmlm_task.json").write_text(json.dumps(task | {"version": version}))
    with pytest.raises(ClinmlmError, match=message):
        Predictor(folder)
    assert message in refused("export", model=folder, onnx=True, output=tmp_path / "onnx")


@pytest.mark.parametrize(
    ("file", "damage", "message"),
    [
        ("config.json", lambda config: config.update(num_attention_heads=7), "attention is not of the size"),
        ("config.json", lambda config: config.update(num_attention_heads=0), "attention is not of the size"),
        ("config.json", lambda config: config.update(num_hidden_layers=0), "layer is not of the size"),
        ("config.json", lambda config: config.update(layer_norm_eps=None), "a size that is not a number"),
        ("clinmlm_task.json", lambda task: task.update(max_length=2000), "max_length is more than the"),
        ("tokenizer.json", lambda saved: saved["model"]["vocab"].update(fever=10**6), "has more tokens than the"),
    ],
)
def test_so_is_one_whose_files_disagree_with_its_weights(finetuned, tmp_path, file, damage, message):
    _, output, results = finetuned("classification")
    folder = shutil.copytree(output / results["runs"][0]["models"][0], tmp_path / "model")
    damage(record := json.loads((folder / file).read_text()))
    (folder / file).write_text(json.dumps(record))
    with pytest.raises(ClinmlmError, match=message):
        Predictor(folder)("fever " * 1000)
