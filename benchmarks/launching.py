"""python -m benchmarks.launching --corpus CORPUS [--other PYTHON]: the time to the first step, and two ranks' speed.

Both are by the clock, so the machine needs two idle cores. The sides take turns, and each runs the real command.
"""

import argparse
import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from statistics import median

from clinmlm.core.processes import unwinding_on_sigterm

SCRIPT = Path(__file__).parents[1] / "launch" / "pretrain.py"
CORES = sorted(os.sched_getaffinity(0))[:2]
BLOCKS_A_RANK = 32
POLL_SECONDS = 0.005


class Job:
    """`--recipe fast` in a process group of its own, which is paused between laps."""

    def __init__(self, command: Sequence[object], cores: Sequence[int], folder: Path, **variables: str) -> None:
        self.metrics, self.log, self.read_bytes = folder / "run" / "metrics.jsonl", folder / "log", 0
        self.step = self.tokens = 0
        words = ["taskset", "-c", ",".join(map(str, cores)), *map(str, command)]
        words += ["--recipe", "fast", "--output", str(folder / "run")]
        environment = os.environ | {"CUDA_VISIBLE_DEVICES": "", "DS_ACCELERATOR": "cpu"} | variables
        with self.log.open("w") as log:
            self.process = subprocess.Popen(words, env=environment, stdout=log, stderr=log, process_group=0)

    def has_reached(self, step: int) -> bool:
        if self.process.poll() is not None:
            sys.exit(f"the job ended:\n{self.log.read_text()}")
        with suppress(FileNotFoundError), self.metrics.open("rb") as file:
            file.seek(self.read_bytes)
            for line in (line for line in file if line.endswith(b"\n")):
                self.read_bytes += len(line)
                if "loss" in (values := json.loads(line)):
                    self.step, self.tokens = values["step"], values["tokens"]
        return self.step >= step

    def send(self, number: int) -> None:
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, number)


@contextmanager
def started(command: Sequence[object], cores: Sequence[int], **variables: str) -> Iterator[Job]:
    with tempfile.TemporaryDirectory() as folder:
        job = Job(command, cores, Path(folder), **variables)
        try:
            yield job
        finally:
            job.send(signal.SIGKILL)
            job.process.wait()


def lap(jobs: Sequence[Job], steps: int) -> list[float]:
    """Runs the jobs at once, each for as many more steps, and gives each one's tokens a second."""
    left, start, rates = {job: (job.step + steps, job.tokens) for job in jobs}, time.perf_counter(), []
    for job in jobs:
        job.send(signal.SIGCONT)
    while left:
        time.sleep(POLL_SECONDS)
        for job in [job for job, (step, _) in left.items() if job.has_reached(step)]:
            job.send(signal.SIGSTOP)
            rates.append((job.tokens - left.pop(job)[1]) / (time.perf_counter() - start))
    return rates


def deepspeed(python: Path, ranks: int) -> list[object]:
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
    return [python.with_name("deepspeed"), "--num_gpus", ranks, "--master_port", port, SCRIPT, "--ds_config", "zero0"]


def first_step(options: argparse.Namespace) -> None:
    """On one core. Each release's first start has an empty numba cache, as after installing."""
    releases = {Path(sys.executable): options.corpus}
    if options.other:
        releases[options.other.absolute()] = options.other_corpus or options.corpus
    rows = {"first start": 1, "clinmlm pretrain": options.turns, "deepspeed launch/pretrain.py": options.turns // 2}
    with tempfile.TemporaryDirectory() as caches:

        def seconds(row: str, side: int, python: Path, corpus: str) -> float:
            command = deepspeed(python, 1) if "deepspeed" in row else [python.with_name("clinmlm"), "pretrain"]
            command += ["--corpus", corpus, "--model", options.model, "--log_every", 1]
            start = time.perf_counter()
            with started(command, CORES[-1:], NUMBA_CACHE_DIR=f"{caches}/{side}") as job:
                lap([job], 1)
                return time.perf_counter() - start

        for row in filter(rows.get, rows):
            laps = [[seconds(row, side, *each) for side, each in enumerate(releases.items())] for _ in range(rows[row])]
            ours, *others = zip(*laps, strict=True)
            against = [f", against {spread(other)} s: {spread(ratios(ours, other), 2)}" for other in others]
            print(f"to the first step, {row}: {spread(ours)} s", *against, sep="", flush=True)


def two_ranks(options: argparse.Namespace) -> None:
    """Two separate runs at once show what the machine allows. Ranks wait for each other, so the slower core counts."""
    python, steps = Path(sys.executable), options.lap_steps
    flags = ["--corpus", options.corpus, "--model", options.model, "--steps", 100_000, "--log_every", min(steps, 10)]
    flags += ["--eval_every", 100_000, "--eval_blocks", 1, "--save_every", 100_000]
    alone = [python.with_name("clinmlm"), "pretrain", *flags, "--batch_size", BLOCKS_A_RANK]
    pair = [*deepspeed(python, 2), *flags, "--batch_size", 2 * BLOCKS_A_RANK]
    with ExitStack() as stack:
        singles = [stack.enter_context(started(alone, [core])) for core in CORES]
        lap(singles, min(steps, 10))
        double = stack.enter_context(started(pair, CORES))
        lap([double], min(steps, 10))
        laps = [
            [lap(jobs, steps) for jobs in ([singles[turn % 2]], [double], singles)] for turn in range(options.turns)
        ]
    one, two, separate = (list(map(sum, side)) for side in zip(*laps, strict=True))
    in_step = [2 * min(rates) for *_, rates in laps]
    print(f"one rank on one core: {spread(one, 0)} tokens a second")
    print(f"two ranks on two cores: {spread(ratios(two, one), 2)} times that")
    print(f"two separate runs: {spread(ratios(separate, one), 2)} times that")
    print(f"both at the slower one's pace: {spread(ratios(in_step, one), 2)} times that")


def ratios(tops: Sequence[float], bottoms: Sequence[float]) -> list[float]:
    return [top / bottom for top, bottom in zip(tops, bottoms, strict=True)]


def spread(values: Sequence[float], places: int = 1) -> str:
    """The median, and the range."""
    return f"{median(values):,.{places}f} ({min(values):,.{places}f} to {max(values):,.{places}f})"


def main() -> None:
    rows = {"first_step": first_step, "two_ranks": two_ranks}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--corpus", required=True)
    parser.add_argument("--model", default="google/bert_uncased_L-2_H-128_A-2")
    parser.add_argument("--other", type=Path, help="the Python of an environment that holds another release")
    parser.add_argument("--other_corpus", help="the same notes as that release wrote them, if it cannot read --corpus")
    parser.add_argument("--rows", nargs="+", choices=rows, default=list(rows))
    parser.add_argument("--turns", type=int, default=5)
    parser.add_argument("--lap_steps", type=int, default=30, help="of each side in a turn: under 10, or a multiple")
    options = parser.parse_args()
    with unwinding_on_sigterm():  # or the jobs would train on
        for name in options.rows:
            rows[name](options)


if __name__ == "__main__":
    main()
