"""Whether clinmlm works on this host. Each stage really runs, on made-up notes, in a temporary folder."""

import json
import platform
import re
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

import psutil
from packaging.requirements import Requirement

from clinmlm import demo_data
from clinmlm.core.errors import ClinmlmError
from clinmlm.core.processes import clinmlm_command, error_in, usable_cores
from clinmlm.core.settings.base import Settings

NOTES = Path(demo_data.__file__).with_name("notes.jsonl")
STAGE_SECONDS = 900


@dataclass
class DoctorSettings(Settings):
    """Prints versions and devices, and tries Beam, the compiled masking, DeepSpeed and a model. It needs no network.

    $ clinmlm doctor --model base
    """

    model: str | None = None
    """The model to try, by name or folder. By default a very small BERT with fresh weights."""


def doctor(settings: DoctorSettings) -> Iterator[tuple[str, str, bool]]:
    """Each check's name, what it found, and whether it passed."""
    yield (
        "clinmlm",
        f"{metadata.version('clinmlm')}, on Python {platform.python_version()}, {platform.platform()}",
        True,
    )
    yield from _versions()
    with tempfile.TemporaryDirectory() as folder:
        startup_check = _StartupCheck(Path(folder), settings.model)
        checks: list[Callable[[], str]] = [
            startup_check.devices,
            startup_check.model,
            startup_check.beam,
            startup_check.kernel,
            startup_check.deepspeed,
            startup_check.export,
        ]
        for check in checks:
            try:
                finding = f"ok: {check()}"
            except Exception as error:  # a broken install can raise anything
                yield check.__name__, f"FAILED: {(str(error).strip() or type(error).__name__).splitlines()[-1]}", False
                break  # each check builds on the one before
            yield check.__name__, finding, True


def _versions() -> Iterator[tuple[str, str, bool]]:
    for needed in map(Requirement, metadata.requires("clinmlm") or []):
        if needed.marker is None:
            installed = next((each.version for each in metadata.distributions(name=needed.name)), None)
            is_right = installed is not None and needed.specifier.contains(installed, prereleases=True)
            fault = "" if is_right else f" FAILED: install {needed}"
            yield needed.name, f"{installed or 'missing'}{fault}", is_right


class _StartupCheck:
    def __init__(self, folder: Path, model: str | None) -> None:
        self.folder, self.given = folder, model
        self.name, self.corpus, self.run = model or str(folder / "model"), folder / "corpus", folder / "run"

    def devices(self) -> str:
        import torch

        from clinmlm.core.devices import usable_gpus

        cards = map(torch.cuda.get_device_properties, range(usable_gpus()))
        gpus = [f"{card.name} ({card.total_memory / 2**30:.0f} GiB)" for card in cards]
        cuda = f"torch is built for CUDA {torch.version.cuda}" if torch.version.cuda else "torch is built without CUDA"
        cores, memory = usable_cores(), psutil.virtual_memory().total / 2**30
        return f"{cores} cores, {memory:.0f} GiB; {', '.join(gpus) or 'no GPU'}; {cuda}"

    def model(self) -> str:
        from transformers import AutoModelForMaskedLM, BertConfig, BertForMaskedLM, BertTokenizer

        from clinmlm.core.encoders.pretrained import load_pretrained, save_model_folder

        if not self.given:
            texts = [json.loads(line)["text"] for line in NOTES.read_text(encoding="utf-8").splitlines()]
            tokenizer = BertTokenizer().train_new_from_iterator(texts, 1000, show_progress=False)
            sizes = {"hidden_size": 64, "intermediate_size": 128, "num_hidden_layers": 2, "num_attention_heads": 2}
            save_model_folder(
                BertForMaskedLM(BertConfig(vocab_size=len(tokenizer), **sizes)), tokenizer, Path(self.name)
            )
        model = load_pretrained(AutoModelForMaskedLM, self.name)
        return f"a {model.config.model_type} of {model.num_parameters():,} weights loads"

    def beam(self) -> str:
        from clinmlm.core.formats.corpus import Corpus

        self._command("preprocess", f"--input={NOTES}", f"--tokenizer={self.name}", f"--output={self.corpus}")
        return f"{Corpus(self.corpus).counts['notes']} notes became a corpus"

    def kernel(self) -> str:
        from clinmlm.core.formats.corpus import Corpus
        from clinmlm.pretraining.data.preview import expected_mask_rate

        if not 0.12 < (rate := expected_mask_rate(Corpus(self.corpus))) < 0.4:
            raise ClinmlmError(f"it masked {rate:.0%} of the pieces, not 12% to 40%; install numba again")
        return f"it compiles, and masks {rate:.0%} of the pieces"

    def deepspeed(self) -> str:
        from clinmlm.core.devices import usable_gpus

        flags = [f"--corpus={self.corpus}", f"--model={self.name}", f"--output={self.run}", "--ds_config=zero2"]
        ranks = max(1, usable_gpus())
        log = self._command(
            "pretrain", *flags, "--steps=2", f"--batch_size={2 * ranks}", "--eval_blocks=2", ranks=ranks
        )
        return "2 steps, in " + "; ".join(re.findall(r"batches of .*", log) + re.findall(r"warning: .*", log))

    def export(self) -> str:
        import torch
        from transformers import AutoModelForMaskedLM

        from clinmlm.core.encoders.pretrained import load_pretrained, load_tokenizer

        final = str(self.run / "final")
        inputs = load_tokenizer(final)("No <e> fever </e> today.", return_tensors="pt")
        if not torch.isfinite(load_pretrained(AutoModelForMaskedLM, final)(**inputs).logits).all():
            raise ClinmlmError("the trained model gives NaN; check the model's weights and the GPU's driver")
        return "the trained model loads in transformers, and runs"

    def _command(self, *words: str, ranks: int = 1) -> str:
        command = clinmlm_command(words, ranks)
        done = subprocess.run(command, capture_output=True, text=True, timeout=STAGE_SECONDS, check=False)
        if done.returncode:
            raise ClinmlmError(error_in(done.stderr) or done.stderr.strip() or f"its status was {done.returncode}")
        return done.stderr
