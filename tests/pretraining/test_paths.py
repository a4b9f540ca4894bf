import copy
import shutil
from unittest import mock

import numpy as np
import pytest
import torch
from transformers import AutoModelForMaskedLM

from clinmlm.core.encoders import attention, bert
from clinmlm.core.encoders.cpu import launching, products
from clinmlm.core.encoders.dropout import draw_mask, dropout
from clinmlm.core.encoders.rows import Rows
from clinmlm.core.text.context import CONTEXT_VALUES
from clinmlm.core.text.document import ENTITY_TYPES
from clinmlm.pretraining.data.batch import join
from clinmlm.pretraining.data.loader import mask_page
from clinmlm.pretraining.model import head
from clinmlm.pretraining.model.check import Check, first_sound_path
from clinmlm.pretraining.model.costs import FlopCounter
from clinmlm.pretraining.model.paths import PATHS, candidate_paths, make_encoder
from clinmlm.pretraining.model.tensors import to_tensors
from clinmlm.pretraining.model.type_head import add_type_head, type_head_of
from tests.helpers import TINY_BERT
from tests.pretraining.made_up import make_model, make_page
from tests.pretraining.streams import rules_for

CPU = torch.device("cpu")
VOCABULARY = 310
needs_compiler = pytest.mark.skipif(not shutil.which("g++"), reason="torch.compile needs a C++ compiler")


def batch_of(seed=0, tokens=300, **settings):
    """Uneven blocks, some with no label."""
    page = make_page(np.random.default_rng(seed), tokens, context="context_loss" in settings)
    return mask_page(page, rules_for(**{"packing": "single", "block_size": 40, **settings}), seed)


def full_blocks(mask_rate):
    page = make_page(np.random.default_rng(0), 300, entity_share=0)._replace(note_ends=np.array([300], np.int32))
    return mask_page(page, rules_for(packing="notes", block_size=40, masking="random", mask_rate=mask_rate), 0).part(
        0, 3
    )


def without_dropout(model):
    for module in model.modules():
        if isinstance(module, torch.nn.Dropout):
            module.p = 0.0
        if hasattr(module, "attention_dropout"):
            module.attention_dropout = 0.0
    return model.train()


def sharpened(model):
    """Fresh attention is nearly even, which would hide a wrong position or window."""
    for layer in model.base_model.layers:
        layer.attn.Wqkv.weight.data *= 8
    return model


def padded(batch):
    """A stock model's inputs, and its labels."""
    lengths = np.diff(batch.bounds)
    real = np.arange(lengths.max()) < lengths[:, None]
    ids, labels, packed_labels = np.zeros(real.shape, int), np.full(real.shape, -100), np.full(len(batch.ids), -100)
    packed_labels[batch.masked] = batch.labels
    ids[real], labels[real] = batch.ids, packed_labels
    return {"input_ids": torch.tensor(ids), "attention_mask": torch.tensor(real)}, torch.tensor(labels)


def stock_losses(model, batch):
    """The model's own mean loss and that of any type head, from padded inputs and none of the code under test."""
    inputs, labels = padded(batch)
    loss = model(**inputs, labels=labels).loss
    if (head := type_head_of(model)) is None:
        return loss, torch.zeros(())
    logits = head(model.base_model(**inputs).last_hidden_state[inputs["attention_mask"]])
    types, *attributes = logits.split([len(labels) for labels in head.labels.values()], 1)
    total = torch.nn.functional.cross_entropy(types, torch.tensor(batch.type_labels).long(), ignore_index=-1)
    for number, own in enumerate(attributes):
        for token, byte in enumerate(batch.context_labels.tolist()):
            if value := byte // 4**number % 4:
                total = total - head.context_weight * own[token].log_softmax(0)[value - 1] / batch.typed_tokens
    return loss, total


def assert_matches_stock(model, path, batch, recompute=False):
    stock = without_dropout(copy.deepcopy(model))
    encoder = make_encoder(without_dropout(copy.deepcopy(model)), path, recompute)
    expected = stock_losses(stock, batch)
    total, each, types = encoder(to_tensors(batch, CPU))
    type_loss = types.total / batch.typed_tokens if types else torch.zeros(())
    sum(expected).backward()
    (total / len(each) + type_loss).backward()
    torch.testing.assert_close((each.mean(), type_loss), expected, atol=1e-5, rtol=0)
    gradients = [{name: p.grad for name, p in m.named_parameters()} for m in (encoder.model, stock)]
    torch.testing.assert_close(*gradients, atol=1e-5, rtol=2e-6)


