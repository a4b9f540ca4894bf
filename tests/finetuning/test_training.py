import numpy as np
import pytest
import torch
from sklearn.utils.class_weight import compute_class_weight
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from clinmlm.core.errors import ClinmlmError
from clinmlm.core.text.document import Entity
from clinmlm.core.text.markers import add_markers
from clinmlm.finetuning import FinetuneSettings
from clinmlm.finetuning.training.averaging import WeightAverage
from clinmlm.finetuning.training.embeddings import only_used_embeddings
from clinmlm.finetuning.training.loop import Epoch, Loss, clip_gradients, fit, length_grouped_batches, still_learning
from clinmlm.models import classifier as model
from clinmlm.models.annotations import EVENT, LabelledNote
from clinmlm.models.classifier import Classifier, make_builder
from clinmlm.models.devices import Device
from clinmlm.models.tasks import TASKS
from tests.finetuning.made_up import finetune_made_up, make_notes, make_tokenizer, save_encoder
from tests.pretraining.made_up import make_model

LABELS = ["denies", "expects", "had"]


def start(folder, task="classification", max_length=64):
    task = TASKS[task]()
    torch.manual_seed(0)
    return Classifier.start(str(folder), task, *make_builder(str(folder), task, max_length), LABELS, Device("cpu"))


def instances_for(classifier, count=24, sentences=1):
    notes = (LabelledNote("", text, "", labels=[own[0].verb]) for text, own in make_notes(count, 0, sentences))
    return [classifier.task.instances(note, classifier.builder)[0] for note in notes]


def train(classifier, instances, score_dev=lambda _: 0.0, **settings):
    settings = {"epochs": 10, "patience": 3, "schedule": "constant"} | settings
    settings |= {"embedding_rate_factor": 1, "head_rate_factor": 1}
    settings = FinetuneSettings(task="classification", data=["-"], model=["-"], output="-", **settings)
    with only_used_embeddings(classifier, instances):
        cell = {"learning_rate": 1e-3, "batch_size": 8, "seed": 0, "name": ""}
        return fit(classifier, instances, instances, score_dev, settings, **cell)


def test_batches_hold_every_instance_once_and_little_padding():
    lengths = np.random.default_rng(0).integers(5, 100, 2003)
    batches = length_grouped_batches(lengths, 16, np.random.default_rng(0))
    assert sorted(np.concatenate(batches)) == list(range(2003))
    assert sum(lengths[batch].max() * len(batch) for batch in batches) < 1.1 * lengths.sum()


@pytest.mark.parametrize("schedule", ["linear", "averaged"])
def test_training_stops_early_and_restores_the_best_epoch(encoder_folder, schedule):
    classifier, seen = start(encoder_folder), []
    instances = instances_for(classifier)

    def score_dev(logits):
        seen.append(torch.cat(logits))
        return [0.1, 0.5, 0.4, 0.3, 0.9][len(seen) - 1]

    history, best = train(classifier, instances, score_dev, patience=2, schedule=schedule)
    assert (len(history), best.epoch) == (4, 2)
    assert torch.equal(torch.cat(classifier.all_logits(instances)), seen[1])
    assert not torch.equal(seen[1], seen[3])


def test_stopping_on_loss_ignores_the_score(encoder_folder):
    classifier, scores = start(encoder_folder), iter([0.9, 0.5, 0.1])
    history, best = train(classifier, instances_for(classifier), lambda _: next(scores), epochs=3, stop_on="loss")
    assert best == min(history, key=lambda epoch: epoch.dev_loss) != history[0]


def test_a_batch_taken_in_several_passes_trains_alike(encoder_folder, monkeypatch):
    losses = []
    for limit in (8192, 30):
        monkeypatch.setattr(model, "MAX_TOKENS_AT_ONCE", limit)
        classifier = start(encoder_folder)
        monkeypatch.setattr(classifier.module, "train", lambda *_: None)  # as loaded, with no dropout
        losses.append([epoch.dev_loss for epoch in train(classifier, instances_for(classifier), epochs=2)[0]])
    assert losses[0] == pytest.approx(losses[1], abs=1e-5)


def test_balanced_weights_are_scikit_learns(encoder_folder):
    classifier = start(encoder_folder)
    instances = instances_for(classifier, 10)
    targets = [instance.targets[0] for instance in instances]
    weights = compute_class_weight("balanced", classes=np.array(LABELS), y=targets)
    loss = Loss(classifier, instances, balanced=True)
    assert len(set(weights)) > 1
    for instance, target in zip(instances, targets, strict=True):
        assert loss(torch.zeros(1, 3), [instance]) == pytest.approx(weights[LABELS.index(target)] * np.log(3))


@pytest.mark.parametrize(("task", "pool"), [("classification", torch.logsumexp), ("multilabel", torch.amax)])
def test_a_long_notes_logit_is_the_highest_of_its_chunks(encoder_folder, task, pool):
    classifier = start(encoder_folder, task, 16)
    instances = instances_for(classifier, 3, sentences=5)
    for instance, line in zip(instances, classifier.all_logits(instances), strict=True):
        chunks = torch.cat([classifier.module(torch.tensor(row)[None]).logits for row in instance.rows])
        assert len(chunks) > 2
        torch.testing.assert_close(line[0], pool(chunks, 0))


