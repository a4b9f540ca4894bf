import json
from importlib.resources import files
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks import gold
from benchmarks.tagger import overlaps, same_span, score
from clinmlm.core.text.document import ENTITY_TYPES, EVENT_TYPES, TIME_CLASSES, Entity
from clinmlm.core.text.sentences import split_sentences
from clinmlm.tagging import Tagger, words

CORE = Tagger()


def tagged(text, tagger=CORE):
    return [
        (text[start:end], entity_type) for start, end, entity_type, *_ in tagger.entities(text, split_sentences(text))
    ]


@pytest.fixture
def with_terms(tmp_path):
    def build(*terms):
        path = tmp_path / "terms.tsv"
        path.write_text("term\ttype\n" + "".join(f"{term}\tevent\n" for term in terms), encoding="utf-8")
        return Tagger([str(path)])

    return build


def test_placeholders_and_hard_wraps():
    assert tagged("Admitted [**2101-3-4**]. Reports chest\npain since noon.")[1:] == [
        ("[**2101-3-4**]", "date"),
        ("chest\npain", "sign_symptom"),
        ("noon", "time"),
    ]
    assert tagged("Seen at [**Heart Hospital 12**].") == []


def test_offsets_are_python_indices():
    text = "ok 😊\r\nHas fever."
    assert CORE.entities(text, split_sentences(text)) == [Entity(10, 15, "sign_symptom")]


@pytest.mark.parametrize(
    ("phrase", "entity_type"),
    [
        ("PNEUMONIA", "disease_disorder"),
        ("shortness of breath", "sign_symptom"),
        ("Headaches", "sign_symptom"),
        ("pitting oedema", "sign_symptom"),
        ("metformin", "medication"),
        ("chest x ray", "procedure"),
        ("left femoral artery", "anatomical_site"),
        ("Zorblat syndrome", "disease_disorder"),
        # In no list: only their form tells.
        ("zorbitis", "disease_disorder"),
        ("zorbalgia", "sign_symptom"),
        ("zorbectomy", "procedure"),
        ("zorbalimumab", "medication"),
        ("juxtarenal", "anatomical_site"),
    ],
)
def test_events(phrase, entity_type):
    assert tagged(f"We noted {phrase} here.") == [(phrase, entity_type)]


def test_everyday_words_with_clinical_forms_are_left():
    assert tagged("The program in Oklahoma has a diagram of the hypothesis.") == []


def test_a_note_can_define_an_acronym_for_itself_alone():
    found = tagged("She has zorbitis (ZBT). The ZBT is mild.")
    assert found[1:] == [("ZBT", "disease_disorder")] * 2
    assert tagged("The ZBT is mild.") == []


def test_acronyms_match_with_case(with_terms):
    tagger = with_terms("WAS", "HE", "CHARGE", "No", "zorb", "blip", "glop", "fleem", "quonk")
    assert tagged("He was in charge. Was he? No.", tagger) == []
    assert [word for word, _ in tagged("Has WAS and CHARGE, with ZORB.", tagger)] == ["WAS", "CHARGE", "ZORB"]


@pytest.mark.parametrize("text", ["HE WAS WELL.", "PLAN: go home", "PLAN\n\nGo home."])
def test_everyday_words_in_capitals_are_not_acronyms(with_terms, text):
    assert tagged(text, with_terms("WAS", "HE", "PLAN")) == []


def test_a_list_all_in_capitals_matches_any_case(with_terms):
    assert tagged("Takes zorblat.", with_terms("ZORBLAT", "BLIPOFEX")) == [("zorblat", "event")]


def test_the_longest_term_wins_and_a_lexicon_beats_the_core(with_terms):
    tagger = with_terms("fever", "zorb", "zorb blip glop")
    found = tagged("A fever, a zorb blip and a zorb-blip glop.", tagger)
    assert found == [("fever", "event"), ("zorb", "event"), ("zorb-blip glop", "event")]


@pytest.fixture
def with_codes(tmp_path):
    def found(text, *rows):
        (tmp_path / "terms.csv").write_text("\n".join(["term,type,code", *rows]))
        entities = Tagger([str(tmp_path / "terms.csv")]).entities(text, split_sentences(text))
        return [(text[start:end], entity_type[:4], code) for start, end, entity_type, code, *_ in entities]

    return found


@pytest.mark.parametrize(
    ("row", "entity_type"),
    [
        ("pneumonia,sign,HP:1", "dise"),  # the core knows better
        ("warfarin,disease,MESH:1", "medi"),
        ("zorbomegaly,disease,MESH:1", "sign"),  # and so does a word's form
        ("zorb carcinoma of glop,sign,HP:1", "dise"),  # and the head of a vague term
        ("zorb antibody,drug,MESH:1", "proc"),
        ("zorboma,drug,MESH:1", "medi"),
        ("pneumonia,sign,mine", "sign"),
        ("pneumonia,Lung trouble,HP:1", "Lung"),
    ],
)
def test_a_published_type_yields_and_a_users_own_does_not(with_codes, row, entity_type):
    term, _, code = row.split(",")
    assert with_codes(f"Has {term}.", row) == [(term, entity_type, code)]


def test_an_ontology_gives_no_rare_sense_to_a_usual_word(with_codes):
    rows = [f"{term},disease,MONDO:1" for term in ("BP", "CHF", "IU", "serum")] + ["heart failure,disease,MONDO:2"]
    assert with_codes("BP, CHF, 5 IU, serum", *rows) == [("BP", "proc", ""), ("CHF", "dise", "MONDO:2")]
    assert with_codes("CHF, 5 IU", "CHF,disease,1", "IU,drug,2", rows[-1]) == [
        ("CHF", "dise", "1"),
        ("IU", "medi", "2"),
    ]


