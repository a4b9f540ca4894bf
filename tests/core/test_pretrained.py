import json
from unittest import mock

import pytest
import torch
from transformers import AutoConfig, BertForMaskedLM, modeling_utils

from clinmlm.core.encoders.pretrained import grow_embeddings, load_pretrained, load_tokenizer
from clinmlm.core.errors import ClinmlmError
from tests.pretraining.made_up import make_model, save_model


@pytest.mark.parametrize(
    ("family", "rows", "tied"),
    [
        ("bert", 300, True),
        ("bert", 320, True),
        ("roberta", 300, True),
        ("deberta-v2", 300, True),
        ("distilbert", 300, False),
    ],
)
def test_new_rows_start_at_the_mean_and_old_logits_stay(family, rows, tied):
    model, ids = make_model(family, rows, tie_word_embeddings=tied).eval(), torch.arange(5, 25)[None]
    before = model(ids).logits[..., :300]
    grow_embeddings(model, 300, 304)
    after, table = model(ids).logits, model.get_input_embeddings().weight
    assert after.shape[-1] == len(table) == model.config.vocab_size == max(rows, 304)
    torch.testing.assert_close(after[..., :300], before)
    torch.testing.assert_close(after[..., 303], before.mean(-1))
    torch.testing.assert_close(table[303], table[:300].mean(0))


def test_modernberts_new_rows_have_the_spread_of_its_old_ones():
    tables = []
    for seed in range(2):
        model = make_model("modernbert")
        torch.manual_seed(seed)
        grow_embeddings(model, 300, 340)
        tables.append(model.get_input_embeddings().weight.data)
    assert torch.equal(*tables)
    assert 0.9 < tables[0][300:].std() / tables[0][:300].std() < 1.1


def test_a_folder_with_no_vocabulary_is_refused(tmp_path):
    make_model().config.save_pretrained(tmp_path)
    with pytest.raises(ClinmlmError, match="holds no vocabulary"):
        load_tokenizer(str(tmp_path))


def test_a_models_own_code_is_not_run(tmp_path):
    (tmp_path / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "own", "auto_map": {"AutoConfig": "own.Config"}}))
    with pytest.raises(ClinmlmError, match="cannot be loaded") as raised:
        load_pretrained(AutoConfig, str(tmp_path))
    assert "\n" not in str(raised.value) and not (tmp_path / "ran").exists()


def test_no_conversion_is_asked_for_where_a_hub_model_has_only_bin_weights(tmp_path, monkeypatch):
    model = make_model()
    torch.save(model.state_dict(), weights := tmp_path / "pytorch_model.bin")
    monkeypatch.setattr(
        modeling_utils, "cached_file", lambda _, name, **__: str(weights) if name == weights.name else None
    )
    monkeypatch.setattr(modeling_utils, "has_file", lambda *_, **__: False)
    monkeypatch.setattr(modeling_utils, "is_offline_mode", lambda: False)
    monkeypatch.setattr(modeling_utils, "Thread", thread := mock.Mock())
    monkeypatch.delenv("DISABLE_SAFETENSORS_CONVERSION", raising=False)
    options = {"config": model.config, "local_files_only": True}  # so that nothing else asks the hub either
    BertForMaskedLM.from_pretrained("made-up/model", **options)
    assert thread.call_args.kwargs["target"].__name__ == "auto_conversion"
    load_pretrained(BertForMaskedLM, "made-up/model", **options)
    assert thread.call_count == 1


def test_no_kernel_is_fetched_from_the_hub(tmp_path, monkeypatch):
    make_model().save_pretrained(tmp_path)
    monkeypatch.setenv("USE_HUB_KERNELS", "YES")
    assert not load_pretrained(BertForMaskedLM, str(tmp_path)).use_kernels


@pytest.mark.parametrize("lacks", [None, "tokenizer_config.json", "model.safetensors", "the newest commit"])
def test_the_hub_is_asked_once_about_a_model_that_is_whole_in_its_cache(tmp_path, monkeypatch, lacks):
    repository, name = tmp_path / f"models--made-up--{tmp_path.name}", f"made-up/{tmp_path.name}"
    snapshot = save_model(repository / "snapshots" / (commit := "a" * 40))
    (repository / "refs").mkdir()
    (repository / "refs" / "main").write_text(commit)
    files = [path.name for path in snapshot.iterdir()]
    listed = [mock.Mock(rfilename=file) for file in [*files, "README.md", "onnx/config.json"]]
    (snapshot / str(lacks)).unlink(missing_ok=True)
    hub = mock.Mock(return_value=mock.Mock(sha="b" * 40 if lacks == "the newest commit" else commit, siblings=listed))
    monkeypatch.setattr("huggingface_hub.model_info", hub)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    load_pretrained(loader := mock.Mock(), name)
    assert loader.from_pretrained.call_args.kwargs["local_files_only"] == (not lacks)
    if not lacks:
        load_tokenizer(name).save_pretrained(tmp_path / "saved")
        assert not json.loads((tmp_path / "saved" / "tokenizer_config.json").read_text())["local_files_only"]
    assert hub.call_count == 1