def test_a_note_of_any_length_is_read_whole_in_bounded_passes(encoder_folder, monkeypatch):
    outcomes = []
    for limit in (8192, 64):
        monkeypatch.setattr(model, "MAX_TOKENS_AT_ONCE", limit)
        classifier, sizes = start(encoder_folder, max_length=16), []
        classifier.module.get_input_embeddings().register_forward_pre_hook(
            lambda _, ids, to=sizes: to.append(ids[0].numel())
        )
        [instance] = instances_for(classifier, 1, sentences=100)
        (logits := classifier.logits([instance])).square().sum().backward()
        outcomes.append([logits, *(each.grad for each in classifier.module.parameters())])
    assert len(instance.rows) > 32 and not instance.truncated and max(sizes) <= 64
    torch.testing.assert_close(*outcomes)


def test_the_average_is_of_recent_weights_and_training_goes_on_from_the_latest():
    layer = torch.nn.Linear(1, 1)
    average = WeightAverage(layer, 16)
    for step in range(1, 401):
        layer.weight.data.fill_(step)
        average.after_step()
        if step == 1:  # however short a training is, its model is not the untrained one
            with average.in_place_of_weights():
                assert layer.weight.item() == 1
    with average.in_place_of_weights():
        assert layer.weight.item() == pytest.approx(400 - 14, abs=0.1)
    assert layer.weight.item() == 400


def test_dev_has_levelled_off_when_neither_score_nor_loss_gains_much():
    earlier = [Epoch(1, 0, 1.0, 0.5)]
    gains = [still_learning(Epoch(2, 0, *each), earlier, "score") for each in [(0.99, 0.501), (0.9, 0.0), (2.0, 0.51)]]
    assert gains == [False, True, True]
    assert not still_learning(Epoch(2, 0, 0.1, 1.0), [Epoch(1, 0, 1.0, 1.0)], "score")


def test_marker_pooling_is_the_mean_at_the_opening_markers(encoder_folder):
    task = TASKS["tlink"](pooling="markers")
    classifier = Classifier.start(
        str(encoder_folder), task, *make_builder(str(encoder_folder), task, 64), LABELS, Device("cpu")
    )
    mentions = [Entity.over((span,), kind) for span, kind in [((0, 5), EVENT), ((9, 15), "date"), ((20, 24), EVENT)]]
    instances = task.instances(LabelledNote("", "fever on monday had rash", "", mentions=mentions), classifier.builder)
    places = [(1, 5), (1, 7), (3, 7)]
    for instance, line, own in zip(instances, classifier.all_logits(instances), places, strict=True):
        by_token = classifier.module(torch.tensor(instance.rows[0])[None]).logits[0]
        torch.testing.assert_close(line[0], by_token[list(own)].mean(0))


def test_a_base_model_gains_markers_and_an_export_keeps_its_own(encoder_folder, tmp_path):
    known = len(make_tokenizer())
    table = start(encoder_folder, "negation").module.get_input_embeddings().weight
    torch.testing.assert_close(table[known], table[:known].mean(0))

    add_markers(tokenizer := make_tokenizer())
    export = make_model("bert", len(tokenizer))
    export.save_pretrained(tmp_path)
    tokenizer.save_pretrained(tmp_path)
    classifier = start(tmp_path, "tlink")
    assert len(classifier.builder.tokenizer) == len(tokenizer) + 4
    assert torch.equal(classifier.module.get_input_embeddings().weight[:-4], export.get_input_embeddings().weight)


def test_a_model_that_lacks_weights_is_refused(tmp_path):
    config = save_encoder(tmp_path) / "config.json"
    config.write_text(config.read_text().replace('"num_hidden_layers": 2', '"num_hidden_layers": 3'))
    with pytest.raises(ClinmlmError, match=r"16 weights, such as .* are missing"):
        start(tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("family", "task"),
    [("roberta", "negation"), ("distilbert", "ner"), ("modernbert", "negation"), ("deberta-v2", "ner")],
)
def test_other_families_learn(family, task, tmp_path):
    _, results = finetune_made_up(task, tmp_path, save_encoder(tmp_path / "model", family), epochs=6, encoder_only=True)
    assert results["runs"][0]["test"] > 0.9


def test_transformers_alone_loads_the_model_and_agrees(finetuned, predict, tmp_path):
    _, output, results = finetuned("classification")
    folder = output / results["runs"][0]["models"][0]
    (tmp_path / "a.txt").write_text(text := "He expects rash.")
    stock = AutoModelForSequenceClassification.from_pretrained(folder)
    sure, column = stock(**AutoTokenizer.from_pretrained(folder)(text, return_tensors="pt")).logits[0].softmax(0).max(0)
    [[ours]] = (line["predicted"] for line in predict(model=folder, input=tmp_path, device="cpu"))
    assert ours["label"] == stock.config.id2label[column.item()] == "expects"
    assert ours["probability"] == pytest.approx(sure.item(), abs=1e-5)


@pytest.mark.parametrize("size", [0.01, 100])
def test_clipping_inside_adam_gives_the_weights_of_plain_clipping(size):
    fused, plain = layers = [torch.nn.Linear(3, 2), torch.nn.Linear(3, 2)]
    plain.load_state_dict(fused.state_dict())
    optimizers = [torch.optim.AdamW(layer.parameters(), 0.1, eps=0.1, fused=True) for layer in layers]
    for layer in layers:
        layer(torch.ones(3)).sum().mul(size).backward()
    clip_gradients(fused, optimizers[0], torch.device("cpu"))
    torch.nn.utils.clip_grad_norm_(plain.parameters(), 1.0)
    for optimizer in optimizers:
        optimizer.step()
    torch.testing.assert_close(fused.state_dict(), plain.state_dict())
