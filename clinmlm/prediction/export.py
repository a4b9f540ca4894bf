"""`clinmlm export --onnx`: a model as one ONNX graph, for batches and rows of any size."""

import shutil
import warnings
from pathlib import Path
from typing import Any

import torch

from clinmlm.core.errors import ClinmlmError
from clinmlm.core.extras import import_extra
from clinmlm.core.formats.model_card import read_card, write_card
from clinmlm.core.formats.results import CRF_FILE, LOSES_TO_RULE, find_model, loses_to_rule
from clinmlm.core.storage.folders import new_folder
from clinmlm.core.terminal import quiet, say
from clinmlm.core.text.document import Entity
from clinmlm.models import folder as stored
from clinmlm.models.annotations import EVENT, LabelledNote
from clinmlm.models.classifier import Classifier
from clinmlm.models.devices import Device
from clinmlm.models.tasks.base import Instance
from clinmlm.models.usage import onnx_sections
from clinmlm.prediction.settings import ExportSettings
from clinmlm.tagging.linking import CODES_FILE, learned_codes

MAX_GAP = 1e-3  # between two logits
_CPU = Device("cpu")
_SENTENCE = "fever on monday and "


class _Graph(torch.nn.Module):
    """Where the head reads at markers, the graph does so too, so its logits need no further step."""

    def __init__(self, classifier: Classifier) -> None:
        super().__init__()
        self.model, self.pooled_ids = classifier.module, classifier.pooled_ids

    def forward(self, inputs: dict[str, torch.Tensor]) -> torch.Tensor:
        logits = self.model(**inputs).logits
        if not self.pooled_ids:
            return logits
        weights = torch.stack([(inputs["input_ids"] == marker).float() for marker in self.pooled_ids]).sum(0)
        return (logits * weights[..., None]).sum(1) / weights.sum(1, keepdim=True)


def export(settings: ExportSettings) -> float:
    """Gives the largest gap that it found between the export's logits and the model's."""
    for module in ("onnx", "onnxscript", "onnxruntime"):
        import_extra(module, "onnx")
    source = find_model(settings.model)
    if (source / stored.ONNX_FILE).exists():
        raise ClinmlmError(f"{source}: is an ONNX export already; give the model that it was made from")
    with new_folder(settings.output) as folder:
        classifier = Classifier.load(source, _CPU)
        if not torch.cat(classifier.all_logits(_probe(classifier, 2))).isfinite().all():
            raise ClinmlmError(f"{source}: gives logits that are not numbers, so nothing is written; fine-tune again")
        _write_graph(classifier, folder / stored.ONNX_FILE, source)
        classifier.builder.tokenizer.save_pretrained(folder)
        classifier.module.config.save_pretrained(folder)
        classifier.describe(folder, **{LOSES_TO_RULE: loses_to_rule(source)})
        for codes in learned_codes(source):
            shutil.copy(codes, folder)
        gap = _largest_gap(classifier, Classifier.load(folder, _CPU))
        if not gap <= MAX_GAP:  # which holds for NaN too
            raise ClinmlmError(
                f"{source}: as ONNX its logits differ by {gap:.2g}, so nothing is written; use it as it is"
            )
        base, tables = read_card(str(source))
        sections = onnx_sections(classifier.task) | {heading: table for heading, table in tables.items() if table}
        write_card(folder, f"An encoder fine-tuned for {classifier.task.name}, as ONNX", base or str(source), sections)
    say(what_leaves(classifier, source))
    return gap


def what_leaves(classifier: Classifier, source: Path) -> str:
    held = ["the weights, which can remember their notes", "the vocabulary and the labels"]
    if mix := classifier.mix:
        held.append(f"words of the annotated notes, as plain text in {CRF_FILE}")
        held += [f"all {mix.matches.lexicon}, which may be licensed"] * bool(mix.matches.lexicon)
    held += [f"the annotated names that have a code, in {CODES_FILE}"] * bool(learned_codes(source))
    return f"whoever gets the export gets {'; '.join(held)}"


def _write_graph(classifier: Classifier, path: Path, source: Path) -> None:
    example = [*_probe(classifier, 1)[:1], *_probe(classifier, 3)[:2], *_probe(classifier, 2)[:1]]
    inputs = {name: torch.from_numpy(array) for name, array in classifier.inputs(example).items()}
    sizes = {name: {0: "candidates"} if name == "candidates" else {0: "rows", 1: "tokens"} for name in inputs}
    try:
        with quiet(), warnings.catch_warnings(action="ignore"):
            program = torch.onnx.export(
                _Graph(classifier).eval(),
                (),
                kwargs={"inputs": inputs},
                input_names=list(inputs),
                output_names=["logits"],
                dynamic_shapes={"inputs": sizes},
                verbose=False,
            )
    except torch.onnx.OnnxExporterError:
        raise ClinmlmError(f"{source}: torch cannot write this kind of model as ONNX; use it as it is") from None
    from onnx_ir.passes.common import ClearMetadataAndDocStringPass

    assert program
    ClearMetadataAndDocStringPass()(program.model)  # each node has the stack that made it, with this machine's paths
    program.save(path, external_data=False)


def _probe(classifier: Classifier, sentences: int) -> list[Instance]:
    """Of a made-up note. Its first and last sentences each have an event and a time."""
    starts = sorted({0, len(_SENTENCE) * (sentences - 1)})
    mentions = [Entity.over(((s + a, s + b),), kind) for s in starts for a, b, kind in ((0, 5, EVENT), (9, 15, "date"))]
    return classifier.task.instances(LabelledNote("", _SENTENCE * sentences, "", mentions=mentions), classifier.builder)


def _largest_gap(model: Classifier, exported: Classifier) -> float:
    """On short notes and on one that fills several rows, alone and padded together."""
    instances = [each for size in (1, 2, 9, model.builder.room) for each in _probe(model, size)]
    gaps: list[Any] = []
    for batch_size in (1, 64):
        expected, found = (torch.cat(each.all_logits(instances, batch_size)) for each in (model, exported))
        gaps.append((expected - found).abs().max())
    return float(torch.stack(gaps).max())
