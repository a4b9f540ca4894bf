"""A worker's models and lexicons: how they reach it, and which device they get."""

import gc
import os
import socket
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import count
from pathlib import Path

from clinmlm.core.encoders.pretrained import model_fingerprint
from clinmlm.core.errors import ClinmlmError
from clinmlm.models.inference.precisions import gpus_here
from clinmlm.notes.note import Note
from clinmlm.pipelines.staging import stage_context_rules, stage_model, staged_folder, staged_lexicons
from clinmlm.pipelines.workspace import Workspace, setting_up
from clinmlm.prediction.description import ChainDescription
from clinmlm.prediction.outputs.pending import Tables
from clinmlm.prediction.outputs.tables import TableMaker
from clinmlm.prediction.settings import PredictSettings
from clinmlm.tagging.lexicons import store_lexicon

_ONE_AT_A_TIME = threading.Lock()
_loaded: dict[Workspace, tuple[TableMaker, ExitStack]] = {}  # one at most


@dataclass(frozen=True)
class Job:
    """It reaches the workers inside the pipeline."""

    chain: ChainDescription
    begun: datetime
    is_staged: bool = False  # the lexicons and the rules are in the workspace
    has_staged_models: bool = False  # too, for workers that may share no disk with the launcher


def staged(job: Job, work: Workspace, is_local: bool) -> Job:
    """For a job that starts workers. Lexicons are compiled once for all."""
    settings = work.settings()
    store_lexicon(settings.lexicon, work.folder)
    stage_context_rules(work, settings.context_rules)
    for number, model in enumerate([] if is_local else job.chain.models):
        stage_model(work, str(model.folder), f"model{number}")
    return replace(job, is_staged=True, has_staged_models=not is_local)


def tables_of(job: Job, work: Workspace, notes: Sequence[Note]) -> Tables:
    with _ONE_AT_A_TIME:
        if work in _loaded:
            return _loaded[work][0](notes)
        unload()
        with ExitStack() as files, ExitStack() as held:
            with setting_up() if job.is_staged else nullcontext():
                maker = _load(job, work, files, held)
            tables = maker(notes)  # which opens what is left of the files
            if job.has_staged_models:  # Spark has the collector walk through every object after each task
                gc.freeze()
                held.callback(gc.unfreeze)
            _loaded[work] = maker, held.pop_all()
        return tables


def unload() -> None:
    while _loaded:
        _loaded.popitem()[1][1].close()


def _load(job: Job, work: Workspace, files: ExitStack, held: ExitStack) -> TableMaker:
    settings, chain = work.settings(), job.chain
    if job.is_staged:
        rules = files.enter_context(staged_folder(work, "context_rules"))
        settings = settings.but(context_rules=[f"{rules}/{n}.yaml" for n in range(len(settings.context_rules))])
        chain = replace(chain, lexicon_files=[*staged_lexicons(work), *chain.lexicon_files[len(settings.lexicon) :]])
        if gpus := count_gpus(settings, chain):
            settings = settings.but(device=f"cuda:{held.enter_context(place_on_machine(work)) % gpus}")
    if job.has_staged_models:
        os.environ.setdefault("OMP_NUM_THREADS", "1")  # a cluster gives each task one core
        folders = [Path(files.enter_context(staged_folder(work, f"model{n}"))) for n in range(len(chain.models))]
        chain = _moved(chain, folders)
    for model in chain.models:
        if model_fingerprint(str(model.folder)) != model.checksum:
            raise ClinmlmError(f"{model.given}: was changed while the job ran; put it back, or give --overwrite")
    return TableMaker(settings, chain, job.begun)


def _moved(chain: ChainDescription, folders: list[Path]) -> ChainDescription:
    """The entity model's folder also holds a lexicon and codes."""
    new = {model.folder: folder for model, folder in zip(chain.models, folders, strict=True)}

    def moved(paths: list[str]) -> list[str]:
        return [str(new[Path(path).parent] / Path(path).name) if Path(path).parent in new else path for path in paths]

    models = [model._replace(folder=new[model.folder]) for model in chain.models]
    return replace(
        chain, models=models, lexicon_files=moved(chain.lexicon_files), learned_codes=moved(chain.learned_codes)
    )


@contextmanager
def place_on_machine(work: Workspace) -> Iterator[int]:
    """The lowest number that no other worker of the job holds here. A socket's name is freed if its holder dies."""
    with socket.socket(socket.AF_UNIX) as holder:
        for place in count():
            with suppress(OSError):
                holder.bind(f"\0clinmlm-{work.id}-{place}")  # it never listens
                break
        yield place


def count_gpus(settings: PredictSettings, chain: ChainDescription) -> int:
    """Those that the job may share out."""
    if settings.device not in (None, "cuda") or all(model.falls_back or model.needs_cpu for model in chain.models):
        return 0
    return gpus_here()
