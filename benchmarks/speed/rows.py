"""The rows of the benchmark: who runs against whom, on what."""

import dataclasses
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from transformers import AutoConfig, AutoModelForMaskedLM

from benchmarks.speed import ours, peers
from benchmarks.speed.race import Side
from clinmlm.core.devices import has_fast_bf16
from clinmlm.core.encoders.pretrained import load_tokenizer, save_model_folder
from clinmlm.core.formats.corpus import Corpus
from clinmlm.finetuning.settings import FinetuneSettings
from clinmlm.pretraining.data.batch import Batch, join
from clinmlm.pretraining.data.loader import load_batches
from clinmlm.pretraining.model.costs import FlopCounter
from clinmlm.pretraining.settings import PretrainSettings

_ROLES = {f"{role}_token_id": 0 for role in ("pad", "bos", "eos", "cls", "sep")}
# The published shapes. The weights are fresh, since their values do not change the work.
MODELS: dict[str, tuple[str, dict[str, Any]]] = {
    "tiny": ("bert", {"num_hidden_layers": 2, "hidden_size": 128, "num_attention_heads": 2, "intermediate_size": 512}),
    "distilbert": ("distilbert", {}),
    "base": ("bert", {}),
    "modern": ("modernbert", {"sparse_prediction": True, **_ROLES}),
}
VARIANTS = ("fp32", "bf16", "fp32-compiled", "bf16-compiled")
TUNED_ALLOCATOR = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": "8000000000"}  # what clinmlm sets for itself
AVX2_ALONE = {
    "ATEN_CPU_CAPABILITY": "avx2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "NUMBA_CPU_NAME": "znver2",
    "NUMBA_CPU_FEATURES": "+avx2,+fma",
}
PEER_STEPS = 64  # of data, which a peer then goes over again
HEAT_LAYERS = 2
NER_DOCUMENTS = 20


class Row(NamedTuple):
    """The first of `peers`, or else of `ours`, is what the others are held against. With a `heat`, the fastest is."""

    peers: Sequence[Side]
    ours: Sequence[Side]
    heat: Sequence[Side] = ()  # the same peers, on a slice of the model


@dataclass(frozen=True)
class Inputs:
    corpus: str
    scratch: Path
    annotated: Path | None = None
    variants: Collection[str] = VARIANTS

    def config(self, model: str, is_slice: bool = False) -> Any:
        kind, shape = MODELS[model]
        shape = shape | {"num_hidden_layers": HEAT_LAYERS} if is_slice else shape
        return AutoConfig.for_model(kind, vocab_size=len(self.tokenizer()), **shape)

    def tokenizer(self) -> Any:
        return load_tokenizer(Corpus(self.corpus).tokenizer_folder)

    def settings(self, model: str, is_slice: bool = False, **changes: Any) -> PretrainSettings:
        """Full blocks of plain text, 15% of it masked at random, which is what the peers can do."""
        self.config(model, is_slice).to_json_file(name := str(self.scratch / f"{model}{'-slice' * is_slice}.json"))
        plain = PretrainSettings(self.corpus, name, "", masking="random", markers="off", packing="notes")
        return dataclasses.replace(plain, **changes)

    def trainers(self, work: partial[None], has_bf16: bool, environment: dict[str, str]) -> list[Side]:
        """With no bf16 instructions, bf16 is many times slower, and is not tried."""
        return [
            Side(
                f"Trainer, {name}",
                partial(work, bf16="bf16" in name, torch_compile="compiled" in name),
                environment=TUNED_ALLOCATOR | environment,
            )
            for name in VARIANTS
            if name in self.variants and (has_bf16 or "bf16" not in name)
        ]


class Training:
    """Makes the sides of a row of training steps."""

    def __init__(self, settings: PretrainSettings, lap_steps: int) -> None:
        self.settings, self.lap_steps, self.sample = settings, lap_steps, sample_batches(settings)
        with torch.device("meta"):
            self.model = AutoModelForMaskedLM.from_config(AutoConfig.from_pretrained(settings.model))

    def peer_work(self) -> partial[None]:
        return partial(peers.train, self.settings, plain_blocks(self.settings, self.sample), self.lap_steps)

    def ours(self, name: str = "clinmlm", path: str | None = None, lap_steps: int = 0, **changes: Any) -> Side:
        work = partial(ours.train, dataclasses.replace(self.settings, **changes), path, lap_steps or self.lap_steps)
        return Side(name, work, FlopCounter(self.model, path or "packed")(self.sample) / len(self.sample.ids))


def data_row(their: dict[str, Callable[..., None]], our: Callable[..., None], inputs: Inputs) -> Row:
    settings = inputs.settings("tiny", batch_size=256)
    by_entity = dataclasses.replace(settings, masking="entity", markers="on", packing="sentences")
    blocks = plain_blocks(settings, sample_batches(settings))
    return Row(
        [Side(name, partial(work, settings, blocks, 64)) for name, work in their.items()],
        [
            Side("clinmlm", partial(our, settings, 2000)),
            Side("clinmlm, entity masking with markers", partial(our, by_entity, 2000)),
        ],
    )


