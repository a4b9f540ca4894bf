"""A fine-tuned model, made ready for new notes. It imports torch only if the model needs it."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from clinmlm.models.decoder import Decoder
from clinmlm.models.inference.precisions import choose_device, runs_in_kernels
from clinmlm.models.inference.threads import usable_threads

if TYPE_CHECKING:
    from clinmlm.models.inference.compiled import Encoders

BATCH_SIZE = 64


def load_model(folder: Path, precision: str, device: str | None = None, **options: Any) -> Decoder:
    """`folder` is what `find_model` gives."""
    model = load_encoder(folder, precision, device, **options)
    model.name = str(folder)
    model.load_mix(folder)
    return model


def load_encoder(
    folder: Path,
    precision: str,
    device: str | None = None,
    batch_size: int = BATCH_SIZE,
    threads: int | None = None,
    encoders: "Encoders | None" = None,
) -> Decoder:
    """With its head, and no CRF. `batch_size` is for a GPU, and `threads` for a CPU."""
    device, threads = choose_device(device, folder, precision), threads or usable_threads()
    if device == "cpu" and runs_in_kernels(folder, precision):
        from clinmlm.models.inference.compiled import CompiledModel

        return CompiledModel.load(folder, precision, threads, encoders)
    from clinmlm.models.classifier import Classifier
    from clinmlm.models.devices import find_devices
    from clinmlm.models.inference.stock import StockModel

    return StockModel(
        Classifier.load(folder, find_devices([device], precision)[0], with_mix=False), batch_size, threads
    )
