import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from clinmlm.core.errors import ClinmlmError
from clinmlm.core.text.context import CONTEXT_VALUES
from clinmlm.core.text.document import Entity
from clinmlm.core.text.sentences import split_sentences
from clinmlm.tagging.context import ContextRules, load_context_rules
from tests.helpers import ROOT
from tests.tagging.context.test_rules import judged

[EXAMPLE] = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs/tagging.md").read_text(), re.DOTALL)


def test_the_manuals_example_extends_the_rules_however_it_is_saved(tmp_path):
    (path := tmp_path / "rules.yaml").write_text(EXAMPLE, encoding="utf-8-sig", newline="\r\n")
    (later := tmp_path / "later.yaml").write_text(
        "false_cues: [possible]\nsections: {allergies: {sets: [], headings: []}}"
    )
    rules = ContextRules([str(path), str(later)])
    for case in [
        "Nana has «gout|other». «Asthma|other» in her papaw.",
        "«Prednisone|medication historical» tapered away. «Pain|» tapered away.",
        "No code for «gout|». No «fever|negated» save for «chills|».",
        "Pedigree: «gout|other @family_history»¶Living will: «CPR|procedure hypothetical @advance_directives»",
        "Possible «gout|». Allergies: «sulfa|medication @allergies»",
    ]:
        assert judged(case, rules) == case != judged(case, load_context_rules())


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "must hold names and their values"),
        (b"false_cues: [a\nends: b", "line 2: is not YAML"),
        (b"false_cues: [caf\xe9]", "line 1: not UTF-8"),
        (b"version: 2", "version: input should be '1'"),
        (b"trigger: []", "trigger: extra inputs"),
        (b"triggers: [{sets: negated, cues: a}, {sets: negated}]", "triggers, 2, cues: field required"),
        (b"triggers: [{sets: family, cues: a}]", "`family`; choose from not_negated, negated"),
        (b"triggers: [{sets: [], cues: a}]", "sets nothing"),
        (b"ends: {negation: a}", "`negation`; choose from all, not_negated"),
        (b"false_cues: <kith>", "no list is named <kith>"),
        (b"false_cues: <kin> <kin> <kin>", "over 100,000 phrases"),
        pytest.param(b"[" * 5000, "YAML", id="nested"),
    ],
)
def test_a_bad_file_gets_one_line_with_its_place(content, message, tmp_path):
    (path := tmp_path / "rules.yaml").write_bytes(content)
    with pytest.raises(ClinmlmError, match=f"^{path}.*{message}.*$"):
        ContextRules([str(path)])


@pytest.mark.slow
def test_a_corpus_and_the_lines_of_tag_follow_the_users_rules(build, plain_runner, printed, tmp_path):
    (rules := tmp_path / "rules.yaml").write_text(EXAMPLE)
    (note := tmp_path / "note.txt").write_text("Nana has gout. No fever.")
    entities = json.loads(printed("tag", input=note, context_rules=rules))["entities"]
    assert [each["attributes"]["experiencer"] for each in entities] == ["other", "patient"]
    corpus = build(note, "--context_rules", rules, "--heldout_fraction", 0)
    counts = json.loads(printed("inspect", corpus, json=True))["entities_by_context"]
    assert (counts["other"], counts["negated"]) == (1, 1)


PIECES = [
    "no",
    "if",
    "mother",
    "FH",
    "resolved",
    "yes",
    "[ ]",
    "gout",
    "İ",
    "history",
    " ",
    " ",
    "\n",
    "\r\n",
    *":?.,-(\t",
]


@given(st.lists(st.sampled_from(PIECES), min_size=1, max_size=30).map("".join), st.data())
def test_any_spans_of_any_text_keep_their_order_and_get_all_four(text, data):
    spans = st.lists(st.integers(0, len(text)), min_size=2, max_size=2, unique=True).map(sorted)
    entities = [Entity(*span, "Problem", "C1") for span in data.draw(st.lists(spans, max_size=5))]
    rules, sentences = load_context_rules(), split_sentences(text)
    found = rules.apply(text, sentences, entities)
    assert [each[:4] for each in found] == [each[:4] for each in entities]
    assert all(each.attribute(name) in values for each in found for name, values in CONTEXT_VALUES.items())
    assert all(0 <= scope.start <= scope.end <= len(text) for scope in rules.scopes(text, sentences))
