"""Things to go wrong inside a rank. Each is a `before` of Ranks, once its other arguments are bound."""

import functools
import gc
import itertools
import os
import signal
import sys
import threading
from pathlib import Path

from tests.pretraining.ranks import wait_until

_FILE_EVENTS = {"open", "os.mkdir", "os.rename", "os.remove", "os.rmdir", "os.truncate", "shutil.rmtree"}


def _on_file_event(run, act):
    def hook(event, arguments):
        if event in _FILE_EVENTS and str(arguments[0]).startswith(str(run)):
            act(event, str(arguments[0]))

    sys.addaudithook(hook)


def list_file_events(run, listing, rank):
    """Writes down what rank 0 does in the run's folder, which gives a run's moments a number."""
    if rank == 0:
        file = Path(listing).open("w", buffering=1)  # noqa: SIM115
        _on_file_event(run, lambda event, path: file.write(f"{event} {path}\n"))


def kill_at(run, number, delay, rank):
    """SIGKILL, `delay` seconds after rank 0 begins file event `number`."""
    counter = itertools.count()

    def act(*_):
        if next(counter) == number:
            timer = threading.Timer(delay, os.kill, [os.getpid(), signal.SIGKILL])
            timer.start()
            if not delay:
                timer.join()

    if rank == 0:
        _on_file_event(run, act)


def before_update(act):
    from clinmlm.pretraining.engine.trainer import Trainer

    update = Trainer.update

    def acting(trainer, step, *arguments):
        act(trainer, step)
        return update(trainer, step, *arguments)

    Trainer.update = acting


def signal_at(step, numbers, rank):
    """`numbers` has a signal, or None, for each rank."""
    if numbers[rank]:
        before_update(lambda _, now: now == step and os.kill(os.getpid(), numbers[rank]))


def hold_at(step, gate, rank):
    """Waits before this step until the file `gate` exists."""

    def act(_, now):
        if now == step:
            gate.with_suffix(".reached").touch()
            wait_until(gate.exists)

    before_update(act)


def before_backward(change):
    """Replaces each loss by `change(step, loss)`."""

    def act(trainer, step):
        vars(trainer.engine).pop("backward", None)
        backward = trainer.engine.backward
        trainer.engine.backward = lambda loss, **options: backward(change(step, loss), **options)

    before_update(act)


def poison(factors, rank):
    """Multiplies the last rank's loss by the step's factor."""
    if rank == int(os.environ["WORLD_SIZE"]) - 1:
        before_backward(lambda step, loss: loss * factors.get(step, 1))


def expect_ranks(count, _rank, **environment):
    os.environ.update(WORLD_SIZE=str(count), **environment)


def work_in(folders, rank):
    """With relative paths, each rank has a disk of its own. Each is the first rank of its node, too."""
    os.chdir(folders[rank])
    os.environ["LOCAL_RANK"] = "0"


def allow_fp16(_rank):
    """DeepSpeed keeps fp16 from most CPUs, but PyTorch can do its sums on any."""
    import deepspeed
    import torch

    deepspeed.get_accelerator().is_fp16_supported = lambda: True
    deepspeed.get_accelerator().supported_dtypes = lambda: [torch.float, torch.bfloat16, torch.half]


def with_made_up_clock(before, rank, seconds=60):
    """A step takes rank 0 `seconds`, and nothing else takes any time. `before` is another fault, or None."""
    from clinmlm.pretraining.engine import budget

    steps = []
    budget.monotonic = lambda: seconds * len(steps) if rank == 0 else 0
    before_update(lambda _, step: steps.append(step))
    if before:
        before(rank)


def without_waiting_for_the_lock(_rank):
    from clinmlm.pretraining.run import folder

    folder.LOCK_SECONDS = 0


def with_device_memory(size, _rank):
    from clinmlm.pretraining.engine import startup_check

    startup_check.device_memory = lambda _: size


def without_lineage(_rank):
    from clinmlm.pretraining.engine import setup

    setup.earlier_runs = lambda _: []


def with_bf16_instructions(by_rank, rank):
    import torch

    torch.cpu._is_avx512_bf16_supported = lambda: by_rank[rank]


def wrong_in_flat_weights(_rank):
    from clinmlm.core.encoders import bert

    norm = bert.norm
    bert.norm = lambda rows, weights, *rest: norm(rows, weights, *rest) * (1.1 if weights[0].storage_offset() else 1)


def broken_on_rank_1(rank):
    from clinmlm.core.encoders import bert

    def fail(*_):
        raise RuntimeError("no compiler here")

    if rank == 1:
        bert.norm = fail


def compile_without_kernels(_rank):
    import torch

    torch.compile = functools.partial(torch.compile, backend="aot_eager")


def count_models(path, _rank):
    """By their word embeddings, at the first update. The fork server's own objects are frozen, and so not listed."""
    import torch

    def count(*_):
        tables = [each for each in gc.get_objects() if type(each) is torch.nn.Parameter]
        shapes = [tuple(getattr(each, "ds_shape", each.shape)) for each in tables]
        path.write_text(str(shapes.count((307, 32))))

    before_update(count)
