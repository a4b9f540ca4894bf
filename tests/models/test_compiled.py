"""The compiled kernels beside torch and plain arithmetic."""

import os
import subprocess
import sys

import numpy as np
import pytest
import torch
from transformers import AutoConfig, AutoModel

from clinmlm.core.encoders.pretrained import load_tokenizer
from clinmlm.core.simd.features import has_feature
from clinmlm.core.text.document import Entity
from clinmlm.models.annotations import EVENT, LabelledNote
from clinmlm.models.classifier import Classifier, make_builder
from clinmlm.models.devices import Device
from clinmlm.models.inference.compiled import CompiledModel
from clinmlm.models.inference.encoder import Encoder
from clinmlm.models.inference.loading import load_model
from clinmlm.models.inference.weights import Weights
from clinmlm.models.inputs import InputBuilder, SavedInputBuilder
from clinmlm.models.tasks import TASKS
from tests.finetuning.made_up import make_notes, save_encoder
from tests.helpers import ROOT, TINY_BERT
from tests.models.plain_products import check_products

pytestmark = pytest.mark.slow  # the first to run compiles the kernels
TOLERANCES = {"fp32": 1e-5, "bf16": 0.02, "int8": 0.05}  # as a share of the result's norm


def gap(found, expected):
    return np.linalg.norm(found - expected) / np.linalg.norm(expected)


def test_products_are_those_of_the_rounded_numbers():
    check_products()


@pytest.mark.skipif(not has_feature("avx2"), reason="this CPU cannot run code for AVX2")
def test_so_they_are_on_a_cpu_with_no_instructions_for_bf16_or_bytes():
    plain_cpu = os.environ | {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx2,+fma"}
    program = "from tests.models.plain_products import *; check_products(); print(TILE_COLUMNS)"
    assert subprocess.check_output([sys.executable, "-c", program], env=plain_cpu, cwd=ROOT, text=True) == "16\n"


@pytest.mark.parametrize(("family", "width", "heads"), [("bert", 128, 2), ("roberta", 78, 3), ("distilbert", 192, 2)])
def test_the_encoder_gives_the_stock_states_at_any_width_and_length(family, width, heads):
    torch.manual_seed(0)
    sizes = {"hidden_size": width, "num_attention_heads": heads, "num_hidden_layers": 2, "vocab_size": 50}
    model = AutoModel.from_config(AutoConfig.for_model(family, intermediate_size=100, hidden_dim=100, **sizes)).eval()
    with torch.no_grad():
        for each in model.parameters():  # with biases, and with attention that is far from even
            each += torch.randn_like(each) * 0.1
        rows = [torch.randint(2, 50, [length]) for length in (1, 7, 64, 65, 200, 3)]
        expected = torch.cat([model(row[None]).last_hidden_state[0] for row in rows]).numpy()
    weights = Weights(model.config.to_dict(), {name: each.numpy() for name, each in model.state_dict().items()})
    for precision, tolerance in TOLERANCES.items():
        encoder = Encoder(weights.encoder(), precision)
        together = encoder([row.numpy() for row in rows])[: len(expected), :width]
        assert tolerance / 100 < gap(together, expected) < tolerance
        assert np.array_equal(together, np.concatenate([encoder([row.numpy()])[: len(row), :width] for row in rows]))


@pytest.mark.parametrize(
    ("name", "family", "options"),
    [
        ("ner", "distilbert", {}),
        ("classification", "bert", {}),
        ("classification", "roberta", {}),
        ("multilabel", "distilbert", {}),
        ("negation", "bert", {"pooling": "entity"}),
        ("tlink", "roberta", {"pooling": "markers"}),
        ("tlink", "bert", {"one_pass": True}),
        ("doctimerel", "distilbert", {"one_pass": True}),
    ],
)
def test_every_head_gives_the_stock_logits(name, family, options, tmp_path):
    torch.manual_seed(0)
    task, base = TASKS[name](**options), str(save_encoder(tmp_path / "base", family))
    stock = Classifier.start(base, task, *make_builder(base, task, 24), ["O", "B-a", "I-a"], Device("cpu"))
    for key, weights in stock.module.named_parameters():
        weights.data[int("roles" in key) :] += torch.randn_like(weights[int("roles" in key) :]) * 0.1  # no role stays 0
    stock.save(tmp_path)
    compiled = load_model(tmp_path, "fp32")
    notes = [
        LabelledNote("", text, "", mentions=[e for s in own for e in (Entity(*s.event, EVENT), Entity(*s.day, "date"))])
        for sentences in (1, 9, 2)
        for text, own in make_notes(1, sentences, sentences)
    ]
    found, expected = (np.concatenate(each.logits_of(each.instances(notes))) for each in (compiled, stock))
    assert isinstance(compiled, CompiledModel) and gap(found, expected) < TOLERANCES["fp32"]


@pytest.mark.parametrize("name", [TINY_BERT, "FacebookAI/roberta-base"])
def test_a_saved_tokenizer_reads_as_transformers_does(name, tmp_path):
    (tokenizer := load_tokenizer(name)).save_pretrained(tmp_path)
    note = "Pt's BP: 120/80,  café \ud83d 😊 [SEP] </s> <e>\n\n王 x\u200b."
    texts = [note, note * 9, f" {note * 9}\n", "", " ", "\u200b", " metoprolol", "a" * 300]
    ours, theirs = SavedInputBuilder(tmp_path, 32), InputBuilder(tokenizer, 32)
    assert ours.tokenize(texts) == theirs.tokenize(texts)
    assert (ours.prefix, ours.suffix, ours.unknown_id) == (theirs.prefix, theirs.suffix, tokenizer.unk_token_id)
