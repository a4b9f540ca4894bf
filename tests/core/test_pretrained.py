import json

import pytest
import torch
from transformers import AutoConfig

from clinmlm.core.errors import ClinmlmError
from clinmlm.core.pretrained import grow_embeddings, load_pretrained, load_tokenizer
from tests.pretraining.made_up import make_model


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
