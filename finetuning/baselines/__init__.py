"""Simple methods that every result is shown beside. Each learns from the model's own notes, and chooses on dev."""

from collections.abc import Callable

from clinmlm.models.annotations import Annotation, LabelledNote
from clinmlm.models.tasks.base import Instance

Baseline = Callable[[LabelledNote], list[Annotation]]
Instances = Callable[[LabelledNote], list[Instance]]
