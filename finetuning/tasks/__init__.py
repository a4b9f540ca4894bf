"""The tasks, by name. None of them imports torch."""

from clinmlm.finetuning.tasks.base import Task
from clinmlm.finetuning.tasks.documents import Classification, Multilabel, PubMedQA
from clinmlm.finetuning.tasks.entities import DocTimeRel, Negation
from clinmlm.finetuning.tasks.ner import Ner
from clinmlm.finetuning.tasks.tlink import Tlink

TASKS: dict[str, type[Task]] = {
    task.name: task for task in (Tlink, DocTimeRel, Negation, PubMedQA, Ner, Multilabel, Classification)
}