def model_and_batch(family, type_loss):
    model = make_model(family, VOCABULARY)
    if type_loss:
        add_type_head(model, ENTITY_TYPES, 0, list(CONTEXT_VALUES), 0.5)
    return model, batch_of(type_loss=type_loss, context_loss=0.5) if type_loss else batch_of()


@pytest.mark.parametrize(("recompute", "type_loss"), [(False, 0), (True, 0), (False, 1)])
@pytest.mark.parametrize(
    ("family", "path"),
    [
        *[(family, "packed") for family in ("bert", "roberta", "xlm-roberta", "distilbert", "modernbert")],
        ("deberta-v2", "masked-head"),
        ("bert", "stock"),
    ],
)
def test_loss_and_gradients_equal_the_stock_models(family, path, recompute, type_loss):
    model, batch = model_and_batch(family, type_loss)
    assert 0 in np.diff(batch.masked_bounds)
    assert path == "stock" or candidate_paths(model, "auto", CPU)[0] == path
    assert_matches_stock(model, path, batch, recompute)


@pytest.mark.slow
def test_pretrained_bert_matches():
    assert_matches_stock(AutoModelForMaskedLM.from_pretrained(TINY_BERT), "packed", batch_of())


@pytest.mark.slow
@pytest.mark.parametrize("is_intel", [False, True])
def test_layers_as_wide_as_berts_match(is_intel, monkeypatch):
    monkeypatch.setattr(products, "is_intel_cpu", lambda: is_intel)
    model = make_model("bert", VOCABULARY, hidden_size=768, num_attention_heads=12, intermediate_size=3072)
    assert_matches_stock(model, "packed", batch_of())


@pytest.mark.parametrize("recompute", [False, True])
def test_frozen_weights_cost_no_backward_pass_and_leave_the_others_as_they_were(recompute):
    model, batch = make_model("bert", VOCABULARY), batch_of()
    for frozen in (model.bert.embeddings, model.bert.encoder.layer[0]):
        frozen.requires_grad_(False)
    with mock.patch.object(products, "column_sums", wraps=products.column_sums) as bias_gradients:
        assert_matches_stock(model, "packed", batch, recompute)
    assert bias_gradients.call_count == 7 * products.has_own_products()  # the last layer's six, and the head's one


@pytest.mark.parametrize("is_tied", [True, False])
def test_embeddings_match_tied_or_not_and_the_padding_tokens_lookups_teach_nothing(is_tied):
    model, batch = make_model("bert", VOCABULARY, tie_word_embeddings=is_tied), batch_of()
    batch.ids[1] = model.config.pad_token_id
    assert_matches_stock(model, "packed", batch)


def test_full_blocks_match():
    batch = full_blocks(mask_rate=0.5)
    assert to_tensors(batch, CPU).rows.is_full
    assert_matches_stock(make_model("bert", VOCABULARY), "packed", batch)


@pytest.mark.parametrize(("family", "rate"), [("bert", "hidden_dropout_prob"), ("modernbert", "attention_dropout")])
def test_evaluation_matches_and_has_no_dropout(monkeypatch, family, rate):
    monkeypatch.setattr(head, "CHUNK_ROWS", 16)
    model, batch = make_model(family, VOCABULARY, **{rate: 0.1}).eval(), batch_of()
    with torch.no_grad():
        expected, _ = stock_losses(model, batch)
        each = make_encoder(model, "packed").eval()(to_tensors(batch, CPU)).each
    torch.testing.assert_close(each.mean(), expected, atol=1e-5, rtol=0)


@pytest.mark.parametrize(
    "options",
    [
        {"num_hidden_layers": 4},  # the last layer sees the whole block, as in the published models
        {"attention_bias": True, "mlp_bias": True, "norm_bias": True, "classifier_bias": True, "decoder_bias": False},
        {"local_attention": 70, "global_attn_every_n_layers": 2},  # wider than a group of queries
        {"local_attention": 512},  # wider than any block
        {"attention_dropout": 0.1, "mlp_dropout": 0.1, "embedding_dropout": 0.1},
    ],
    ids=lambda options: next(iter(options)),
)
@pytest.mark.parametrize("by_kernel", [True, False])
def test_every_form_of_modernbert_matches(monkeypatch, options, by_kernel):
    monkeypatch.setattr(attention, "LONGEST_BLOCK", 512 * by_kernel)
    batch = join([batch_of(), batch_of(1, 400, packing="notes", block_size=150)])
    assert_matches_stock(sharpened(make_model("modernbert", VOCABULARY, **options)), "packed", batch)