def step(model: str, laps: tuple[int, int], environment: dict[str, str], inputs: Inputs, **shape: int) -> Row:
    """`laps` are the peer's steps and ours, for laps of like length, so that slow spells fall on both sides alike."""
    has_bf16 = has_fast_bf16(torch.device("cpu")) and not environment
    whole, part = (Training(inputs.settings(model, is_slice, **shape), laps[0]) for is_slice in (False, True))
    trainers, heat = (inputs.trainers(each.peer_work(), has_bf16, environment) for each in (whole, part))
    precision = "bf16" if has_bf16 else "fp32"
    side = whole.ours(f"clinmlm, {precision}", lap_steps=laps[1], precision=precision)
    return Row(trainers, [dataclasses.replace(side, environment=environment)], heat)


def ner(inputs: Inputs) -> Row:
    """With the settings that `clinmlm finetune` chooses."""
    assert inputs.annotated
    whole, part = (str(inputs.scratch / name) for name in ("ner", "ner-slice"))
    for folder in (whole, part):
        model = AutoModelForMaskedLM.from_config(inputs.config("distilbert", folder == part))
        save_model_folder(model, inputs.tokenizer(), Path(folder))
    sizes: dict[str, Any] = {"train_documents": [NER_DOCUMENTS], "dev_documents": 1, "epochs": 1000, "patience": 1000}
    places: dict[str, Any] = {"data": [inputs.annotated], "model": [whole], "output": inputs.scratch / "results"}
    settings = FinetuneSettings(task="ner", encoder_only=True, **places, **sizes)
    runner = ours.open_runner(settings)
    trial = runner.experiment.trials()[0]
    instances = runner.flat(runner.experiment.split(trial).train)
    labels = sorted({label for each in instances for label in each.targets if label})
    windows = []
    for each in instances:
        tags = {at: labels.index(label) for at, label in zip(each.positions, each.targets, strict=True) if label}
        windows.append(
            {"input_ids": each.rows[0].tolist(), "labels": [tags.get(at, -100) for at in range(each.length)]}
        )
    works = (partial(peers.finetune, folder, windows, len(labels), trial.batch_size) for folder in (whole, part))
    trainers, heat = (inputs.trainers(work, has_fast_bf16(torch.device("cpu")), {}) for work in works)
    work = partial(ours.finetune, settings, sum(each.length for each in instances))
    return Row(trainers, [Side(f"clinmlm, batches of {trial.batch_size}", work)], heat)


def gpu(block_size: int, lap_steps: int, micro_batch_size: int, inputs: Inputs) -> Row:
    settings = inputs.settings("base", batch_size=256, block_size=block_size, micro_batch_size=micro_batch_size)
    row = Training(settings, lap_steps)
    return Row([Side("Trainer, bf16-compiled", row.peer_work())], [row.ours()])


def gpu_paths(inputs: Inputs) -> Row:
    row = Training(inputs.settings("base", batch_size=256, packing="sentences", masking="entity", markers="on"), 20)
    return Row([], [row.ours(f"{path} path", path) for path in ("stock", "masked-head", "packed", "compiled")])


def gpu_stages(inputs: Inputs) -> Row:
    row = Training(inputs.settings("base", batch_size=256), 20)
    names = "zero0", "zero1", "zero2", "zero3", "zero2_bf16"
    return Row([], [row.ours(name, "compiled", ds_config=name) for name in names])


CPU_ROWS: dict[str, Callable[[Inputs], Row]] = {
    "kernel": partial(data_row, {"DataCollatorForLanguageModeling": peers.mask}, ours.mask),
    "collator": partial(data_row, {"DataCollatorForLanguageModeling": peers.mask}, ours.collate),
    "loader": partial(data_row, {"the collator over datasets, on arrays": peers.load}, ours.load),
    "base": partial(step, "base", (1, 2), {}, batch_size=16),
    "base_avx2": partial(step, "base", (1, 1), AVX2_ALONE, batch_size=16),
    "distilbert": partial(step, "distilbert", (1, 2), {}, batch_size=16),
    "tiny": partial(step, "tiny", (3, 20), {}, batch_size=32),
    "modern": partial(step, "modern", (1, 1), {}, batch_size=4, block_size=512),
    "ner": ner,
}
GPU_ROWS: dict[str, Callable[[Inputs], Row]] = {
    "gpu_100": partial(gpu, 100, 40, 256),
    "gpu_512": partial(gpu, 512, 10, 64),
    "gpu_paths": gpu_paths,
    "gpu_stages": gpu_stages,
}


def sample_batches(settings: PretrainSettings) -> Batch:
    stream = ours.open_stream(settings)
    return join(list(load_batches([stream], range(stream.order.batch_size), range(PEER_STEPS), 0)))


def plain_blocks(settings: PretrainSettings, sample: Batch) -> list[np.ndarray]:
    """The sample's text before masking. Joined text is cut again, so that the peer has no padding at all."""
    ids = sample.ids.copy()
    ids[sample.masked] = sample.labels
    blocks = np.split(ids, sample.bounds[1:-1])
    text, room = np.concatenate([block[1:-1] for block in blocks]), settings.block_size - 2
    batch_tokens = room * (settings.batch_size or 1)
    rows = text[: len(text) - len(text) % batch_tokens].reshape(-1, room)
    return list(np.pad(rows, [(0, 0), (1, 1)], constant_values=[(0, 0), (ids[0], ids[-1])]))
