"""A fine-tuned model, made ready for new notes."""

from pathlib import Path

from clinmlm.core.errors import ClinmlmError
from clinmlm.core.processes import keep_freed_memory
from clinmlm.models.classifier import Classifier
from clinmlm.models.devices import find_devices
from clinmlm.models.task_file import ONNX_FILE


def load_for_prediction(folder: Path, device_name: str | None = None, precision: str = "auto") -> Classifier:
    """`folder` is what `find_model` gives."""
    if (folder / ONNX_FILE).exists():
        if device_name not in (None, "cpu") or precision not in ("auto", "fp32"):
            raise ClinmlmError(
                f"{folder}: an ONNX export runs here on the CPU in fp32; remove --device and --precision"
            )
        device_name = "cpu"
    device = find_devices([device_name] if device_name else [], precision)[0]
    classifier = Classifier.load(folder, device)
    if device.name == "cpu":  # where it was measured to be faster; a model that cannot stays as it is
        keep_freed_memory()
        classifier.drop_padding()
    return classifier