def test_a_modernbert_with_stretched_positions_takes_the_padded_path():
    stretched = {"rope_type": "linear", "rope_theta": 1e4, "factor": 2.0}
    model = make_model("modernbert", rope_parameters={"full_attention": stretched, "sliding_attention": stretched})
    assert candidate_paths(model, "auto", CPU)[0] == "masked-head"


def test_a_window_costs_the_same_for_each_token_at_any_length():
    def scores_per_token(length):
        query, rows = torch.zeros(length, 1, 8), Rows(torch.tensor([0, length]), length, length)
        with mock.patch.object(attention, "_fused", wraps=attention._fused) as fused:
            attention.attend(query, query, query, rows, rows, 0.0, window=64)
        queries, keys, *_ = fused.call_args.args
        return len(queries) * queries.shape[1] * keys.shape[1] / length

    assert scores_per_token(8192) == scores_per_token(512) < 1.25 * (2 * 64 + 1)


def test_dropout_has_its_rate_keeps_the_mean_and_shows_no_pattern():
    torch.manual_seed(0)
    ones = torch.ones(2000, 500)
    dropped = dropout(ones, draw_mask(ones, 0.25))
    assert (dropped == 0).float().mean().item() == pytest.approx(0.25, abs=0.002)
    assert dropped.mean().item() == pytest.approx(1, abs=0.003)
    for lines in (dropped, dropped.T):  # rows, then columns, vary and correlate as independent draws would
        length, correlations = lines.shape[1], torch.corrcoef(lines)[*torch.triu_indices(len(lines), len(lines), 1)]
        assert (lines == 0).sum(1).float().var().item() == pytest.approx(length * 0.25 * 0.75, rel=0.2)
        assert correlations.std().item() == pytest.approx(length**-0.5, rel=0.02)
        assert correlations.abs().max() < 6.5 * length**-0.5


@pytest.mark.slow
@needs_compiler
def test_compiled_layers_match_and_do_not_recompile_as_shapes_vary():
    model = make_model("bert", VOCABULARY)
    assert_matches_stock(model, "compiled", batch_of())
    with torch.compiler.set_stance("fail_on_recompile"):
        for seed, tokens in [(1, 150), (2, 500)]:
            assert_matches_stock(model, "compiled", batch_of(seed, tokens))
        make_encoder(model.train(), "compiled")(to_tensors(batch_of(), CPU))[0].backward()  # with dropout


@pytest.mark.parametrize("fault", [lambda rows, rate: rows * 1.05, lambda rows, rate: rows.no_such_method()])
def test_a_wrong_or_broken_path_is_passed_over_with_a_warning(monkeypatch, fault):
    arguments, warnings = (PATHS[1:], Check(make_model("bert", VOCABULARY), batch_of(), CPU, torch.float32).fault), []
    assert (first_sound_path(*arguments, warnings.append), warnings) == ("packed", [])
    monkeypatch.setattr(bert, "dropout", fault)
    assert first_sound_path(*arguments, warnings.append) == "masked-head"
    assert len(warnings) == 1 and "packed path" in warnings[0]


@pytest.mark.parametrize("path", PATHS[1:])
def test_counted_flops_are_those_that_run(monkeypatch, path):
    from torch.utils.flop_counter import FlopCounterMode

    model = make_model("bert", VOCABULARY).train()  # with dropout, CPU attention is plain matrix products
    batch = full_blocks(mask_rate=0.5)
    counted = FlopCounter(model, path)(batch)
    monkeypatch.setattr(head, "VOCABULARY_MULTIPLE", 1)
    with launching.in_plain_torch(), FlopCounterMode(display=False) as counter:
        make_encoder(model, path)(to_tensors(batch, CPU))[0].backward()
    assert counted == pytest.approx(counter.get_total_flops(), rel=0.01)
