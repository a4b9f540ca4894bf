from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tokenizers import AddedToken, Tokenizer, decoders, models, normalizers, pre_tokenizers, trainers
from transformers import PreTrainedTokenizerFast

from clinmlm.core.encoders.pretrained import load_tokenizer
from clinmlm.core.text import word_table
from clinmlm.core.text.markers import MARKERS, add_markers
from clinmlm.core.text.pieces import WordTokenizer
from tests.helpers import TINY_BERT
from tests.preprocessing.made_up import make_notes

CASED, ROBERTA = "google-bert/bert-base-cased", "FacebookAI/roberta-base"
NAMES = [TINY_BERT, CASED, ROBERTA, "answerdotai/ModernBERT-base", "unigram"]
FRAGMENTS = [
    *("fever", "Fever", "onset", "quantifier", "prepostexp", "date", "1", "120/80", "'s", "'", ".", ",", "_", "-", "#"),
    *(" ", " ", " ", "  ", "     ", "\n", "\n\n", "\t", "\r", "\xa0", "\u2009", "\u200b", "\x00", "\x1f", "\x85"),
    *(
        "é",
        "e\u0301",
        "\u0301",
        "\u0338",
        "=",
        "å",
        "İ",
        "ΟΣ",
        "😊",
        "痛",
        "ﬁ",
        "[SEP]",
        "<e>",
        "<s>",
        "<mask>",
        "x" * 120,
    ),
]
texts = st.lists(st.sampled_from(FRAGMENTS), min_size=1, max_size=25).map("".join).map(str.strip).filter(bool)


def small_unigram(normalizer=None):
    tokenizer = Tokenizer(models.Unigram())
    tokenizer.normalizer = normalizer or normalizers.NFKC()
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.Metaspace(), decoders.Metaspace()
    trainer = trainers.UnigramTrainer(vocab_size=150, special_tokens=["<unk>"], unk_token="<unk>", show_progress=False)
    tokenizer.train_from_iterator([text for *_, text in make_notes(20)], trainer)
    return PreTrainedTokenizerFast(tokenizer_object=tokenizer, unk_token="<unk>")


def fast(tokenizer):
    return WordTokenizer(tokenizer.backend_tokenizer.to_str(), tokenizer.unk_token_id)


@cache
def both(name):
    tokenizer = small_unigram() if name == "unigram" else load_tokenizer(name)
    add_markers(tokenizer)
    return tokenizer, fast(tokenizer)


def own_ids(tokenizer, batch):
    encoded = tokenizer(batch, add_special_tokens=False, split_special_tokens=True, verbose=False)
    return [number for ids in encoded["input_ids"] for number in ids]


@pytest.mark.parametrize("name", NAMES)
@settings(max_examples=150)
@given(batch=st.lists(texts, min_size=1, max_size=4))
def test_ids_word_starts_and_offsets_are_those_of_whole_texts(name, batch):
    tokenizer, by_word = both(name)
    assert by_word.by_word
    result = by_word(batch)
    assert result.ids.tolist() == own_ids(tokenizer, batch)
    whole, text = by_word._tokenize(batch), "".join(batch)
    assert (result.word_starts.tolist(), result.ends.tolist()) == (whole.word_starts.tolist(), whole.ends.tolist())
    for starts in zip(whole.starts, result.starts, strict=True):  # an added token takes in more or less white space
        assert not (gap := text[min(starts) : max(starts)].strip()) or not own_ids(tokenizer, [gap])


@pytest.mark.parametrize("name", [TINY_BERT, ROBERTA])
def test_ids_of_real_notes_also_when_the_cache_overflows(name, shared_data, monkeypatch):
    monkeypatch.setattr(word_table, "_MAX_BYTES", 500_000)
    notes = [
        path.read_text().strip() for path in sorted(shared_data("mtsamples/mtsamples.tar.xz").rglob("*.txt"))[:120]
    ]
    tokenizer, by_word = both(name)
    ours = np.concatenate([by_word(notes[first : first + 10]).ids for first in range(0, len(notes), 10)])
    assert ours.tolist() == own_ids(tokenizer, notes)


def test_a_tokenizer_that_looks_across_spaces_gets_whole_texts():
    with_phrase = load_tokenizer(TINY_BERT)
    with_phrase.add_tokens([AddedToken("chest pain")])
    for tokenizer in (with_phrase, small_unigram(normalizers.Prepend("▁"))):
        by_word = fast(tokenizer)
        assert not by_word.by_word
        assert by_word(["No chest pain now"]).ids.tolist() == own_ids(tokenizer, ["No chest pain now"])


def test_an_added_token_with_punctuation_stays_whole():
    tokenizer = load_tokenizer(TINY_BERT)
    tokenizer.add_tokens(["covid-19"])
    assert tokenizer.convert_ids_to_tokens(fast(tokenizer)(["Has COVID-19."]).ids.tolist()) == ["has", "covid-19", "."]


@pytest.mark.parametrize("name", [TINY_BERT, CASED, ROBERTA])
def test_markers_are_one_id_and_split_no_word_after_two_saves(name, tmp_path):
    plain, tokenizer = load_tokenizer(name), both(name)[0]
    words = "an update at bedtime on the onset sometimes"
    for folder in ("once", "twice", None):
        ids = [tokenizer.encode(marker, add_special_tokens=False) for marker in MARKERS]
        assert ids == [[tokenizer.convert_tokens_to_ids(marker)] for marker in MARKERS]
        assert min(ids)[0] >= len(plain)
        assert tokenizer.encode(words) == plain.encode(words)
        if folder:
            tokenizer.save_pretrained(tmp_path / folder)
            tokenizer = load_tokenizer(str(tmp_path / folder))
