"""An ONNX export in the place of a torch model."""

from pathlib import Path
from types import SimpleNamespace

import torch

from clinmlm.core.errors import ClinmlmError
from clinmlm.core.extras import import_extra


class OnnxModule(torch.nn.Module):
    def __init__(self, path: Path) -> None:
        super().__init__()
        runtime = import_extra("onnxruntime", "onnx")
        runtime.disable_telemetry_events()
        options = runtime.SessionOptions()
        options.intra_op_num_threads = 1  # several batches run at once
        try:
            self._session = runtime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
        except Exception:  # its errors have no base class of their own
            raise ClinmlmError(f"{path}: cannot be loaded; export the model again") from None

    def forward(self, **inputs: torch.Tensor) -> SimpleNamespace:
        [logits] = self._session.run(None, {name: tensor.numpy() for name, tensor in inputs.items()})
        return SimpleNamespace(logits=torch.from_numpy(logits))
