"""Whole commands on a made-up GPU. This finds a wrong device, dtype or operator signature, but no wrong value."""

import json

import pytest
import torch

from clinmlm.core.formats.results import TASK_FILE
from clinmlm.models.task_file import store_precisions
from clinmlm.pretraining.settings import PretrainSettings
from tests.cuda.scenarios import apart, count_waits_in_updates, mistake, run_commands
from tests.finetuning.made_up import CORPORA, save_encoder
from tests.helpers import arguments
from tests.pretraining.made_up import make_corpus, save_model

pytestmark = pytest.mark.slow
V100, A100, H100 = (7, 0), (8, 0), (9, 0)
FLASH = {("_flash_attention_forward", torch.bfloat16), ("_flash_attention_backward", torch.bfloat16)}


def trace(card, *commands):
    found = apart(run_commands, card, *commands)
    assert "clinmlm: error" not in found.said and "a slower one runs" not in found.said, found.said
    return found


@pytest.fixture
def job(tmp_path):
    sizes = {"steps": 1, "batch_size": 4, "eval_blocks": 2, "block_size": 40}
    return {"corpus": make_corpus(tmp_path / "corpus"), "output": tmp_path / "run", **sizes}


@pytest.mark.parametrize(
    ("family", "path", "card", "flags"),
    [
        ("roberta", "packed", A100, {"fast_path": "eager", "type_loss": 1, "activation_checkpointing": True}),
        ("modernbert", "packed", H100, {"fast_path": "eager", "dropout": 0.1, "micro_batch_size": 2}),
        ("modernbert", "packed", V100, {"fast_path": "eager", "precision": "fp32"}),
        ("distilbert", "packed", H100, {"fast_path": "eager"}),
        ("deberta-v2", "masked-head", H100, {"type_loss": 1, "activation_checkpointing": True}),
        ("bert", "stock", A100, {"fast_path": "off"}),
        ("bert", "compiled", H100, {}),  # as in test_kernels.py, so that Triton's cache serves both
    ],
)
def test_a_run_checks_trains_evaluates_saves_and_exports(job, tmp_path, family, path, card, flags):
    found = trace(card, arguments("pretrain", **job, model=save_model(tmp_path / "model", family), **flags))
    assert "over 1 x cuda" in found.said and json.loads((job["output"] / "run.json").read_text())["path"] == path
    assert ("mm", torch.float32 if card == V100 else torch.bfloat16) in found.operators
    assert ("_fused_adamw_", None) in found.operators and (job["output"] / "final/model.safetensors").exists()
    assert (found.operators >= FLASH) == (path in ("packed", "compiled") and card != V100)
    assert {arch for arch, _ in found.kernels.values()} == ({10 * card[0]} if path == "compiled" else set())


def test_an_update_does_not_wait_for_the_gpu(job, tmp_path):
    paths = str(job["corpus"]), str(save_model(tmp_path / "model", "modernbert")), str(job["output"])
    assert apart(count_waits_in_updates, PretrainSettings(*paths, batch_size=4, fast_path="eager", type_loss=1)) == 0


@pytest.mark.parametrize(
    ("task", "family", "card", "flags"),
    [
        ("ner", "bert", A100, {}),
        ("negation", "bert", V100, {"class_weights": "balanced"}),
        ("tlink", "bert", A100, {"one_pass": True}),
        ("multilabel", "modernbert", H100, {"unpadded": True}),
        ("classification", "bert", H100, {"unpadded": True}),
    ],
)
def test_a_model_is_fine_tuned_and_predicts(tmp_path, task, family, card, flags):
    write, own = CORPORA[task]
    data, model, out = write(tmp_path / "data"), save_encoder(tmp_path / "model", family), tmp_path / "out"
    (notes := tmp_path / "note.txt").write_text("She denies chest pain since monday.")
    settings = own | flags | {"epochs": 1, "batch_size": 256, "learning_rate": 1e-3}
    fine_tuned = trace(card, arguments("finetune", task=task, data=data, model=model, output=out, **settings))
    product = ("addmm", torch.float16 if card == V100 else torch.bfloat16)
    assert {product, ("_fused_adamw_", None)} <= fine_tuned.operators
    assert (fine_tuned.operators >= FLASH) == ("unpadded" in flags)
    [folder], precision = out.rglob("model"), "fp16" if card == V100 else "bf16"
    assert precision in json.loads((folder / TASK_FILE).read_text())["precisions"]
    store_precisions(folder, {precision: {"cost": 0}})  # this GPU's scores mean nothing
    if task not in ("negation", "tlink"):  # which label entities that are given
        assert product in trace(card, arguments("predict", model=out, input=notes)).operators
    if task == "ner":
        assert product in trace(card, arguments("tag", input=notes, tagger=folder)).operators


def test_the_audit_scores_notes(tmp_path):
    corpus, model = make_corpus(tmp_path / "corpus", page_tokens=6000), save_model(tmp_path / "model")
    flags = {"corpus": corpus, "model": model, "base": model, "notes": 20, "rounds": 1}
    assert ("logsumexp", torch.float32) in trace(A100, arguments("audit", **flags)).operators


@pytest.mark.parametrize(("kind", "message"), [("device", "device"), ("dtype", "float16"), ("numpy", "numpy")])
def test_the_made_up_gpu_refuses_what_a_real_one_would(kind, message):
    assert message in apart(mistake, kind)
