import itertools

import numpy as np
import pycrfsuite
import pytest

from clinmlm.core.text.document import Entity
from clinmlm.finetuning.training import crf as training
from clinmlm.finetuning.training.mixing import chosen_mix
from clinmlm.models.annotations import LabelledNote
from clinmlm.models.mixing import paths
from clinmlm.models.mixing.crf import Crf
from clinmlm.models.mixing.features import Matches
from clinmlm.models.mixing.mix import Evidence, Mix
from clinmlm.models.mixing.note_step import agreed
from clinmlm.models.tasks.ner import Ner, words_of
from clinmlm.models.tasks.word_spans import Words
from tests.finetuning.made_up import make_notes

LABELS = ["B-Day", "B-Finding", "I-Finding", "O"]
pytestmark = pytest.mark.slow  # the first to run compiles the kernels


def annotated(count, seed):
    return [
        LabelledNote("", text, "", mentions=[Entity(*span, kind) for each in own for span, kind in _spans(each)])
        for text, own in make_notes(count, seed)
    ]


def _spans(sentence):
    return (sentence.event, "Finding"), (sentence.day, "Day")


def blank_mix(labels=LABELS):
    return Mix(Crf([], np.zeros((0, 5, len(labels))), np.zeros((len(labels),) * 2)), Matches(None), labels)


def found(note, items):
    return [(note.text[slice(*item.arguments[0][0])], item.label) for item in items]


@pytest.mark.parametrize("words", [1, 2, 5])
def test_the_kernels_agree_with_a_sum_over_every_path(words):
    random = np.random.default_rng(words)
    scores, transitions = random.normal(size=(words, 3)) * 3, random.normal(size=(4, 3))
    transitions[[0, 3], 1] = -np.inf
    every = np.array(list(itertools.product(range(3), repeat=words)))
    totals = np.array([scores[range(words), path].sum() + transitions[[3, *path[:-1]], path].sum() for path in every])
    shares = np.exp(totals) / np.exp(totals).sum()
    assert paths.best_path(scores, transitions).tolist() == every[totals.argmax()].tolist()
    expected = [[shares[every[:, word] == tag].sum() for tag in range(3)] for word in range(words)]
    assert paths.marginals(scores, transitions) == pytest.approx(np.array(expected))


def test_the_arrays_give_crfsuites_own_probabilities(tmp_path):
    notes, matches, numbers = annotated(6, 0), Matches(None), {}
    crf = training.train_crf(notes, matches, LABELS)
    trainer = pycrfsuite.Trainer(params=training.OPTIONS, verbose=False)
    for items, tags in training.chains(notes, matches, numbers):
        trainer.append(items, tags)
    trainer.train(str(tmp_path / "model"))
    (stock := pycrfsuite.Tagger()).open(str(tmp_path / "model"))
    new = LabelledNote("", "Her aunt had wheezing and back pain on Sunday, 3 May.", "")
    [(items, _)] = training.chains([new], matches, numbers)
    stock.set(items)
    expected = np.array([[stock.marginal(label, word) for label in LABELS] for word in range(len(items))])
    ours = paths.marginals(crf.scores(matches.channels(new)), np.pad(crf.transitions, ((0, 1), (0, 0))))
    assert ours == pytest.approx(expected, abs=1e-4) and expected[:, :-1].max() > 0.5


def test_the_best_valid_path_is_decoded():
    note = LabelledNote("", "bad chest pain monday", "")
    # Word by word, the likeliest tags are I-Finding, O, I-Finding and I-Finding, which hold no entity.
    chances = np.array([[0, 0, 0.6, 0.4], [0, 0.45, 0, 0.55], [0, 0, 1, 0], [0.3, 0, 0.7, 0]])
    mix = blank_mix().but(1.0)
    assert found(note, mix.entities(mix.evidence(note, chances))) == [("chest pain monday", "Finding")]


@pytest.mark.parametrize("text", ["", " \n", "x"])
def test_a_note_with_hardly_a_word_has_no_entities(text):
    note, mix = LabelledNote("", text, ""), blank_mix()
    chances = np.tile([0.0, 0, 0, 1], (len(words_of(note)), 1))
    assert mix.but(0.5, note_step=True).entities(mix.evidence(note, chances)) == []


def evidence(note, encoder, crf):
    """Each side is sure of the gold tags by this much; below zero, that there is no entity."""
    gold = np.array(Ner().tags(note, words_of(note)))[:, None] == LABELS
    outside = np.tile(np.array(LABELS) == "O", (len(gold), 1))
    return Evidence(note, *(abs(sure) * (gold if sure > 0 else outside) for sure in (encoder, crf)))


@pytest.mark.parametrize(("encoder", "crf", "weight"), [(5, 5, 0.5), (-500, 1, 0), (1, -500, 1), (-3, 1, 0.35)])
def test_the_weight_follows_dev_and_either_side_may_get_none(encoder, crf, weight):
    mix, score = chosen_mix(blank_mix(), [evidence(note, encoder, crf) for note in annotated(5, 0)])
    assert (mix.encoder_weight, mix.note_step, score) == (weight, False, 1)


@pytest.mark.parametrize(("notes", "weight"), [(10, 0.5), (1000, 0)])
def test_a_small_gain_moves_the_weight_only_on_a_large_dev_set(notes, weight):
    """In both, the encoder hides one entity in 28, and the CRF is always right."""
    sound, spoilt = (LabelledNote("", text, "", mentions=mentions) for text, mentions in (
        ("rash, cough, fever", [Entity(0, 4, "Finding"), Entity(6, 11, "Finding"), Entity(13, 18, "Finding")]),
        ("nausea", [Entity(0, 6, "Finding")]),
    ))  # fmt: skip
    dev = [evidence(spoilt, -500, 1), *[evidence(sound, 5, 5)] * 9] * (notes // 10)
    assert chosen_mix(blank_mix(), dev)[0].encoder_weight == weight


@pytest.mark.parametrize("is_gold", [True, False])
def test_the_note_step_is_kept_only_where_dev_gains(is_gold):
    text, first, second = "a cold, and cold hands", Entity(2, 6, "Finding"), Entity(12, 16, "Finding")
    seen = evidence(LabelledNote("", text, "", mentions=[first]), 5, 5)
    dev = seen._replace(note=LabelledNote("", text, "", mentions=[first, *[second] * is_gold]))
    assert chosen_mix(blank_mix(), [dev])[0].note_step == is_gold


@pytest.mark.parametrize(
    ("text", "runs", "expected"),
    [
        ("myotonic dystrophy (DM). DM and dm", [(0, 2, "D")], "myotonic dystrophy/D DM/D DM/D"),
        ("acute renal failure (ARF); ARF", [(1, 3, "D"), (7, 8, "C")], "renal failure/D ARF/D ARF/D"),
        ("body mass index (BMI), BMI", [], ""),
        ("Rash, rash and a rash", [(0, 1, "S"), (2, 3, "S")], "Rash/S rash/S rash/S"),
        ("cold, cold, cold", [(0, 1, "D")], "cold/D"),
        ("ALL in all", [(0, 1, "D")], "ALL/D"),
        ("pain, back pain, back pain", [(0, 1, "S"), (2, 4, "T")], "pain/S back pain/T back pain/T"),
    ],
)
def test_a_note_agrees_with_itself(text, runs, expected):
    words = Words.of(text)
    items = agreed([(*run, 0.9) for run in runs], text, words)
    assert " ".join(map("/".join, found(LabelledNote("", text, ""), items))) == expected
