"""What a run takes from its corpus and its model where the user gives nothing."""

import json
from types import SimpleNamespace

import numpy as np
import pytest

from clinmlm.core.errors import ClinmlmError
from clinmlm.pretraining.data.order import Order
from clinmlm.pretraining.engine.defaults import (
    default_batch_size,
    peak_rate,
    with_fitting_masks,
    with_length,
    with_one_length,
)
from clinmlm.pretraining.settings import PretrainSettings
from tests.pretraining.made_up import make_corpus
from tests.pretraining.ranks import curve, train, write_config


def settings(**given):
    return PretrainSettings("c", "m", "o", **given)


@pytest.mark.parametrize(
    ("given", "blocks", "steps", "warmup"),
    [
        ({}, [1000], 125, 0),
        ({}, [10**8], 200_000, 0),
        ({}, [3], 1, 0),
        ({}, [10**6, 80], 10, 0),
        ({"recipe": "fast"}, [10**6], 1000, 20),
        ({"recipe": "fast"}, [400], 50, 10),
        ({"recipe": "fast-mlm", "warmup_steps": 30}, [400], 50, 30),
        ({"recipe": "fast", "steps": 1000}, [400], 1000, 20),
        ({"recipe": "entitybert"}, [400], 200_000, 0),
        ({"recipe": "swedish-clinical"}, [400], 40_000, 10_000),
    ],
)
def test_a_length_that_nobody_gave_is_at_most_four_passes(given, blocks, steps, warmup):
    chosen = with_length(settings(**given), [Order(np.array([count]), 32, 0) for count in blocks])
    assert (chosen.steps, chosen.warmup_steps) == (steps, warmup)


def test_a_run_takes_one_length_and_a_flags_replaces_a_recipes(tmp_path):
    (recipe := tmp_path / "own.yaml").write_text("epochs: 3")
    assert with_one_length(settings(recipe=recipe, steps=4), {}).epochs is None
    assert with_one_length(settings(recipe="entitybert", epochs=2), {}).epochs == 2
    for other in ("epochs", "hours"):
        both = settings(steps=4, **{other: 0.2})
        with pytest.raises(ClinmlmError, match=f"--steps and --{other} both set"):
            with_one_length(both, {})
        assert with_one_length(both, {"steps": 4, other: 0.2}) == both  # a run that an earlier release began


@pytest.mark.parametrize(
    ("tokens", "given", "batch"),
    [(10**4, {}, 16), (2 * 10**6, {}, 64), (10**10, {}, 256), (10**4, {"mix": ["general=0.01"]}, 64)],
)
def test_the_batch_follows_the_corpus(tokens, given, batch):
    corpus = SimpleNamespace(pages=lambda _: SimpleNamespace(tokens=tokens))
    assert default_batch_size(settings(**given), corpus) == batch


@pytest.mark.parametrize(
    ("given", "shape", "rate"),
    [
        ({}, (768, 12, 256), 5e-5),
        ({}, (128, 2, 16), 7.3e-4),
        ({"recipe": "entitybert"}, (128, 2, 256), 5e-5),
        ({"reference_rate": 1e-4}, (768, 12, 32), 1e-4),
        ({"reference_rate": 1e-4}, (128, 2, 32), 1.5e-3),
        ({"reference_rate": 1e-4}, (768, 12, 128), 2e-4),
        ({"reference_rate": 1e-4}, (768, 12, 8192), 2.8e-4),
        ({"reference_rate": 1e-4, "size_exponent": 0.5}, (192, 12, 32), 2e-4),
    ],
)
def test_the_rate_follows_the_model(given, shape, rate):
    assert peak_rate(settings(**given), *shape) == rate


@pytest.mark.parametrize(
    ("given", "has_entities", "expected"),
    [
        ({}, True, ("entity", 0.05, 0.1)),
        ({"mask_rate": 0.2}, True, ("random", 0.2, 0.1)),
        ({"matched_rate": True}, True, ("random", 0.05, 0.1)),
        ({"masking": "span", "mask_rate": 0.2}, True, ("span", 0.2, 0.1)),
        ({}, False, ("random", 0.15, 1)),
        ({"masking": "span", "mlm_loss": 2}, False, ("span", 0.15, 2)),
    ],
)
def test_the_fast_recipe_masks_entities_unless_there_are_none_or_a_flag_says_otherwise(given, has_entities, expected):
    chosen = with_fitting_masks(settings(recipe="fast", **given), has_entities)
    assert (chosen.masking, chosen.mask_rate, chosen.mlm_loss) == expected


@pytest.fixture
def inputs(flags):
    return {name: flags[name] for name in ("corpus", "model", "output")}


def recorded(inputs):
    return json.loads((inputs["output"] / "run.json").read_text())["settings"]


@pytest.mark.slow
@pytest.mark.parametrize("recipe", [None, "fast"])
def test_a_run_with_only_its_inputs_learns_in_four_passes_and_is_then_finished(inputs, tmp_path, recipe):
    inputs |= {"recipe": recipe, "ds_config": write_config(tmp_path, "zero2")}
    said = train(inputs).stderr
    assert 3 < curve(inputs["output"], "epochs")[-1] <= 4 and "warning" not in said and "warmup_steps" not in said
    first, last = curve(inputs["output"], "heldout_type_loss" if recipe else "heldout_loss")
    assert last < first - 0.3 and recorded(inputs)["masking"] == "entity"
    again = train(inputs)
    assert "already finished" in again.stdout and not again.stderr


@pytest.mark.slow
def test_more_passes_than_four_get_a_warning(flags):
    flags |= {"schedule": "wsd", "steps": None, "stop_after": 1}
    assert "passes" not in train(flags | {"epochs": 4}).stderr
    assert "make 5 passes over" in train(flags | {"epochs": 5}).stderr


@pytest.mark.slow
def test_the_fast_recipe_masks_untagged_text_as_bert_did_and_a_configs_rate_is_taken(inputs, tmp_path):
    config = write_config(tmp_path, "zero0", optimizer={"type": "AdamW", "params": {"lr": 2e-5}})
    inputs |= {"corpus": make_corpus(tmp_path / "corpus", entity_share=0), "ds_config": config}
    train(inputs | {"recipe": "fast", "stop_after": 1})
    assert recorded(inputs).items() >= {"mask_rate": 0.15, "mlm_loss": 1, "learning_rate": 2e-5}.items()
