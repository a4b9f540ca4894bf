"""Taggers reach the workers through the workspace, so that no worker needs the launcher's files or a model hub."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path

from clinmlm.core import storage
from clinmlm.core.encoders.pretrained import load_pretrained, load_tokenizer, save_model_folder
from clinmlm.core.formats.results import TASK_FILE
from clinmlm.core.text.entity_types import with_built_in_types
from clinmlm.models.taggers import BUILT_IN, NO_TAGGER, load_tagger
from clinmlm.pipelines.workspace import Workspace, setting_up
from clinmlm.tagging.annotate import AnyTagger
from clinmlm.tagging.context import ContextRules, load_context_rules
from clinmlm.tagging.lexicons import LEXICON_FILE, store_lexicon

_PART_BYTES = 64_000_000


def stage_tagger(work: Workspace, tagger: str, lexicons: Sequence[str], keep_types: bool = False) -> None:
    """Also checks the lexicons or the model."""
    stored = store_lexicon(lexicons, work.folder)
    types = set(stored.types if stored else ())
    if tagger not in (BUILT_IN, NO_TAGGER):
        from clinmlm.models.model_tagger import ModelTagger  # only a job with a model needs its imports

        types |= ModelTagger(tagger, keep_types=keep_types).types
        stage_model(work, tagger, "tagger")
    work.write("tagger_types", with_built_in_types(types, "--lexicon" if lexicons else tagger))


def tagger_types(work: Workspace) -> list[str]:
    """All that the staged tagger can give."""
    return work.read("tagger_types")


def staged_lexicons(work: Workspace) -> list[str]:
    """The one compiled file, or none."""
    return [path for path, _ in storage.list_files(work.path(LEXICON_FILE))]


def staged_tagger(work: Workspace, tagger: str, keep_types: bool = False) -> AnyTagger | None:
    if tagger in (BUILT_IN, NO_TAGGER):
        return load_tagger(tagger, staged_lexicons(work))
    with staged_folder(work, "tagger") as folder:
        return load_tagger(folder, [], keep_types)


def stage_context_rules(work: Workspace, paths: Sequence[str]) -> None:
    """Also checks them."""
    load_context_rules(paths)
    _stage_files(work, "context_rules", {f"{number}.yaml": path for number, path in enumerate(paths)})


@lru_cache(maxsize=1)
def staged_context_rules(work: Workspace) -> ContextRules:
    with staged_folder(work, "context_rules") as folder:
        return load_context_rules([f"{folder}/{number}.yaml" for number in range(len(work.settings().context_rules))])


def stage_model(work: Workspace, model: str, name: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        if Path(model, TASK_FILE).is_file():  # as it is, so that its checksum holds
            folder = str(Path(model).resolve())
        else:
            from transformers import AutoModelForTokenClassification

            loaded = load_pretrained(AutoModelForTokenClassification, model)
            save_model_folder(loaded, load_tokenizer(model), Path(folder))
        _stage_files(work, name, {path.removeprefix(f"{folder}/"): path for path, _ in storage.list_files(folder)})


def _stage_files(work: Workspace, name: str, paths: dict[str, str]) -> None:
    """Encrypted, since a corpus would not hold them, and a stopped job keeps them. `paths` go by their new names."""
    work.make_folders(name)
    parts: list[str] = []  # the file of each
    for file, path in paths.items():
        with storage.open_file(path) as stream:
            while (data := stream.read(_PART_BYTES)) or file not in parts[-1:]:
                work.write_bytes(f"{name}/{len(parts)}", data)
                parts.append(file)
    work.write(f"{name}/parts", parts)


@contextmanager
def staged_folder(work: Workspace, name: str) -> Iterator[str]:
    """A model or rules, on this worker's own disk."""
    with setting_up(), tempfile.TemporaryDirectory() as folder:
        for number, file in enumerate(work.read(f"{name}/parts")):
            Path(folder, file).parent.mkdir(parents=True, exist_ok=True)
            with Path(folder, file).open("ab") as stream:
                stream.write(work.read_bytes(f"{name}/{number}"))
        yield folder
