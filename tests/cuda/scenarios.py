"""What the tests run on the made-up GPU, each in a process of its own."""

import contextlib
import io
import json
import traceback
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import NamedTuple

import numpy as np
import torch

from clinmlm.cli import main
from clinmlm.core.encoders import backbone, compiling
from tests.cuda import fake_gpu, kernels
from tests.pretraining.ranks import warm_server


class Trace(NamedTuple):
    operators: set  # each name, with the dtype that it gave
    kernels: dict  # each compiled one's architecture, and the size of its machine code
    said: str


def apart(function, *arguments):
    with ProcessPoolExecutor(1, warm_server()) as process:
        return process.submit(_with_plain_errors, function, *arguments).result()


def _with_plain_errors(function, *arguments):
    try:
        return function(*arguments)
    except Exception:  # one that holds a fake tensor cannot be sent back
        raise RuntimeError(traceback.format_exc()) from None


def run_commands(capability, *commands):
    fake_gpu.under_deepspeed()
    gpu, launched, said = fake_gpu.install(capability), kernels.install(capability), io.StringIO()
    with contextlib.redirect_stderr(said):
        for command in commands:
            try:
                main(command)
            except SystemExit as refusal:
                print(refusal, file=said)
    return Trace(gpu.operators, _machine_code(launched), said.getvalue())


def count_waits_in_updates(settings):
    """How often the host needs a value from the GPU, in three updates."""
    fake_gpu.under_deepspeed()
    gpu = fake_gpu.install((9, 0))
    from clinmlm.pretraining.cluster.group import join_cluster
    from clinmlm.pretraining.engine.exchange import Counts
    from clinmlm.pretraining.engine.setup import prepare

    job = prepare(settings, join_cluster(60))
    trainer = job.make_trainer(*job.choose_layout_and_path(0))[0]
    before = gpu.waits
    for step in (1, 2, 3):
        trainer.update(step, batch := job.sample(step, settings.batch_size), Counts.of(batch))
    return gpu.waits - before


def mistake(kind):
    fake_gpu.install((8, 0))
    ones = torch.ones(2, 2, device="cuda")
    try:
        {"device": lambda: ones + torch.ones(2), "dtype": lambda: ones @ ones.half(), "numpy": ones.numpy}[kind]()
    except RuntimeError as error:
        return str(error)
    return "it passed"


def record_weights(path, _rank):
    """For a real rank on the CPU: notes how each weight lies when a function that a GPU would compile is given it."""

    def noting(self, function, *arguments):
        given = set(map(id, torch.utils._pytree.tree_leaves(arguments)))
        layouts = {
            name: (weight.data_ptr() % compiling.ALIGNMENT // weight.itemsize, weight.stride(), str(weight.dtype))
            for name, weight in self.model.named_parameters()
            if id(weight) in given
        }
        with path.open("a") as lines:
            lines.write(json.dumps(layouts) + "\n")
        return function(*arguments)

    backbone.PackedBackbone.compiles = property(lambda _: True, lambda *_: None)  # so it calls what a GPU would
    backbone.PackedBackbone.run = noting


def step_on_layouts(capability, model, layouts):
    """Compiles for the model as it is loaded, and then steps on each layout, with and without our copies.

    Gives the kernels, and the fault of each step that had one.
    """
    from transformers import AutoModelForMaskedLM

    from clinmlm.core.encoders.pretrained import load_pretrained
    from clinmlm.pretraining.data.loader import mask_page
    from clinmlm.pretraining.model.paths import autocast, make_encoder
    from clinmlm.pretraining.model.tensors import to_tensors
    from tests.pretraining.made_up import make_page
    from tests.pretraining.streams import rules_for

    fake_gpu.install(capability)
    launched, faults = kernels.install(capability), {}
    batch = mask_page(make_page(np.random.default_rng(0), 300), rules_for(block_size=40, markers="off"), 0)

    def step(layout, shifted):
        loaded = load_pretrained(AutoModelForMaskedLM, str(model))
        loaded.to(fake_gpu.CUDA, *{getattr(torch, dtype.removeprefix("torch.")) for *_, dtype in layout.values()})
        places = {weight: layout[name][:2] for name, weight in loaded.named_parameters() if shifted and name in layout}
        loaded._apply(partial(_placed, places))
        with autocast(fake_gpu.CUDA, torch.bfloat16):
            losses = make_encoder(loaded, "compiled").train()(to_tensors(batch, fake_gpu.CUDA))
        losses.total.backward()

    for way, aligned in {"ours": compiling.aligned, "as they lie": lambda argument: argument}.items():
        compiling.aligned = aligned
        for name, layout in layouts.items():
            step(layout, shifted=False)
            try:
                step(layout, shifted=True)
            except kernels.MisalignedAddress as fault:
                faults[way, name] = str(fault)
    return _machine_code(launched), faults


def _placed(places, weight):
    if weight not in places:
        return weight
    offset, strides = places[weight]
    return weight.new_empty(offset + weight.numel()).as_strided(weight.shape, strides, offset)


def _machine_code(launched):
    return {name: (kernel.metadata.target.arch, len(kernel.asm["cubin"])) for name, kernel in launched.items()}
