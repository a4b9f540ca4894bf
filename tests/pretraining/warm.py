"""What the fork server imports, once, so that a rank forked from it starts in no time."""

import atexit
import functools
import gc
import importlib
import os
import sys
import tempfile

import numpy as np

from clinmlm.core.imports import quicken_imports

os.environ.update(DS_ACCELERATOR="cpu", CUDA_VISIBLE_DEVICES="", GLOO_SOCKET_IFNAME="lo")


def warm_up():
    quicken_imports()
    del sys.modules["accelerate"]  # a test runs Trainer
    importlib.import_module("clinmlm.pretraining.cluster.group").import_deepspeed()
    for name in ["checkpoint.ds_to_universal", "runtime.zero.muon.muon_optimizer", "runtime.zero.stage3"]:
        importlib.import_module(f"deepspeed.{name}")
    for name in ["clinmlm.pretraining.engine.rank", "pytest", "tests.pretraining.ranks"]:
        importlib.import_module(name)
    import torch
    from transformers import AutoModelForMaskedLM

    from clinmlm.core.encoders.cpu import attention, launching, rowwise
    from clinmlm.core.encoders.pretrained import load_pretrained
    from clinmlm.pretraining.data.loader import mask_page
    from clinmlm.pretraining.engine import loop
    from tests.pretraining.made_up import make_page, save_model
    from tests.pretraining.streams import rules_for

    mask_page(make_page(np.random.default_rng(0), 50), rules_for(), 0)
    for name in ("_gelu", "_dropout", "_norm", "_norm_backward", "_column_sums", "_cross_entropy"):
        launching._compiled(getattr(rowwise, name))
    for kernel in (attention._forward, attention._backward):
        launching._compiled(kernel)
    with tempfile.TemporaryDirectory() as folder:
        load_pretrained(AutoModelForMaskedLM, save_model(folder))
    loop.measure_matmul_peak = functools.cache(loop.measure_matmul_peak)
    loop.measure_matmul_peak(torch.device("cpu"), torch.float32)


warm_up()
gc.freeze()  # or each rank's first collection would copy every page
atexit.register(os._exit, 0)
