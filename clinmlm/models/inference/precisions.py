"""Which precision a model predicts in, and on what device. On a machine with no GPU, this does not import torch."""

import sys
from collections.abc import Mapping
from pathlib import Path

from clinmlm.core.errors import ClinmlmError
from clinmlm.core.simd.features import has_bf16, has_feature, has_vnni
from clinmlm.core.storage.records import read_json
from clinmlm.models.inference.weights import has_kernels
from clinmlm.models.task_file import ONNX_FILE

MAX_COST = 0.005  # of the dev score
_GPU_FILES = ("nvidia*", "dxg", "kfd")  # NVIDIA's, WSL's and AMD's
_LEAST_AMX_WIDTH = 512


def runs_in_kernels(folder: Path, precision: str) -> bool:
    """On a CPU. They do not use Intel's matrix tiles, with which torch is faster in bf16 on a large model."""
    files = "model.safetensors", "tokenizer.json", "tokenizer_config.json", "config.json"
    if precision == "fp16" or not all((folder / name).is_file() for name in files):
        return False
    return has_kernels(read_json(folder / "config.json")) and not (precision == "bf16" and _gains_from_amx(folder))


def choose_device(asked: str | None, folder: Path | None = None, precision: str = "auto") -> str:
    """The one asked for, or else the first GPU if the model can run there, or else the CPU."""
    if folder and (folder / ONNX_FILE).exists():
        if asked not in (None, "cpu") or precision not in ("auto", "fp32"):
            raise ClinmlmError(
                f"{folder}: an ONNX export runs here on the CPU in fp32; remove --device and --precision"
            )
        return "cpu"
    if precision == "int8":
        if asked not in (None, "cpu"):
            raise ClinmlmError("--precision int8 is for a CPU; remove it, or --device")
        if folder and not runs_in_kernels(folder, precision):
            raise ClinmlmError(f"{folder}: only BERT, RoBERTa and DistilBERT run in int8; remove --precision")
        return "cpu"
    return asked or ("cuda" if gpus_here() else "cpu")


def choose_precision(folder: Path, costs: Mapping[str, float], device: str) -> str:
    """The fastest on this device of those that cost the model next to nothing on its dev set."""
    cheap = {precision for precision, cost in costs.items() if cost < MAX_COST}
    return next((each for each in _faster_than_fp32(folder, device) if each in cheap), "fp32") if cheap else "fp32"


def precisions_to_score(folder: Path, device: str) -> dict[str, str]:
    """Each with the device that it is scored on. The model may go on to predict on another kind of machine."""
    precisions = {"fp32": device}
    if device != "cpu":
        precisions |= dict.fromkeys(_faster_than_fp32(folder, device), device)
    if runs_in_kernels(folder, "int8"):
        return precisions | {"int8": "cpu", "bf16": precisions.get("bf16", "cpu")}
    return precisions | {each: "cpu" for each in _faster_than_fp32(folder, "cpu") if each not in precisions}


def _faster_than_fp32(folder: Path, device: str) -> list[str]:
    """Fastest first. The CPU's instructions decide, since timing would leave the choice to chance."""
    if device != "cpu":
        import torch

        from clinmlm.core.devices import has_fast_bf16

        is_old = gpus_here() and not has_fast_bf16(torch.device("cuda:0"))  # a cluster's launcher may have none
        return ["fp16" if is_old else "bf16"]
    bf16, int8 = ["bf16"] * has_bf16(), ["int8"] * (has_vnni() and runs_in_kernels(folder, "int8"))
    return bf16 + int8 if _gains_from_amx(folder) else int8 + bf16


def _gains_from_amx(folder: Path) -> bool:
    config = read_json(folder / "config.json")
    return has_feature("amx-bf16") and config.get("hidden_size", config.get("dim", 0)) >= _LEAST_AMX_WIDTH


def gpus_here() -> int:
    """Only a machine that may have one imports torch to ask."""
    if "torch" not in sys.modules and not any(any(Path("/dev").glob(name)) for name in _GPU_FILES):
        return 0
    from clinmlm.core.devices import usable_gpus

    return usable_gpus()
