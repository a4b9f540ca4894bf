"""What only a GPU can show. These need no hub and no shared data: launch/gpu_check.sh runs them on an offline host."""

import dataclasses
import json

import numpy as np
import pytest
import torch
from transformers import AutoModelForMaskedLM

from clinmlm.core.encoders.attention import attend
from clinmlm.core.encoders.rows import Rows
from clinmlm.core.text.document import ENTITY_TYPES
from clinmlm.pretraining.cluster.group import join_cluster
from clinmlm.pretraining.cluster.stopping import StopRequest
from clinmlm.pretraining.data.loader import load_batches, mask_page
from clinmlm.pretraining.engine.exchange import Counts
from clinmlm.pretraining.model.check import Check
from clinmlm.pretraining.model.paths import candidate_paths
from clinmlm.pretraining.model.type_head import add_type_head
from clinmlm.pretraining.settings import PretrainSettings
from tests.pretraining.made_up import make_corpus, make_model, make_page, save_model
from tests.pretraining.streams import rules_for

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
CUDA = torch.device("cuda", 0)
SIZES = {"hidden_size": 128, "intermediate_size": 256}


@pytest.fixture(scope="module")
def cluster():
    return join_cluster(300)


@pytest.fixture
def settings(tmp_path):
    corpus, model = make_corpus(tmp_path / "corpus", page_tokens=8000), save_model(tmp_path / "model", **SIZES)
    training = {"steps": 40, "batch_size": 32, "micro_batch_size": 16, "learning_rate": 2e-3, "log_every": 1}
    return PretrainSettings(str(corpus), str(model), str(tmp_path / "run"), **training)


def test_attention_drops_its_share_of_the_keys():
    blocks, length = 200, 64
    rows = Rows(torch.arange(blocks + 1, device=CUDA).int() * length, blocks * length, length)
    projected = torch.zeros(rows.total, 3, 1, length, dtype=torch.bfloat16, device=CUDA)
    projected[:, 2, 0] = torch.eye(length).repeat(blocks, 1)  # so the output is the attention matrix itself
    shares = attend(*projected.unbind(1), rows, rows, 0.25).float()
    assert (shares == 0).float().mean().item() == pytest.approx(0.25, abs=0.01)
    assert shares.sum(-1).mean().item() == pytest.approx(1, abs=0.02)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32])
def test_a_window_reaches_its_width_on_each_side_and_stops_at_the_block(dtype):
    rows = Rows(torch.tensor([0, 40, 64], dtype=torch.int32, device=CUDA), 64, 40)
    even, places = torch.zeros(64, 1, 64, dtype=dtype, device=CUDA), torch.arange(64, device=CUDA)
    shares = attend(even, even, torch.eye(64).to(even)[:, None], rows, rows, 0.0, window=5)[:, 0]
    assert torch.equal(shares > 0, ((places - places[:, None]).abs() <= 5) & ((places < 40) == (places < 40)[:, None]))


@pytest.mark.parametrize(
    ("family", "path", "dtype", "tolerance"),
    [
        ("bert", "packed", torch.float32, 1e-5),
        ("bert", "packed", torch.bfloat16, 0.02),
        ("bert", "compiled", torch.bfloat16, 0.02),
        ("roberta", "compiled", torch.bfloat16, 0.02),
        ("modernbert", "packed", torch.float32, 1e-5),
        ("modernbert", "compiled", torch.bfloat16, 0.02),
        ("deberta-v2", "masked-head", torch.bfloat16, 0.02),
    ],
)
@pytest.mark.parametrize("type_loss", [0, 1])
def test_loss_and_gradients_equal_the_stock_models(family, path, dtype, tolerance, type_loss):
    model = make_model(family, 310, **(SIZES if path != "masked-head" else {}))
    if type_loss:
        add_type_head(model, ENTITY_TYPES, 0)
    batch = mask_page(make_page(np.random.default_rng(0), 2000), rules_for(packing="single", type_loss=type_loss), 0)
    assert path in candidate_paths(model, "auto", CUDA) and 0 in np.diff(batch.masked_bounds)
    check = Check(model, batch, CUDA, dtype)
    for found, stock in zip(check.alone(path), check.expected, strict=True):
        assert (found - stock).norm() / stock.norm() < tolerance


def test_steps_of_new_shapes_neither_compile_nor_wait_for_the_gpu(cluster, settings):
    from clinmlm.pretraining.engine.setup import prepare

    job = prepare(settings, cluster)
    layout, path = job.choose_layout_and_path(0)
    trainer = job.make_trainer(layout, path)[0]
    first, *rest = load_batches(job.train, trainer.slots, range(8), 1)
    assert path == "compiled" and len({len(batch.ids) for batch in rest}) > 4
    trainer.update(1, first, Counts.of(first))
    torch.cuda.set_sync_debug_mode("error")
    try:
        with torch.compiler.set_stance("fail_on_recompile"):
            updates = [trainer.update(step, batch, Counts.of(batch)) for step, batch in enumerate(rest, 2)]
    finally:
        torch.cuda.set_sync_debug_mode("default")
    first_loss, *_, last_loss = (torch.cat([part.each for part in update.losses]).mean() for update in updates)
    assert last_loss < first_loss


@pytest.mark.parametrize(
    ("ds_config", "recompute"),
    [
        *[(f"zero{name}", False) for name in ("0", "1", "2", "3", "2_offload", "3_offload", "2_bf16", "2_fp16")],
        *[(name, True) for name in ("zero0", "zero3")],
    ],
)
def test_a_run_learns_resumes_and_exports(cluster, settings, tmp_path, ds_config, recompute):
    from clinmlm.pretraining.engine.rank import run_rank

    def run(name, **changes):
        changes |= {"output": str(tmp_path / name), "ds_config": ds_config, "activation_checkpointing": recompute}
        assert run_rank(dataclasses.replace(settings, **changes), cluster, StopRequest())[1] == 0
        lines = map(json.loads, (tmp_path / name / "metrics.jsonl").read_text().splitlines())
        return [line["loss"] for line in lines if "loss" in line]

    unbroken = run("unbroken")
    run("resumed", stop_after=25)
    assert run("resumed") == pytest.approx(unbroken, abs=0.02)
    assert np.mean(unbroken[-5:]) < unbroken[0] - 1
    assert json.loads((tmp_path / "resumed" / "run.json").read_text())["path"] == "compiled"
    model = AutoModelForMaskedLM.from_pretrained(tmp_path / "resumed" / "final")
    assert model.config.vocab_size == len(model.get_input_embeddings().weight) == 307
    assert all(weight.isfinite().all() for weight in model.parameters())
