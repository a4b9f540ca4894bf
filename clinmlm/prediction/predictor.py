"""A fine-tuned model for Python programs."""

from collections.abc import Iterable, Mapping, Sequence
from operator import index
from pathlib import Path
from threading import Lock
from typing import Any

from clinmlm.core.errors import ClinmlmError
from clinmlm.core.text.document import Entity
from clinmlm.core.text.offsets import within
from clinmlm.models.scoring.predictions import item_record
from clinmlm.notes.files.sources import STANDARD_INPUT
from clinmlm.notes.note import Note
from clinmlm.prediction.chain import Chain
from clinmlm.prediction.description import describe_chain
from clinmlm.prediction.settings import PredictSettings


class Predictor:
    """`folder` is a results folder, a model's folder or an ONNX export. The others are as `predict`'s flags."""

    def __init__(
        self,
        folder: str | Path,
        device: str | None = None,
        time_types: Sequence[str] = (),
        no_fallback: bool = False,
        precision: str = "auto",
    ) -> None:
        settings = PredictSettings(
            input=[STANDARD_INPUT],
            model=[Path(folder)],
            device=device,
            time_types=[time_types] if isinstance(time_types, str) else list(time_types),
            no_fallback=no_fallback,
            precision=precision,
        )
        self._description = describe_chain(settings)
        self._chain, self._one_at_a_time = Chain(settings, self._description), Lock()  # threads share its caches

    def __call__(self, text: str, entities: Iterable[Sequence[Any] | Mapping[str, Any]] = ()) -> list[dict[str, Any]]:
        """The list that `clinmlm predict` prints as `predicted`.

        An entity is its start, its end and its type; or as an entity model or a line of `clinmlm tag` gives it.
        """
        if not isinstance(text, str):
            raise ClinmlmError("the text is not a string; give one note at a time")
        given = sorted(_entity(each, text, number) for number, each in enumerate(entities, 1))
        with self._one_at_a_time:
            [findings] = self._chain([Note("", None, text, entities=given, tagged=True)])
        self._description.warn_of_cuts(findings.truncated)
        [predicted] = findings.annotations.values()
        return list(map(item_record, predicted))


def _entity(given: Any, text: str, number: int) -> Entity:
    try:
        if isinstance(given, Mapping):
            given = given["start"], given["end"], given.get("type") or given["label"]
        start, end, kind, *_ = given
        entity = Entity(index(start), index(end), str(kind))
    except (KeyError, TypeError, ValueError):
        raise ClinmlmError(f"entity {number} lacks whole offsets or a type; give it as (start, end, type)") from None
    if not within(text, entity.fragments):
        raise ClinmlmError(f"entity {number} lies outside the text; give its start and end as indices into it")
    return entity
