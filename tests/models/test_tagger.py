import shutil
from functools import cache

import pytest
import torch
from transformers import AutoConfig, AutoModelForTokenClassification, AutoTokenizer

from clinmlm.core.errors import ClinmlmError
from clinmlm.core.formats.results import find_model
from clinmlm.core.text.sentences import split_sentences
from clinmlm.models.model_tagger import ModelTagger
from clinmlm.pipelines.staging import stage_model, staged_tagger
from clinmlm.pipelines.workspace import Workspace
from clinmlm.prediction import Predictor
from tests.helpers import TINY_BERT

pytestmark = pytest.mark.slow
TOKENIZERS = {"bert": TINY_BERT, "roberta": "FacebookAI/roberta-base"}
tokenizer_of = cache(AutoTokenizer.from_pretrained)


def tagger_for(folder, label_of_word, family="bert"):
    """A real classifier with a window of 16, whose weights give each word's first piece its label."""
    tokenizer = tokenizer_of(TOKENIZERS[family])
    labels = ["O", *sorted(set(label_of_word.values()))]
    sizes = {"hidden_size": 8, "num_attention_heads": 1, "num_hidden_layers": 1, "intermediate_size": 8}
    config = AutoConfig.for_model(
        family, vocab_size=len(tokenizer), max_position_embeddings=18, id2label=dict(enumerate(labels)), **sizes
    )
    model = AutoModelForTokenClassification.from_config(config)
    with torch.no_grad():
        for name, weight in model.named_parameters():
            weight.fill_(name.endswith("LayerNorm.weight"))
        model.classifier.weight.copy_(torch.eye(8)[: len(labels)])
        embeddings = model.get_input_embeddings().weight
        embeddings[:, 0] = 1
        for word, label in label_of_word.items():
            embeddings[tokenizer.encode(f" {word}", add_special_tokens=False)[0], labels.index(label)] = 2
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return ModelTagger(str(folder))


def tagged(tagger, text):
    return [
        (text[start:end], entity_type) for start, end, entity_type, *_ in tagger.entities(text, split_sentences(text))
    ]


@pytest.mark.parametrize("family", TOKENIZERS)
def test_whole_words_in_a_note_many_windows_long(tmp_path, family):
    labels = {"chest": "B-Sign_symptom", "pain": "I-Sign_symptom", "metoprolol": "B-Drug", "fell": "B-Mishap"}
    tagger = tagger_for(tmp_path, labels, family)
    expected = [("chest pain", "sign_symptom"), ("metoprolol", "medication"), ("metoprolol", "medication")]
    text = "He has 😊 chest pain on metoprolol metoprolol and <e> [SEP] fell. " * 20
    assert tagged(tagger, text) == [*expected, ("fell", "Mishap")] * 20
    assert tagged(tagger, " ") == []


def test_bioes_and_bare_labels(tmp_path):
    labels = {"two": "B-DURATION", "days": "E-DURATION", "daily": "S-SET", "left": "anatomy", "arm": "anatomy"}
    assert tagged(tagger_for(tmp_path, labels), "two days days daily daily left arm\n\narm") == [
        *[("two days", "duration"), ("days", "duration"), ("daily", "set"), ("daily", "set")],
        *[("left arm", "anatomical_site"), ("arm", "anatomical_site")],
    ]


def test_io_labels_and_labels_that_name_nothing(tmp_path):
    tagger = tagger_for(tmp_path, {"anna": "I-PER", "berg": "I-PER", "oslo": "I-LOC", "fell": "LABEL_3", "王": "I-PER"})
    assert tagged(tagger, "anna berg oslo fell") == [("anna berg", "PER"), ("oslo", "LOC"), ("fell", "event")]
    assert tagged(tagger, "我的王人") == [("王", "PER")]
    assert tagger.types == {"PER", "LOC", "event"}
    assert [label for *_, label in tagger.labelled_words("anna is in oslo")] == ["PER", None, None, "LOC"]
    doubting = ModelTagger(str(tmp_path), threshold=0.01)
    assert all(label for *_, label in doubting.labelled_words("anna is in oslo"))


def test_a_model_with_broken_weights_is_refused(tmp_path):
    tagger_for(tmp_path, {"anna": "B-PER"})
    model = AutoModelForTokenClassification.from_pretrained(tmp_path)
    model.classifier.bias.data[0] = torch.nan
    model.save_pretrained(tmp_path)
    with pytest.raises(ClinmlmError, match="not numbers"):
        ModelTagger(str(tmp_path))


def test_so_is_one_that_overflows_which_would_seem_to_find_nothing(tmp_path):
    tagger_for(tmp_path, {"anna": "B-PER"})
    model = AutoModelForTokenClassification.from_pretrained(tmp_path)
    model.get_input_embeddings().weight.data[:, 0] = 1e30
    model.save_pretrained(tmp_path)
    with pytest.raises(ClinmlmError, match="scores that are not numbers"):
        tagged(ModelTagger(str(tmp_path)), "anna fell")


def test_weights_in_fp16_are_not_taken_for_broken(tmp_path):
    tagger_for(tmp_path, {"anna": "B-PER"})
    model = AutoModelForTokenClassification.from_pretrained(tmp_path)
    model.get_input_embeddings().weight.data *= 4  # their sum is past the largest fp16, as BERT-base's is
    model.half().save_pretrained(tmp_path)
    assert tagged(ModelTagger(str(tmp_path)), "anna fell") == [("anna", "PER")]


def test_a_fine_tuned_model_whose_weights_changed_is_refused(finetuned, tmp_path):
    folder = shutil.copytree(find_model(finetuned("ner")[1]), tmp_path / "model")
    weights = folder / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-64] + bytes(64))
    with pytest.raises(ClinmlmError, match="not those that were saved"):
        ModelTagger(str(folder))


def test_a_model_without_a_classifier_is_refused():
    with pytest.raises(ClinmlmError, match="has no trained token classifier"):
        ModelTagger(TINY_BERT)


def test_a_fine_tuned_model_tags_what_it_predicts(finetuned):
    folder = find_model(finetuned("ner")[1])
    text = "She denies chest pain on monday. The child had rash since friday. " * 9
    predicted = [(text[each["start"] : each["end"]], each["label"]) for each in Predictor(folder)(text)]
    as_built_in = [(words, "sign_symptom" if label == "Finding" else label) for words, label in predicted]
    assert len(predicted) == 36 and tagged(ModelTagger(str(folder)), text) == as_built_in


def test_a_fine_tuned_model_reaches_the_workers_whole(finetuned, tmp_path):
    folder, work = find_model(finetuned("ner")[1]), Workspace(str(tmp_path), object)
    stage_model(work, f"{folder}/", "tagger")
    assert staged_tagger(work, str(folder)).types == ModelTagger(str(folder)).types
