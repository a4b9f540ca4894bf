"""experiment.json: what a folder's trials were trained on, and with which settings, so that they are never mixed."""

from collections.abc import Collection
from pathlib import Path
from typing import Any

from clinmlm.core.encoders.pretrained import model_fingerprint
from clinmlm.core.formats import results
from clinmlm.core.settings.stored import as_begun, changes, require_same
from clinmlm.core.storage import make_folder
from clinmlm.core.storage.records import read_versioned, write_json
from clinmlm.core.terminal import say
from clinmlm.finetuning.settings import FinetuneSettings
from clinmlm.models.tasks import ENTITY_TASKS
from clinmlm.models.tasks.documents import with_chunks_as_read

EXPERIMENT_FILE = "experiment.json"
FORMAT_VERSION = 2
READ_FROM = "read_from"  # a key: where the annotated notes last were, for `analyze errors`
_GRID = ("learning_rate", "batch_size", "seeds")  # a later command may add to these
_PLACES = ("model", "data", "lexicon", "context_rules")  # stored as checksums
_NOT_COMPARED = ("version", "recipe", "derived", READ_FROM, *_GRID)
_NOT_INHERITED = (*_PLACES, "recipe", "seeds", "train_documents")


def _papers_recipe(task: str) -> str:
    """The recipe of the paper that has this task. Up to dee5c98 it was the default."""
    return "entitybert" if task in (*ENTITY_TASKS, "pubmedqa") else "swedish-clinical"


def as_the_output_began(settings: FinetuneSettings) -> FinetuneSettings:
    """With what all experiments in its --output share, which is all but what each derived from its model and data."""
    if not (path := next(results.files_under(settings.output, EXPERIMENT_FILE), None)):
        return settings
    record = _read(path, settings)
    begun = as_begun(settings, record | dict.fromkeys(record["derived"]), _NOT_INHERITED)
    begun = begun.but(recipe=settings.recipe or record["recipe"])
    if kept := [f"--{change.name}" for change in changes(begun.record(), settings.record())]:
        say(f"{settings.output}: goes on with the {', '.join(kept)} that it began with")
    return begun


def derived_before(folder: Path, settings: FinetuneSettings) -> dict[str, Any]:
    """What this experiment derived when it began, where that is still unset."""
    record = _read(folder / EXPERIMENT_FILE, settings) if (folder / EXPERIMENT_FILE).exists() else {"derived": []}
    return {name: record[name] for name in record["derived"] if getattr(settings, name, 0) in (None, [])}


def has_begun_from(output: Path, model: str) -> bool:
    records = (read_versioned(path, FORMAT_VERSION) for path in results.files_under(output, EXPERIMENT_FILE))
    return model_fingerprint(model) in (record["model"] for record in records)


def claim_folder(folder: Path, settings: FinetuneSettings, places: dict[str, Any], derived: Collection[str]) -> None:
    """Finished trials are reused only if the model, the data and the other settings are still the same."""
    record: dict[str, Any] = {"version": FORMAT_VERSION, **places, **settings.record(), "recipe": settings.recipe}
    if (path := folder / EXPERIMENT_FILE).exists():
        both = _read(path, settings), record
        stored, now = ({name: each[name] for name in each if name not in _NOT_COMPARED} for each in both)
        for name in _PLACES:  # their checksums would tell a user nothing
            stored[name], now[name] = "one", "one" if stored.get(name) == now[name] else "another"
        require_same(folder, stored, now, FinetuneSettings)
    make_folder(str(folder))
    write_json(path, record | {"derived": sorted(derived)})


def _read(path: Path, settings: FinetuneSettings) -> dict[str, Any]:
    record = read_versioned(path, FORMAT_VERSION)
    if record["version"] > 1:
        return record
    # Version 1 names no recipe and no grid. They were the command's own, or else its paper's.
    if (finished := path.with_name(results.RESULTS_FILE)).exists():
        grid = read_versioned(finished, results.FORMAT_VERSION)["settings"]
    else:
        given: dict[str, Any] = settings.given | {"one_pass": record.get("one_pass", False)}
        own = FinetuneSettings(**given)
        given["recipe"] = _papers_recipe(record["task"])
        papers = FinetuneSettings(**given)
        grid = {name: getattr(own, name) or getattr(papers, name) for name in _GRID}
    return (
        with_chunks_as_read(record) | {name: grid[name] for name in _GRID} | {"recipe": settings.recipe, "derived": []}
    )
