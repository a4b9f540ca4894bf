"""Which steps get workers, and how many. Work that takes less time than they take to start stays in the launcher."""

from clinmlm.core.processes import usable_cores
from clinmlm.pipelines.launching import Runner, run_here
from clinmlm.pipelines.reading.units import InputPlan
from clinmlm.pipelines.steps import Step
from clinmlm.pipelines.workspace import Workspace
from clinmlm.prediction.description import ChainDescription
from clinmlm.prediction.job import steps, worker
from clinmlm.prediction.job.batches import batch_chars
from clinmlm.prediction.job.stored import basis_of
from clinmlm.prediction.outputs.manifest import NOTES
from clinmlm.prediction.settings import PredictSettings

_READER_BYTES = 200_000_000  # less is read sooner than Beam and a worker start
_STORED_NOTE_BYTES, _QUICKER_TO_CHECK = 50, 20  # what a table's notes and bytes cost, beside text that is read
_PARTS_A_WORKER = 20  # fewer are written sooner
_WORKER_SECONDS = 15  # less work than this takes less time than Beam and a worker take to start
_GPU_CHARS = 20_000_000  # the same, for a GPU
_SECONDS_A_MB, _MORE_FOR_A_MB_OF_MODEL = 1.0, 0.15  # of a core, for text; rough, as it only chooses the workers
_WORKER_BYTES, _COPIES_OF_MODEL = 700_000_000, 3  # of memory


def run_steps(work: Workspace, runner: Runner, job: worker.Job) -> None:
    settings, text_bytes = work.settings(), InputPlan.read(work).text_bytes
    first: list[Step] = list(steps.reading_steps(work))
    if settings.has_pipe:
        run_here(work, first)
        first = []
    first += steps.comparing_steps(work)
    if runner.flags:
        later = steps.predicting_steps(work, worker.staged(job, work, runner.is_local))
        runner.run(work, [*first, *later], _worth_starting(settings, job.chain, text_bytes))
        return
    # Left to itself, the job starts workers for the reading, and again for the predicting, only if that is worth it.
    table = basis_of(work).table
    checked_bytes = 0 if settings.append else sum(part.entities.bytes for part in table.parts)
    as_text = text_bytes + _STORED_NOTE_BYTES * table.rows(NOTES) + checked_bytes // _QUICKER_TO_CHECK
    readers = 1 if settings.phi_tagger else min(as_text // _READER_BYTES, usable_cores())
    runner.run(work, first, readers) if readers > 1 else run_here(work, first)
    predicting, writing = steps.predicting_steps(work, job)
    chars = len(list(predicting.fan_out(work))) * batch_chars(work)
    if (workers := _worth_starting(settings, job.chain, chars)) > 1:
        runner.run(work, list(steps.predicting_steps(work, worker.staged(job, work, is_local=True))), workers)
        return
    run_here(work, [predicting])
    writers = min(len(list(writing.fan_out(work))) // _PARTS_A_WORKER, usable_cores())
    runner.run(work, [writing], writers) if writers > 1 else run_here(work, [writing])


def _worth_starting(settings: PredictSettings, chain: ChainDescription, chars: int) -> int:
    """How many local workers, for this much text. One is the launcher itself, whose models use every core."""
    if (settings.device or "").startswith("cuda:"):
        return 1
    if gpus := worker.count_gpus(settings, chain):
        return max(min(gpus, chars // _GPU_CHARS), 1)
    files = (path for model in chain.models if not model.falls_back for path in model.folder.iterdir())
    model_bytes = sum(path.stat().st_size for path in files if path.suffix != ".arrow")  # lexicons are mapped
    seconds = chars / 1e6 * (_SECONDS_A_MB + _MORE_FOR_A_MB_OF_MODEL * model_bytes / 1e6)
    if (workers := min(usable_cores(), int(seconds // _WORKER_SECONDS))) < 2:
        return 1
    import psutil

    return max(min(workers, psutil.virtual_memory().available // (_WORKER_BYTES + _COPIES_OF_MODEL * model_bytes)), 1)
