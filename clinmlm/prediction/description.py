"""What a job will run, checked and settled once by its launcher. This loads no weights, and does not import torch."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from clinmlm.core.encoders.pretrained import model_fingerprint
from clinmlm.core.errors import ClinmlmError
from clinmlm.core.formats.results import find_model, loses_to_rule
from clinmlm.core.terminal import say, warn
from clinmlm.models.annotations import EVENT, temporal_type
from clinmlm.models.inference.precisions import choose_device, choose_precision
from clinmlm.models.task_file import ONNX_FILE, read_task_file
from clinmlm.models.tasks import ENTITY_TASKS
from clinmlm.models.tasks.base import Task
from clinmlm.prediction.settings import PredictSettings
from clinmlm.tagging.lexicons import carried_lexicon
from clinmlm.tagging.linking import learned_codes

NO_TIMES = "none"


class ChosenModel(NamedTuple):
    given: Path
    folder: Path
    task: Task
    labels: list[str]
    checksum: str
    falls_back: bool  # it lost to the rule on its dev set, so the rule answers in its place
    precision: str

    @property
    def needs_cpu(self) -> bool:
        """Whatever device its worker has."""
        return self.precision == "int8" or (self.folder / ONNX_FILE).exists()


@dataclass(frozen=True)
class ChainDescription:
    models: list[ChosenModel]
    lexicon_files: list[str]  # the user's, and then the one that the entity model carries
    learned_codes: list[str]
    time_types: list[str]

    @property
    def columns(self) -> list[str]:
        return [model.task.column for model in self.models]

    @property
    def labelled(self) -> list[str]:
        """The columns of entities that models fill."""
        return [model.task.column for model in self.models if model.task.name not in ("ner", "tlink")]

    def is_time(self, kind: str) -> bool:
        return self.temporal_type(kind, "date") != EVENT

    def temporal_type(self, kind: str, words: str) -> str:
        """Unless the user names them, times are the usual types and those that a model was fine-tuned with."""
        usual = temporal_type(kind, words, self.time_types)
        if usual != EVENT or self.time_types:
            return usual
        return temporal_type(kind, words, [name for model in self.models for name in model.task.time_types])

    def warn_of_cuts(self, truncated: int) -> None:
        """A model reads as much as it did when it was scored."""
        if truncated and labels_whole_notes(self.models[0].task.name):
            warn(
                f"{truncated:,} texts are longer than {self.models[0].folder} was fine-tuned to read, and their ends"
                " were not read; fine-tune it again with no recipe or --max_chunks, or give --per_sentence"
            )
        elif truncated:
            warn(f"{truncated:,} instances were cut to the --max_length of their model, as in its fine-tuning")


def describe_chain(settings: PredictSettings, kept_precisions: Sequence[str] = ()) -> ChainDescription:
    """`kept_precisions` are those of a table that is added to, one for each model. They stand in for `auto`."""
    kept = dict(enumerate(kept_precisions))
    models = [_chosen(given, settings, kept.get(number)) for number, given in enumerate(settings.model)]
    _check_order(models, settings)
    entity_model = models[0] if models and models[0].task.name == "ner" else None
    carried = entity_model and carried_lexicon(entity_model.folder)
    chain = ChainDescription(
        models,
        [*settings.lexicon, *([carried.path] if carried else [])],
        learned_codes(entity_model.folder) if entity_model else [],
        settings.time_types,
    )
    if entity_model:
        _check_time_types(chain, [label[2:] for label in entity_model.labels if label.startswith("B-")])
    for model in models:
        if model.falls_back:
            column = model.task.column
            say(f"{model.given}: lost to the rule on its dev set, so the rule gives {column}; see --no_fallback")
    return chain


def labels_whole_notes(task: str) -> bool:
    return task not in ("ner", *ENTITY_TASKS)


def _chosen(given: Path, settings: PredictSettings, kept_precision: str | None) -> ChosenModel:
    folder = find_model(given)
    stored = read_task_file(folder)
    precision = settings.precision if settings.precision != "auto" else kept_precision or "auto"
    device = choose_device(settings.device, folder, precision)
    precision = choose_precision(folder, stored.costs, device) if precision == "auto" else precision
    falls_back = loses_to_rule(folder) and not settings.no_fallback
    return ChosenModel(given, folder, stored.task, stored.labels, model_fingerprint(str(folder)), falls_back, precision)


def _check_order(models: list[ChosenModel], settings: PredictSettings) -> None:
    for number, model in enumerate(models):
        task, column = model.task.name, model.task.column
        if settings.per_sentence and not labels_whole_notes(task):
            raise ClinmlmError(f"--per_sentence is not for {task}, which labels entities; remove it")
        if column in (earlier.task.column for earlier in models[:number]):
            raise ClinmlmError(f"{model.given}: is a second {column} model; give one model for each task")
        if task == "ner" and number:
            raise ClinmlmError(f"{model.given}: finds the entities that the other models label; give it first")


def _check_time_types(chain: ChainDescription, types: list[str]) -> None:
    asked, choices = set(map(str.casefold, chain.time_types)), ", ".join(types)
    if asked - {NO_TIMES, *map(str.casefold, types)}:
        raise ClinmlmError(f"--time_types names a type that the entity model lacks; choose from {choices}")
    if "tlink" in chain.columns and not asked and not any(map(chain.is_time, types)):
        raise ClinmlmError(
            f"tlink must know which of the entity model's types are times, among {choices};"
            f" give --time_types with those, or with {NO_TIMES}"
        )
