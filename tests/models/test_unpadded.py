"""Fine-tuned models on packed tokens."""

from unittest import mock

import pytest
import torch

from clinmlm.core.encoders import bert
from clinmlm.models.annotations import LabelledNote
from clinmlm.models.classifier import Classifier, make_builder
from clinmlm.models.devices import Device
from clinmlm.models.tasks import TASKS
from tests.finetuning.made_up import CORPORA, finetune_made_up, make_notes, save_encoder

NOTES = [LabelledNote("", text, "") for sentences in (1, 6, 2) for text, _ in make_notes(1, sentences, sentences)]


def classifier_of(folder, task):
    torch.manual_seed(0)
    builder, known = make_builder(str(folder), task, 24)
    return Classifier.start(str(folder), task, builder, known, ["O", "B-a", "I-a"], Device("cpu"))


@pytest.mark.parametrize(
    ("name", "family"),
    [
        ("ner", "bert"),
        ("multilabel", "bert"),
        ("classification", "roberta"),
        ("ner", "distilbert"),
        ("classification", "distilbert"),
        ("ner", "modernbert"),
        ("classification", "modernbert"),
    ],
)
def test_every_head_gives_the_stock_logits_and_gradients(tmp_path, name, family):
    task, folder, outcomes = TASKS[name](), save_encoder(tmp_path, family), []
    for unpadded in (False, True):
        classifier = classifier_of(folder, task)
        assert not (unpadded and classifier.drop_padding())
        classifier.module.eval()
        instances = [each for note in NOTES for each in task.instances(note, classifier.builder)]
        logits = classifier.logits(instances)
        logits.square().mean().backward()
        outcomes.append((logits, {name: weight.grad for name, weight in classifier.module.named_parameters()}))
    assert len({instance.length for instance in instances}) > 2
    torch.testing.assert_close(*outcomes, atol=1e-5, rtol=1e-4)


def test_an_encoder_that_answers_otherwise_stays_padded(encoder_folder, monkeypatch):
    monkeypatch.setattr(bert, "dropout", lambda rows, _: rows * 1.5)
    classifier = classifier_of(encoder_folder, TASKS["ner"]())
    instances = classifier.task.instances(NOTES[0], classifier.builder)
    before = classifier.all_logits(instances)
    assert "differs from the stock model" in classifier.drop_padding()
    torch.testing.assert_close(classifier.all_logits(instances), before, atol=0, rtol=0)


@pytest.mark.slow
@pytest.mark.parametrize("unpadded", [None, False])
def test_a_cpu_learns_unpadded_unless_told_otherwise(encoder_folder, tmp_path, unpadded):
    flags = {} if unpadded is None else {"unpadded": "false"}
    with mock.patch.object(bert, "attend", wraps=bert.attend) as attend:
        _, results = finetune_made_up("negation", tmp_path, encoder_folder, **flags)
    assert any(call.args[0].requires_grad for call in attend.call_args_list) == (unpadded is None)
    assert results["settings"]["unpadded"] is unpadded and results["runs"][0]["test"] > 0.9


def test_a_family_with_no_unpadded_encoder_is_refused(tmp_path, refused):
    model, data = save_encoder(tmp_path / "model", "deberta-v2"), CORPORA["ner"][0](tmp_path / "data")
    message = refused("finetune", task="ner", data=data, model=model, output=tmp_path / "out", unpadded=True)
    assert "deberta-v2 model has no unpadded encoder; leave out --unpadded" in message