def test_a_code_follows_its_match_through_its_neighbours(with_codes):
    rows = ["zorb,anatomy,1", "glop,anatomy,2", "blip fever,disease,3"]
    assert with_codes("Left zorb, zorb glop, zorb disease, blip fever (BF). The BF is mild.", *rows) == [
        ("Left zorb", "anat", "1"),
        ("zorb", "anat", "1"),
        ("glop", "anat", "2"),
        ("zorb disease", "dise", ""),
        ("blip fever", "dise", "3"),
        *[("BF", "dise", "3")] * 2,
    ]


@pytest.mark.parametrize(
    "heading",
    [
        *("CHIEF COMPLAINT: ", "Chief complaint\n\n", "ALLERGIES: ", "Drug allergies: ", "MEDICATIONS ON ADMISSION:\n"),
        *("REVIEW OF SYSTEMS\n\n", "ADMISSION NOTE\n\n", "PREOPERATIVE DIAGNOSIS: ", "Assessment and Plan: ", "PE: "),
        *("Epilepsy clinic\n\n", "Heart failure team: "),
    ],
)
def test_a_headings_word_is_no_finding(heading):
    assert tagged(f"{heading}Takes warfarin.") == [("warfarin", "medication")]


@pytest.mark.parametrize(
    ("text", "last"),
    [
        ("Diabetes: no", "Diabetes"),
        ("Penicillin allergy: yes", "allergy"),
        ("History of PE: yes", "PE"),
        ("SURGERY WENT WELL", "SURGERY"),
        ("She needs surgery.", "surgery"),
    ],
)
def test_a_finding_may_look_like_a_heading(text, last):
    assert tagged(text)[-1][0] == last


def test_names_that_no_rule_of_spelling_reaches_are_listed():
    """These stems leave too few letters before them, and this possessive has no `s`."""
    drugs = ["losartan", "diazepam", "nystatin", "alteplase"]
    assert tagged(", ".join(drugs)) == [(name, "medication") for name in drugs]
    assert tagged("Has Graves' disease.") == [("Graves' disease", "disease_disorder")]


def test_no_entity_crosses_the_given_sentences():
    assert [entity[:2] for entity in CORE.entities("chest pain", [(0, 5), (6, 10)])] == [(0, 5), (6, 10)]
    assert CORE.entities("fever", []) == []


def test_entities_stay_short():
    text = "left " * 100 + "arm " * 100
    assert max(len(phrase.split()) for phrase, _ in tagged(text)) == 8


def test_a_full_cache_changes_nothing(monkeypatch):
    lines = files("clinmlm.demo_data").joinpath("notes.jsonl").read_text(encoding="utf-8").splitlines()
    text = "\n\n".join(json.loads(line)["text"] for line in lines[:20])
    expected = tagged(text)
    monkeypatch.setattr(words, "_MAX_PIECES", 3)
    assert len(expected) > 200 and tagged(text) == expected


WORDS = "chest pain left arm syndrome 2 days ago on 3/4 (AB) ALL [**2101**] x-ray - 's é \u0301 ´ 😊 . ,".split(" ")  # noqa: SIM905


@settings(max_examples=300)
@given(st.lists(st.sampled_from([*WORDS, *" " * 8, "\n", "\x1c"]), max_size=40).map("".join) | st.text())
def test_entities_are_trimmed_in_order_and_inside_sentences(text):
    sentences = split_sentences(text)
    entities = CORE.entities(text, sentences)
    assert all(a.end <= b.start for a, b in pairwise(entities))
    for start, end, entity_type, *_ in entities:
        assert entity_type in ENTITY_TYPES and text[start:end] == text[start:end].strip()
        assert any(first <= start < end <= last for first, last in sentences)


def f1(tagger, documents, types):
    pairs = [(d.entities, tagger.entities(d.text, split_sentences(d.text))) for d in documents]
    return score(pairs, types, overlaps)[-1]


def test_the_scorer():
    truths = [Entity(0, 5, "date"), Entity(10, 15, "date"), Entity(20, 25, "time"), Entity(30, 35, "date")]
    guesses = [Entity(0, 5, "time"), Entity(14, 20, "date"), Entity(30, 35, "event")]
    assert score([(truths, guesses)], TIME_CLASSES, overlaps) == (4, 1.0, 0.5, pytest.approx(2 / 3))
    assert score([(truths, guesses)], TIME_CLASSES, same_span) == (4, 0.5, 0.25, pytest.approx(1 / 3))


def test_scores_on_open_corpora(shared_data):
    reports = gold.maccrobat(shared_data("maccrobat").parent, "tune")
    assert f1(CORE, reports, EVENT_TYPES) > 0.8
    lexicons = [str(shared_data(f"lexicons/{name}.tsv.gz")) for name in ("maxo", "symp", "uberon", "wikipedia_drugs")]
    assert f1(Tagger(lexicons), reports, EVENT_TYPES) > 0.8
    with_hpo = Tagger([str(shared_data("lexicons/hp.obo.gz"))])
    assert f1(with_hpo, reports, ["disease_disorder"]) >= f1(CORE, reports, ["disease_disorder"]) - 0.01
    assert f1(CORE, gold.e3c(shared_data("e3c").parent, "tune"), TIME_CLASSES) > 0.9
